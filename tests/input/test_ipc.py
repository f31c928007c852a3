"""Arrow IPC files and streams give what the same table gives as Parquet."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from program import MIB, peak_bytes

JOB = "--label y --drop note --rounds 2"


def make_table(rows=3000):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"note": [{"k": 1}] * rows, "x": random.normal(size=rows)})
    frame["town"] = pd.Categorical(random.choice(["a", "b", "c", None], rows))
    frame["kind"] = random.choice(["short", "a name of more than twelve bytes"], rows)
    frame["day"] = pd.to_datetime(random.integers(0, 9000, rows), unit="D")
    frame["y"] = frame.x + 3 * (frame.town == "b") + (frame.kind == "short")
    return pa.table(frame)


def save(path, table, new=pa.ipc.new_file, compression=None, rows=700):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new(path, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=rows)


@pytest.fixture
def wanted(parquet):
    pq.write_table(make_table(), "data.parquet")
    return parquet.train(f"data.parquet {JOB}")


@pytest.mark.parametrize(
    ("new", "compression"),
    [(pa.ipc.new_file, "lz4"), (pa.ipc.new_stream, "zstd"), (pa.ipc.new_stream, None)],
)
def test_files_and_streams_from_paths_and_pipes(parquet, wanted, new, compression):
    save("data", make_table(), new, compression)
    assert parquet.train(f"data {JOB}") == wanted
    assert (
        parquet.predict("data --format arrow").tolist() == parquet.predict("data.parquet").tolist()
    )
    Path("data.gz").write_bytes(gzip.compress(Path("data").read_bytes()))
    with open("data.gz", "rb") as pipe:
        parquet.finish(parquet.start(f"train - {JOB} -o piped.json", stdin=pipe))
    assert Path("piped.json").read_bytes() == wanted


def test_polars_and_a_dictionary_for_each_batch(parquet, wanted):
    table = make_table()
    pl.from_arrow(table).write_ipc("polars.feather")
    assert parquet.train(f"polars.feather {JOB}") == wanted
    with pa.ipc.new_stream("data.arrows", table.schema) as writer:
        for batch in table.to_batches(500):
            towns = batch["town"].dictionary_decode().dictionary_encode().cast(batch["town"].type)
            writer.write_batch(batch.set_column(2, "town", towns))
    assert parquet.train(f"data.arrows {JOB}") == wanted


def test_partition_folders_are_columns(parquet):
    for year in 2012, 2013:
        Path(f"parts/year={year}").mkdir(parents=True)
        save(f"parts/year={year}/0.arrow", pa.table({"x": [1, 1], "y": [year - 2012.0] * 2}))
    parquet.train("parts --label y --drop x --rounds 1 --eta 1 --lambda 0")
    assert parquet.predict("parts/year=2013 parts/year=2012").tolist() == [1, 1, 0, 0]


def test_damage_is_refused(parquet):
    pack = "pack bad --label y -o out"
    table = pa.table({"x": ["abc", "de", "f"], "y": [0, 1, 0]})
    for new in pa.ipc.new_file, pa.ipc.new_stream:
        save("good", table, new)
        good = Path("good").read_bytes()
        offsets = [np.array([0, 3, end, 6], np.int32).tobytes() for end in (5, 1 << 30)]
        for bad in good[:-20], good.replace(*offsets):
            Path("bad").write_bytes(bad)
            parquet.refuses(pack, "cannot read bad as Arrow IPC")
    Path("bad").write_bytes(good * 2)
    parquet.refuses(pack, "goes on after the end")
    Path("bad").write_bytes(good[:-8])
    assert "warning: bad lacks the end marker" in parquet(f"{pack} --quiet").stderr
    Path("bad").write_text("x,y\n1,2\n")
    parquet.refuses(f"{pack} --format arrow", "does not start as an Arrow IPC")


@pytest.mark.unsanitized
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_batches_stay_in_the_budget(parquet, new):
    random = np.random.default_rng(0)
    table = pa.table({name: random.random(1 << 20) for name in "abcdefgy"})
    save("tiny", table[:10], new)
    save("small", table, new, rows=1 << 15)
    save("large", table, new, rows=1 << 20)
    job = "--label y --threads 2 -o out --host-memory"
    fixed = peak_bytes(parquet, f"pack tiny {job} 32M")
    assert peak_bytes(parquet, f"pack small {job} 32M") - fixed < 32 * MIB
    message = parquet(f"pack large {job} 32M", status=1).stderr
    assert "no room for a record batch of large" in message
    parquet(f"pack large {job} {re.search('--host-memory (.+)', message)[1]}")
