"""`--skip-unlabelled` gives what the table gives once pandas has dropped those rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_reader import PageFile
from program import write


def make_table(rows, classes=False):
    """Unlabelled rows come first and at random. Their other cells would change or stop the job."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(rows), "x": random.normal(size=rows).round(3)})
    table["town"] = random.choice(["a", "b", "c", None], rows)
    table["q"] = table.id // 7
    table["w"] = 1.0 + table.q % 3
    table["y"] = random.choice(["no", "yes"] if classes else [0.0, 1.0, 2.0], rows)
    unlabelled = (random.random(rows) < 0.3) | (table.id < rows // 5)
    table.loc[unlabelled, ["y", "w", "town", "x"]] = [None, None, "elsewhere", np.inf]
    return table


def contents(path):
    file = PageFile(path)
    return file.kept, [page.stored for page in file.pages]


@pytest.mark.parametrize(
    ("suffix", "threads", "classes"),
    [("csv", 1, True), ("csv", 3, False), ("parquet", 1, False), ("parquet", 3, True)],
)
def test_the_remaining_rows_stay_aligned(parquet, suffix, threads, classes):
    table = make_table(60_000, classes)
    table.dropna(subset="y").to_parquet("clean.parquet", index=False)
    if suffix == "csv":
        table.to_csv("data.csv", index=False, na_rep="NA" if classes else "")
        write("data.csv", Path("data.csv").read_text().replace(",NA,", ",,"))
    else:
        table.to_parquet("data.parquet", index=False, row_group_size=10_000)
    job = f"--label y --weight w --group q --id id --keep id --page-size 64K --threads {threads}"
    parquet(f"pack clean.parquet {job} -o clean.pgb")
    log = parquet(f"pack data.{suffix} {job} --skip-unlabelled -o data.pgb").stderr
    assert f"left out {table.y.isna().sum()} rows of data.{suffix} without a label" in log
    assert contents("data.pgb") == contents("clean.pgb")


@pytest.mark.unsanitized
def test_a_file_that_is_read_again_loses_the_same_rows(pageboost):
    random = np.random.default_rng(0)
    matrix = random.random((500_000, 41), np.float32)
    matrix[random.random(len(matrix)) < 0.1, 0] = np.nan
    np.save("data.npy", matrix)
    np.save("clean.npy", matrix[~np.isnan(matrix[:, 0])])
    job = "--label 0 --page-size 1M --threads 2 --host-memory 128M"
    pageboost(f"pack data.npy {job} --skip-unlabelled -o data.pgb")
    pageboost(f"pack clean.npy {job} -o clean.pgb")
    assert contents("data.pgb") == contents("clean.pgb")


def test_libsvm_and_validation_rows_are_skipped_too(pageboost):
    lines = [f"{['nan', n % 5, 'NA', n % 3][n % 4]} 0:{n % 5} 1:{n % 3}\n" for n in range(40_000)]
    write("data.svm", "".join(lines))
    write("clean.svm", "".join(lines[1::2]))
    pageboost.refuses("train data.svm -o out", "line 1", "missing label", "--skip-unlabelled")
    job = "--rounds 2 --threads 2 --skip-unlabelled"
    logs = [
        pageboost(f"train {name}.svm --valid {name}.svm {job} -o {name}.json").stderr
        for name in ("clean", "data")
    ]
    assert logs[1].count("left out 20000 rows") == 2
    models = [json.loads(Path(f"{name}.json").read_text()) for name in ("clean", "data")]
    assert models[0]["learner"]["gradient_booster"] == models[1]["learner"]["gradient_booster"]
    assert len(pageboost("predict data.json data.svm").stdout.splitlines()) == 1 + len(lines)


def test_messages_count_the_skipped_rows(parquet):
    pd.DataFrame({"x": [1, 2, 3, np.inf], "y": [None, 1, None, 0]}).to_parquet("data.parquet")
    job = "pack data.parquet --label y -o out"
    parquet.refuses(f"{job} --missing inf", "--skip-unlabelled")
    parquet.refuses(f"{job} --skip-unlabelled", "row 4, column 1")
    write("none.csv", "x,y\n1,\n2,NA\n")
    parquet.refuses("pack none.csv --label y --skip-unlabelled -o out", "no row of none.csv")


def test_a_class_is_not_taken_for_a_missing_label(pageboost):
    write("data.csv", "x,y\n1,None\n2,NA\n3,\n4,EU\n")
    job = "pack data.csv --label y --skip-unlabelled -o data.pgb"
    assert "(EU, None)" in pageboost(job).stderr
    assert "(EU, NA, None)" in pageboost(f"{job} --categorical y").stderr
