"""Continuing training from an initial model, on data in memory."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pageboost as pgb

CPU = {"device": "cpu", "max_depth": 3}


def seasons(seed, low, high):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.uniform(low, high, 600), random.normal(size=600)])
    return X, 10 * X[:, 0] + X[:, 1]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_the_score_is_that_of_the_model_returned(form):
    X, y = seasons(0, 0, 12)
    old = pgb.train(CPU, (form(X), y), 20)
    (X, y), (other, truth) = seasons(1, 11, 13), seasons(2, 0, 13)
    new = pgb.train(CPU, (form(X), y), 20, xgb_model=old, evals={"v": (form(other), truth)})
    assert np.std(new.predict(form(X)) - y) < 0.5
    error = np.sqrt(np.mean((new.predict(form(other)) - truth) ** 2))
    assert new.history["v"]["rmse"][-1] == pytest.approx(error, rel=1e-5)


def test_a_dataset_must_be_like_the_model():
    old, rows = pgb.train(CPU, seasons(0, 0, 12), 5), seasons(1, 11, 13)
    with pytest.raises(pgb.DataError, match="inside bins"):
        pgb.train(CPU, pgb.Dataset(rows), 1, xgb_model=old)
    old.save_model("old.json")
    wanted = pgb.train(CPU, rows, 3, xgb_model=old).save_raw()
    for data in [pgb.Dataset(rows, like=old), pgb.pack(rows, "new.pgb", like="old.json")]:
        assert pgb.train(CPU, data, 3, xgb_model=old).save_raw() == wanted


def test_xgboosts_unsorted_categories_are_matched_by_value():
    def shops(*names):
        column = pd.Categorical(names * 50, categories=names)
        return pd.DataFrame({"shop": column}), [float(len(name)) for name in column]

    old = xgboost.train({}, xgboost.DMatrix(*shops("walnut", "ash", "birch")), 10)
    X, y = shops("dogwood", "ash")
    new = pgb.train(CPU, (X, y), 30, xgb_model=old)
    assert_allclose(new.predict(X), y, atol=0.01)
    known, _ = shops("walnut", "ash", "birch")
    assert_allclose(new.predict(known, iteration_range=(0, 10)), old.inplace_predict(known), 1e-6)
    assert_allclose(
        xgboost.Booster(model_file=bytearray(new.save_raw())).inplace_predict(X), y, 0.01
    )


@pytest.mark.parametrize("names", [[9, 30000001, 30000002, 100000000], ["a", "b", "c", "d"]])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_classifier_gains_a_class(names, form):
    grade = np.arange(400) % 4
    X, y = grade[:, None].astype(float), np.array(names)[grade]
    old = pgb.PageBoostClassifier(n_estimators=3, **CPU).fit(form(X[grade != 1]), y[grade != 1])
    new = pgb.PageBoostClassifier(n_estimators=10, **CPU)
    new.fit(form(X[grade != 0]), y[grade != 0], xgb_model=old.get_booster().save_raw())
    assert_array_equal(new.classes_, names)
    assert_array_equal(new.predict(form(X[grade != 0])), y[grade != 0])


def test_a_column_that_the_model_lacks_brings_a_warning():
    frame = pd.DataFrame({"a": np.arange(40) % 4, "y": np.arange(40) % 2})
    old = pgb.train(CPU, frame, 1, label="y")
    with pytest.warns(pgb.Warning, match="'b' that is no feature"):
        pgb.train(CPU, frame.assign(b=1), 1, label="y", xgb_model=old)


@pytest.mark.parametrize("names", [["9:15", "12:30", "7:00"], [2, 10, 30]])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_classes_keep_their_meaning_as_text(names, form):
    grade = np.arange(90) % 3
    X, y = form(grade[:, None].astype(float)), np.array(names)[grade]
    old = pgb.PageBoostClassifier(n_estimators=3, **CPU).fit(X, y)
    assert_array_equal(old.predict(X), y)
    new = pgb.PageBoostClassifier(n_estimators=3, **CPU).fit(X, y.astype(str), xgb_model=old)
    assert_array_equal(new.predict(X), y.astype(str))
