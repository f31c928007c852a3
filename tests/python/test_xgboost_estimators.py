"""The estimators of pageboost.xgboost, against XGBoost's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from both_modules import BINARY, CLASSES, TEST, TRAIN, WEIGHTS, X, Y, alike, failure, frame
from sklearn.base import clone
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV

import pageboost.xgboost

SMALL = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}
NAMES = ["XGBRegressor", "XGBClassifier", "XGBRanker", "XGBRFRegressor", "XGBRFClassifier"]


@pytest.mark.parametrize("name", NAMES)
def test_the_keywords_are_xgboosts_and_the_budgets(name):
    ours, theirs = (getattr(xgb, name)(eta=0.1) for xgb in (pageboost.xgboost, xgboost))
    budgets = {"gpu_memory": None, "host_memory": None}
    assert clone(ours).get_params() == theirs.get_params() | budgets
    assert ours.get_xgb_params() == theirs.get_xgb_params() | budgets


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (BINARY > 0, {"eval_metric": ["error", brier_score_loss], "scale_pos_weight": 2}),
        (CLASSES, {"importance_type": "cover"}),
        (CLASSES, {"objective": "multi:softmax"}),
    ],
)
@alike
def test_classifier(xgb, labels, options):
    model = xgb.XGBClassifier(**SMALL, **options)
    sets = {"eval_set": [(X[TEST], labels[TEST])], "sample_weight_eval_set": [WEIGHTS[TEST]]}
    model.fit(X[TRAIN], labels[TRAIN], sample_weight=WEIGHTS[TRAIN], verbose=False, **sets)
    yield model.evals_result(), model.feature_importances_, model.intercept_, model.score(X, labels)
    model.save_model("model.ubj")
    loaded = xgb.XGBClassifier()
    loaded.load_model("model.ubj")
    for each in (model, loaded, pickle.loads(pickle.dumps(model))):
        yield each.classes_, each.n_features_in_, each.predict(X), each.predict_proba(X)
        yield each.predict(X, output_margin=True, iteration_range=(0, 2)), each.apply(X)
    yield failure(lambda: xgb.XGBRegressor().load_model("model.ubj"))
    yield failure(lambda: model.fit(X, labels + 1))


@alike
def test_regressor_stops_at_its_best_round_and_continues(xgb):
    table, labels = frame()
    model = xgb.XGBRegressor(**SMALL | {"n_estimators": 30}, early_stopping_rounds=2)
    model.fit(table, labels, eval_set=[(table, labels), (table, labels / 2)], verbose=False)
    yield model.best_iteration, model.best_score, model.get_booster().num_boosted_rounds()
    yield model.predict(table), model.feature_names_in_, hasattr(model, "coef_")
    first = xgb.XGBRegressor(**SMALL).fit(table, labels)
    yield clone(first).fit(table, labels, xgb_model=first).predict(table)
    yield failure(first.evals_result), failure(lambda: clone(first).predict(table))


@alike
def test_a_function_as_objective_and_a_missing_value(xgb):
    def loss(labels, margins, sample_weight):
        return np.tanh(margins - labels) * sample_weight, sample_weight

    values = np.nan_to_num(X, nan=-1)
    model = xgb.XGBRegressor(**SMALL, objective=loss, missing=-1)
    yield model.fit(values, Y, sample_weight=WEIGHTS).predict(values)


@alike
def test_a_search_over_a_parameter_that_is_not_a_keyword(xgb):
    search = GridSearchCV(xgb.XGBRegressor(**SMALL), {"eta": [0.1, 0.6]}, cv=2).fit(X, Y)
    yield search.cv_results_["mean_test_score"], search.best_params_, search.predict(X)


@alike
def test_ranker(xgb):
    table = pd.DataFrame(X, columns=list("abcd")).assign(qid=np.arange(600) // 20)
    model = xgb.XGBRanker(**SMALL | {"n_estimators": 1}, eval_metric="rmse")
    yield model.fit(table, CLASSES).predict(table), model.score(table, CLASSES)
    sets = {"eval_set": [(X, CLASSES)], "eval_qid": [table.qid], "verbose": False}
    yield model.fit(X, CLASSES, group=[20] * 30, **sets).evals_result()
    yield failure(lambda: model.fit(X, CLASSES))


@pytest.mark.parametrize(("name", "labels"), [("XGBRFRegressor", Y), ("XGBRFClassifier", CLASSES)])
def test_forests_are_as_good_as_xgboosts(name, labels):
    """The two draw other rows and columns, so only their scores can agree."""
    ours, theirs = (
        getattr(xgb, name)(n_estimators=30, max_depth=4, n_jobs=1).fit(X[TRAIN], labels[TRAIN])
        for xgb in (pageboost.xgboost, xgboost)
    )
    assert ours.get_booster().num_boosted_rounds() == 1
    assert ours.apply(X).shape == theirs.apply(X).shape
    assert len(set(ours.get_booster().get_dump())) == ours.apply(X).shape[1]
    expected = theirs.score(X[TEST], labels[TEST])
    assert ours.score(X[TEST], labels[TEST]) == pytest.approx(expected, abs=0.03)
