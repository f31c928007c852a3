"""Every kind of input gives what the command line gives for the same table as CSV."""

import io
import os
import tracemalloc
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import scipy.sparse
from program import Program, trees_of
from samples import NAMES, SMALL, frame, matrix, trees

import pageboost as pgb

OPTIONS = "--rounds 4 --max-depth 3"
CUTS = [(0, 0), (0, 1), (1, 250), (250, 250), (250, 600)]


@pytest.fixture
def command(executable, folder):
    return Program(executable, folder)


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    """Shrinks the slices and batches, so that 600 rows span several of them."""
    monkeypatch.setattr("pageboost._tables.BATCH_CELLS", 1)
    monkeypatch.setattr("pageboost._tables.MIN_BATCH_ROWS", 70)
    for name in ("_packer.SLICE_CELLS", "_predict.SLICE_CELLS", "_sources.BATCH_CELLS"):
        monkeypatch.setattr(f"pageboost.{name}", 700)


class OnlyAStream:
    def __init__(self, table):
        self.table = pa.table(table)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


def saved(table, name):
    (table.to_csv if name.endswith(".csv") else table.to_parquet)(name, index=False)
    return name


def parts(table, pattern):
    return [saved(table[a : a + 90], pattern.format(a)) for a in range(0, len(table), 90)]


def parquet_folder(table, pattern):
    os.mkdir("parts")
    parts(table, f"parts/{pattern}.parquet")
    return "parts"


def entries(x):
    rows, columns = np.nonzero(~np.isnan(x))
    return scipy.sparse.coo_array((x[rows, columns], (rows, columns)), x.shape)


def unsorted(x):
    """Returns `x` as non-canonical CSR: entries split into two halves, in descending order."""
    csr = entries(x[::-1]).tocsr()
    twice = (np.repeat(csr.data / 2, 2)[::-1], np.repeat(csr.indices, 2)[::-1])
    return scipy.sparse.csr_matrix((*twice, 2 * (csr.nnz - csr.indptr[::-1])), x.shape)


def refilled(x):
    """Yields `x` in batches that all reuse one buffer."""
    buffer = np.empty((100, x.shape[1]), np.float32)
    for first in range(0, len(x), 100):
        buffer[:] = x[first : first + 100]
        yield buffer


TABLES = {
    "pandas": lambda table: table.set_axis(pd.Index(table.index[::-1], name="key")),
    "sparse pandas": lambda table: table.astype({"b": pd.SparseDtype(np.float32)}),
    "big-endian": lambda table: table.astype({"b": ">f4"}),
    "dict": lambda table: {name: table[name].to_numpy() for name in table},
    "polars": pl.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.table,
    "reader": lambda table: pa.table(table).to_reader(77),
    "stream": OnlyAStream,
    "dataset": lambda table: pyarrow.dataset.dataset(parquet_folder(table, "{:03}")),
    "duckdb": lambda table: duckdb.connect().from_arrow(pa.table(table)),
    "frames": lambda table: (table[a:b] for a, b in CUTS),
    "shuffled frames": lambda table: [table[:9], table.iloc[9:, ::-1]],
    "parquet": lambda table: saved(table, "data.parquet"),
    "parquet folder": lambda table: parquet_folder(table, "part-{:03}"),
}
FILES = {"csv": lambda table: Path(saved(table, "t.csv")), "parts": lambda t: parts(t, "{}.csv")}
MATRICES = {
    "float32": lambda x: x,
    "float64 by column": lambda x: np.asfortranarray(x, np.float64),
    "objects": lambda x: x.astype(object),
    "masked": lambda x: np.ma.array(np.nan_to_num(x), mask=np.isnan(x)),
    "lists": lambda x: x.tolist(),
    "coo": entries,
    "unsorted csr": unsorted,
    "generator": lambda x: (x[a:b] for a, b in CUTS),
    "refilled": refilled,
    "dense and sparse": lambda x: [x[:9], entries(x[9:])],
}


@pytest.fixture(scope="module")
def expected(executable, tmp_path_factory):
    """The command line's trees and predictions."""
    command = Program(executable, tmp_path_factory.mktemp("expected"))
    frame().to_csv(command.folder / "data.csv", index=False)
    return trees_of(command.train(f"data.csv --label y {OPTIONS}")), command.predict("data.csv")


@pytest.mark.parametrize("kind", TABLES | FILES)
def test_a_table_is_read_by_name(kind, expected, folder, monkeypatch):
    make = (TABLES | FILES)[kind]
    booster = pgb.train(SMALL, make(frame()), label="y")
    assert trees(booster) == expected[0]
    assert booster.feature_names == NAMES
    (folder / "test").mkdir()
    monkeypatch.chdir("test")
    shuffled = frame().assign(note="x")[["d", "note", "b", "a", "c"]]
    assert np.array_equal(booster.predict(make(shuffled)), expected[1])


@pytest.mark.parametrize("kind", TABLES | MATRICES)
def test_the_label_may_be_an_array(kind, expected):
    x, y = matrix()
    data = MATRICES[kind](x) if kind in MATRICES else TABLES[kind](frame()[NAMES])
    assert trees(pgb.train(SMALL, data, label=y)) == expected[0]


@pytest.mark.parametrize("kind", MATRICES)
def test_a_matrix_is_predicted_by_position(kind, expected):
    booster = pgb.train(SMALL, frame(), label="y")
    assert np.array_equal(booster.predict(MATRICES[kind](matrix()[0])), expected[1])


FORMS = {
    "columns": lambda t, roles: pgb.Batch(t, **{role: role for role in roles}),
    "frame": lambda t, roles: pgb.Batch(t[NAMES], **{role: t[role] for role in roles}),
    "dense": lambda t, roles: pgb.Batch(t[NAMES].to_numpy(), **{role: t[role] for role in roles}),
    "sparse": lambda t, roles: FORMS["dense"](t, roles)._replace(data=entries(t[NAMES].to_numpy())),
    "frames": lambda t, roles: (FORMS["frame"](t[a:b], roles) for a, b in CUTS),
    "batches": lambda t, roles: (FORMS["dense"](t[a:b], roles) for a, b in CUTS),
}
ROW = np.arange(600)
JOBS = {
    "reg:squarederror": lambda y: {"label": y, "weight": ROW % 3, "base_margin": ROW / 512},
    "multi:softprob": lambda y: {"label": np.array(["no", "é", "Yes"])[np.digitize(y, [-1, 1])]},
    "rank:ndcg": lambda y: {"label": np.digitize(y, [-1, 1]), "qid": 2**53 + ROW // 40},
    "rank:map": lambda y: {"label": 1 * (y > 0), "qid": [f"query {row // 40}" for row in ROW]},
    "survival:aft": lambda y: {"label": ROW + 1, "label_upper_bound": np.where(y > 0, np.inf, 700)},
}


@pytest.mark.parametrize("objective", JOBS)
def test_every_role_may_be_a_column_or_an_array(objective, command):
    roles = JOBS[objective](matrix()[1])
    table = frame()[NAMES].assign(**roles)
    table.to_csv("data.csv", index=False)
    options = " ".join(f"--{role.replace('_', '-')} {role}" for role in roles)
    model = command.train(f"data.csv {options} {OPTIONS} --objective {objective}")
    for name, form in FORMS.items():
        booster = pgb.train(SMALL | {"objective": objective}, form(table, roles))
        assert trees(booster) == trees_of(model), name
        assert np.array_equal(booster.classes, pgb.Booster(model).classes), name


@pytest.mark.parametrize("form", ["frame", "dense"])
def test_several_outputs_start_from_their_own_margins(form, command):
    x, y = matrix()
    margins, labels = np.nan_to_num(x[:, :3]), np.digitize(y, [-1, 1])
    table = frame().assign(y=labels, m=margins[:, 0], n=margins[:, 1], o=margins[:, 2])
    table.to_csv("data.csv", index=False)
    command.train(f"data.csv --label y --base-margin m,n,o --objective multi:softprob {OPTIONS}")
    data = table[NAMES] if form == "frame" else x
    params = SMALL | {"objective": "multi:softprob"}
    booster = pgb.train(params, data, label=labels, base_margin=margins)
    assert np.array_equal(booster.predict(data, base_margin=margins), command.predict("data.csv"))
    with pytest.raises(pgb.Error, match="give base_margin|no base_margin, which"):
        booster.predict(data)


def test_categories_are_matched_by_value():
    sides, codes = ["east", "north", "south"] * 20, [900, 5, 70, 70] * 15
    table = pd.DataFrame({"side": pd.Categorical(sides, ["south", "east", "north"]), "a,b": codes})
    y = 10.0 * (table["side"] == "south") + (table["a,b"] == 5)
    params = SMALL | {"eta": 1, "lambda": 0, "categorical": ["a,b"]}
    booster = pgb.train(params, table, label=y)
    rows = [("south", 5), ("east", 5), ("south", 900)]
    for form in (pd.DataFrame(rows, columns=table.columns), np.array(rows, object)):
        assert booster.predict(form) == pytest.approx([11, 1, 10], abs=1e-4)
    with pytest.raises(pgb.DataError, match="west"):
        booster.predict(np.array([["west", 5]], object), unseen_categories="error")


def test_numbers_that_are_categories_mean_the_same_in_a_frame_and_in_an_array():
    x = np.array([[900], [5], [70], [2]] * 15)
    y = x[:, 0] % 7
    for data, column in ((pd.DataFrame(x, columns=["zip"]), "zip"), (x, 0)):
        params = SMALL | {"eta": 1, "lambda": 0, "categorical": [column]}
        booster = pgb.train(params, data, label=y, evals={"same": (x[2:], y[2:])})
        assert booster.predict(x) == pytest.approx(y, abs=1e-4)
        assert booster.history["same"]["rmse"][-1] < 1e-4


def test_a_parquet_folders_keys_are_columns():
    table = frame().assign(site=np.repeat(["north", "south"], 300), day=10 + ROW // 25)
    table["y"] += table["day"] + 9 * (table["site"] == "north")
    table.to_parquet("parts", index=False, partition_cols=["site", "day"])
    models = [pgb.train(SMALL, data, label="y") for data in ("parts", table)]
    assert models[0].save_raw() == models[1].save_raw()
    os.mkdir("parts/_delta_log")
    with pytest.raises(pgb.DataError, match="deleted rows"):
        pgb.Dataset("parts", "y")


def test_a_sparse_matrix_is_not_taken_for_the_numbers_of_categories():
    x, y = np.arange(60)[:, None] % 11, np.arange(60)
    data = pgb.Dataset(pd.DataFrame(x).astype("category"), y)
    with pytest.raises(pgb.DataError, match="matched by value"):
        pgb.train(SMALL, data).predict(scipy.sparse.csr_array(x))
    with pytest.raises(pgb.DataError, match="matched by value"):
        pgb.Dataset(scipy.sparse.csr_array(x), y, like=data)


@pytest.mark.parametrize(
    ("texts", "params", "is_warned"),
    [
        (["?", *map(str, range(19))], {}, True),
        (["1.5", "2"] * 10, {}, True),
        (["?", *map(str, range(19))], {"categorical": "a"}, False),
        (["01234", "56789"] * 10, {}, False),
        (["1", "2", "many", None] * 5, {}, True),
        (["1", "few", "many", None] * 5, {}, False),
    ],
)
def test_numbers_that_were_read_as_text_bring_a_warning(texts, params, is_warned, recwarn):
    pgb.Dataset(frame(20).assign(a=texts), "y", **params)
    warned = [str(item.message) for item in recwarn if item.category is pgb.Warning]
    assert ["'a' is text" in message for message in warned] == [True] * is_warned


def test_features_without_names_take_only_a_table_of_their_width(expected):
    data, table = pgb.pack(matrix(), "data.pgb"), frame()[["y", *NAMES]]
    booster = pgb.train(SMALL, data)
    with pytest.raises(pgb.DataError, match="5 columns for 4 features"):
        booster.predict(table)
    with pytest.raises(pgb.DataError, match="5 columns for 4 features"):
        pgb.Dataset(table, like=data)
    indexed = pa.Table.from_pandas(table[NAMES], preserve_index=True)
    assert np.array_equal(booster.predict(indexed), expected[1])
    assert np.array_equal(booster.predict(table, drop="y"), expected[1])
    assert np.array_equal(
        booster.predict(pgb.pack(table, "t.pgb", label="y", like=data)), expected[1]
    )


def test_a_pair_may_be_a_list_or_hold_lists(expected):
    x, y = matrix()
    for data in ([x, y], (x.tolist(), y.tolist()), ([x[a:b], y[a:b]] for a, b in CUTS)):
        assert trees(pgb.train(SMALL, data)) == expected[0]


def test_intervals_are_categories():
    table = pd.DataFrame({"band": pd.cut(np.arange(30), 3)})
    booster = pgb.train(SMALL | {"eta": 1, "lambda": 0}, table, label=np.arange(30) // 10)
    assert booster.predict(table[::-10]) == pytest.approx([2, 1, 0], abs=1e-4)


def test_chunks_of_a_csv_file_may_differ_in_type(command):
    lines = [f"{i},a,,{i}" for i in range(20)] + [f"{i}.5,,{i},{-i}" for i in range(20)]
    text = "\n".join(["count,word,late,y", *lines, ""])
    Path("data.csv").write_text(text)
    chunks = pd.read_csv(io.StringIO(text), chunksize=20)
    model = command.train(f"data.csv --label y {OPTIONS}")
    assert pgb.train(SMALL, chunks, label="y").save_raw() == model


def test_an_absent_entry_is_missing_unless_it_is_said_to_be_zero():
    x, y = matrix()
    zeros = np.nan_to_num(x)
    sparse = scipy.sparse.csr_array(zeros)
    as_missing = pgb.train(SMALL | {"max_depth": 6}, sparse, label=y)
    assert np.array_equal(as_missing.predict(sparse), as_missing.predict(x))
    assert not np.array_equal(as_missing.predict(sparse), as_missing.predict(zeros))
    as_zero = pgb.train(SMALL | {"absent": "zero"}, sparse, label=y)
    dense = pgb.train(SMALL, zeros, label=y).predict(zeros)
    assert np.array_equal(as_zero.predict(sparse), dense)
    assert np.array_equal(as_zero.predict(zeros), dense)


def test_a_page_file_serves_the_command_line_and_a_validation_set(command, expected):
    (x, y), (test_x, test_y) = matrix(), matrix(seed=1)
    data = pgb.pack(x, "train.pgb", label=y, feature_names=NAMES)
    assert (data.rows, data.features, data.feature_names) == (600, 4, NAMES)
    pgb.pack(frame(seed=1), "table.pgb", label="y", like=data)
    pgb.pack(test_x, "array.pgb", label=test_y, like="train.pgb")
    assert trees_of(command.train(f"train.pgb --valid table.pgb {OPTIONS}")) == expected[0]
    booster = pgb.Booster("model.json")
    for pages in ("table.pgb", pgb.Dataset("array.pgb")):
        assert np.array_equal(booster.predict(pages), booster.predict(test_x))


X, Y = matrix(20)
REFUSALS = [
    ((X, Y[1:]), pgb.DataError, "label has 19 values, and the data at least 20 rows"),
    ((frame(19)[NAMES], Y), pgb.DataError, "label has 20 values, and the data 19 rows"),
    ((X, X.reshape(20, 2, 2)), pgb.DataError, r"label has the shape \(20, 2, 2\)"),
    (pgb.Batch(Y, Y), pgb.DataError, "reshape"),
    (X, pgb.UsageError, "no labels"),
    ((X, "y"), pgb.UsageError, "label names a column"),
    (pgb.Batch("data.csv", Y), pgb.UsageError, "name the label's column"),
    (pgb.Batch("absent.csv", "y"), pgb.FileError, "absent.csv"),
    ((frame(20), "why"), pgb.Error, "why"),
    (pgb.Batch({"a": 1, "y": 2}, "y"), pgb.DataError, "lists or arrays of one length"),
    (iter([]), pgb.DataError, "no rows"),
    ([(X, Y), (X[:, :3], Y)], pgb.DataError, "3 columns, and the first had 4"),
    ([(X, Y), (X, Y, Y * Y)], pgb.DataError, "only some batches have weight"),
    ([(X, Y), (frame(20)[NAMES], Y)], pgb.DataError, "one kind"),
    ((X * 1j, Y), pgb.DataError, "real numbers"),
    ((X.astype(float) * 1e300, Y), pgb.DataError, "row 0"),
    ((X, ["a", None] * 10), pgb.DataError, "a label is None"),
    (pgb.Batch(X, Y, qid=[1, 2] * 10), pgb.DataError, "row 2: .* an earlier query"),
    ([(entries(X), ["a", "b"] * 10), (X, ["c"] * 20)], pgb.DataError, "'c' is not a class"),
    ((frame(20).assign(a=[1, "one"] * 10), "y"), pgb.DataError, "'a'"),
    (pgb.Batch([frame(20).assign(a=True), frame(20)], "y"), pgb.DataError, "bool in the first"),
    ((X, np.ma.masked_less(Y, 0)), pgb.DataError, "label has masked values"),
    (pgb.Batch(frame(20), "y", base_margin=0), pgb.UsageError, "base_margin is 0"),
    (pgb.Batch(object(), Y), pgb.DataError, "object cannot be read"),
]


@pytest.mark.parametrize(("data", "error", "words"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_bad_data_is_refused_and_leaves_no_file(data, error, words, folder):
    with pytest.raises(error, match=words):
        pgb.pack(data, "data.pgb")
    assert not list(folder.iterdir())


@pytest.mark.parametrize("kind", [np.asfortranarray, scipy.sparse.csr_array])
def test_a_matrix_is_never_copied_whole(kind):
    x = kind(np.random.default_rng(0).random((10_000, 20)))
    y = np.arange(10_000.0)
    pgb.train(SMALL, x[:9], label=y[:9]).predict(x[:9])
    tracemalloc.start()
    try:
        pgb.train(SMALL, x, label=y).predict(x)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 10_000 * 20 * 4 / 3
