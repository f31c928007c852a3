"""Lists of numbers give the model and predictions of a table with a column for each element."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from program import trees_of
from pyarrow import feather

ROWS = 12_000
JOB = "--label y --rounds 2"
NAMES = ["a", "emb_0", "emb_1", "emb_2", "b"]


def make_tables(kind):
    """Returns a table with lists, and the same table flattened. Nulls come only late."""
    random = np.random.default_rng(0)
    flat = pd.DataFrame(random.integers(0, 50, (ROWS, 5)).astype(float), columns=NAMES)
    flat["y"] = flat.to_numpy() @ [1, 2, -3, 4, 5]
    flat.loc[9000::7, "emb_1"] = np.nan
    flat.loc[9000::5, NAMES[1:4]] = np.nan
    cells = [
        None if np.isnan(row[0]) else [None if np.isnan(x) else int(x) for x in row]
        for row in flat[NAMES[1:4]].to_numpy()
    ]
    return pa.table({"a": flat.a, "emb": pa.array(cells, kind), "b": flat.b, "y": flat.y}), flat


@pytest.mark.parametrize(
    ("kind", "suffix", "threads"),
    [
        (pa.list_(pa.float32()), "parquet", 1),
        (pa.large_list(pa.int16()), "parquet", 3),
        (pa.list_(pa.float64(), 3), "arrow", 3),
        (pa.list_(pa.decimal128(9, 2)), "arrow", 1),
    ],
)
def test_each_element_is_a_feature(parquet, kind, suffix, threads):
    table, flat = make_tables(kind)
    flat.to_csv("flat.csv", index=False)
    if suffix == "parquet":
        pq.write_table(table, "data.parquet", row_group_size=4000)
    else:
        feather.write_feather(table, "data.arrow", chunksize=4000)
    wanted = trees_of(parquet.train(f"flat.csv {JOB}"))
    predictions = parquet.predict("flat.csv").tolist()
    assert parquet.predict(f"data.{suffix}").tolist() == predictions
    model = parquet.train(f"data.{suffix} --label 3 --rounds 2 --threads {threads}")
    assert json.loads(model)["learner"]["feature_names"] == NAMES
    assert trees_of(model) == wanted
    assert parquet.predict("flat.csv").tolist() == predictions


def test_other_writers_and_skipped_rows(parquet):
    table, flat = make_tables(pa.list_(pa.float32()))
    flat.loc[::3, "y"] = np.nan
    table = table.set_column(3, "y", pa.array(flat.y))
    flat.dropna(subset="y").to_csv("flat.csv", index=False)
    wanted = trees_of(parquet.train(f"flat.csv {JOB}"))
    pl.from_arrow(table).write_parquet("polars.parquet")
    duckdb.from_arrow(table).write_parquet("duckdb.parquet")
    for name in "polars", "duckdb":
        assert trees_of(parquet.train(f"{name}.parquet {JOB} --skip-unlabelled")) == wanted


def save(path, cells, kind=None):
    emb = pa.array(cells, kind or pa.list_(pa.float32()))
    numbers = pa.array(np.arange(len(cells)) % 2.0)
    pq.write_table(pa.table({"emb": emb, "x": numbers, "y": numbers}), path)


def test_the_length_is_found_after_nulls_and_empty_files(parquet):
    save("0.parquet", [])
    save("1.parquet", [None] * 2000 + [[1, 2]])
    save("2.parquet", [None])
    model = parquet.train(f"0.parquet 1.parquet 2.parquet {JOB}")
    assert json.loads(model)["learner"]["feature_names"] == ["emb_0", "emb_1", "x"]
    assert len(parquet.predict("0.parquet 1.parquet 2.parquet")) == 2002
    parquet.refuses(f"train 2.parquet {JOB} -o out", "length is unknown", "--drop")


def test_another_length_is_refused(parquet):
    save("ragged.parquet", [[1, 2], None, [3]])
    phrases = "row 3, column 1 (emb)", "length 1, and others have 2", "--drop"
    parquet.refuses(f"train ragged.parquet {JOB} -o out", *phrases)
    model = parquet.train(f"ragged.parquet {JOB} --drop emb")
    assert json.loads(model)["learner"]["feature_names"] == ["x"]
    assert len(parquet.predict("ragged.parquet")) == 3

    save("two.parquet", [[1, 2], [3, 4]])
    save("three.parquet", [[1, 2, 3]])
    save("fixed.parquet", [[1, 2, 3]], pa.list_(pa.float32(), 3))
    parquet.train(f"two.parquet {JOB}")
    parquet.refuses("predict model.json three.parquet", "length 3, and the training data's have 2")
    parquet.refuses("predict model.json fixed.parquet", "3 numbers", "training data had 2")
    parquet.refuses(f"train two.parquet three.parquet {JOB} -o out", "three.parquet, row 1")


def test_single_elements_may_be_left_out(parquet):
    save("data.parquet", [[1, 2, 3], [4, 5, 6]])
    model = parquet.train(f"data.parquet {JOB} --drop emb_0,emb_2")
    assert json.loads(model)["learner"]["feature_names"] == ["emb_1", "x"]
    assert parquet.predict("data.parquet --id emb_2")[:, 0].tolist() == [3, 6]


def test_a_list_is_not_taken_for_a_feature_with_a_like_name(parquet):
    table = pa.table({"tag": [[1], [2, 3]], "tag_1": [1, 2], "y": [0, 1]})
    pq.write_table(table, "data.parquet")
    parquet.train(f"data.parquet {JOB} --drop tag")
    assert len(parquet.predict("data.parquet")) == 2


def test_a_page_file_drops_a_list_as_its_table_does(parquet):
    x = np.random.default_rng(0).random((300, 9))
    lists = {"emb": x[:, :3].tolist(), "emb_2d": x[:, 3:5].tolist()}
    plain = {"lag_1": x[:, 5], "lag_2": x[:, 6], "y": x @ np.arange(9, 0, -1), "y_0": x[:, 7]}
    pq.write_table(pa.table(lists | plain), "data.parquet")
    parquet("pack data.parquet --label y -o data.pgb")
    parquet("pack data.parquet --label y --drop emb_0 -o fewer.pgb")
    for name, drop in [("data", "emb_2d"), ("data", "emb,emb_2d_1"), ("fewer", "emb")]:
        wanted = parquet.train(f"data.parquet --label y --drop {drop} --rounds 2")
        found = parquet.train(f"{name}.pgb --drop {drop} --rounds 2")
        assert trees_of(found) == trees_of(wanted)
        names = [json.loads(model)["learner"]["feature_names"] for model in (found, wanted)]
        assert names[0] == names[1]
    for name in "lag", "y", "em":
        parquet.refuses(f"train data.pgb --drop {name} -o out", "not a feature", status=2)
