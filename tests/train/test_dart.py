"""DART, beside XGBoost's."""

from pathlib import Path

import numpy as np
import pytest
import xgboost
from program import read_table, trees_of, write_table

JOB = "train.csv --label y --booster dart --max-depth 3"


def draw(path, rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3)).round(1)
    y = np.digitize(
        np.sin(2 * x[:, 0]) + x[:, 1] * (x[:, 2] > 0) + random.normal(size=rows), [0, 1]
    )
    write_table(path, x, y, names="a,b,c,y")
    return xgboost.DMatrix(x, y, feature_names=[*"abc"])


def options(settings):
    return " ".join(f"--{name}={value}" for name, value in settings.items())


def peer(settings, matrix, rounds):
    return xgboost.train({"nthread": 1, "max_depth": 3} | settings, matrix, rounds)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"normalize_type": "forest", "num_parallel_tree": 2},
        {"objective": "multi:softprob", "num_class": 3},
        {"skip_drop": 1, "one_drop": 1},
    ],
    ids=options,
)
def test_dropping_every_tree_gives_xgboosts_model(pageboost, device, settings):
    """Nothing is left to chance at these rates."""
    settings = settings | {"rate_drop": 1}
    matrix = draw("train.csv", 1000, 1)
    pageboost.train(f"{JOB} --rounds 5 {options(settings)} --device {device}")
    theirs = peer(settings, matrix, 5).predict(matrix)
    np.testing.assert_allclose(pageboost.predict("train.csv"), theirs, atol=1e-5)
    ours = xgboost.Booster({"nthread": 1}, model_file="model.json")
    np.testing.assert_allclose(ours.predict(matrix), theirs, atol=1e-5)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "settings",
    [
        {"rate_drop": 0.1},
        {"rate_drop": 0.3, "skip_drop": 0.5, "sample_type": "weighted"},
        {"one_drop": 1, "normalize_type": "forest"},
    ],
    ids=options,
)
def test_the_test_loss_is_within_a_hundredth_of_xgboosts(pageboost, settings):
    matrix, test = draw("train.csv", 2000, 1), draw("test.csv", 4000, 2)
    losses = []
    for seed in range(4):
        pageboost.train(f"{JOB} --rounds 30 {options(settings)} --seed {seed}")
        theirs = peer(settings | {"seed": seed}, matrix, 30).predict(test)
        misses = np.array([pageboost.predict("test.csv"), theirs]) - test.get_label()
        losses.append(np.sqrt(np.mean(misses**2, axis=1)))
    ours, theirs = np.mean(losses, axis=0)
    print(f"ours {ours:.5f}, XGBoost's {theirs:.5f}")
    assert ours == pytest.approx(theirs, rel=0.01)


def test_one_drop_shrinks_one_earlier_tree_a_round(pageboost):
    draw("train.csv", 200, 1)
    sizes = []
    for rounds in [5, 6]:
        trees = trees_of(pageboost.train(f"{JOB} --one-drop --rounds {rounds}"))
        sizes.append(np.array([tree["split_conditions"][-1] for tree in trees[:5]]))
    assert np.sort(sizes[1] / sizes[0]) == pytest.approx([1 / 1.3, 1, 1, 1, 1])


@pytest.mark.parametrize("extra", ["--sample-type weighted", "--subsample 0.5 --skip-drop 0.5"])
def test_a_resumed_run_gives_the_same_model(pageboost, extra):
    draw("train.csv", 200, 1)
    Path("first.json").write_bytes(pageboost.train(f"{JOB} --rounds 2"))
    job = f"{JOB} --rate-drop 0.4 --xgb-model first.json {extra}"
    whole = pageboost.train(f"{job} --rounds 8")
    pageboost.train(f"{job} --rounds 4 --checkpoint run")
    assert pageboost.train(f"{job} --rounds 8 --checkpoint run --resume") == whole


def test_a_run_resumes_after_its_output_has_replaced_its_initial_model(pageboost):
    draw("train.csv", 200, 1)
    first = pageboost.train(f"{JOB} --rounds 2")
    job = f"{JOB} --rate-drop 0.5 --one-drop --xgb-model model.json"
    whole = pageboost.train(f"{job} --rounds 6")
    Path("model.json").write_bytes(first)
    pageboost.train(f"{job} --rounds 3 --checkpoint run")
    assert pageboost.train(f"{job} --rounds 6 --checkpoint run --resume") == whole
    pageboost.train(f"{JOB} --rounds 4 --eta 1")
    pageboost.refuses(
        f"train {job} --rounds 9 --checkpoint run --resume -o m", "another --xgb-model"
    )


def test_early_stopping_keeps_the_weights_of_the_best_round(pageboost):
    draw("train.csv", 60, 1)
    draw("test.csv", 200, 2)
    job = f"{JOB} --rate-drop 0.3 --eta 1 --valid test.csv"
    report = pageboost.report(f"{job} --early-stopping-rounds 5")
    kept, stopped = report["rounds_kept"], Path("model.json").read_bytes()
    assert 1 < kept < len(report["rounds"])
    best = report["rounds"][kept - 1]["metrics"]["valid-rmse"]
    assert f"rmse,{best}" in pageboost("eval model.json test.csv").stdout
    assert trees_of(stopped) == trees_of(pageboost.train(f"{job} --rounds {kept}"))


def test_cross_validation_predicts_with_the_weights(pageboost):
    labels = draw("train.csv", 200, 1).get_label()
    job = f"cv {JOB} --rate-drop 0.3 --eta-schedule 0:0.2,2:0.5 --early-stopping-rounds 3 --folds 2"
    scores = pageboost(f"{job} --eval-metric mae --predictions held.csv").stdout.splitlines()
    assert 2 < len(scores) < 100
    best = float(scores[-1].split(",")[1])
    assert np.mean(abs(read_table("held.csv") - labels)) == pytest.approx(best, rel=1e-5)
