"""reg:expectileerror and reg:normal, beside XGBoost's."""

from pathlib import Path

import numpy as np
import pytest
import xgboost
from program import write_table

CASES = {
    "one expectile": {"objective": "reg:expectileerror", "expectile_alpha": 0.8},
    "expectiles": {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.9]},
    "normal": {"objective": "reg:normal"},
}
each_case = pytest.mark.parametrize("settings", CASES.values(), ids=CASES)


def draw(path, rows, seed, decimals=1):
    """Writes weighted rows whose noise depends on a feature. Returns them as XGBoost's matrix."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3)).round(decimals)
    y = 5 + np.sin(2 * x[:, 0]) + x[:, 1] / 2 + random.normal(size=rows) * np.exp(x[:, 2] / 2)
    weights = random.uniform(0.5, 2, rows)
    write_table(path, x, y, weights, names="a,b,c,y,w")
    return xgboost.DMatrix(x, y, weight=weights, feature_names=list("abc"))


def job(settings):
    options = (f"--{name} '{value}'" for name, value in settings.items())
    return f"train.csv --label y --weight w {' '.join(options)}"


def loss_of(booster, matrix):
    return float(booster.eval(matrix).split(":")[1])


@each_case
def test_the_first_trees_and_their_metric_are_xgboosts(pageboost, device, settings):
    settings = settings | {"max_depth": 2}
    matrix = draw("train.csv", 1000, 1)
    report = pageboost.report(f"{job(settings)} --rounds 5 --valid train.csv --device {device}")
    theirs = xgboost.train(settings | {"nthread": 1}, matrix, 5)
    np.testing.assert_allclose(pageboost.predict("train.csv"), theirs.predict(matrix), atol=1e-4)
    (score,) = report["rounds"][-1]["metrics"].values()
    assert score == pytest.approx(loss_of(theirs, matrix), rel=1e-5)


@each_case
def test_the_test_loss_is_within_a_hundredth_of_xgboosts(pageboost, settings):
    settings = settings | {"max_depth": 3, "eta": 0.1}
    matrix, test = draw("train.csv", 4000, 1, 4), draw("test.csv", 4000, 2, 4)
    pageboost.train(f"{job(settings)} --rounds 60")
    ours = xgboost.Booster({"nthread": 1}, model_file="model.json")
    theirs = xgboost.train(settings | {"nthread": 1}, matrix, 60)
    print(f"{loss_of(ours, test):.5f} against XGBoost's {loss_of(theirs, test):.5f}")
    assert loss_of(ours, test) < 1.01 * loss_of(theirs, test)
    np.testing.assert_allclose(pageboost.predict("test.csv"), ours.predict(test), atol=1e-5)
    Path("model.json").write_bytes(theirs.save_raw("ubj"))
    np.testing.assert_allclose(pageboost.predict("test.csv"), theirs.predict(test), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        (CASES["expectiles"], "expectile_0.1,expectile_0.5,expectile_0.9"),
        (CASES["expectiles"] | {"base_score": 4}, "expectile_0.1,expectile_0.5,expectile_0.9"),
        (CASES["normal"], "mean,log_variance"),
    ],
)
def test_saved_intercepts_continue_exactly(pageboost, settings, header):
    matrix = draw("train.csv", 300, 1)
    whole = pageboost.train(f"{job(settings)} --rounds 4")
    Path("first.json").write_bytes(pageboost.train(f"{job(settings)} --rounds 2"))
    assert (
        pageboost.train("train.csv --label y --weight w --rounds 2 --xgb-model first.json") == whole
    )
    assert pageboost("predict model.json train.csv").stdout.split()[0] == header
    margins = xgboost.Booster(model_file="model.json").predict(matrix, output_margin=True)
    np.testing.assert_allclose(pageboost.predict("train.csv --output margin"), margins, atol=1e-5)


def test_the_expectile_metric_scores_other_objectives(pageboost):
    matrix = draw("train.csv", 300, 1)
    settings = {"eval_metric": "expectile,quantile", "expectile_alpha": 0.9, "quantile_alpha": 0.2}
    scores = pageboost.report(f"{job(settings)} --rounds 1 --valid train.csv")["rounds"][0][
        "metrics"
    ]
    miss = matrix.get_label() - pageboost.predict("train.csv")
    losses = [abs(0.9 - (miss < 0)) * miss**2, (0.2 - (miss < 0)) * miss]
    assert [*scores.values()] == pytest.approx(np.average(losses, 1, matrix.get_weight()), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("reg:expectileerror", "give --expectile-alpha"),
        ("reg:expectileerror --expectile-alpha 0.9,0.1", "0.1 after 0.9"),
        ("reg:expectileerror --expectile-alpha 0.1,0.9 --eval-metric rmse", "several expectiles"),
        ("reg:normal --eval-metric rmse", "try normal-nloglik"),
    ],
)
def test_what_does_not_suit_them_is_refused(pageboost, options, phrase):
    draw("train.csv", 10, 1)
    pageboost.refuses(f"train train.csv --label y -o m --objective {options}", phrase, status=2)
