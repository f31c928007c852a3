"""XGBoost reads our models as we do, and its parameters mean the same here."""

import numpy as np
import pytest
import xgboost
from program import trees_of, write_table

OBJECTIVES = ["reg:squarederror", "binary:logistic", "multi:softprob"]


def draw_labels(objective, x, random):
    x = np.nan_to_num(x, nan=1.5)
    signal = x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + x[:, 3] + random.normal(size=len(x))
    if objective == "reg:squarederror":
        return signal
    return np.digitize(signal, [0] if objective == "binary:logistic" else [-1, 1])


def assert_agree(ours, theirs):
    """To 1e-5, relative for values above 1."""
    assert ours.shape == theirs.shape
    difference = np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs)))
    print(f"largest difference {difference:.2g}")
    assert difference <= 1e-5


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    ("named", "options"),
    [
        (True, "--drop 4"),
        (False, "--weight 4"),
        (True, "--weight 4 --subsample 0.3"),
        (False, "--drop 4 --subsample 0.5 --sampler uniform --base-score 0.2 --max-bin 16"),
    ],
)
def test_xgboost_predicts_the_same_from_our_model(pageboost, device, objective, named, options):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 4)).astype(np.float32)
    x[:, 1] = x[:, 1].round()
    x[random.random(x.shape) < [0.1, 0.3, 0, 0]] = np.nan
    y = draw_labels(objective, x, random)
    weights = random.exponential(size=len(x))
    header = "a,b,c,d,w,y" if named else None
    write_table("train.csv", x[:2000], weights[:2000], y[:2000], names=header)
    pageboost.train(
        f"train.csv --label 5 --objective {objective} --rounds 20 {options} --device {device}"
    )

    # Training rows lie on the thresholds. The others also miss what training never did.
    x[2000:][random.random((1000, 4)) < 0.1] = np.nan
    write_table("test.csv", x, weights, y, names=header)
    booster = xgboost.Booster(model_file="model.json")
    assert booster.num_boosted_rounds() == 20
    assert booster.feature_names == (list("abcd") if named else None)
    matrix = xgboost.DMatrix(x, feature_names=booster.feature_names)
    for output in ["value", "margin"]:
        assert_agree(
            pageboost.predict(f"test.csv --output {output} --device {device}"),
            booster.predict(matrix, output_margin=output == "margin"),
        )


def test_xgboost_predicts_the_same_large_values(pageboost, device):
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 4)).astype(np.float32)
    write_table("data.csv", x, 1e7 + 1e5 * draw_labels("reg:squarederror", x, random))
    pageboost.train(f"data.csv --label 4 --rounds 50 --device {device}")
    theirs = xgboost.Booster(model_file="model.json").predict(xgboost.DMatrix(x))
    assert_agree(pageboost.predict(f"data.csv --device {device}"), theirs)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    "change",
    [{}, {"eta": 0.7}, {"lambda": 50}, {"alpha": 8}, {"gamma": 12}, {"min_child_weight": 120}],
    ids=lambda change: next(iter(change), "defaults"),
)
def test_parameters_grow_the_trees_that_xgboost_grows(pageboost, device, objective, change):
    # With few distinct values, both have a bin for each, and so the same splits to choose from.
    random = np.random.default_rng(0)
    x = random.integers(-3, 4, size=(3000, 4)).astype(np.float32) / 2
    x[random.random(x.shape) < [0.1, 0, 0.1, 0]] = np.nan
    y = draw_labels(objective, x, random)
    weights = random.uniform(0.5, 2, size=len(x))
    write_table("data.csv", x, weights, y)
    matrix = xgboost.DMatrix(x, y, weight=weights)
    common = {"objective": objective, "max_depth": 4, "base_score": 0.5, "nthread": 1}
    if objective == "multi:softprob":
        common["num_class"] = 3

    options = " ".join(f"--{name} {value}" for name, value in (common | change).items())
    model = pageboost.train(f"data.csv --label 5 --weight 4 --rounds 4 {options} --device {device}")
    booster = xgboost.train(common | change, matrix, 4)
    margins = booster.predict(matrix, output_margin=True)

    def shapes(model):
        return [(len(t["left_children"]), sorted(t["split_indices"])) for t in trees_of(model)]

    assert shapes(model) == shapes(booster.save_raw("json"))
    assert_agree(pageboost.predict("data.csv --output margin"), margins)
    if change:
        unchanged = xgboost.train(common, matrix, 4).predict(matrix, output_margin=True)
        assert np.abs(margins - unchanged).max() > 0.01


def test_names_that_xgboost_forbids_still_match_columns(pageboost):
    x = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    names = ["b[0]<", '"50%, é%41"', "form\ffeed"]
    write_table("train.csv", x, x @ [1, 2, 3], names=",".join([*names, "y"]))
    write_table("test.csv", x[:, ::-1], names=",".join(names[::-1]))
    pageboost.train("train.csv --label y --rounds 5")
    theirs = xgboost.Booster(model_file="model.json").predict(xgboost.DMatrix(x))
    assert_agree(pageboost.predict("test.csv"), theirs)


def test_probabilities_agree_at_large_margins(pageboost, device):
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 4)).astype(np.float32)
    write_table("train.csv", x, draw_labels("multi:softprob", x, random))
    pageboost.train("train.csv --label 4 --objective multi:softprob --base-score 1000 --rounds 5")
    theirs = xgboost.Booster(model_file="model.json").predict(xgboost.DMatrix(x))
    assert_agree(pageboost.predict(f"train.csv --device {device}"), theirs)
