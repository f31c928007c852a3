"""lambdarank_unbiased, on clicks that favour the rows that were shown first."""

import json
from pathlib import Path

import numpy as np
import pytest
import xgboost
from program import write_table

JOB = "train.csv --label y --group q --lambdarank-unbiased"
SHOWN = 10


def draw(queries, seed):
    """Writes train.csv. Returns matrices of its clicks, and of the true relevance.

    The rows were shown in the order of the last feature, which has nothing to do with relevance.
    """
    random = np.random.default_rng(seed)
    x = (random.normal(size=(queries * SHOWN, 3)) * 8).round() / 8
    x[:, 2] = np.sort(x[:, 2].reshape(-1, SHOWN)).ravel()
    relevance = np.digitize(x[:, 0] + np.sin(2 * x[:, 1]) + random.normal(size=len(x)), [0, 1, 2])
    position = np.arange(len(x)) % SHOWN
    clicks = random.random(len(x)) < (0.1 + 0.3 * relevance) / (1 + position) ** 0.7
    ids, margins = np.arange(len(x)) // SHOWN, random.normal(size=len(x)).astype(np.float32)
    write_table("train.csv", x, ids, margins, clicks, names="a,b,c,q,m,y")
    matrices = [xgboost.DMatrix(x, y, qid=ids, feature_names=[*"abc"]) for y in (clicks, relevance)]
    return *matrices, margins


def options(settings):
    return " ".join(f"--{name}={value}" for name, value in settings.items())


def peer(settings, matrix, rounds):
    return xgboost.train({"nthread": 1, "lambdarank_unbiased": True} | settings, matrix, rounds)


def bias_of(model):
    objective = json.loads(model)["learner"]["objective"]
    return np.array([objective["ti+"], objective["tj-"]])


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "rank:ndcg"},
        {"objective": "rank:map", "lambdarank_num_pair_per_sample": 4},
        {"objective": "rank:pairwise", "lambdarank_bias_norm": 0.25},
    ],
    ids=options,
)
def test_the_first_trees_and_the_bias_are_xgboosts(pageboost, device, settings):
    matrix, _, margins = draw(200, 0)
    matrix.set_base_margin(margins)
    settings = settings | {"max_depth": 2}
    ours = pageboost.train(
        f"{JOB} --base-margin m --rounds 3 {options(settings)} --device {device}"
    )
    theirs = peer(settings, matrix, 3)
    np.testing.assert_allclose(bias_of(ours), bias_of(theirs.save_raw("json")), atol=1e-4)
    np.testing.assert_allclose(pageboost.predict("train.csv"), theirs.predict(matrix), atol=1e-4)


@pytest.mark.unsanitized
@pytest.mark.parametrize("method", ["topk", "mean"])
def test_true_relevance_is_ranked_as_well_as_by_xgboost(pageboost, method):
    _, test, _ = draw(2000, 1)
    matrix, *_ = draw(2000, 0)
    settings = {"objective": "rank:ndcg", "lambdarank_pair_method": method, "max_depth": 3}
    boosters = [peer(settings, matrix, 30)]
    for switch in ["=false", ""]:
        pageboost(f"train {JOB}{switch} --drop m --rounds 30 {options(settings)} -o model.ubj")
        boosters.append(xgboost.Booster({"nthread": 1}, model_file="model.ubj"))
    for booster in boosters:
        booster.set_param("eval_metric", "ndcg@10")
    theirs, biased, ours = (float(booster.eval(test).split(":")[-1]) for booster in boosters)
    print(f"ours {ours:.4f}, XGBoost's {theirs:.4f}, without the correction {biased:.4f}")
    assert ours > max(0.99 * theirs, biased)
    for booster in boosters:
        Path("model.json").write_bytes(booster.save_raw("ubj"))
        np.testing.assert_allclose(
            pageboost.predict("train.csv"), booster.predict(matrix), atol=1e-5
        )


@pytest.mark.parametrize("sampling", ["", "--subsample 0.5"])
def test_the_bias_carries_over_to_a_continued_or_resumed_run(pageboost, sampling):
    draw(50, 0)
    job = f"{JOB} --drop m --objective rank:ndcg {sampling}"
    whole = pageboost.train(f"{job} --rounds 4")
    Path("first.json").write_bytes(pageboost.train(f"{job} --rounds 2 --checkpoint run"))
    assert pageboost.train(f"{job} --rounds 4 --checkpoint run --resume") == whole
    inherited = f"train.csv --label y --group q --drop m {sampling} --xgb-model first.json"
    assert pageboost.train(f"{inherited} --rounds 2") == whole
