"""Several targets in the package, its estimators and pageboost.xgboost."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from both_modules import SMALL, TEST, TRAIN, WEIGHTS, X, Y, alike
from sklearn.metrics import mean_absolute_error

import pageboost
import pageboost.xgboost
from pageboost.sklearn import PageBoostClassifier, PageBoostRegressor

TARGETS = np.column_stack([Y, X[:, 0] * X[:, 3] / 9 - Y / 3, np.roll(Y, 1) + X[:, 2]])
FLAGS = (np.array([1, 3, 9]) < TARGETS).astype(int)
FRAME = pd.DataFrame(X, columns=list("abcd"))
TABLE = FRAME.assign(p=TARGETS[:, 0], q=TARGETS[:, 1], r=TARGETS[:, 2])
PARAMS = {"device": "cpu", "max_depth": 2}
each_strategy = pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])


def test_every_form_of_labels_gives_the_models_of_one_target_each():
    params = PARAMS | {"base_score": 1}
    alone = [pageboost.train(params, (X, y, WEIGHTS), 1).predict(X) for y in TARGETS.T]
    halves = [(X[rows], TARGETS[rows], WEIGHTS[rows]) for rows in (TRAIN, TEST)]
    kept = pageboost.Dataset(TABLE, "r", weight=WEIGHTS, keep=["p", "q", "r"])
    for data, roles in [
        ((X, TARGETS, WEIGHTS), {}),
        (iter(halves), {}),
        ((FRAME, TABLE[["p", "q", "r"]], WEIGHTS), {}),
        (TABLE, {"label": ["p", "q", "r"], "weight": WEIGHTS}),
        (kept, {"label": ["p", "q", "r"]}),
    ]:
        booster = pageboost.train(params, data, 1, **roles)
        np.testing.assert_allclose(booster.predict(X), np.transpose(alone), atol=1e-4)
    assert booster.predict(TABLE, id="a").column_names == ["a", "p", "q", "r"]
    booster = pageboost.train(params, TABLE, 1, label=["p", "q", "r"])
    error = mean_absolute_error(TARGETS, booster.predict(X))
    for data, label in [(TABLE, None), (TABLE, ["p", "q", "r"]), (FRAME, TARGETS)]:
        assert booster.evaluate(data, label, eval_metric="mae") == pytest.approx({"mae": error})


def test_custom_functions_get_each_rows_labels():
    def objective(margins, labels):
        return margins - labels, np.ones_like(margins)

    params = PARAMS | {"base_score": 0, "eval_metric": ["mae", mean_absolute_error]}
    sets = {"test": (X[TEST], TARGETS[TEST])}
    custom = pageboost.train(params, (X, TARGETS), 3, obj=objective, evals=sets)
    built_in = pageboost.train(params, (X, TARGETS), 3)
    np.testing.assert_allclose(custom.predict(X), built_in.predict(X), atol=1e-4)
    scores = custom.history["test"]
    assert scores["mean_absolute_error"] == pytest.approx(scores["mae"], rel=1e-5)


def test_a_row_that_lacks_any_label_is_refused_or_skipped():
    gaps = TARGETS.copy()
    gaps[5, 2] = np.nan
    with pytest.raises(pageboost.DataError, match="row 5.*skip_unlabelled"):
        pageboost.Dataset(X, gaps)
    assert pageboost.Dataset(X, gaps, skip_unlabelled=True).rows == len(X) - 1
    with pytest.raises(pageboost.DataError, match="must be a number"):
        pageboost.Dataset(X, np.where(FLAGS, "yes", "no"))
    with pytest.raises(pageboost.DataError, match="another number of labels"):
        pageboost.Dataset(iter([(X, TARGETS), (X, TARGETS[:, :2])]))
    with pytest.raises(pageboost.DataError, match="3 targets, and the rows have 1 label"):
        pageboost.train(PARAMS, (X, TARGETS), 1, evals={"test": (X, Y)})


@each_strategy
def test_the_estimators_take_a_matrix_of_labels(strategy):
    settings = {"n_estimators": 20, "device": "cpu", "multi_strategy": strategy}
    assert PageBoostRegressor(**settings).fit(X, TARGETS).score(X, TARGETS) > 0.7
    model = PageBoostClassifier(**settings).fit(X, scipy.sparse.csr_array(FLAGS))
    loaded = PageBoostClassifier().load_model(model.get_booster())
    assert model.classes_.tolist() == loaded.classes_.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X) > 0.5)
    np.testing.assert_array_equal(model.predict(X), model.booster_.predict(X, output="label"))
    np.testing.assert_allclose(loaded.predict_proba(X), model.to_xgboost().predict_proba(X), 1e-4)
    assert np.mean(model.predict(X) == FLAGS) > 0.85
    with pytest.raises(pageboost.DataError, match="0 or 1"):
        model.fit(X, FLAGS * 2)


@each_strategy
@alike
def test_a_booster_of_several_targets(xgb, strategy):
    margins = np.tile([1, -2, 0.5], (len(X), 1))
    params = SMALL | {"multi_strategy": strategy}
    for fields in ({"weight": WEIGHTS}, {"base_margin": margins}):
        data, scores = xgb.DMatrix(X, TARGETS, **fields), {}
        booster = xgb.train(params, data, 3, evals=[(data, "all")], evals_result=scores)
        yield scores, booster.predict(data), booster.predict(data, pred_contribs=True)
    booster = xgb.train(params, data := xgb.DMatrix(X, TARGETS), 2)
    booster = xgb.train(params, data, 1, xgb_model=booster)
    yield booster.inplace_predict(X), booster[1:].predict(data), booster.eval(data)[:18]
    yield xgb.cv(params, data, 2, folds=[(np.arange(400), np.arange(400, 600))] * 2)


@each_strategy
@alike
def test_a_custom_objective_of_several_targets(xgb, strategy):
    def objective(margins, _):
        return margins - TARGETS, np.ones_like(margins)

    params = SMALL | {"multi_strategy": strategy}
    yield xgb.train(params, xgb.DMatrix(X, TARGETS), 2, obj=objective).inplace_predict(X)
    yield xgb.train(params | {"num_target": 3}, xgb.DMatrix(X), 2, obj=objective).inplace_predict(X)


@alike
def test_estimators_of_several_targets(xgb):
    regressor = xgb.XGBRegressor(n_estimators=2, **SMALL).fit(X, TARGETS)
    yield regressor.predict(X), regressor.intercept_
    model = xgb.XGBClassifier(n_estimators=2, **SMALL).fit(X, FLAGS)
    model.save_model("model.ubj")
    model.load_model("model.ubj")
    yield model.predict(X), model.predict_proba(X), model.classes_, model.intercept_
    yield xgb.XGBClassifier(n_estimators=1, **SMALL).fit(X, FLAGS.sum(axis=1)).objective


@pytest.mark.parametrize(
    ("first", "later", "trees"),
    [
        ("multi_output_tree", "one_output_per_tree", 2),
        ("one_output_per_tree", "multi_output_tree", 6),
    ],
)
def test_a_model_keeps_its_strategy_and_warns(first, later, trees):
    xgb = pageboost.xgboost
    data = xgb.DMatrix(X, TARGETS)
    booster = xgb.train(SMALL | {"multi_strategy": first}, data, 1)
    with pytest.warns(UserWarning, match=f"new trees are {first}"):
        booster = xgb.train(SMALL | {"multi_strategy": later}, data, 1, xgb_model=booster)
    assert len(booster.get_dump()) == trees


@alike
def test_vector_leaves_show_as_one_tree_a_round(xgb):
    data = xgb.DMatrix(X, TARGETS)
    booster = xgb.train(SMALL | {"multi_strategy": "multi_output_tree"}, data, 2)
    booster = xgb.Booster(model_file=xgboost.Booster(model_file=booster.save_raw()).save_raw())
    yield booster.predict(data, pred_leaf=True), booster.trees_to_dataframe()
    dumped = booster.get_dump(dump_format="json", with_stats=True)
    yield [json.loads(tree, parse_int=float) for tree in dumped]
    yield [re.sub(r"-?\d+\.\d+", "", tree) for tree in booster.get_dump()]
    yield [booster.get_score(importance_type=kind) for kind in ("weight", "gain", "cover")]
