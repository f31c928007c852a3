"""Tests of pageboost sweep: its runs, and the setting that it recommends."""

import re
import statistics
from pathlib import Path

import numpy as np
import pytest
from program import show_on_terminal, trees_of
from sweeps import (
    JOB,
    SWEEP,
    Page,
    chosen_in,
    columns_of,
    edit_record,
    model_of,
    options_of,
    paste,
    rows_of,
    table_of,
    write_data,
)


@pytest.fixture(autouse=True)
def data(pageboost):
    write_data(pageboost)


@pytest.mark.unsanitized
def test_a_sweep_of_sampling(pageboost):
    result = pageboost(
        f"{SWEEP} --sampler uniform,gradient --subsample 0.05,0.1,0.3 --trees-per-pass 1,4,16 "
        "--seeds 3"
    )
    sampled = [
        (sampler, trees, rate)
        for sampler in ["uniform", "gradient"]
        for trees in ["1", "4", "16"]
        for rate in ["0.05", "0.1", "0.3"]
    ]
    assert columns_of("sampler", "trees_per_pass", "subsample", "seed") == [
        (*setting, seed) for setting in [("none", "1", "1"), *sampled] for seed in "012"
    ]
    assert result.stderr.count("reading train.csv") == 1
    assert re.findall(r"^run (\d+)/57 ", result.stderr, re.MULTILINE) == [
        str(number) for number in range(1, 58)
    ]
    assert "\x1b" not in result.stderr

    rows = rows_of()
    table = table_of(result)
    assert len(table) == 19
    baseline = statistics.mean(float(row["valid-logloss"]) for row in rows[:3])
    for number, setting in enumerate(sampled, 1):
        losses = [float(row["valid-logloss"]) for row in rows[3 * number : 3 * number + 3]]
        mean = statistics.mean(losses)
        assert [word for word in table[number] if word != "*"][:6] == [
            *setting,
            f"{mean:.5f}",
            f"{statistics.stdev(losses):.5f}",
            f"{mean / baseline - 1:.2%}",
        ]


def test_each_run_is_the_matching_train(pageboost, device):
    job = JOB.replace("cpu", device) + " --rounds 4 --eval-metric error,logloss"
    result = pageboost(
        f"sweep {job} --max-bin 8,64 --sampler uniform,gradient,goss --subsample 0.4 "
        "--trees-per-pass 2 --hessian-weight 1 --top-rate 0.1 --seed 7 -o out"
    )
    assert result.stderr.count("reading train.csv") == 2
    rows, curves = rows_of(), rows_of("curves.csv")
    assert len(rows) == 8
    assert len(curves) == 8 * 4
    for number, row in enumerate(rows):
        report = pageboost.report(
            f"{job} {options_of(row, 'max_bin', 'hessian_weight', 'top_rate')}"
        )
        assert model_of(row) == Path("model.json").read_bytes()
        assert int(row["passes"]) == report["passes"]
        assert int(row["planned_gpu_bytes"]) == report["peak_gpu_bytes"]
        curve = curves[4 * number : 4 * number + 4]
        for point, each in zip(curve, report["rounds"], strict=True):
            assert {name: float(point[name]) for name in each["metrics"]} == each["metrics"]
        assert curve[-1].pop("round") == "4"
        assert curve[-1].items() <= row.items()


def test_refit_is_an_axis_that_the_baseline_does_not_get(pageboost):
    modes = ["splits", "leaves", "none"]
    result = pageboost(f"{SWEEP} --subsample 0.3,1 --refit {','.join(modes)} --trees-per-pass 2")
    assert columns_of("refit", "subsample") == [("", "1")] + [(mode, "0.3") for mode in modes]
    rows = rows_of()
    for row in rows:
        report = pageboost.report(f"{JOB} --rounds 3 {options_of(row)}")
        assert model_of(row) == Path("model.json").read_bytes()
        assert int(row["passes"]) == report["passes"]
    assert len(set(map(model_of, rows))) == 4
    # Three rounds take two samples, and a refit takes a pass after the last.
    assert [row["passes"] for row in rows[1:]] == ["3", "3", "2"]
    assert [point["refit"] for point in rows_of("curves.csv")[::3]] == ["", *modes]

    assert result.stdout.split()[:3] == ["refit", "trees-per-pass", "subsample"]
    firsts = [next(word for word in row if word != "*") for row in table_of(result)]
    assert firsts == ["baseline", *modes]
    page = Page()
    assert [row["children"][1]["text"] for row in page.find("tr")] == ["refit", "", *modes]
    assert [each["text"].split(",")[0] for each in page.find("li")] == [
        "baseline",
        *(f"refit {mode}" for mode in modes),
    ]


def test_sampling_options_that_are_left_out_have_trains_defaults(pageboost):
    pageboost(f"{SWEEP} --subsample 0.5")
    assert columns_of("sampler", "refit", "trees_per_pass", "subsample") == [
        ("none", "", "1", "1"),
        ("gradient", "splits", "auto", "0.5"),
    ]
    assert model_of(rows_of()[1]) == pageboost.train(f"{JOB} --rounds 3 --subsample 0.5")
    assert "1 run to make" in pageboost(f"{SWEEP} --subsample 0.5 --refit none").stderr
    again = pageboost(f"{SWEEP} --subsample 0.5 --refit splits,none --trees-per-pass auto")
    assert "0 runs to make, and 3 finished" in again.stderr


def test_settings_that_come_to_one_run_are_run_once(pageboost):
    pageboost(
        f"{SWEEP} --subsample 1.0,0.5,5e-1,1 --sampler uniform,gradient,goss "
        "--hessian-weight 0,1 --top-rate 0.1,0.2"
    )
    assert columns_of("sampler", "hessian_weight", "top_rate", "subsample") == [
        ("none", "", "", "1"),
        ("uniform", "", "", "0.5"),
        ("gradient", "0", "", "0.5"),
        ("gradient", "1", "", "0.5"),
        ("goss", "", "0.1", "0.5"),
        ("goss", "", "0.2", "0.5"),
    ]


@pytest.mark.unsanitized
@pytest.mark.parametrize(("metric", "sign"), [("logloss", 1), ("auc", -1)])
def test_the_choice_has_the_fewest_passes_within_the_tolerance(pageboost, metric, sign):
    sweep = f"{SWEEP} --eval-metric {metric} --max-depth 1,4 --subsample 0.02,0.5 --seeds 2"
    # Each setting needs a metric of its own, and refitted stumps would equal their baseline.
    sweep += " --refit none"
    pageboost(sweep)
    # Edit the result files so that worse runs have fewer passes, but take longer.
    rows = rows_of()
    for row in rows:
        loss = sign * float(row[f"valid-{metric}"])
        edit_record(row, seconds=5 + loss, passes=round(1e8 * (5 - loss)))
    means = sign * np.array([float(row[f"valid-{metric}"]) for row in rows]).reshape(6, 2).mean(1)
    best = min(means[0], means[3])
    worse = (means - best) / abs(best)
    assert len(set(worse)) == 6
    assert (worse > 0).sum() >= 3
    for wanted in np.flatnonzero(worse >= 0):
        result = pageboost(f"{sweep} --tolerance {100 * worse[wanted] + 1e-6}%")
        assert chosen_in(result) == wanted
        assert "best baseline (max-depth 4)" in result.stdout
        assert paste(pageboost, result) == model_of(rows[2 * wanted])


def test_the_choice_does_not_depend_on_time(pageboost):
    sweep = f"{SWEEP} --subsample 0.3,0.6 --refit leaves --trees-per-pass 1,3 --tolerance 50%"
    first = pageboost(sweep)
    rows = rows_of()
    assert [row["passes"] for row in rows] == ["18", "4", "4", "2", "2"]
    assert chosen_in(first) == 3
    assert "It makes 2 passes where that baseline makes 18" in first.stdout
    assert "--refit leaves" in first.stdout.splitlines()[-1]
    assert paste(pageboost, first) == model_of(rows[3])
    for fastest in rows:
        for row in rows:
            edit_record(row, seconds=0.001 if row is fastest else 1000)
        result = pageboost(sweep)
        assert chosen_in(result) == 3
        assert result.stdout.split("\n\n")[1:] == first.stdout.split("\n\n")[1:]
        assert [row["class"] for row in Page().find("chosen")] == ["s4 chosen"] * 2


@pytest.mark.parametrize(
    ("passes", "losses", "wanted"),
    [
        pytest.param([9, 5, 5, 5, 4], [1, 0.8, 0.8, 0.8, 1.005], 4, id="passes"),
        pytest.param([9, 5, 5, 5, 4], [1, 0.9, 0.8, 0.9, 1.02], 1, id="tolerance"),
        pytest.param([9, 6, 5, 5, 5], [1, 0.8, 0.8, 0.9, 0.8], 3, id="rows"),
        pytest.param([9, 5, 5, 5, 5], [1, 0.9, 0.7, 0.8, 0.7], 3, id="metric"),
        pytest.param([9, 5, 5, 5, 5], [1, 0.9, 0.9, 0.9, 0.9], 1, id="order"),
        pytest.param([4, 5, 5, 5, 5], [1, 0.9, 0.9, 0.9, 0.9], 0, id="baseline"),
    ],
)
def test_ties_go_to_fewer_rows_then_the_metric_then_the_first(pageboost, passes, losses, wanted):
    sweep = f"{SWEEP} --subsample 0.3,0.6 --refit splits,none"
    pageboost(sweep)
    for i, row in enumerate(rows_of()):
        edit_record(row, seconds=9 if i == wanted else 1, passes=passes[i], metric=losses[i])
    result = pageboost(sweep)
    assert chosen_in(result) == wanted
    assert ("No setting with fewer passes" in result.stdout) == (wanted == 0)


def test_a_fraction_of_a_pass_decides_and_is_shown(pageboost):
    sweep = f"{SWEEP} --subsample 0.3,0.6 --seeds 2 --tolerance 50%"
    pageboost(sweep)
    for row, passes in zip(rows_of(), [18, 18, 4, 5, 4, 4], strict=True):
        edit_record(row, passes=passes)
    result = pageboost(sweep)
    assert chosen_in(result) == 2
    assert table_of(result)[1][4] == "4.5"


def test_early_stopping_reports_the_round_kept(pageboost):
    job = f"{JOB} --early-stopping-rounds 3 --eta 1"
    pageboost(f"sweep {job} -o out")
    (row,) = rows_of()
    losses = [float(point["valid-logloss"]) for point in rows_of("curves.csv")]
    assert float(row["valid-logloss"]) == min(losses) < losses[-1]
    assert int(row["rounds_kept"]) == len(trees_of(model_of(row))) == len(losses) - 3
    assert model_of(row) == pageboost.train(job)


def test_a_model_to_add_to_is_an_input(pageboost):
    pageboost.train(f"{JOB} --rounds 2")
    sweep = f"{SWEEP} --xgb-model model.json --subsample 0.5"
    assert len(trees_of(paste(pageboost, pageboost(sweep)))) == 5
    pageboost.refuses(f"{SWEEP} --subsample 0.5", "holds another sweep", status=2)
    pageboost.train(f"{JOB} --rounds 1")
    pageboost.refuses(sweep, "model.json, has changed", status=2)


def test_memory_is_each_runs_own(pageboost):
    pageboost(f"{SWEEP} --num-parallel-tree 1,40 --seeds 2")
    planned = [int(row["planned_host_bytes"]) for row in rows_of()]
    plans = [pageboost.plan(f"{JOB} --rounds 3 --num-parallel-tree {n}") for n in [1, 1, 40, 40]]
    assert planned == [plan["host_bytes"] for plan in plans]
    assert planned[1] < planned[2]


def test_an_automatic_rate_is_shown_and_pasted(pageboost):
    pageboost("synth --rows 60000 --features 32 --page-size 64K -o big.pgb")
    job = "big.pgb --valid big.pgb --device cpu --threads 1 --rounds 1 --max-depth 1"
    budget = pageboost.plan(f"{job} --subsample 0.1")["smallest_host_bytes"] + 2**20
    job += f" --host-memory {budget} --subsample auto"
    rate = pageboost.report(job)["subsample"]
    sweep = f"sweep {job} --tolerance 50% -o out"
    pageboost(sweep)
    assert columns_of("subsample", "subsample_used") == [("1", "1"), ("auto", str(rate))]
    edit_record(rows_of()[0], passes=100)
    result = pageboost(sweep)
    assert table_of(result)[1][:2] == ["*", f"auto={rate}"]
    assert f"--subsample {rate} " in result.stdout.splitlines()[-1]
    assert paste(pageboost, result) == model_of(rows_of()[1])
    page = Page()
    assert all(page.find("mark", each) for each in page.settings(page.find("plot")[2]))


def test_an_automatic_rate_that_keeps_every_row_is_not_chosen(pageboost):
    sweep = f"{SWEEP} --subsample auto"
    pageboost(sweep)
    edit_record(rows_of()[1], passes=1)
    assert [row[0] for row in table_of(pageboost(sweep))] == ["*", "auto=1"]


def test_a_budget_that_is_too_small_fails_alone(pageboost):
    result = pageboost(f"{SWEEP} --host-memory 0.2G,900K --subsample 0.5", status=1)
    assert result.stderr.index("host-memory 900K cannot run") < result.stderr.index("run 1/2")
    assert result.stderr.count("reading train.csv") == 2
    assert "2 runs failed" in result.stderr
    rows = rows_of()
    assert ["--host-memory" in row["error"] for row in rows] == [True, True, False, False]
    assert [row["valid-logloss"] == "" for row in rows] == [True, True, False, False]
    assert ["failed" in row for row in table_of(result)] == [True, True, False, False]
    assert paste(pageboost, result) in map(model_of, rows[2:])
    assert any(rows[0]["error"] in each["text"] for each in Page().find("p"))


@pytest.mark.parametrize(
    ("options", "phrase", "status"),
    [
        ("--subsample 0.1,2", "subsample cannot be '2'", 2),
        ("--subsample 0.1,", "subsample cannot be ''", 2),
        ("--subsample 0.1, 0.2", "commas and no spaces", 1),
        ("--huber-slope 1,2", "each --huber-slope has a metric of its own", 2),
        ("--huber-slope 1,2 --eval-metric mae,mphe", "is part of mphe", 2),
        ("--ndcg-exp-gain=true,false --eval-metric ndcg@3", "is part of ndcg@3", 2),
        ("--tweedie-variance-power 1.1,1.9 --eval-metric tweedie-nloglik", "is part of", 2),
        ("--eta 0.1 --eta 0.2", "given twice", 2),
        ("--subsample 0.5 --refit splits,all", "refit cannot be 'all'", 2),
        ("--seeds 0", "--seeds cannot be", 2),
        ("--seeds 2 --seed 1,2", "one or the other", 2),
        ("--tolerance 1", "percentage", 2),
        ("--report run.json", "no effect on 'sweep'", 2),
        ("--valid -", "pack", 2),
        ("--host-memory 1K,2K", "--host-memory", 1),
        ("-o train.csv", "overwrite", 2),
        ("-o no/such", "cannot create no/such", 1),
        (
            " ".join(f"--{name} 1,2,3,4,5,6,7,8,9" for name in ["eta", "alpha", "gamma", "lambda"]),
            "shorter lists",
            2,
        ),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_run(pageboost, options, phrase, status):
    pageboost.refuses(f"{SWEEP} {options}", phrase, status=status)


def test_runs_are_compared_by_one_metric(pageboost):
    pageboost.refuses("sweep train.csv --label y -o out", "--valid", status=2)
    sweep = SWEEP.replace("binary:logistic", "binary:logistic,reg:squarederror")
    pageboost.refuses(sweep, "--eval-metric", status=2)
    assert len(table_of(pageboost(f"{sweep} --eval-metric rmse"))) == 2
    powers = "--objective reg:tweedie --tweedie-variance-power 1.1,1.9"
    sweep = SWEEP.replace("--objective binary:logistic", powers)
    result = pageboost(f"{sweep} --eval-metric tweedie-nloglik,tweedie-nloglik@1.5 -o other")
    assert len(table_of(result)) == 2


def test_progress_on_a_terminal_and_none_when_quiet(pageboost):
    pageboost.environment["PAGEBOOST_PROGRESS_DELAY"] = "0"
    shown = show_on_terminal(pageboost, f"{SWEEP} --subsample 0.5")
    assert b"\rrun 2/2  [######--------------] 1/3" in shown
    assert b"\r\x1b[Krun 2/2  subsample 0.5, seed 0: valid-logloss 0." in shown
    result = pageboost(f"{SWEEP} --subsample 0.5 --seeds 2 --quiet")
    assert result.stderr == ""
    assert len(table_of(result)) == 2
