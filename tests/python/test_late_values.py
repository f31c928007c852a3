"""A column without values in some batches or files reads as it does in the whole table."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import pytest
from samples import trees

import pageboost

PARAMS = {"max_depth": 4, "device": "cpu"}
ROWS, STEP = 600, 100
CELLS = {
    "float": lambda n: n / 4,
    "integer": int,
    "Boolean": lambda n: n > 25,
    "decimal": lambda n: decimal.Decimal(n) / 4,
    "date": lambda n: datetime.date(2020, 1, 1) + datetime.timedelta(n),
    "text": lambda n: "abcde"[n // 10],
    "list": lambda n: [n / 2, n % 3 / 2],
}


def table(kind, missing, rows=ROWS):
    """Returns a frame whose column `late` holds objects, and None in the `missing` rows."""
    numbers = np.random.default_rng(0).integers(0, 50, rows).tolist()
    cells = [None if row in missing else CELLS[kind](n) for row, n in enumerate(numbers)]
    late = pd.Series(cells, dtype=object)
    return pd.DataFrame({"a": np.arange(rows) % 7, "late": late, "y": numbers})


def batches(rows):
    return (rows.iloc[first : first + STEP] for first in range(0, len(rows), STEP))


def fit(rows, **params):
    return pageboost.train(PARAMS | params, rows, 2, label="y")


@pytest.mark.parametrize("missing", [range(250), range(200, 400)])
@pytest.mark.parametrize("kind", CELLS)
def test_batches_and_files_give_the_tables_model_and_predictions(folder, kind, missing):
    rows = table(kind, missing)
    model = fit(rows)
    expected = model.predict(rows)
    assert any(name.startswith("late") for name in model.get_score())
    for number, batch in enumerate(batches(rows)):
        batch.to_parquet(folder / f"{number}.parquet", index=False)
        assert np.array_equal(model.predict(batch), expected[batch.index])
    files = sorted(folder.glob("*.parquet"))
    for source in lambda: batches(rows), lambda: files:
        assert np.array_equal(model.predict(source()), expected)
        if kind == "list" and 0 in missing:
            with pytest.raises(pageboost.DataError, match="first rows have none.*fixed-size list"):
                fit(source())
        else:
            assert trees(fit(source())) == trees(model)


@pytest.mark.parametrize("kind", ["text", "Boolean", "date"])
def test_chunks_of_a_csv_file_may_begin_with_an_empty_column(kind):
    """pandas reads an empty column as floats."""
    text = table(kind, range(250)).to_csv(index=False)
    chunks = pd.read_csv(io.StringIO(text), chunksize=STEP)
    assert trees(fit(chunks)) == trees(fit(pd.read_csv(io.StringIO(text))))


@pytest.mark.parametrize("kind", ["float", "decimal", "Boolean"])
def test_a_long_frame_is_read_as_if_in_one_batch(monkeypatch, kind):
    rows = table(kind, range(300))
    expected = trees(fit(rows))
    monkeypatch.setattr(pageboost._tables, "batch_rows", lambda _: 50)
    assert trees(fit(rows)) == expected


def test_late_numbers_may_be_named_as_categories():
    rows = table("integer", range(250))
    assert trees(fit(batches(rows), categorical="late")) == trees(fit(rows, categorical="late"))


def test_ids_continue_past_a_change_of_type():
    rows = table("Boolean", range(250)).assign(key=[None] * 150 + ["k"] * 450)
    model = fit(rows, drop="key")
    assert model.predict(batches(rows), id="key")["key"].to_pylist() == [None] * 150 + ["k"] * 450


def test_errors_after_a_change_of_type_keep_their_cause():
    rows = table("text", range(250))
    with pytest.raises(pageboost.DataError, match="row 451"):
        fit(batches(rows.assign(y=rows.y.where(rows.index != 450))))
    with pytest.raises(ZeroDivisionError):
        fit(batch for batch in batches(rows) if 1 / (batch.index[0] - 400))
    rows.loc[260, "late"] = 1.5
    with pytest.raises(pageboost.DataError, match="'late' holds objects of several types"):
        fit(batches(rows))
