"""Faults that users of other boosters have met in sampling, binning, determinism and scratch."""

import signal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from program import sample_rows, text_of, trees_of, write, write_table

# One tree whose leaves are the means of their rows.
EXACT = "--rounds 1 --eta 1 --lambda 0"


@pytest.mark.parametrize("sampling", ["", "--subsample 0.5", "--subsample 0.5 --sampler uniform"])
def test_one_model_whatever_the_pages_budget_threads_or_device(pageboost, device, sampling):
    random = np.random.default_rng(0)
    x = random.normal(size=(10_007, 3))
    write_table("data.csv", x, x[:, 0], x.sum(axis=1) > random.normal(size=len(x)))
    job = f"data.csv --label 4 --objective binary:logistic --rounds 5 {sampling}"
    expected = pageboost.train(f"{job} --threads 1")
    for resources in [
        "--page-size 4K --threads 3",
        "--page-size 16K --threads 2 --host-memory 32M --gpu-memory 32M",
    ]:
        assert pageboost.train(f"{job} {resources} --device {device}") == expected
    # Feature 3 copies feature 0, and a tie goes to the first.
    assert {i for tree in trees_of(expected) for i in tree["split_indices"]} == {0, 1, 2}


def test_the_seed_decides_the_sample(pageboost):
    pageboost("synth --rows 2000 --features 4 -o data.pgb")
    models = [pageboost.train(f"data.pgb --rounds 2 --subsample 0.3 --seed {s}") for s in (1, 2, 1)]
    assert models[0] == models[2] != models[1]


@pytest.mark.parametrize("sampler", ["gradient", "uniform"])
@pytest.mark.parametrize(("share", "rows"), [(0.3, 60), (1, 200)])
def test_subsample_alone_sets_the_rows_that_a_tree_sees(pageboost, device, sampler, share, rows):
    # Labels differ, and nothing stops a split, so each row that the tree sees gets its own leaf.
    write_table("data.csv", np.arange(200), np.arange(200))
    model = pageboost.train(
        f"data.csv --label 1 {EXACT} --max-depth 30 --min-child-weight 0 --subsample {share} "
        f"--sampler {sampler} --refit none --device {device}"
    )
    assert trees_of(model)[0]["left_children"].count(-1) == rows


def test_a_sampler_without_a_sample_is_reported(pageboost):
    pageboost("synth --rows 100 -o data.pgb")
    job = "train data.pgb --sampler uniform --rounds 1 -o model.json"
    assert "--sampler has no effect" in pageboost(job).stderr
    notes = pageboost(f"{job} --subsample 1").stderr
    assert "--sampler has no effect" in notes


def test_a_flag_set_only_in_the_last_rows_is_split_on(pageboost, device):
    # More rows than the cuts' sample holds.
    write("data.csv", "flag,still,y\n" + "0,7,0\n" * 400_000 + "1,7,1000\n" * 2)
    notes = pageboost(f"train data.csv --label y {EXACT} --device {device} -o model.json").stderr
    assert "cannot be split on: still\n" in notes
    write("test.csv", "flag,still\n0,7\n1,7\n")
    assert_allclose(pageboost.predict("test.csv"), [0, 1000], atol=1e-3)


def test_extreme_and_adjacent_floats_are_kept_apart(pageboost, device):
    x = np.tile([-3.4e38, -1e-40, 0, 1, 1 + 2**-23, 2**24 - 1, 2**24, 3.4e38], 8)
    y = np.tile(np.arange(8), 8)
    write_table("data.csv", x, y, names="x,y")
    pageboost.train(f"data.csv --label y {EXACT} --device {device}")
    assert_allclose(pageboost.predict(f"data.csv --device {device}"), y, atol=1e-5)


@pytest.mark.parametrize(("first", "merges"), [(20180131, True), (1700000001, True), (131, False)])
def test_whole_numbers_that_merge_are_reported(pageboost, first, merges):
    write("data.csv", "day,y\n" + "".join(f"{first + i},{i}\n" for i in range(3)))
    notes = pageboost("pack data.csv --label y -o data.pgb").stderr
    assert (f"data.csv, line 2, column 1: {first} is rounded" in notes) == merges


def test_an_empty_cell_is_missing_and_not_zero(pageboost, device):
    write("data.csv", "1,,3,10\n1,0,3,20\n1,-2,3,30\n1,2,,40\n")
    pageboost.train(f"data.csv --label 3 {EXACT} --device {device}")
    assert_allclose(pageboost.predict(f"data.csv --device {device}"), [10, 20, 30, 40], rtol=1e-5)


def test_a_killed_run_leaves_nothing(pageboost):
    process = pageboost.start("pack - --label y -o data.pgb")
    # Far more than a pipe holds, so the run is well under way when this returns.
    process.stdin.write("a,y\n" + "1,0\n" * 500_000)
    process.stdin.flush()
    process.kill()
    pageboost.finish(process, status=-signal.SIGKILL)
    assert pageboost.files() == {}


def test_two_runs_share_a_scratch_folder(pageboost):
    texts = [text_of(sample_rows(5000, seed)) for seed in range(2)]
    runs = [pageboost.start(f"train - --label y --rounds 2 -o {i}.json") for i in range(2)]
    for run, text in zip(runs, texts, strict=True):
        run.stdin.write(text)
    for run in runs:
        pageboost.finish(run)
    assert {path.name for path in pageboost.files()} == {"0.json", "1.json"}
    for i, text in enumerate(texts):
        assert Path(f"{i}.json").read_bytes() == pageboost.train("- --label y --rounds 2", text)
