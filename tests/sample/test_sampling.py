"""Samples that serve several rounds, the samplers' options, and what the report says of them."""

import re

import numpy as np
import pytest
from program import trees_of, write_table

ROWS = 4000
LOGISTIC = "data.csv --label y --objective binary:logistic --max-depth 4 --eta 0.1"


def write_rows(path, count, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 4))
    y = random.logistic(2 * x[:, 0] + x[:, 1] * x[:, 2]) > 0
    write_table(path, x, y, names="a,b,c,d,y")
    return y


@pytest.fixture
def labels(pageboost):
    write_rows("data.csv", ROWS, 0)
    return write_rows("test.csv", 1000, 1)


pytestmark = pytest.mark.usefixtures("labels")


def scores(report, metric="valid-logloss"):
    return [each["metrics"][metric] for each in report["rounds"]]


def test_k_rounds_share_a_pass(pageboost, device):
    job = f"{LOGISTIC} --device {device} --subsample 0.2 --rounds 10"
    job += " --lambda 0 --min-child-weight 0"  # which one round a sample scales differently
    each_round = trees_of(pageboost.train(f"{job} --trees-per-pass 1"))
    report = pageboost.report(f"{job} --trees-per-pass 4")
    assert report["passes"] == 4  # one before each sample, and one after the last
    lives = [(sample["first_round"], sample["rounds"]) for sample in report["samples"]]
    assert lives == [(1, 4), (5, 4), (9, 2)]
    kept = trees_of((pageboost.folder / "model.json").read_text())
    assert kept[0] == each_round[0]
    assert kept[1] != each_round[1]
    assert pageboost.report(f"{job} --trees-per-pass 4 --refit none")["passes"] == 3


# The sample is the data less its last row, which weighs nothing, so any K must give the same trees.
@pytest.mark.parametrize(
    "objective",
    [
        "reg:squarederror",
        "binary:logistic",
        "multi:softprob",
        "reg:squaredlogerror",
        "reg:absoluteerror",
        "reg:quantileerror --quantile-alpha 0.2,0.7",
    ],
)
def test_a_kept_sample_has_its_gradients_recomputed(pageboost, device, objective):
    random = np.random.default_rng(2)
    x = random.normal(size=(500, 3))
    y = np.exp(x[:, 0] / 2 + x[:, 1] * x[:, 2] / 4 + random.normal(size=500) / 4)
    if not objective.startswith("reg:"):
        y = np.digitize(y, [1, 1.5] if objective.startswith("multi:") else [1])
    write_table("data.csv", x, y, np.arange(500) < 499, names="a,b,c,y,w")
    job = f"data.csv --label y --weight w --objective {objective} --rounds 7 --device {device}"
    job += " --lambda 0 --min-child-weight 0"  # which a sample would scale
    every_row = pageboost.train(job)
    assert pageboost.train(f"{job} --subsample 0.998 --trees-per-pass 3 --refit none") == every_row


def test_validation_and_early_stopping_see_every_round(pageboost, labels, device):
    job = f"{LOGISTIC} --device {device} --subsample 0.1 --trees-per-pass 7 --valid test.csv"
    report = pageboost.report(f"{job} --eta 0.5 --early-stopping-rounds 3")
    best = int(np.argmin(scores(report))) + 1
    assert (report["rounds_kept"], len(report["rounds"])) == (best, best + 3)
    assert len(trees_of((pageboost.folder / "model.json").read_text())) == best
    for rounds in range(1, best + 1):
        p = pageboost.predict(f"test.csv --iteration-range 0,{rounds}").astype(float)
        loss = -np.log(np.where(labels, p, 1 - p)).mean()
        assert scores(report)[rounds - 1] == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize("refit", ["splits", "none"])
def test_continuing_at_the_end_of_a_sample_is_one_longer_run(pageboost, refit):
    job = f"{LOGISTIC} --subsample 0.2 --trees-per-pass 3 --refit {refit}"
    longer = pageboost.train(f"{job} --rounds 11")
    pageboost(f"train {job} --rounds 6 -o first.json")
    assert pageboost.train(f"{job} --rounds 5 --xgb-model first.json") == longer


@pytest.mark.parametrize(
    ("options", "top"), [("uniform", 0), ("goss", 400), ("goss --top-rate 0.05", 200)]
)
def test_diagnostics_of_equal_chances(pageboost, device, options, top):
    job = f"{LOGISTIC} --device {device} --subsample 0.2 --rounds 3 --sampler {options}"
    samples = pageboost.report(f"{job} --trees-per-pass 1")["samples"]
    assert len(samples) == 3
    for sample in samples:
        factor, rest = sample["threshold"], 800 - top
        assert factor == pytest.approx((ROWS - top) / rest, rel=0.15)
        assert (sample["rows"], sample["certain_share"]) == (800, top / 800)
        effective = (top + rest * factor) ** 2 / (top + rest * factor**2)
        assert sample["effective_rows"] == pytest.approx(effective, rel=1e-5)


def test_a_large_hessian_weight_makes_squared_error_uniform(pageboost):
    job = "data.csv --label y --subsample 0.2 --rounds 5"
    effective = [
        pageboost.report(f"{job} --hessian-weight {weight}")["samples"][-1]["effective_rows"]
        for weight in [0.1, 10, 1e6]
    ]
    assert effective[0] < 0.9 * effective[1] < 0.9 * effective[2]
    assert effective[2] == pytest.approx(800, rel=1e-3)


# With a refit, a sample is drawn before the last sample's trees reach the margins.
@pytest.mark.parametrize(("refit", "first"), [("none", 1), ("splits", 2)])
def test_the_data_loss_is_the_metric_on_the_training_data(pageboost, device, refit, first):
    job = f"{LOGISTIC} --device {device} --subsample 0.2 --rounds 9 --trees-per-pass 2"
    report = pageboost.report(f"{job} --valid data.csv --refit {refit}")
    losses = [sample["data_loss"] for sample in report["samples"][first:]]
    assert losses == scores(report)[1::2][: 5 - first]
    for sample in report["samples"]:
        assert sample["sample_loss"] == pytest.approx(sample["data_loss"], rel=0.1)
    assert report["samples"][-1]["drift"] is None


# One round fits the sample's rows exactly, and so takes away all of its loss.
def test_drift_is_the_fall_that_the_data_did_not_share(pageboost):
    write_table("data.csv", np.arange(200), np.random.default_rng(0).normal(size=200), names="a,y")
    job = "data.csv --label y --subsample 0.5 --sampler uniform --eta 1 --lambda 0 --max-depth 60"
    first, second = pageboost.report(f"{job} --rounds 2 --refit none")["samples"]
    excess = first["sample_loss"] - (first["data_loss"] - second["data_loss"])
    assert first["drift"] == pytest.approx(excess / second["data_loss"], rel=1e-3)


@pytest.mark.unsanitized
def test_without_a_refit_auto_keeps_a_large_sample_and_not_a_small_one(pageboost, device):
    job = f"{LOGISTIC} --device {device} --subsample 0.1 --rounds 30 --refit none"
    assert pageboost.train(job) == pageboost.train(f"{job} --trees-per-pass 1")

    pageboost("synth --rows 400000 --features 8 -o data.pgb")
    job = f"data.pgb --objective binary:logistic --device {device} --max-depth 3 --eta 0.1"
    report = pageboost.report(f"{job} --subsample 0.3 --rounds 40 --refit none")
    assert report["passes"] == len(report["samples"]) <= 10
    assert max(abs(sample["drift"]) for sample in report["samples"][:-1]) < 2 * 0.004


# The rounds are 0.035 sqrt(rows in a leaf) / eta, from 1 to 32. A tree of depth 4 has 16 leaves.
@pytest.mark.parametrize(
    ("rate", "eta", "rounds"), [(0.1, 0.1, 1), (0.9, 0.1, 5), (0.9, 0.3, 1), (0.1, 0.001, 32)]
)
def test_auto_goes_by_the_rows_in_a_leaf_and_eta(pageboost, rate, eta, rounds):
    report = pageboost.report(f"{LOGISTIC} --subsample {rate} --eta {eta} --rounds 33")
    assert report["samples"][0]["rounds"] == rounds


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--trees-per-pass 50 --eta 0.3", "would overshoot"),
        ("--trees-per-pass 1000 --eta 0.001 --max-depth 11", "so many leaves"),
    ],
)
def test_a_job_that_does_not_suit_a_refit_has_none_unless_it_asks(pageboost, options, reason):
    job = f"{LOGISTIC} --subsample 0.5 --rounds 3 {options}"
    assert re.search(
        f"not refitted, because .*{reason}", pageboost(f"train {job} -o m.json").stderr
    )
    assert pageboost.train(job) == pageboost.train(f"{job} --refit none")
    asked = pageboost(f"train {job} --refit splits -o m.json").stderr
    assert re.search(f"warning: .*{reason}", asked)
    assert (pageboost.folder / "m.json").read_bytes() != pageboost.train(job)


@pytest.mark.parametrize(
    "option", ["--sampler goss", "--trees-per-pass 2", "--refit none", "--hessian-weight 1"]
)
def test_a_rate_that_keeps_every_row_says_so(pageboost, option):
    result = pageboost(f"train {LOGISTIC} --rounds 1 --subsample auto {option} -o model.json")
    assert (
        f"{option.split()[0]} has no effect, because --subsample keeps every row" in result.stderr
    )


def test_a_forest_and_a_ranking_report_no_loss(pageboost):
    write_table("data.csv", np.arange(100), np.arange(100) % 3, np.arange(100) // 10, names="a,y,q")
    for job in ["--num-parallel-tree 2", "--objective rank:ndcg --group q"]:
        job = f"data.csv --label y {job} --subsample 0.5 --rounds 2"
        sample = pageboost.report(job)["samples"][0]
        assert (sample["rows"], sample["data_loss"], sample["drift"]) == (50, None, None)
        assert pageboost.train(job) == pageboost.train(f"{job} --trees-per-pass 2")


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--subsample 0.1 --trees-per-pass 0", "auto, or a whole number from 1"),
        ("--subsample 0.1 --sampler goss --top-rate 0.1", "a part of the sample"),
        ("--subsample auto --sampler goss --top-rate 0.1", "a part of the sample"),
    ],
)
def test_an_option_that_cannot_take_effect(pageboost, options, phrase):
    pageboost.refuses(f"train {LOGISTIC} {options} -o model.json", phrase, status=2)
