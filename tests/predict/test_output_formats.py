"""`predict -o` writes the format that the name claims, with the values that plain CSV has."""

import gzip
import io
import os
import re
import resource
import threading
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from program import MIB, peak_bytes, write

JOB = "predict model.json data.csv"


def train(pageboost, classes=("=A1", "b\tc", "d"), rows=300, options=""):
    """Writes data.csv, with the columns key, a, b and y, and trains a classifier on a and b."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"key": [f"k{row}" for row in range(rows)]})
    table[["a", "b"]] = random.normal(size=(rows, 2)).round(3)
    table["y"] = np.array(list(classes))[np.digitize(table.a + table.b, [-0.5, 0.5])]
    table.to_csv("data.csv", index=False)
    options = options or "--objective multi:softprob"
    pageboost.train(f"data.csv --label y --drop key --rounds 2 {options}")
    return table


def text_of_file(name):
    content = Path(name).read_bytes()
    if name.lower().endswith(".gz"):
        return gzip.decompress(content).decode()
    if name.lower().endswith(".zst"):
        return pa.CompressedInputStream(pa.BufferReader(content), "zstd").read().decode()
    return content.decode()


def test_text_is_delimited_and_compressed_as_its_name_says(pageboost):
    train(pageboost, rows=10_000)
    job = f"{JOB} --id key,y"
    wanted = pageboost(job).stdout
    assert len(wanted) > 2**18
    for name in ["out.txt", "model.json.scores", "OUT.CSV.GZ", "out.csv.zst", "out.gz"]:
        pageboost(f"{job} -o {name}")
        assert text_of_file(name) == wanted, name
    for name in ["out.tsv", "out.Tsv.zst"]:
        pageboost(f"{job} -o {name}")
        assert text_of_file(name) == wanted.replace(",", "\t"), name
    assert "'=A1" in wanted


def test_a_format_that_cannot_be_written_is_refused_before_any_work(pageboost):
    write("model.json", "not read")
    write("data.csv", "not read")
    write("out.xlsx", "kept")
    for name in ["xlsx", "JSON", "npy", "csv.bz2", "csv.XZ", "jsonl.gz", "csv.gz.gz", "arrow"]:
        pageboost.refuses(f"{JOB} -o out.{name}", f"as .{name.split('csv.')[-1]};", status=2)
    pageboost.refuses(f"{JOB} -o out.Parquet.gz", "end the name in .parquet", status=2)


@pytest.mark.parametrize(
    ("output", "kind"),
    [("value", "float"), ("margin", "float"), ("shap", "float"), ("leaf", "int32")],
)
def test_parquet_has_the_numbers_of_csv(parquet, output, kind):
    train(parquet, classes="cde")
    wanted = pd.read_csv(io.StringIO(parquet(f"{JOB} --output {output}").stdout), dtype=np.float32)
    parquet(f"{JOB} --output {output} -o out.PARQUET")
    table = pq.read_table("out.PARQUET", page_checksum_verification=True)
    assert set(map(str, table.schema.types)) == {kind}
    pd.testing.assert_frame_equal(table.to_pandas().astype(np.float32), wanted, check_exact=True)


def test_parquet_has_a_distribution(parquet):
    train(parquet, classes=[1, 2, 4], options="--uncertainty")
    parquet(f"{JOB} --output distribution --quantiles 0.9 -o out.parquet")
    table = pd.read_parquet("out.parquet")
    assert list(table) == ["mean", "std", "quantile_0.9"]
    assert np.array_equal(table, parquet.predict("data.csv --output distribution --quantiles 0.9"))


@pytest.mark.parametrize(
    ("classes", "kind"),
    [(["=A1", "b", "c"], "string"), ([0, 1, 2], "int64"), ([-1, 7, 100_000], "int64")],
)
def test_labels_in_parquet_are_those_of_training(parquet, classes, kind):
    table = train(parquet, classes)
    assert "escaped" not in parquet(f"{JOB} --output label -o out.parquet").stderr
    labels = pq.read_table("out.parquet")["label"]
    assert str(labels.type) == kind
    likeliest = np.array(sorted(classes))[parquet.predict("data.csv").argmax(axis=1)]
    assert labels.to_pylist() == list(likeliest)
    assert np.mean(likeliest == table.y) > 0.8


def test_no_rows_give_a_file_with_the_columns(parquet):
    table = train(parquet, classes="cde")
    pq.write_table(pa.Table.from_pandas(table.assign(key=1)).slice(0, 0), "none.parquet")
    write("none.csv", "key,a,b\n")
    for source, kind in [("none.parquet", pa.int64()), ("none.csv", pa.string())]:
        job = f"predict model.json {source} --id key --output label"
        parquet(f"{job} -o out.parquet")
        wanted = pa.schema({"key": kind, "label": pa.string()}).empty_table()
        assert pq.read_table("out.parquet").equals(wanted)
        parquet(f"{job} -o out.csv.gz")
        assert text_of_file("out.csv.gz") == "key,label\n"


@pytest.mark.parametrize("name", ["out.parquet", "out.csv.gz"])
def test_a_failure_leaves_the_old_file(parquet, name):
    train(parquet, rows=3000)
    write(name, "kept")
    write("bad.csv", "a,b\n1,word\n")
    parquet.refuses(f"{JOB} bad.csv -o {name}", "bad.csv")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    before = parquet.files()
    process = parquet.start(f"{JOB} -o {name}", preexec_fn=limit_file_size)
    assert f"cannot write {name}: File too large" in parquet.finish(process, 1).stderr
    assert parquet.files() == before


def test_a_pipe_gets_a_footer_only_after_the_last_row(parquet):
    train(parquet)
    write("bad.csv", "a,b\n1,word\n")
    os.mkfifo("pipe.parquet")

    def receive(command, status):
        got = []
        reader = threading.Thread(target=lambda: got.append(Path("pipe.parquet").read_bytes()))
        reader.start()
        parquet(f"{command} -o pipe.parquet", status)
        reader.join()
        return pq.read_table(pa.BufferReader(got[0]))

    assert receive(JOB, 0).num_rows == 300
    with pytest.raises(pa.ArrowInvalid):
        receive(f"{JOB} bad.csv", 1)


@pytest.mark.unsanitized
def test_several_processes_write_the_file_of_one(parquet):
    table = train(parquet, rows=3000)
    table["number"] = range(len(table))
    table["code"] = [*map(str, range(len(table) - 1)), "007"]
    table[:2000].to_csv("0.csv", index=False)
    table[2000:].to_csv("1.csv", index=False)
    parquet("pack 0.csv --label y --like model.json --keep number,code -o 0.pgb")
    # The page file has one page, so two processes have no rows.
    for given, name in [("0.csv 1.csv", "parquet"), ("0.pgb", "parquet"), ("0.pgb", "tsv.zst")]:
        job = f"predict model.json {given} --id 4,code"
        parquet(f"{job} -o one.{name}")
        parquet.mpirun(*[f"{job} -o team.{name}"] * 3)
        assert Path(f"team.{name}").read_bytes() == Path(f"one.{name}").read_bytes()
    assert text_of_file("team.tsv.zst").startswith("number\tcode\t")


@pytest.mark.unsanitized
def test_parquet_is_written_in_row_groups_within_the_budget(parquet):
    rows, budget = 600_000, 48 * MIB
    parquet(f"synth --rows {rows} --features 4 --page-size 256K -o data.pgb")
    parquet("synth --rows 500 --features 4 -o small.pgb")
    parquet.train("data.pgb --rounds 60 --max-depth 1 --subsample 0.01")
    parquet("train small.pgb --rounds 1 -o small.json")
    start_up = peak_bytes(parquet, "predict small.json small.pgb -o small.parquet")
    job = "predict model.json data.pgb --output leaf -o out.parquet"
    assert rows * 60 * 4 > 2 * budget
    assert peak_bytes(parquet, f"{job} --host-memory {budget}") <= start_up + budget
    assert pq.ParquetFile("out.parquet").num_row_groups > 10
    last = parquet.predict("data.pgb --output leaf --iteration-range 59,60")
    assert np.array_equal(duckdb.sql("select tree_59 from 'out.parquet'").df().tree_59, last)

    parquet.refuses(f"{job} --host-memory 10M", "no room for a row group and the footer")


@pytest.mark.unsanitized
def test_a_suggested_budget_has_room_for_a_page_and_a_row_group(parquet):
    parquet("synth --features 100 --rows 600000 -o data.pgb")  # one page of 57M
    parquet.train("data.pgb --rounds 1 --max-depth 1 --subsample 0.01")
    job = "predict model.json data.pgb -o out.parquet --host-memory"
    refusal = parquet(f"{job} 12M", status=1).stderr
    suggested = re.search(r"no room for a page.* give --host-memory ([\d.]+M)", refusal)[1]
    parquet(f"{job} {suggested}")
    assert pq.ParquetFile("out.parquet").metadata.num_rows == 600_000
