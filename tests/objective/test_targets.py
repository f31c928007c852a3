"""Several targets, with a tree each or with vector leaves, beside XGBoost's."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from page_reader import PageFile

FEATURES, LABELS = ["a", "b", "c"], ["x", "y", "z"]
JOB = "--label x,y,z --weight w"


def draw(path, rows, seed, objective="reg:squarederror", decimals=1):
    """Writes weighted rows with three labels that suit `objective`, and returns them."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3)).round(decimals)
    y = np.sin(x @ [[2, 0, 1], [1, 1, 0], [0, -1, 1]]) + x[:, :1] / 2 + [0, 1, -1]
    y += random.normal(size=y.shape) / 2
    if "logi" in objective or "hinge" in objective:
        y = y > 0
    elif objective in ("reg:gamma", "reg:tweedie", "count:poisson"):
        y = np.exp(y / 2)
    table = pd.DataFrame(np.column_stack([x, y]).astype(np.float32), columns=FEATURES + LABELS)
    table["w"] = random.uniform(0.5, 2, rows).astype(np.float32)
    table[["z", "a", "x", "w", "b", "c", "y"]].to_csv(path, index=False)
    return table


def matrix_of(table):
    return xgboost.DMatrix(table[FEATURES], table[LABELS], weight=table.w)


def options(settings):
    return " ".join(f"--{name} '{value}'" for name, value in settings.items())


def loss_of(booster, matrix):
    return float(booster.eval(matrix).split(":")[1])


@pytest.mark.parametrize(
    ("objective", "metrics"),
    [
        ("reg:squarederror", ["rmse", "mae"]),
        ("reg:pseudohubererror", ["mphe"]),
        ("reg:absoluteerror", ["mae"]),
        ("reg:gamma", ["gamma-deviance", "mape", "rmsle"]),
        ("reg:tweedie", ["tweedie-nloglik@1.5"]),
        ("count:poisson", ["poisson-nloglik"]),
        ("binary:logistic", ["logloss", "error", "auc", "aucpr"]),
        ("binary:hinge", ["error"]),
    ],
)
def test_the_first_trees_and_their_metrics_are_xgboosts(pageboost, device, objective, metrics):
    settings = {"objective": objective, "max_depth": 2}
    matrix = matrix_of(draw("train.csv", 600, 1, objective))
    job = f"train.csv {JOB} {options(settings)} --eval-metric {','.join(metrics)}"
    report = pageboost.report(f"{job} --rounds 1 --valid train.csv --device {device}")
    theirs = xgboost.train(settings | {"nthread": 1, "eval_metric": metrics}, matrix, 1)
    predictions = pageboost.predict(f"train.csv --device {device}")
    np.testing.assert_allclose(predictions, theirs.predict(matrix), atol=1e-4)
    scores = [float(part.split(":")[1]) for part in theirs.eval(matrix).split()[1:]]
    assert [*report["rounds"][0]["metrics"].values()] == pytest.approx(scores, rel=1e-4)


@pytest.mark.unsanitized
@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_the_test_loss_is_within_a_hundredth_of_xgboosts(pageboost, objective, strategy):
    settings = {"objective": objective, "multi_strategy": strategy, "max_depth": 4, "eta": 0.2}
    matrix = matrix_of(draw("train.csv", 10000, 1, objective, 4))
    test = matrix_of(draw("test.csv", 5000, 2, objective, 4))
    pageboost.train(f"train.csv {JOB} {options(settings)} --rounds 30")
    ours = xgboost.Booster({"nthread": 1}, model_file="model.json")
    theirs = xgboost.train(settings | {"nthread": 1}, matrix, 30)
    print(f"{loss_of(ours, test):.5f} against XGBoost's {loss_of(theirs, test):.5f}")
    assert loss_of(ours, test) < 1.01 * loss_of(theirs, test)
    np.testing.assert_allclose(pageboost.predict("test.csv"), ours.predict(test), atol=1e-5)
    Path("model.json").write_bytes(theirs.save_raw("ubj"))
    np.testing.assert_allclose(pageboost.predict("test.csv"), theirs.predict(test), atol=1e-5)


def test_every_source_of_the_same_rows_gives_one_model(pageboost):
    table = draw("whole.csv", 500, 1, "binary:logistic")
    table.loc[[3, 400], "y"] = table.loc[[0, 77], "z"] = np.nan
    table.to_csv("gaps.csv", index=False)
    table.astype({"x": bool}).to_parquet("gaps.parquet")
    table.dropna().astype({"y": bool}).to_csv("clean.csv", index=False)
    pageboost(f"pack clean.csv {JOB} --page-size 4K -o clean.pgb")
    stored = PageFile("clean.pgb")
    assert [label.name for label in stored.label_columns] == LABELS
    np.testing.assert_array_equal(stored.labels.reshape(-1, 3), table.dropna()[LABELS])
    pageboost("pack gaps.csv --label x --weight w --keep x,y,z --page-size 4K -o kept.pgb")

    def learned(source):
        job = f"{source} {JOB} --skip-unlabelled --objective binary:logistic --rounds 2"
        learner = json.loads(pageboost.train(job))["learner"]
        return learner["gradient_booster"], learner["attributes"]["pageboost_intercepts"]

    expected = learned("clean.csv")
    for source in ("clean.pgb", "gaps.csv", "gaps.parquet"):
        assert learned(source) == expected, source
    booster = xgboost.Booster(model_file="model.json")
    score = pageboost("eval model.json kept.pgb --skip-unlabelled").stdout.split(",")[-1]
    assert float(score) == pytest.approx(loss_of(booster, matrix_of(table.dropna())), rel=1e-5)
    pageboost.refuses("train gaps.csv --label x,y -o m", "line 5", "--skip-unlabelled")
    pageboost.refuses("train kept.pgb --label x,y -o m", "row 4", "--skip-unlabelled")


def test_kept_columns_train_and_cross_validate_as_packed_labels_do(pageboost):
    draw("train.csv", 500, 1)
    pageboost("pack train.csv --label z --weight w --keep x,y,z --page-size 4K -o kept.pgb")
    expected = pageboost.train(f"train.csv {JOB} --rounds 2 --subsample 0.5")
    assert pageboost.train("kept.pgb --label x,y,z --rounds 2 --subsample 0.5") == expected
    scores = [
        pageboost(f"cv {data} {JOB} --rounds 2 --folds 2").stdout
        for data in ("kept.pgb", "train.csv")
    ]
    assert scores[0] == scores[1]
    pageboost.refuses("train kept.pgb --label x,a -o m", "'a'", "--keep", status=2)
    pageboost.refuses("train kept.pgb --label x,x -o m", "twice", status=2)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_saved_intercepts_continue_exactly_and_columns_have_the_labels_names(pageboost, strategy):
    draw("train.csv", 300, 1, "binary:logistic")
    job = f"train.csv {JOB} --objective binary:logistic --multi-strategy {strategy}"
    whole = pageboost.train(f"{job} --rounds 4")
    Path("first.json").write_bytes(pageboost.train(f"{job} --rounds 2"))
    assert pageboost.train(f"train.csv {JOB} --rounds 2 --xgb-model first.json") == whole
    values, margins, labels = (
        pd.read_csv(io.StringIO(pageboost(f"predict model.json train.csv --output {kind}").stdout))
        for kind in ("value", "margin", "label")
    )
    assert list(values) == LABELS
    assert list(margins) == ["margin_x", "margin_y", "margin_z"]
    pd.testing.assert_frame_equal(labels, (values > 0.5).astype(int))
    again = "train train.csv --weight w --xgb-model first.json -o m --label"
    pageboost.refuses(f"{again} y,x,z", "'y' is label 1 of the rows, and label 2 of the model")
    pageboost.refuses(f"{again} x,y", "names 2 columns", "had 3", status=2)


def test_a_name_with_a_comma_is_one_label(pageboost):
    Path("train.csv").write_text('a,"p,q",r\n1,2,3\n4,5,6\n7,9,8\n')
    pageboost.train("train.csv --label p,q --rounds 1")
    assert pageboost("predict model.json train.csv").stdout.startswith("prediction\n")
    pageboost.train("""train.csv --label '"p,q",r' --rounds 1""")
    assert pageboost("predict model.json train.csv").stdout.startswith('"p,q",r\n')
    assert pageboost("eval model.json train.csv").stdout.startswith("metric,value\nrmse,")


@pytest.mark.parametrize(
    ("more", "phrase", "status"),
    [
        ("--objective multi:softprob", "--objective binary:logistic", 2),
        ("--objective reg:quantileerror --quantile-alpha 0.5", "learns one label", 2),
        ("--objective binary:logistic", "is not from 0 to 1", 1),
        ("--label-upper-bound a", "is for one label", 2),
        ("--categorical x", "must be a number", 2),
        ("--eval-metric ndcg --valid train.csv", "ranks rows by one label", 2),
        ("--multi-strategy multi_output_tree --one-drop", "cannot go with --rate-drop", 2),
    ],
)
def test_what_does_not_suit_several_targets_is_refused(pageboost, more, phrase, status):
    draw("train.csv", 10, 1)
    pageboost.refuses(f"train train.csv {JOB} -o m --rounds 1 {more}", phrase, status=status)
