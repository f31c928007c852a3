"""Refitted models keep every promise of the tree parameters, and describe all the rows."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from program import REPOSITORY, read_table, trees_of, write_table

NAMES = "a,b,c,d,e,f"
JOB = "data.csv --label y --subsample 0.1 --trees-per-pass 3"


def make_data(path="data.csv", rows=2000, seed=0):
    """Every feature matters, and y is not monotone in a or b."""
    random = np.random.default_rng(seed)
    x = random.integers(40, size=(rows, 6))
    u = x / 40
    y = np.sin(7 * u[:, 0]) + u[:, 0] + np.cos(6 * u[:, 1]) * u[:, 2] + u[:, 3:].sum(1)
    y = (y + random.normal(size=rows) / 3).astype(np.float32)
    write_table(path, x, y, names=f"{NAMES},y")
    return y


def leaves_of(tree, node=0, path=()):
    """Yields each leaf's number, and the features on the path to it."""
    left = tree["left_children"][node]
    if left < 0:
        yield node, path
        return
    for child in (left, left + 1):
        yield from leaves_of(tree, child, (*path, tree["split_indices"][node]))


def paths_of(tree):
    return [path for _, path in leaves_of(tree)]


@pytest.mark.parametrize("refit", ["splits", "leaves"])
def test_monotone_constraints_hold_in_every_tree(pageboost, device, refit):
    """A tiny sample often proposes a split that all the rows put in the wrong order."""
    make_data()
    others = np.random.default_rng(1).integers(40, size=(3, 4))
    grid = [[a, b, *rest] for rest in others for a in range(40) for b in range(40)]
    write_table("grid.csv", grid, names=NAMES)
    job = f"{JOB} --device {device} --refit {refit} --rounds 30 --max-depth 5 --eta 0.5"
    trees = trees_of(pageboost.train(f"{job} --monotone-constraints a:1,b:-1"))
    leaves = pageboost.predict("grid.csv --output leaf").astype(int)
    values = [np.take(tree["split_conditions"], leaves[:, i]) for i, tree in enumerate(trees)]
    surfaces = np.reshape(values, (-1, 40, 40))
    for steps in np.diff(surfaces, axis=1), -np.diff(surfaces, axis=2):
        assert steps.min() == 0 < steps.max()


def test_a_path_stays_within_one_list_of_features(pageboost):
    make_data()
    trees = trees_of(
        pageboost.train(f"{JOB} --rounds 20 --interaction-constraints [[a,b],[b,c,d]]")
    )
    used = {frozenset(path) for tree in trees for path in paths_of(tree)}
    assert all(len(path) <= 1 or path <= {0, 1} or path <= {1, 2, 3} for path in used)
    assert {frozenset({0, 1}), frozenset({1, 2, 3})} <= used


def test_final_splits_use_only_the_sampled_columns(pageboost):
    make_data()
    job = f"{JOB} --rounds 12 --max-depth 4"
    trees = trees_of(pageboost.train(f"{job} --colsample-bytree 0.34"))
    assert max(len(set().union(*paths_of(tree))) for tree in trees) == 2

    trees = trees_of(pageboost.train(f"{job} --colsample-bylevel 0.34"))
    last_levels = [{path[3] for path in paths_of(tree) if len(path) == 4} for tree in trees]
    assert max(map(len, last_levels)) == 2

    def stump_features(refit):
        stumps = f"{JOB} --rounds 12 --max-depth 1 --colsample-bynode 0.01 --refit {refit}"
        return [paths_of(tree)[0] for tree in trees_of(pageboost.train(stumps))]

    assert stump_features("splits") == stump_features("none")


@pytest.mark.parametrize(
    ("options", "leaves", "depth"),
    [
        ("--max-depth 3", 8, 3),
        ("--max-depth 3 --max-leaves 6", 6, 3),
        ("--max-depth 4 --max-leaves 9 --grow-policy lossguide", 9, 4),
    ],
)
def test_trees_reach_their_limits_and_no_more(pageboost, options, leaves, depth):
    make_data()
    trees = [paths_of(tree) for tree in trees_of(pageboost.train(f"{JOB} --rounds 12 {options}"))]
    assert max(map(len, trees)) == leaves
    assert max(len(path) for paths in trees for path in paths) == depth


def test_max_delta_step_bounds_every_leaf(pageboost):
    make_data()
    trees = trees_of(pageboost.train(f"{JOB} --rounds 6 --eta 0.5 --max-delta-step 0.25"))
    values = [tree["split_conditions"][leaf] for tree in trees for leaf, _ in leaves_of(tree)]
    assert (min(values), max(values)) == (-0.125, 0.125)


def test_covers_and_variances_come_from_all_the_rows(pageboost, device):
    """With squared error and no lambda, a leaf's variance is that of its rows' residuals. The model
    stores it in place of the leaf's gain."""
    y = make_data()
    options = "--rounds 4 --max-depth 3 --eta 0.5 --lambda 0 --base-score 2 --uncertainty"
    trees = trees_of(pageboost.train(f"{JOB} {options} --device {device}"))
    leaves = pageboost.predict("data.csv --output leaf").astype(int)
    residuals = y.astype(float) - 2
    for tree, reached in zip(trees, leaves.T, strict=True):
        assert tree["sum_hessian"][0] == len(y)
        for leaf, _ in leaves_of(tree):
            inside = residuals[reached == leaf]
            assert tree["sum_hessian"][leaf] == len(inside)
            wanted = 0.5**2 * np.var(inside, ddof=1) if len(inside) > 1 else 0
            assert tree["loss_changes"][leaf] == pytest.approx(wanted, rel=1e-4)
        residuals -= np.take(tree["split_conditions"], reached)


def test_each_rounds_score_is_that_of_the_saved_trees(pageboost, device):
    make_data()
    y = make_data("valid.csv", 300, seed=1)
    report = pageboost.report(f"{JOB} --valid valid.csv --rounds 7 --device {device}")
    assert len(report["rounds"]) == 7
    for end, record in enumerate(report["rounds"], 1):
        errors = pageboost.predict(f"valid.csv --iteration-range 0,{end}") - y
        assert record["metrics"]["valid-rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-6)


def test_early_stopping_ends_inside_a_sample(pageboost):
    make_data()
    make_data("valid.csv", 300, seed=1)
    job = "data.csv --label y --valid valid.csv --subsample 0.3 --trees-per-pass 50 --eta 0.8"
    report = pageboost.report(f"{job} --early-stopping-rounds 2")
    stopped = trees_of(Path("model.json").read_bytes())
    scores = [record["metrics"]["valid-rmse"] for record in report["rounds"]]
    assert len(stopped) == np.argmin(scores) + 1 == len(scores) - 2 < 48
    assert trees_of(pageboost.train(f"{job} --rounds {len(stopped)}")) == stopped


def test_a_checkpoint_from_before_the_refit_keeps_its_trees(pageboost):
    """The stored run stopped after the first of its second sample's two rounds. The next tree must
    follow that round as it was saved, and not as a refit would grow it again."""
    for path in (REPOSITORY / "tests/stored/1").glob("dense.*"):
        shutil.copy(path, path.name)
    job = f"dense.pgb --valid dense.pgb {Path('dense.job').read_text()} --max-depth 2 --resume"
    shutil.copy("dense.pgc", "again.pgc")
    model = pageboost.train(f"{job} --checkpoint dense.pgc --rounds 7")
    assert trees_of(model)[:3] == trees_of(Path("dense.json").read_bytes())
    kept = read_table("dense.predictions")
    hessian = np.sum(pd.read_csv("dense.csv")["w"] * kept * (1 - kept))
    assert trees_of(model)[3]["sum_hessian"][0] == pytest.approx(hessian, rel=1e-6)
    pageboost.train(f"{job} --checkpoint again.pgc --rounds 4")
    assert pageboost.train(f"{job} --checkpoint again.pgc --rounds 7") == model

    shutil.copy(REPOSITORY / "tests/stored/1/dense.pgc", "plain.pgc")
    plain = pageboost.train(f"{job} --checkpoint plain.pgc --rounds 7 --refit none")
    assert trees_of(plain)[:3] == trees_of(model)[:3]


def test_refit_needs_a_sample(pageboost):
    make_data(rows=10)
    command = "train data.csv --label y --refit leaves -o out"
    assert "--refit has no effect" in pageboost(command).stderr


@pytest.mark.parametrize(
    ("options", "passes", "rounds"),
    [
        ("--trees-per-pass 3", 1, 3),
        ("--trees-per-pass 3 --refit leaves", 1, 3),
        ("--trees-per-pass 3 --uncertainty", 4, 3),
        ("--num-parallel-tree 2", 3, 1),
    ],
)
def test_a_sample_costs_the_passes_that_plan_says(pageboost, options, passes, rounds):
    pageboost("synth --rows 5000 --features 6 -o data.pgb")
    job = f"data.pgb --subsample 0.2 --sampler uniform --max-depth 3 {options}"
    assert pageboost.plan(job)["round"]["passes"] == passes
    one, three = (pageboost.report(f"{job} --rounds {n * rounds}")["passes"] for n in (1, 3))
    assert three - one == 2 * passes
