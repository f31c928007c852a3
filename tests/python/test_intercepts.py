"""A saved model has one base score, and its outputs' intercepts still come back exactly."""

import json

import numpy as np
import pytest
import xgboost
from samples import SMALL, matrix

import pageboost as pgb

X, Y = matrix()
CLASSES = np.digitize(Y, [-5, 1])
MARGINS = np.random.default_rng(1).normal(size=(len(X), 3)).astype(np.float32)
KINDS = {
    "classes": ({"objective": "multi:softprob"}, CLASSES),
    "forest": ({"objective": "multi:softmax", "num_parallel_tree": 2, "subsample": 0.7}, CLASSES),
    "quantiles": ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]}, Y + 1000),
}


def train(kind, rounds=4, **more):
    params, y = KINDS[kind]
    return pgb.train(SMALL | params | {"rounds": rounds}, X, label=y, **more)


def in_xgboost(booster):
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(booster.save_raw()))


def base_score(booster):
    return json.loads(booster.save_raw())["learner"]["learner_model_param"]["base_score"]


def assert_same_margins(ours, theirs, **more):
    wanted = theirs.inplace_predict(X, predict_type="margin", **more)
    np.testing.assert_allclose(ours.predict(X, "margin", **more), wanted, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_every_output_survives_saving_here_and_in_xgboost(kind):
    booster = train(kind)
    assert float(base_score(booster)) == 0
    assert_same_margins(booster, in_xgboost(booster))
    for other in [pgb.Booster(booster.save_raw()), pgb.Booster(in_xgboost(booster))]:
        assert other.save_raw() == booster.save_raw()
        for how in [{}, {"base_margin": MARGINS}, {"iteration_range": (1, 3)}]:
            for output in ["margin", "shap"]:
                wanted = booster.predict(X, output, **how)
                np.testing.assert_array_equal(other.predict(X, output, **how), wanted)


def test_a_saved_model_continues_as_one_run():
    assert (
        train("classes", 2, xgb_model=train("classes", 2)).save_raw() == train("classes").save_raw()
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_xgboost_has_changed_predicts_as_it_does_there(kind):
    booster = train(kind)
    rows = xgboost.DMatrix(X, KINDS[kind][1])
    rebased = json.loads(booster.save_raw())
    rebased["learner"]["learner_model_param"]["base_score"] = "2E0"
    changed = [
        in_xgboost(booster)[:2],
        in_xgboost(booster)[1:],
        xgboost.Booster(model_file=bytearray(json.dumps(rebased).encode())),
        xgboost.train({}, rows, 1, xgb_model=in_xgboost(booster)),
    ]
    for update in [{"updater": "refresh"}, {"updater": "prune", "gamma": 30}]:
        update["process_type"] = "update"
        changed.append(xgboost.train(update, rows, 4, xgb_model=in_xgboost(booster)))
    for theirs in changed:
        assert theirs.attr("pageboost_intercepts")
        assert_same_margins(pgb.Booster(theirs), theirs)


@pytest.mark.parametrize("continues", [False, True])
def test_a_model_that_needs_base_margins_has_no_intercepts_in_its_leaves(continues):
    booster = train(
        "classes", base_margin=MARGINS, xgb_model=train("classes") if continues else None
    )
    assert_same_margins(booster, in_xgboost(booster), base_margin=MARGINS)


def test_a_model_of_no_rounds_keeps_its_intercepts():
    params = {"objective": "multi:softprob", "num_class": 3}
    theirs = xgboost.train(params, xgboost.DMatrix(X, CLASSES), 0)
    saved = pgb.Booster(pgb.Booster(theirs).save_raw())
    assert len(set(saved.predict(X, "margin")[0])) == 3
    assert_same_margins(saved, theirs)
    assert_same_margins(saved, in_xgboost(saved))
