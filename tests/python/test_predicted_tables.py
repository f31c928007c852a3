"""Predictions with ids, and predictions for Datasets."""

import datetime
import decimal
import gc
import io
import os
import pathlib
import subprocess
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from samples import NAMES, SMALL, frame, matrix, trees

import pageboost

MOMENT = datetime.datetime(2024, 2, 29, 12, 30, 0, 250)
IDS = {
    "big": pa.array([2**64 - 1, None, 2**53 + 1], pa.uint64()),
    "small": pa.array([-1, 0, None], pa.int8()),
    "real": pa.array([0.1, None, -1e300]),
    "text, padded": pa.array([" 007", "", None]),
    "bytes": pa.array([b"\xff", None, b""]),
    "flag": pa.array([True, None, False]),
    "day": pa.array([MOMENT.date(), None, datetime.date(1900, 1, 1)]),
    "moment": pa.array([MOMENT, None, MOMENT], pa.timestamp("ns", "Asia/Tokyo")),
    "naive": pa.array([MOMENT, None, MOMENT], pa.timestamp("us")),
    "price": pa.array([decimal.Decimal("1.50"), None, 0], pa.decimal128(9, 2)),
    "key": pa.array([uuid.UUID(int=5).bytes, None, bytes(16)], pa.binary(16)).cast(pa.uuid()),
}


@pytest.fixture(scope="module")
def booster():
    return pageboost.train(SMALL, frame(), label="y")


@pytest.mark.parametrize("form", ["table", "Parquet", "page file", "Dataset", "no label"])
def test_ids_keep_their_values_and_types(booster, form):
    table = pa.table(IDS | {name: pa.array(column) for name, column in frame()[:3].items()})
    pq.write_table(table, "rows.parquet")
    packing = {"label": "y", "like": booster, "drop": [*IDS], "keep": [*IDS, "a"]}
    data = {
        "table": lambda: table,
        "Parquet": lambda: "rows.parquet",
        "page file": lambda: pageboost.pack(table, "rows.pgb", **packing).path,
        "Dataset": lambda: pageboost.Dataset(table, **packing),
        "no label": lambda: pageboost.Dataset(table.drop_columns("y").to_reader()),
    }[form]()
    names = ["a", *reversed(IDS)]
    expected = table.select(names).append_column("prediction", [booster.predict(frame()[:3])])
    assert booster.predict(data, id=names) == expected


def test_ids_of_frames_batches_and_records(booster):
    rows = frame(50_000).assign(key=np.arange(50_000) + 2**60, name=lambda x: x.key.astype(str))
    expected = rows[["key", "name"]].assign(prediction=booster.predict(rows))
    for data in (rows, pl.from_pandas(rows), (rows[i : i + 999] for i in range(0, 50_000, 999))):
        assert booster.predict(data, id=["key", "name"]).to_pandas().equals(expected)
    found = booster.predict(rows[:2].to_dict("records"), id="key")
    assert found.to_pylist() == expected[["key", "prediction"]][:2].to_dict("records")


def test_an_empty_table_gives_an_empty_table(booster):
    rows = frame().assign(key=7)
    assert booster.predict(rows[:0], id="key") == booster.predict(rows, id="key")[:0]


MODELS = {
    "regression": ({"uncertainty": True}, lambda y: y),
    "quantiles": ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.75]}, lambda y: y),
    "expectiles": ({"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.5]}, lambda y: y),
    "normal": ({"objective": "reg:normal"}, lambda y: y / 4),
    "binary": ({"objective": "binary:logistic"}, lambda y: np.where(y > 0, 7, 3)),
    "classes": ({"objective": "multi:softprob"}, lambda y: np.array([*"zyx"])[np.int8(y % 3)]),
}


@pytest.mark.filterwarnings("ignore:another column is called")
@pytest.mark.parametrize(
    ("model", "output"),
    [
        *(("regression", output) for output in ("value", "margin", "shap", "distribution")),
        *(("classes", output) for output in ("value", "margin", "label", "leaf", "shap")),
        ("quantiles", "value"),
        ("expectiles", "value"),
        ("regression", "interactions"),
        *(("normal", output) for output in ("value", "margin", "interactions")),
        ("binary", "label"),
    ],
)
def test_the_table_is_the_one_that_the_program_writes(executable, model, output):
    rows = frame().rename(columns={"b": "bias"})
    params, labels = MODELS[model]
    booster = pageboost.train(SMALL | params, rows.drop(columns="y"), label=labels(rows.y))
    booster.save_model("model.json")
    rows[:3].assign(prediction=["1", "", "-3"], zip=["1", "007", ""], none="").to_csv("rows.csv")
    ids = "a,prediction,zip,none"
    options = ["--id", ids, "--output", output, "--iteration-range", "1,3", "-o", "out.parquet"]
    subprocess.run([executable, "predict", "model.json", "rows.csv", *options], check=True)
    found = booster.predict("rows.csv", output, id=ids, iteration_range=(1, 3))
    assert found.to_pydict() == pq.read_table("out.parquet").to_pydict()
    assert found.schema == pq.read_schema("out.parquet")


def test_ids_that_cannot_be_returned_are_refused(booster):
    frame().assign(key=1).to_parquet("1.parquet")
    frame().assign(key="x").to_parquet("2.parquet")
    for data, key, words in [
        (["1.parquet", "2.parquet"], "key", "key.*2.parquet"),
        (frame(), "key", "no column 'key'"),
        (frame(), [], "id is empty"),
        (matrix()[0], 0, "id names a column"),
        (pageboost.Dataset(frame(), "y"), "a", "keep"),
    ]:
        with pytest.raises(ValueError, match=words):
            booster.predict(data, id=key)


def test_any_dataset_can_be_predicted():
    rows, later = frame(), frame(seed=1)
    pageboost.pack(rows, "all.pgb", label="y")
    for data in (pageboost.Dataset(rows, "y"), pageboost.Dataset("all.pgb", drop="c")):
        booster = pageboost.train(SMALL, data)
        for output in ("value", "shap"):
            expected = booster.predict(rows, output)
            np.testing.assert_array_equal(booster.predict(data, output), expected)
        for like in (data, booster):
            test = pageboost.Dataset(later[[*booster.feature_names, "y"]], "y", like=like)
            np.testing.assert_array_equal(booster.predict(test), booster.predict(later))
    with pytest.raises(pageboost.DataError, match="like"):
        booster.predict(pageboost.Dataset(later, "y", drop="c"))
    with pytest.raises(pageboost.UsageError, match="give base_margin when it is made"):
        booster.predict(data, base_margin=rows.y)


def reusing_a_buffer(x):
    buffer = np.empty((100, 4), np.float32)
    for first in range(0, len(x), 100):
        buffer[:] = x[first : first + 100]
        yield buffer


def test_a_dataset_needs_no_label(booster):
    x = np.nan_to_num(matrix(seed=1)[0], nan=1)
    rows, training = pd.DataFrame(x, columns=NAMES), pageboost.Dataset(frame(), "y")
    for like in (None, training):
        for data in (
            pageboost.Dataset(x, like=like, feature_names=NAMES),
            pageboost.Dataset(scipy.sparse.csr_array(x), like=like),
            pageboost.Dataset(rows.assign(note="x"), like=like, drop="note"),
            pageboost.Dataset(pl.from_pandas(rows).lazy(), like=like),
            pageboost.Dataset(reusing_a_buffer(x), like=like),
        ):
            assert (data.rows, data.features, data.classes) == (600, 4, None)
            assert data.feature_names in (None, NAMES)
            for _ in range(2):
                np.testing.assert_array_equal(booster.predict(data), booster.predict(x))
    with pytest.raises(pageboost.DataError, match="feature_names are not the model's"):
        booster.predict(pageboost.Dataset(x, feature_names=NAMES[::-1]))


def test_a_dataset_without_a_label_keeps_its_margins_and_missing_values(booster):
    x, start = matrix()
    expected = booster.predict(x, base_margin=start)
    coded = np.nan_to_num(x, nan=-999), np.nan_to_num(x, nan=999)
    table = pd.DataFrame(coded[1], columns=NAMES).assign(start=start)
    for data in (
        pageboost.Dataset(coded[0], base_margin=start, missing=-999),
        pageboost.Dataset(iter([coded[1]]), base_margin=start, missing=999),
        pageboost.Dataset(table, base_margin="start", missing=999),
    ):
        np.testing.assert_array_equal(booster.predict(data), expected)


def test_a_dataset_of_files_needs_no_label(booster, monkeypatch):
    rows, training = frame(seed=1)[NAMES], pageboost.Dataset(frame(), "y")
    os.mkdir("parts")
    rows[:200].to_parquet("parts/0.parquet")
    rows[200:].to_parquet("parts/1.parquet")
    rows.assign(note="x").fillna(-999).to_csv("noted.csv", index=False, sep=";")
    rows.to_csv("bare.csv", index=False, header=False)
    np.save("bare.npy", rows.to_numpy())
    sets = [
        pageboost.Dataset(data, like=like, **params)
        for like in (None, training, booster)
        for data, params in [
            ("parts", {}),
            ("parts/*.parquet", {}),
            ("noted.csv", {"drop": "note", "missing": -999}),
            ("bare.csv", {}),
            ("bare.npy", {}),
            (io.StringIO(rows.to_csv(index=False)), {}),
        ]
    ]
    monkeypatch.chdir("parts")
    assert [data.feature_names for data in sets] == [*[NAMES] * 3, None, None, NAMES] * 3
    for data in sets:
        np.testing.assert_array_equal(booster.predict(data), booster.predict(rows))
        assert (data.rows, data.features, data.path) == (600, 4, None)
    del sets, data
    gc.collect()
    assert sorted(os.listdir("..")) == ["bare.csv", "bare.npy", "noted.csv", "parts"]


def test_files_that_have_a_label_keep_it_and_their_errors():
    training = pageboost.pack(frame(), "all.pgb", label="y")
    frame().to_csv("all.csv", index=False)
    frame().to_csv("bare.csv", index=False, header=False)
    pathlib.Path("rows.svm").write_text("1 0:2 1:3\n0 0:1\n")
    for name, like in [("all.pgb", None), ("all.csv", training), ("bare.csv", training)]:
        data = pageboost.Dataset(name, like=like)
        assert trees(pageboost.train(SMALL, data)) == trees(pageboost.train(SMALL, training))
    assert pageboost.Dataset("rows.svm")._info.label_max == 1
    frame().assign(y=np.nan).to_csv("all.csv", index=False)
    pathlib.Path("rows.svm").write_text("1 0:2 1:3\nnan 0:1\n")
    for name, like in [("all.csv", training), ("rows.svm", None)]:
        with pytest.raises(pageboost.DataError, match="skip_unlabelled"):
            pageboost.Dataset(name, like=like)


@pytest.mark.parametrize("source", [matrix()[0], "rows.csv"], ids=["array", "file"])
def test_a_dataset_without_a_label_cannot_be_trained_on(source):
    frame()[NAMES].to_csv("rows.csv", index=False)
    data = pageboost.Dataset(source)
    for use in (
        lambda: pageboost.train(SMALL, data),
        lambda: pageboost.train(SMALL, matrix(), evals={"test": data}),
        lambda: pageboost.PageBoostClassifier().fit(data),
        lambda: pageboost.Dataset(matrix(), like=data),
    ):
        with pytest.raises(pageboost.UsageError, match="can only be predicted; give label"):
            use()
