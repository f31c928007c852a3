"""Models converted to XGBoost's classes, which must predict as the originals do."""

import sys
import warnings

import numpy as np
import pytest
import xgboost
from samples import NAMES, SMALL, frame, matrix

import pageboost


def trips():
    """Returns a frame with text and whole numbers as categories, and labels that depend on both."""
    random = np.random.default_rng(1)
    rows = frame().assign(
        line=random.choice(["tram", "bus", "Fähre", None], 600), zone=random.integers(8, 13, 600)
    )
    y = rows.pop("y") + 6 * (rows.line == "bus") - 5 * rows.line.isna() + 5 * (rows.zone % 2)
    return rows.astype({"line": "category", "zone": "category"}), y


@pytest.mark.parametrize(
    ("objective", "edges"),
    [("reg:squarederror", None), ("binary:logistic", [3]), ("multi:softprob", [0, 7])],
)
def test_a_booster_predicts_the_same_from_categories_and_from_codes(objective, edges):
    rows, y = trips()
    labels = np.digitize(y, edges) if edges else y
    booster = pageboost.train(SMALL | {"objective": objective, "rounds": 8}, rows, label=labels)
    assert {"line", "zone"} <= booster.get_score().keys()
    converted, expected = booster.to_xgboost(), booster.predict(rows)
    assert converted.feature_names == list(rows)
    reordered = rows.assign(line=rows.line.cat.reorder_categories(["tram", "bus", "Fähre"]))
    np.testing.assert_allclose(converted.inplace_predict(reordered), expected, atol=1e-5)

    assert booster.categories.keys() == {"line", "zone"}
    for name, categories in booster.categories.items():
        codes = {text: code for code, text in enumerate(categories)}
        rows[name] = rows[name].astype("string").map(codes)
    np.testing.assert_allclose(converted.inplace_predict(rows.to_numpy(float)), expected, atol=1e-5)


def test_estimators_become_xgboosts():
    rows, y = trips()
    regressor = pageboost.PageBoostRegressor(n_estimators=4).fit(rows, y)
    ranker = pageboost.PageBoostRanker(n_estimators=4).fit(rows, y > 3, qid=np.arange(600) // 20)
    for model, kind in ((regressor, xgboost.XGBRegressor), (ranker, xgboost.XGBRanker)):
        assert type(model.to_xgboost()) is kind
        np.testing.assert_allclose(model.to_xgboost().predict(rows), model.predict(rows), atol=1e-5)
    labels = np.array(["low", "mid", "high"])[np.digitize(y, [0, 7])]
    model = pageboost.PageBoostClassifier(n_estimators=4).fit(rows, labels)
    converted = model.to_xgboost()
    np.testing.assert_allclose(converted.predict_proba(rows), model.predict_proba(rows), atol=1e-5)
    np.testing.assert_array_equal(model.classes_[converted.predict(rows)], model.predict(rows))
    np.testing.assert_array_equal(converted.apply(rows), model.apply(rows))


def test_a_number_for_missing_is_carried_over_or_warned_of():
    x, y = matrix()
    x = np.nan_to_num(x, nan=-999)
    y[x[:, 1] == -999] = -20
    fitted = pageboost.PageBoostRegressor(n_estimators=4, missing=[-999, "none"]).fit(x, y)
    theirs = xgboost.XGBRegressor(n_estimators=4, missing=-999).fit(x, y)
    loaded = pageboost.PageBoostRegressor(missing=-999).load_model(theirs.get_booster())
    for model in (fitted, loaded):
        with warnings.catch_warnings():
            warnings.simplefilter("error", pageboost.Warning)
            converted = model.to_xgboost()
        assert converted.missing == -999
        np.testing.assert_allclose(converted.predict(x), model.predict(x), atol=1e-5)
    with pytest.warns(pageboost.Warning, match="takes -999 as missing, and XGBoost will not"):
        fitted.booster_.to_xgboost()


def test_rounds_after_the_best_are_used_as_the_original_uses_them():
    rows = frame()
    x, y = rows[NAMES], rows.y
    theirs = xgboost.XGBRegressor(n_estimators=20, early_stopping_rounds=3)
    theirs.fit(x, y, eval_set=[(x, -y)], verbose=False)
    for source, rounds in ((theirs, 1), (theirs.get_booster(), 4)):
        booster = pageboost.Booster(source)
        assert booster.to_xgboost().num_boosted_rounds() == rounds
        found = booster.to_xgboost().inplace_predict(x)
        np.testing.assert_allclose(found, booster.predict(x), atol=1e-5)


def test_without_xgboost_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(ImportError, match="to_xgboost needs xgboost; pip install xgboost"):
        pageboost.train(SMALL, matrix()).to_xgboost()
