"""Parquet files and folders are read as the program reads them, and in PyArrow's order."""

import datetime
import gzip
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from page_reader import PageFile
from program import Program, trees_of
from samples import NAMES, SMALL, frame, trees

import pageboost as pgb

OPTIONS = "--label y --rounds 4 --max-depth 3"


@pytest.fixture
def command(executable, folder):
    program = Program(executable, folder)
    frame(9).to_parquet("probe.parquet")
    if "has no reader" in program("pack probe.parquet --label y -o probe.pgb", None).stderr:
        pytest.skip("this build's program has no Parquet reader")
    return program


def write_parts(*names):
    """Writes 60-row Parquet files, each with a different label offset. Returns all their rows."""
    table = frame(60 * len(names))
    table["y"] += np.repeat(np.arange(len(names), dtype=np.float32) * 9, 60)
    for number, name in enumerate(names):
        path = Path("parts", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = table[60 * number :][:60]
        (rows.to_csv if name.endswith(".csv") else rows.to_parquet)(path, index=False)
    return table


FOLDERS = {
    "fractions": ["k=-0.25/0.parquet", "k=2.5/0.parquet", "k=11/0.parquet"],
    "wide integers": ["k=3000000000/0.parquet", "k=7/0.parquet"],
    "escapes": ["k=a%2Fb/0.parquet", "k=__HIVE_DEFAULT_PARTITION__/0.parquet", "k=c/0.parquet"],
    "no extension": ["000000_0", "000001_0"],
    "underscore key": ["_k=1/0.parquet", "_k=2/0.parquet", "_temporary/0.parquet"],
    "text beside leftovers": ["0.csv", "1.csv", "_temporary/0.parquet"],
    "mixed formats": ["0.parquet", "1.csv", "2.pq"],
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_folder_gives_the_programs_model_and_predictions(command, kind):
    write_parts(*FOLDERS[kind])
    booster = pgb.train(SMALL, "parts", label="y")
    assert trees(booster) == trees_of(command.train(f"parts {OPTIONS}"))
    assert np.array_equal(booster.predict("parts"), command.predict("parts"))


def test_a_compressed_file_with_nested_and_unused_columns_is_read():
    table = pa.table(frame())
    nested = pa.array([{"p": [1], "q": {"r": 2, "s": "t"}}] * len(table))
    pq.write_table(table.add_column(1, "nested", nested), "data")
    Path("data.gz").write_bytes(gzip.compress(Path("data").read_bytes()))
    booster = pgb.train(SMALL | {"drop": "nested"}, "data.gz", label="y")
    assert trees(booster) == trees(pgb.train(SMALL, frame(), label="y"))


def test_rows_count_where_only_a_folders_name_is_used():
    write_parts("k=1/0.parquet", "k=2/0.parquet")
    booster = pgb.train(SMALL | {"drop": NAMES}, "parts", label="y")
    predictions = booster.predict("parts")
    assert list(predictions > predictions.mean()) == [False] * 60 + [True] * 60


def test_a_page_that_fails_its_checksum_is_refused():
    booster = pgb.train(SMALL, frame(), label="y")
    frame().to_parquet("data", compression=None, use_dictionary=False, write_page_checksum=True)
    damaged = bytearray(Path("data").read_bytes())
    damaged[1000] ^= 1
    Path("data").write_bytes(damaged)
    for read in (booster.predict, lambda path: pgb.pack(path, "data.pgb", label="y")):
        with pytest.raises(pgb.DataError, match=r"cannot read data as Parquet.*checksum"):
            read("data")
    assert not Path("data.pgb").exists()


def test_arrays_go_beside_the_rows_of_all_files():
    table = write_parts("10.parquet", "9.parquet")
    margins = np.linspace(0, 1, len(table))
    params = SMALL | {"drop": "y"}
    boosters = [
        pgb.train(params, pgb.Batch(data, table.y * 2, base_margin=margins))
        for data in ("parts", table)
    ]
    assert trees(boosters[0]) == trees(boosters[1])
    assert np.array_equal(
        *(boosters[0].predict(data, base_margin=margins) for data in ("parts", table))
    )
    for rows in (119, 121):
        with pytest.raises(pgb.DataError, match=f"label has {rows} values, and the data 120 rows"):
            pgb.pack("parts", "data.pgb", label=np.zeros(rows))
    assert not Path("data.pgb").exists()


def test_a_folders_rows_are_in_the_order_of_pyarrow_and_polars():
    stems = ["a/x", "a.b/x", "a-b/x", "a0/x", "a", "B/x", "p2", "p10", "z/y/x", "z/a", "é/x"]
    table = write_parts(*(f"{stem}.parquet" for stem in stems))
    booster = pgb.train(SMALL, table, label="y")
    for rows in (pyarrow.dataset.dataset("parts").to_table(), pl.read_parquet("parts")):
        assert np.array_equal(booster.predict("parts"), booster.predict(rows))


def test_a_folder_of_page_files_is_in_the_order_of_their_numbers():
    table = frame()
    Path("shards").mkdir()
    first = pgb.pack(table[:300], "shards/2.pgb", label="y")
    pgb.pack(table[300:], "shards/10.pgb", label="y", like=first)
    booster = pgb.train(SMALL, first)
    assert np.array_equal(booster.predict("shards"), booster.predict(table))


def test_features_are_dropped_from_a_page_file():
    table = frame(300)
    pgb.pack(table, "all.pgb", label="y")
    wanted = pgb.train(SMALL | {"label": "y"}, table.drop(columns=NAMES[1]))
    got = pgb.train(SMALL | {"drop": NAMES[1]}, "all.pgb", evals={"valid": "all.pgb"})
    assert trees(got) == trees(wanted)
    assert np.array_equal(got.predict("all.pgb"), wanted.predict(table))

    # The file has more features than this Dataset, so it cannot stand for it.
    narrowed = pgb.Dataset("all.pgb", drop=NAMES[1])
    assert narrowed.feature_names == wanted.feature_names
    with pytest.raises(pgb.UsageError, match="cannot be pickled"):
        pickle.dumps(narrowed)


def test_kept_integers_and_dates_keep_their_text():
    table = frame(50)
    table["id"] = 2**62 + np.arange(50)
    table["day"] = datetime.date(2024, 2, 29)
    pgb.pack(pa.table(table), "data.pgb", label="y", drop="id", keep=["id", "day"])
    kept = PageFile("data.pgb").kept
    assert kept == {"id": list(map(str, table["id"])), "day": ["2024-02-29"] * 50}
    with pytest.raises(pgb.UsageError, match="keep names a column"):
        pgb.pack(np.eye(3), "data.pgb", label=[0, 1, 0], keep=0)
