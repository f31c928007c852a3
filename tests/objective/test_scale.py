"""The labels' unit, a huge label or weight, and rows of weight 0 leave the other rows alone."""

import numpy as np
import pytest
from program import trees_of, write, write_table

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2000, 3)).round(3)
Y = (2 * X[:, 0] + np.sin(2 * X[:, 1]) + RANDOM.normal(0, 0.1, 2000)).astype(np.float32)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--subsample 0.3",
        "--subsample 0.3 --sampler goss",
        "--subsample 0.3 --trees-per-pass auto",
        "--max-leaves 9 --grow-policy lossguide",
    ],
)
def test_a_unit_that_is_a_power_of_two_changes_no_bit(pageboost, device, options):
    predictions = []
    for unit in [1, 2.0**-60, 2.0**40]:
        write_table("data.csv", X, Y * unit)
        pageboost.train(f"data.csv --label 3 --rounds 6 {options} --device {device}")
        predictions.append(pageboost.predict("data.csv") / np.float32(unit))
    assert np.std(predictions[0]) > 1
    assert all(np.array_equal(other, predictions[0]) for other in predictions[1:])


@pytest.mark.parametrize(("label", "weight"), [(1e12, 1), (-3e9, 1), (0, 1e11)])
def test_one_huge_row_adds_no_noise_to_the_others(pageboost, device, label, weight):
    """The row has a leaf to itself, so the other leaves are plain means."""
    x = np.r_[9, np.arange(4000) % 4]
    y = np.r_[label, np.arange(4000) % 4 / 10]
    write_table("data.csv", x, y, np.r_[weight, np.ones(4000)])
    job = "--label 1 --weight 2 --rounds 1 --eta 1 --lambda 0 --base-score 1"
    pageboost.train(f"data.csv {job} --device {device}")
    assert pageboost.predict("data.csv")[1:] == pytest.approx(y[1:], abs=2e-4)


@pytest.mark.parametrize("rate", [0.9, 0.2])
@pytest.mark.parametrize("sampler", ["gradient", "uniform", "goss"])
def test_one_huge_label_has_its_own_leaf_in_a_sample(pageboost, sampler, rate):
    x = np.r_[9, np.arange(4000) % 4]
    y = np.r_[999999999, np.arange(4000) % 4]
    write_table("data.csv", x, y)
    pageboost.train(f"data.csv --label 1 --subsample {rate} --sampler {sampler}")
    assert pageboost.predict("data.csv")[1:] == pytest.approx(y[1:], abs=0.01)


def write_libsvm(path, rows):
    write(path, "".join(f"{y:.9g}:{w:g} 0:{a:g} 1:{b:g}\n" for a, b, y, w in rows))


@pytest.mark.parametrize(("name", "masked"), [("t.csv", 3000), ("t.svm", 3000), ("t.svm", 140_000)])
def test_rows_of_weight_zero_change_no_split(pageboost, name, masked):
    kept = np.column_stack([X[:, :2], Y, np.ones(len(Y))])
    far = RANDOM.uniform(50, 60, masked).round(3)
    mixed = np.r_[kept[:700], np.column_stack([far, -far, far, np.zeros(masked)]), kept[700:]]
    splits = []
    for rows in [kept, mixed]:
        (write_table if name == "t.csv" else write_libsvm)(name, rows)
        options = "--label 2 --weight 3" if name == "t.csv" else ""
        (tree,) = trees_of(pageboost.train(f"{name} {options} --rounds 1 --max-depth 3"))
        splits.append(tree["split_conditions"][:7])
    assert splits[0] == splits[1]


@pytest.mark.parametrize("sampler", ["gradient", "uniform", "goss"])
def test_a_small_sample_beats_a_constant(pageboost, sampler):
    random = np.random.default_rng(1)
    x = random.normal(size=(16_000, 4)).round(2)
    y = random.random(len(x)) < 1 / (1 + np.exp(3 - 2.5 * x[:, 0]))
    write_table("data.csv", x[:12_000], y[:12_000])
    write_table("test.csv", x[12_000:], y[12_000:])
    job = f"--objective binary:logistic --subsample 0.03 --sampler {sampler} --rounds 60"
    report = pageboost.report(f"data.csv --label 4 --valid test.csv {job}")
    share = y.mean()
    constant = -share * np.log(share) - (1 - share) * np.log(1 - share)
    assert report["rounds"][-1]["metrics"]["valid-logloss"] < constant


def test_a_rare_class_that_is_always_sampled_is_learned(pageboost):
    """The rare class's 30 rows have a hessian of at most 7.5, and 1 / rate is 20."""
    x = np.arange(3000) % 100
    write_table("data.csv", x, x == 0)
    pageboost.train(
        "data.csv --label 1 --objective binary:logistic --subsample 0.05 --base-score 0.1"
    )
    assert pageboost.predict("data.csv")[0] > 0.5


@pytest.mark.parametrize(
    ("labels", "weight", "options", "cause"),
    [
        (Y, 1e-4, "", "weigh too little"),
        (Y, 1, "--min-child-weight 1500", "too few"),
        (Y, 1, "--subsample 0.0005 --refit none", "--subsample"),
        (Y, 1, "--subsample 0.0005", None),
        (Y / 1e4, 1, "--gamma 1", "--gamma"),
        (Y / 1e4, 1, "--alpha 1", "--alpha"),
        (Y * 0, 1, "", "same label"),
        (Y, 1, "", None),
    ],
)
def test_a_model_without_splits_names_the_cause(pageboost, labels, weight, options, cause):
    write_table("data.csv", X, labels, np.full(len(Y), weight))
    log = pageboost(
        f"train data.csv --label 3 --weight 4 --rounds 2 {options} --quiet -o m.json"
    ).stderr
    warnings = [line for line in log.splitlines() if "no splits" in line]
    assert [cause in line for line in warnings] == ([True] if cause else [])
