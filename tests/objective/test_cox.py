"""survival:cox and its metric, beside XGBoost's and Breslow's partial likelihood."""

from pathlib import Path

import numpy as np
import pytest
import xgboost
from program import trees_of, write_table

JOB = "--label y --objective survival:cox"
SETTINGS = {"objective": "survival:cox", "nthread": 1}


def draw(rows, seed):
    """Returns features, and times of which a third are censored."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3)).round(1)
    event = random.exponential(np.exp(-np.sin(2 * x[:, 0]) - x[:, 1] * (x[:, 2] > 0)))
    end = random.exponential(2, rows)
    return x, np.where(event < end, event, -end).astype(np.float32)


def save(path, x, y):
    write_table(path, x, y, names="a,b,c,y")
    return xgboost.DMatrix(x, y, feature_names=[*"abc"])


def breslow(margins, y, weights):
    """The negative log partial likelihood, summed over the events."""
    order = np.argsort(-abs(y))
    risks = np.cumsum((weights * np.exp(margins))[order])
    reaching = np.searchsorted(-abs(y)[order], -abs(y), side="right")
    return np.sum((weights * (np.log(risks[reaching - 1]) - margins))[y > 0])


def loss_of(booster, matrix):
    return float(booster.eval(matrix).split(":")[1])


def last_score(report):
    return report["rounds"][-1]["metrics"]["valid-cox-nloglik"]


def test_without_ties_the_trees_and_the_metric_are_xgboosts(pageboost, device):
    matrix = save("train.csv", *draw(1000, 1))
    job = f"train.csv {JOB} --rounds 5 --max-depth 2 --valid train.csv --device {device}"
    report = pageboost.report(job)
    theirs = xgboost.train(SETTINGS | {"max_depth": 2}, matrix, 5)
    np.testing.assert_allclose(pageboost.predict("train.csv"), theirs.predict(matrix), rtol=1e-4)
    assert last_score(report) == pytest.approx(loss_of(theirs, matrix), rel=1e-6)
    assert str(last_score(report)) in pageboost("eval model.json train.csv").stdout


def test_ties_and_weights_follow_breslow(pageboost):
    """Each row gets a leaf, which holds its own Newton step."""
    y = np.array([3, 3, -3, 1, -0.5, 2, -7, 7, 5, 0, 2, 9])
    random = np.random.default_rng(0)
    weights, start = random.uniform(0.5, 2, len(y)), random.normal(size=len(y))
    write_table("train.csv", np.arange(len(y)), weights, start, y, names="x,w,m,y")
    job = f"train.csv {JOB} --weight w --base-margin m --valid train.csv --rounds 1 --eta 1"
    score = last_score(pageboost.report(f"{job} --lambda 0 --min-child-weight 0 --max-depth 12"))
    margins = pageboost.predict("train.csv --output margin")
    assert score == pytest.approx(breslow(margins, y, weights) / weights[y > 0].sum(), rel=1e-5)
    for row in np.flatnonzero(abs(y) >= 1):
        step = 1e-3 * np.eye(len(y))[row]
        below, at, above = (breslow(start + sign * step, y, weights) for sign in (-1, 0, 1))
        newton = -1e-3 * (above - below) / 2 / (above - 2 * at + below)
        assert margins[row] - start[row] == pytest.approx(newton, abs=1e-3)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("rows", "is_tied"), [(4000, False), (4000, True), (80000, False)])
def test_the_test_loss_is_within_a_hundredth_of_xgboosts(pageboost, rows, is_tied):
    """The largest table has too many times for a risk set each."""
    matrices = []
    for seed, name in enumerate(["train", "test"]):
        x, y = draw(rows, seed)
        y = np.sign(y) * np.ceil(10 * abs(y)) if is_tied else y
        np.save(name, np.column_stack([x, y]).astype(np.float32))
        matrices.append(xgboost.DMatrix(x, y))
    train, test = matrices
    job = "train.npy --label 3 --objective survival:cox --valid test.npy --rounds 20 --max-depth 3"
    score = last_score(pageboost.report(job))
    ours = xgboost.Booster({"nthread": 1}, model_file="model.json")
    theirs = xgboost.train(SETTINGS | {"max_depth": 3}, train, 20)
    without_trees = breslow(np.zeros(rows), y, np.ones(rows)) / np.sum(y > 0)
    losses = [loss_of(ours, test), loss_of(theirs, test), without_trees, score]
    print("ours {:.5f}, XGBoost's {:.5f}, no trees {:.5f}, our metric {:.5f}".format(*losses))
    # Most of the loss is the log of the number of rows, so compare how far it falls.
    assert without_trees - losses[0] > 0.99 * (without_trees - losses[1])
    assert score == pytest.approx(losses[0], rel=1e-4)
    np.testing.assert_allclose(pageboost.predict("test.npy"), ours.predict(test), rtol=1e-5)
    Path("model.json").write_bytes(theirs.save_raw("ubj"))
    np.testing.assert_allclose(
        pageboost.predict("test.npy --drop 3"), theirs.predict(test), rtol=1e-5
    )


def test_a_run_resumes_and_cross_validates(pageboost):
    save("train.csv", *draw(300, 1))
    job = f"train.csv {JOB} --subsample 0.5"
    whole = pageboost.train(f"{job} --rounds 4 --holdout 0.2")
    assert len(trees_of(pageboost.train(f"{job} --rounds 2 --holdout 0.2 --checkpoint run"))) == 2
    assert pageboost.train(f"{job} --rounds 4 --holdout 0.2 --checkpoint run --resume") == whole
    assert "cox-nloglik" in pageboost(f"cv {job} --rounds 2 --folds 3").stdout


def test_data_without_an_event_is_refused(pageboost):
    x, y = draw(20, 1)
    save("train.csv", x, y)
    save("none.csv", x, -abs(y))
    for data in ["none.csv", "train.csv --valid none.csv"]:
        pageboost.refuses(f"train {data} {JOB} -o model.json", "has no event")
