"""XGBoost's settings, and parameters that have no effect on a job, are accepted."""

from pathlib import Path

import pytest
from program import sample_rows, text_of, trees_of, write

JOB = "data.csv --label y --rounds 2"


@pytest.fixture
def plain(pageboost):
    """The model that the defaults give."""
    write("data.csv", text_of(sample_rows()))
    return pageboost.train(JOB)


def train(pageboost, options):
    """Returns the model and the log."""
    log = pageboost(f"train {JOB} {options} -o model.json").stderr
    return Path("model.json").read_bytes(), log


def test_settings_that_ask_for_what_is_done_anyway_are_silent(pageboost, plain):
    options = "--tree-method hist --booster gbtree --enable-categorical --nthread -1 --num-class 0"
    assert train(pageboost, f"{options} --scale-pos-weight 1 --verbosity 0") == (plain, "")


@pytest.mark.parametrize("method", ["exact", "approx"])
def test_other_tree_methods_train_with_hist_and_warn(pageboost, plain, method):
    model, log = train(pageboost, f"--tree-method {method} --quiet")
    assert model == plain
    assert f"warning: --tree-method {method} trains with --tree-method hist" in log


def test_parameters_without_effect_are_named_and_change_nothing(pageboost, plain):
    noted = {
        "grow-policy": "lossguide",
        "tree-correlation": 0.1,
        "eval-metric": "mae",
        "max-cat-threshold": 8,
        "max-cat-to-onehot": 8,
        "feature-weights": "a:2",
        "holdout-seed": 1,
        "checkpoint-interval": 5,
        "sampler": "uniform",
        "refit": "leaves",
        "trees-per-pass": 4,
    }
    warned = {
        "scale-pos-weight": 3,
        "huber-slope": 2,
        "quantile-alpha": "0.1,0.9",
        "tweedie-variance-power": 1.2,
        "aft-loss-distribution": "extreme",
        "lambdarank-pair-method": "mean",
        "unseen-categories": "error",
    }
    model, log = train(pageboost, " ".join(f"--{k} {v}" for k, v in (noted | warned).items()))
    assert trees_of(model) == trees_of(plain)
    for name in noted | warned:
        assert log.count(f"--{name} has no effect") == 1, name
        assert (f"warning: --{name} has no effect" in log) == (name in warned), name


@pytest.mark.parametrize(
    ("job", "unused"),
    [
        ("", "--hessian-weight 1"),
        ("--sampler goss", "--top-rate 0.1"),
        ("--subsample 0.5", "--top-rate 0.1"),
        ("--subsample 0.5 --sampler goss", "--hessian-weight 1"),
        ("--holdout-from a=1", "--holdout-seed 1"),
    ],
)
def test_a_parameter_of_another_way_to_choose_rows_is_noted(pageboost, plain, job, unused):
    model, log = train(pageboost, f"{job} {unused}")
    assert model == train(pageboost, job)[0]
    assert log.count(f"{unused.split()[0]} has no effect") == 1


def test_sampling_method_chooses_the_sampler(pageboost, plain):
    job = f"{JOB} --subsample 0.5"
    uniform = pageboost.train(f"{job} --sampling-method uniform")
    assert uniform == pageboost.train(f"{job} --sampler uniform")
    assert uniform != pageboost.train(f"{job} --sampling-method gradient_based")
    assert Path("model.json").read_bytes() == pageboost.train(job)


def test_a_continued_model_keeps_its_base_score(pageboost, plain):
    Path("first.json").write_bytes(pageboost.train(f"{JOB} --base-score 2"))
    same, log = train(pageboost, "--xgb-model first.json --base-score 2 --quiet")
    assert log == ""
    model, log = train(pageboost, "--xgb-model first.json --base-score 3 --quiet")
    assert model == same
    assert "warning: --base-score has no effect" in log


def test_other_commands_take_the_options_of_training(pageboost, plain):
    result = pageboost("predict model.json data.csv --eta 0.1 --objective count:poisson")
    assert result.stdout == pageboost("predict model.json data.csv").stdout
    assert "warning: --eta has no effect on 'predict'" in result.stderr
    pageboost.refuses("predict model.json data.csv --eta fast", "eta cannot be", status=2)


def test_a_sweep_warns_of_an_option_that_no_setting_uses(pageboost, plain):
    log = pageboost(f"sweep {JOB} --holdout 0.2 --refit leaves -o out").stderr
    assert "warning: --refit has no effect without a --subsample" in log


@pytest.mark.parametrize(
    ("option", "phrase"),
    [
        ("--booster gblinear", "gbtree"),
        ("--tree-methods hist", "did you mean 'tree-method'"),
        ("--nthread -2", "threads cannot be"),
    ],
)
def test_what_is_unknown_is_still_refused(pageboost, option, phrase):
    pageboost.refuses(f"train {JOB} {option} -o model.json", phrase, status=2)
