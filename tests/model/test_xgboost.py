"""XGBoost reads our models as we do, and its parameters mean the same here."""

import json

import numpy as np
import pandas as pd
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


def assert_agree(ours, theirs, tolerance=1e-5):
    """The tolerance is absolute for values up to 1, and relative above."""
    assert ours.shape == theirs.shape
    difference = np.max(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs)))
    print(f"largest difference {difference:.2g}")
    assert difference <= tolerance


def assert_every_output_agrees(pageboost, arguments, matrix):
    booster = xgboost.Booster({"nthread": 1}, model_file="model.json")
    for output, kind, tolerance in [
        ("value", {}, 1e-5),
        ("margin", {"output_margin": True}, 1e-5),
        ("leaf", {"pred_leaf": True}, 0),
        ("shap", {"pred_contribs": True}, 1e-4),
    ]:
        theirs = booster.predict(matrix, **kind).reshape(matrix.num_row(), -1).squeeze()
        assert_agree(pageboost.predict(f"{arguments} --output {output}"), theirs, tolerance)
    return booster


# Each objective's options, and its labels as a function of a signal.
EVERY_OBJECTIVE = {
    "reg:squarederror": ("--uncertainty", lambda s: s),
    "reg:squaredlog1perror": ("", np.abs),
    "reg:squaredlogerror": ("", np.abs),
    "reg:logistic": ("", lambda s: 1 / (1 + np.exp(-s))),
    "reg:pseudohubererror": ("--huber-slope 2", lambda s: s),
    "reg:absoluteerror": ("", lambda s: s),
    "reg:quantileerror": ("--quantile-alpha 0.1,0.5,0.9", lambda s: s),
    "reg:expectileerror": ("--expectile-alpha 0.1,0.5,0.9", lambda s: s),
    "reg:normal": ("", lambda s: s),
    "reg:gamma": ("", lambda s: np.exp(s / 3)),
    "reg:tweedie": ("--tweedie-variance-power 1.3", lambda s: np.maximum(s, 0)),
    "count:poisson": ("", lambda s: np.abs(s).round()),
    "binary:logistic": ("--scale-pos-weight 2", lambda s: s > 1),
    "binary:logitraw": ("", lambda s: s > 1),
    "binary:hinge": ("", lambda s: s > 1),
    "multi:softprob": ("--num-parallel-tree 2 --subsample 0.7", lambda s: np.digitize(s, [-2, 1])),
    "multi:softmax": ("", lambda s: np.digitize(s, [-2, 1])),
    "rank:ndcg": ("--group extra", lambda s: np.digitize(s, [0, 1, 2])),
    "rank:pairwise": ("--group extra", lambda s: np.digitize(s, [0, 1, 2])),
    "rank:map": ("--group extra", lambda s: s > 1),
    "survival:aft": ("--label-upper-bound extra", lambda s: np.exp(s / 3)),
    "survival:cox": ("", lambda s: np.exp(s / 3) * np.resize([1, 1, -1], len(s))),
}


def test_every_objective_is_listed(pageboost):
    offered = pageboost("train --help").stdout.split("--objective (one of ")[1].split(";")[0]
    assert offered.split(", ") == list(EVERY_OBJECTIVE)


@pytest.mark.parametrize("objective", EVERY_OBJECTIVE)
def test_xgboost_agrees_on_every_objective(pageboost, device, objective):
    options, label_of = EVERY_OBJECTIVE[objective]
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 4)).astype(np.float32)
    x[random.random(x.shape) < 0.1] = np.nan
    y = label_of(draw_labels("reg:squarederror", x, random))
    extra = np.arange(len(x)) // 20 if "--group" in options else y * random.integers(1, 3, len(x))
    write_table("data.csv", x, extra, y, names="a,b,c,d,extra,y")
    options += "" if "extra" in options else " --drop extra"
    pageboost.train(
        f"data.csv --label y --objective {objective} --rounds 8 {options} --device {device}"
    )
    matrix = xgboost.DMatrix(x, feature_names=list("abcd"))
    booster = assert_every_output_agrees(pageboost, f"data.csv --device {device}", matrix)
    assert booster.num_boosted_rounds() == 8
    assert len(booster.get_score()) == 4
    # XGBoost 2.1 ignores a list of base scores, which only objectives that it lacks may have.
    learner = json.loads((pageboost.folder / "model.json").read_text())["learner"]
    if objective not in ("reg:expectileerror", "reg:normal"):
        assert np.isfinite(float(learner["learner_model_param"]["base_score"]))
    saved = json.loads(booster.save_config())["learner"]["objective"]["name"]
    assert saved == objective.replace("squaredlogerror", "squaredlog1perror")


def test_xgboost_predicts_the_same_from_a_pandas_frame(pageboost, device):
    random = np.random.default_rng(0)
    towns = [f"town {i}" for i in range(300)] + ['a "b", c', "10", "9"]
    town, shop = random.integers(0, len(towns), 3000), random.integers(0, 6, 3000)
    frame = pd.DataFrame(
        {
            "town": np.array(towns, object)[town],
            "x": random.normal(size=3000).round(2),
            "shop": np.array([10, 9, -3, 0, 10**6, 2**40])[shop],
        }
    )
    frame.loc[random.random(3000) < 0.1, "town"] = None
    y = np.digitize(np.sin(town) + shop % 3 + frame.x, [0, 2])
    names = np.array(["low", "high, very", "middle"])
    frame.assign(y=names[y]).to_csv("train.csv", index=False)
    job = "train.csv --label y --categorical town,shop --objective multi:softprob --rounds 4"
    job += " --max-cat-to-onehot 4"
    model = pageboost.train(f"{job} --device {device}")
    assert max(max(tree["categories_sizes"]) for tree in trees_of(model)) > 10

    # Fewer categories than training had, and in another order.
    part = frame[(town % 3 > 0) & (shop > 0)][:300]
    part.to_csv("test.csv", index=False)
    part = part.assign(
        **{
            name: pd.Categorical(part[name], part[name].dropna().unique())
            for name in ["town", "shop"]
        }
    )
    matrix = xgboost.DMatrix(part, enable_categorical=True)
    booster = assert_every_output_agrees(pageboost, f"test.csv --device {device}", matrix)
    assert set(booster.get_score()) == {"town", "x", "shop"}
    pageboost("predict model.json test.csv --output label -o labels.csv")
    wanted = np.sort(names)[booster.predict(matrix).argmax(axis=1)]
    assert pd.read_csv("labels.csv").label.tolist() == wanted.tolist()


@pytest.mark.parametrize("data", ["data.csv", "data.pgb"])
def test_a_model_remembers_its_base_margins(pageboost, data):
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 4)).astype(np.float32)
    margins = random.normal(size=500).astype(np.float32)
    write_table("data.csv", margins, x, x[:, 0] + margins, names="m,a,b,c,d,y")
    pageboost("pack data.csv --label y --base-margin m -o data.pgb")
    pageboost.train("data.pgb --rounds 3")
    matrix = xgboost.DMatrix(x, base_margin=margins, feature_names=list("abcd"))
    assert_every_output_agrees(pageboost, data, matrix)
    write_table("bare.csv", x, names="a,b,c,d")
    pageboost.refuses("predict model.json bare.csv", "no column 'm'")
    pageboost("predict model.json bare.csv --output leaf")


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

    # Training rows lie on the thresholds. The others have missing values where training had none.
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
