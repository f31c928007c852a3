"""Prediction from records, which must equal that from the same rows as a table."""

import collections
import datetime
import decimal
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import NAMES, SMALL, frame, matrix

import pageboost
from pageboost import _predict

ROWS = 800
ZONE = datetime.timezone(datetime.timedelta(hours=-11, minutes=-30))
READING = {
    "missing": [-999, "unknown", "2024-01-09"],
    "spelling": "loose",
    "categorical": ["zip", "size", "id"],
    "date_format": "%Y-%d-%m",
}


def orders():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "price": np.where(random.random(ROWS) < 0.2, np.nan, random.normal(size=ROWS)),
            "city": random.choice(["Oslo", "Köln", "NA", "", "7", "True", None], ROWS),
            "zip": random.choice([0, 1, 2, 90210], ROWS),
            "size": random.choice([0.1, 1.0, 2.5], ROWS),
            "id": random.choice([2**60, 2**60 + 1], ROWS),
            "paid": random.random(ROWS) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 40, ROWS), "D"),
            "wait": pd.to_timedelta(random.integers(0, 9, ROWS), "h"),
        }
    )
    effects = (random.normal(size=ROWS)[pd.factorize(table[name])[0]] for name in table)
    return table, sum(effects)


@pytest.fixture(scope="module")
def booster():
    table, y = orders()
    return pageboost.train(SMALL | READING | {"rounds": 30, "max_depth": 6}, table, label=y)


@pytest.fixture
def record():
    values = [0.5, "Oslo", 1, 1.0, 2**60, True, datetime.date(2024, 1, 5), 3600]
    return dict(zip(orders()[0], values, strict=True))


def outcome(booster, data, **params):
    """Returns the leaves or the error's message, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = booster.predict(data, "leaf", **params).tolist()
        except pageboost.Error as error:
            result = str(error)
    return result, [str(warning.message) for warning in caught]


VALUES = [
    *(None, np.nan, np.float32("nan"), pd.NA, pd.NaT, True, False, np.True_),
    *(0, 1, 7, 90210, -999, np.int8(2), np.uint64(2**60 + 1), 2**60, 19731),
    *(-0.0, 1.0, 7.0, 0.1, 2.5, -999.0, np.float32(0.1), np.float64(2), 1e39, -np.inf),
    decimal.Decimal("2.50"),
    *("Oslo", " Köln\t", "OSLO.", "Paris", np.str_("Oslo"), b"Oslo", "Oslo\0", "", " ", "NA"),
    *("n/a", "unknown", "-999.0", "7", "01", "2.50", "1,5", "inf", "true", str(2**60 + 1)),
    *("2024-02-01", "2024-01-20", "2024-01-20T03:00Z", "20/01/2024", "03:00", "2 days"),
    *(datetime.date(2024, 2, 1), datetime.date(2024, 1, 9), np.datetime64("2024-01-20T10")),
    datetime.datetime(2024, 1, 20, 13, 0, 0, 5),
    datetime.datetime(2024, 1, 20, 13, tzinfo=ZONE),
    pd.Timestamp("2024-01-30 23:00", tz="Asia/Tokyo"),
    *(datetime.timedelta(hours=5), pd.Timedelta(hours=2), datetime.time(7)),
]


def column_of(value):
    if isinstance(value, np.datetime64):
        value = value.astype("M8[s]")
    return pa.array([value], from_pandas=True)


@pytest.mark.parametrize("name", orders()[0].columns)
def test_any_value_gives_what_it_gives_in_a_table(booster, record, name):
    results = set()
    for value in VALUES:
        changed = record | {name: value}
        table = pa.table({key: column_of(item) for key, item in changed.items()})
        expected = outcome(booster, table)
        assert outcome(booster, changed) == expected, value
        results.add(str(expected[0]) if isinstance(expected[0], list) else "refused")
    assert len(results - {"refused"}) > 1


@pytest.mark.parametrize("output", ["value", "margin", "leaf", "shap"])
def test_lists_of_records_give_their_frames_predictions(booster, output):
    table = orders()[0]
    for rows in (table[:1], table[:9], table, table[:0]):
        for part in (rows, rows.assign(wait=1.5, size=1)):
            expected = booster.predict(part, output, iteration_range=(2, 20))
            found = booster.predict(part.to_dict("records"), output, iteration_range=(2, 20))
            assert found.dtype == expected.dtype
            np.testing.assert_array_equal(found, expected)


def test_usual_values_need_no_table(booster, record, monkeypatch):
    monkeypatch.delattr(_predict, "as_table")
    usual = {"price": "unknown", "city": "oslo", "zip": "90210", "day": "2024-31-01", "paid": None}
    assert booster.predict([record, record | usual], device="cpu").shape == (2,)


@pytest.mark.filterwarnings("ignore::pageboost.Warning")
@pytest.mark.parametrize("city", ["Oslo", "Paris"])
def test_extra_keys_and_the_order_of_keys_do_not_matter(booster, record, city):
    record["city"] = city
    extras = {"tags": ["a", 1], "user": {"name": "\ud800"}, 5: object()}
    changed = collections.OrderedDict(extras | dict(reversed(record.items())))
    assert booster.predict(changed) == booster.predict(pd.DataFrame([record]))


def test_an_absent_key_is_refused(booster, record):
    misspelt = {key.replace("city", "CITY"): value for key, value in record.items()}
    with pytest.raises(pageboost.DataError, match=r"record has no key 'city' \(it has 'CITY'\)"):
        booster.predict(misspelt)
    with pytest.raises(pageboost.DataError, match=r"records\[1\] has no key 'city'.*as None"):
        booster.predict([record, collections.defaultdict(float, misspelt)])
    with pytest.raises(pageboost.DataError, match="no key 'price'"):
        booster.predict({})
    with pytest.raises(pageboost.DataError, match=r"records\[1\] is a list"):
        booster.predict([record, [1, 2]])


def test_parameters_for_reading_apply(booster, record):
    missing = booster.predict(record | {"city": None})
    assert booster.predict(record, missing="Oslo") == missing != booster.predict(record)
    with pytest.raises(pageboost.DataError, match="'Paris'.* did not see"):
        booster.predict(record | {"city": "Paris"}, unseen_categories="error")


def test_base_margins_come_from_a_key_or_an_array():
    rows = frame().assign(start=np.linspace(-1, 1, 600))
    booster = pageboost.train(SMALL, rows, label="y", base_margin="start")
    records, expected = rows[:3].to_dict("records"), booster.predict(rows[:3])
    np.testing.assert_array_equal(booster.predict(records), expected)
    records = rows[NAMES][:3].to_dict("records")
    np.testing.assert_array_equal(booster.predict(records, base_margin=rows.start[:3]), expected)
    with pytest.raises(pageboost.DataError, match="start"):
        booster.predict(records)


def test_keys_need_features_with_names():
    x, y = matrix()
    with pytest.raises(pageboost.DataError, match="features have no names"):
        pageboost.train(SMALL, (x, y)).predict(dict(zip(NAMES, x[0], strict=True)))
    numbered = pageboost.train(SMALL, pd.DataFrame(x), label=y)
    assert numbered.predict(dict(enumerate(x[0]))) == numbered.predict(x[:1])


def test_threads_share_a_booster(booster):
    table = orders()[0].assign(wait=60, size=1)
    fresh = pageboost.Booster(booster)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(fresh.predict, table.to_dict("records")))
    np.testing.assert_array_equal(np.concatenate(found), booster.predict(table))


def test_estimators_take_records():
    table, y = orders()
    table = table[["price", "city"]]
    model = pageboost.PageBoostClassifier(n_estimators=4).fit(table, np.where(y > 0, "a", "b"))
    records = table[:5].to_dict("records")
    for method in (model.predict, model.predict_proba, model.decision_function, model.apply):
        np.testing.assert_array_equal(method(records), method(table[:5]))
        np.testing.assert_array_equal(method(records[0]), method(table[:1]))


@pytest.mark.parametrize("others", [{}, {"city": ["Oslo", "Bonn"] * 300}])
def test_a_list_gives_the_features_of_a_column_of_lists(others):
    x, y = matrix()
    columns = {"emb": x.tolist()} | others
    table = pa.table(columns)
    booster = pageboost.train(SMALL, table, label=y)
    expected, records = booster.predict(table), table.to_pylist()
    np.testing.assert_array_equal(booster.predict(columns), expected)
    np.testing.assert_array_equal(booster.predict(records), expected)
    assert booster.predict(records[0]) == expected[0]
    for values in (x[0], tuple(x[0].tolist())):
        assert booster.predict(records[0] | {"emb": values}) == expected[0]
    missing = booster.predict(records[0] | {"emb": [None] * 4})
    assert booster.predict(records[0] | {"emb": None}) == missing
    with pytest.raises(pageboost.DataError, match="emb"):
        booster.predict(records[0] | {"emb": [1.0, 2.0]})
