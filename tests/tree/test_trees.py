"""How trees are grown, against XGBoost, NumPy and brute force."""

import itertools
import json

import numpy as np
import pytest
import xgboost
from program import text_of, trees_of, write, write_table

NAMES = "a,b,c,d,e,f,g,h"


def make_data(rows=3000, values=12, seed=0):
    """Writes data with so few values that any booster bins it alike. y is not monotone in a, b."""
    random = np.random.default_rng(seed)
    x = random.integers(values, size=(rows, 8)).astype(np.float32)
    u = x / values
    y = (
        np.sin(7 * u[:, 0])
        + u[:, 0]
        + np.cos(6 * u[:, 1]) * u[:, 2]
        + u[:, 3] * u[:, 4]
        + u[:, 5:].sum(1) / 2
    )
    y = (y + random.normal(size=rows) * (0.1 + u[:, 7] / 2)).astype(np.float32)
    write_table("data.csv", x, y, names=f"{NAMES},y")
    return x, y


def train(pageboost, options, device="cpu"):
    return pageboost.train(f"data.csv --label y --device {device} {options}")


def paths_of(tree, node=0, path=()):
    """Yields, for each split, the features on the path from the root to it."""
    left = tree["left_children"][node]
    if left >= 0:
        path = (*path, tree["split_indices"][node])
        yield path
        yield from paths_of(tree, left, path)
        yield from paths_of(tree, left + 1, path)


@pytest.mark.parametrize(
    "settings",
    [
        {"grow_policy": "lossguide", "max_leaves": 23, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 23, "max_depth": 5},
        {"max_leaves": 11},
        {"max_delta_step": 0.5, "max_depth": 2},
        {"monotone_constraints": "(1,-1,0,0,0,0,0,0)", "max_depth": 4},
        {"interaction_constraints": "[[0,1],[1,2,3],[5,6]]", "max_depth": 4},
        {"num_parallel_tree": 3, "max_depth": 3},
    ],
    ids=str,
)
def test_trees_equal_xgboosts(pageboost, device, settings):
    x, y = make_data()
    settings = settings | {"base_score": 1.5, "min_child_weight": 20}
    train(pageboost, "--rounds 3 " + " ".join(f"--{k} '{v}'" for k, v in settings.items()), device)
    booster = xgboost.train(settings | {"nthread": 1}, xgboost.DMatrix(x, y), 3)
    np.testing.assert_allclose(pageboost.predict("data.csv"), booster.inplace_predict(x), atol=1e-4)


def test_more_than_256_bins_are_told_apart(pageboost, device):
    x = np.arange(3000) % 1000
    write_table("data.csv", x, x % 2, names="a,y")
    train(pageboost, "--max-bin 1024 --rounds 1 --eta 1 --lambda 0 --max-depth 0", device)
    np.testing.assert_allclose(pageboost.predict("data.csv"), x % 2, atol=1e-6)


def test_base_margins_are_where_rows_start(pageboost, device):
    x, y = make_data()
    train(pageboost, "--base-margin h --rounds 3 --max-depth 3", device)
    matrix = xgboost.DMatrix(x[:, :7], y, base_margin=x[:, 7])
    booster = xgboost.train({"max_depth": 3, "nthread": 1}, matrix, 3)
    np.testing.assert_allclose(pageboost.predict("data.csv"), booster.predict(matrix), atol=1e-4)


@pytest.mark.parametrize(
    "options", ["", "--subsample 0.3", "--grow-policy lossguide --max-leaves 40"]
)
def test_monotone_constraints_hold_on_a_dense_grid(pageboost, device, options):
    make_data(values=1000)
    others = np.random.default_rng(1).integers(1000, size=(6, 6))
    steps = np.arange(-10, 1020, 20)
    write_table(
        "grid.csv", [[a, b, *rest] for rest in others for a in steps for b in steps], names=NAMES
    )

    def worst_steps(constraints):
        train(pageboost, f"--rounds 30 {options} {constraints}", device)
        surface = pageboost.predict("grid.csv").reshape(len(others), len(steps), len(steps))
        assert min(np.ptp(surface, axis=1).max(), np.ptp(surface, axis=2).max()) > 0.1
        return np.diff(surface, axis=1).min(), -np.diff(surface, axis=2).max()

    assert max(worst_steps("")) < 0
    assert min(worst_steps("--monotone-constraints \"{'a': 1, 'b': -1}\"")) >= 0


def test_a_path_stays_within_one_list_of_features(pageboost):
    make_data()
    trees = trees_of(train(pageboost, "--rounds 20 --interaction-constraints [[a,b,b],[b,c,3]]"))
    used = {frozenset(path) for tree in trees for path in paths_of(tree)}
    assert all(len(path) == 1 or path <= {0, 1} or path <= {1, 2, 3} for path in used)
    assert {frozenset({0, 1}), frozenset({1, 2, 3}), frozenset({5})} <= used


def test_columns_are_sampled_by_tree_level_and_node(pageboost):
    make_data()

    def features(options):
        """For each tree, the features on each level."""
        trees = [
            list(paths_of(tree))
            for tree in trees_of(train(pageboost, f"--rounds 60 --eta 0.01 {options}"))
        ]
        return [
            [{path[-1] for path in tree if len(path) == depth} for depth in range(1, 7)]
            for tree in trees
        ]

    by_tree = [set().union(*tree) for tree in features("--colsample-bytree 0.4")]
    assert {len(used) for used in by_tree} == {3}
    counts = np.bincount([feature for used in by_tree for feature in used])
    assert len(counts) == 8
    assert 10 <= counts.min() <= counts.max() <= 35

    by_level = features("--colsample-bytree 0.5 --colsample-bylevel 0.5")
    assert max(len(level) for tree in by_level for level in tree) == 2
    assert max(len(set().union(*tree)) for tree in by_level) == 4

    by_node = features("--colsample-bynode 0.01")
    assert set().union(*(tree[0] for tree in by_node)) == set(range(8))
    assert max(len(tree[5]) for tree in by_node) == 8
    assert features("--colsample-bynode 0.01 --seed 1") != by_node


def test_a_forest_averages_trees_of_different_samples(pageboost, device):
    _, y = make_data()
    options = "--rounds 1 --eta 1 --max-depth 12 --subsample 0.5 --sampler uniform --lambda 0"

    def error(trees):
        model = train(pageboost, f"{options} --num-parallel-tree {trees}", device)
        assert len({str(tree["split_conditions"]) for tree in trees_of(model)}) == trees
        return np.mean((pageboost.predict("data.csv") - y) ** 2)

    assert error(10) < error(1) / 2


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ("", [1]),
        ("--max-cat-to-onehot 9", range(1, 9)),
        ("--max-cat-to-onehot 10", [1]),
        ("--max-cat-to-onehot 4 --max-cat-threshold 2", [1, 2]),
    ],
)
def test_a_categorical_split_is_the_best_of_all_sets(pageboost, device, options, sizes):
    random = np.random.default_rng(2)
    level = random.integers(10, size=1000)  # the last is missing
    y = (random.normal(size=10)[level] + random.normal(size=1000) / 10).round(2)
    write(
        "data.csv",
        text_of(
            [["a", "y"], *([[*"pqrstuvwx", ""][i], str(v)] for i, v in zip(level, y, strict=True))]
        ),
    )
    train(pageboost, f"--rounds 1 --eta 1 --lambda 0 --max-depth 1 {options}", device)

    def loss(chosen):
        inside = np.isin(level, chosen)
        return sum(np.var(part) * len(part) for part in (y[inside], y[~inside]))

    sets = [chosen for size in sizes for chosen in itertools.combinations(range(9), size)]
    best = min(loss(chosen + missing) for chosen in sets for missing in [(), (9,)])
    assert np.sum((pageboost.predict("data.csv") - y) ** 2) == pytest.approx(best, rel=1e-5)


def test_thousands_of_levels_are_parted_in_one_split(pageboost, device):
    level = np.arange(15000) % 5000
    y = np.random.default_rng(3).integers(2, size=5000)[level]
    write(
        "data.csv",
        text_of([["a", "y"], *([f"city{i}", str(v)] for i, v in zip(level, y, strict=True))]),
    )
    sets = "--max-cat-to-onehot 4 --max-cat-threshold 5000"
    train(pageboost, f"--rounds 1 --eta 1 --lambda 0 --max-depth 1 {sets}", device)
    np.testing.assert_allclose(pageboost.predict("data.csv"), y, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--subsample 0.3 --colsample-bynode 0.5",
        "--num-parallel-tree 2 --subsample 0.5 --uncertainty",
    ],
)
def test_continuing_equals_one_longer_run(pageboost, device, options):
    make_data(values=1000)
    whole = train(pageboost, f"--rounds 7 {options}", device)
    train(pageboost, f"--rounds 4 {options}", device)
    assert train(pageboost, f"--rounds 3 --xgb-model model.json {options}", device) == whole


def test_a_model_of_xgboosts_is_continued(pageboost):
    x, y = make_data()
    matrix = xgboost.DMatrix(x, y, feature_names=NAMES.split(","))
    settings = {"max_depth": 3, "nthread": 1}
    xgboost.train(settings, matrix, 3).save_model("theirs.json")
    train(pageboost, "--rounds 2 --max-depth 3 --xgb-model theirs.json")
    wanted = xgboost.train(settings, matrix, 5).predict(matrix)
    np.testing.assert_allclose(pageboost.predict("data.csv"), wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("metrics", "best_of"), [("error,logloss", np.argmin), ("logloss,auc", np.argmax)]
)
def test_early_stopping_keeps_the_best_round_of_the_last_score(pageboost, metrics, best_of):
    for seed, name in enumerate(["valid.csv", "train.csv"]):
        x, y = make_data(400, seed=seed)
        write_table(name, x, y > np.median(y), names=f"{NAMES},y")
    job = "train.csv --label y --objective binary:logistic --eta 0.8"
    sets = "--valid train.csv --valid valid.csv"
    report = pageboost.report(f"{job} {sets} --eval-metric {metrics} --early-stopping-rounds 5")
    stopped = (pageboost.folder / "model.json").read_bytes()
    scores = [record["metrics"]["valid2-" + metrics.split(",")[1]] for record in report["rounds"]]
    assert report["rounds_kept"] == best_of(scores) + 1 == len(scores) - 5
    assert trees_of(pageboost.train(f"{job} --rounds {report['rounds_kept']}")) == trees_of(stopped)
    assert f'"best_iteration":"{best_of(scores)}"'.encode() in stopped


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:logistic"])
def test_a_leafs_variance_is_that_of_its_ratio(pageboost, device, objective):
    x, y = make_data()
    y = (y - y.min()) / np.ptp(y)
    write_table("data.csv", x, y, names=f"{NAMES},y")
    options = f"--rounds 3 --max-depth 3 --lambda 5 --objective {objective}"
    plain = trees_of(train(pageboost, options))
    model = train(pageboost, f"{options} --uncertainty", device)
    assert [tree["split_conditions"] for tree in trees_of(model)] == [
        tree["split_conditions"] for tree in plain
    ]

    p = pageboost.predict("data.csv --iteration-range 0,2").astype(float)
    g, h = p - y, p * (1 - p) if objective == "reg:logistic" else np.ones_like(p)
    leaves = pageboost.predict("data.csv --output leaf")[:, 2]
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        divisor = h[rows].mean() + 5 / rows.sum()
        wanted = 0.3**2 * np.var((g[rows] - g[rows].mean() / divisor * h[rows]) / divisor, ddof=1)
        assert trees_of(model)[2]["loss_changes"][int(leaf)] == pytest.approx(wanted, rel=1e-3)
    attributes = json.loads(model)["learner"]["attributes"]
    assert float(attributes["pageboost_tree_correlation"]) == pytest.approx(np.log10(3000) / 100)


def test_variances_do_not_depend_on_the_scale_of_the_weights(pageboost):
    x, y = make_data()

    def spreads(scale):
        write_table("data.csv", x, y, (1 + x[:, 0]) * scale, names=f"{NAMES},y,w")
        train(
            pageboost,
            "--weight w --rounds 3 --lambda 0 --min-child-weight 0 --max-depth 3 --uncertainty",
        )
        return pageboost.predict("data.csv --output distribution")[:, 1]

    np.testing.assert_allclose(spreads(2**-12), spreads(1), rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--num-boost-round 5", "give --rounds"),
        ("--early-stopping-rounds 3", "without a --valid set"),
        ("--objective reg:quantileerror --quantile-alpha 0.1,0.9 --uncertainty", "one output"),
        ("--monotone-constraints 1,0", "2 values for 8 features"),
        ("--monotone-constraints 1,0,0,0,0,0,0,0,0", "9 values for 8 features"),
        ("--monotone-constraints a:2", "give -1, 0 or 1"),
        ("--monotone-constraints a:1,1", "name all or none"),
        ("--monotone-constraints y:1", "'y', which is not a feature"),
        ("--monotone-constraints a:1 --categorical a", "no order"),
        ("--interaction-constraints [[0,8]]", "from 0 to 7"),
        ("--interaction-constraints [[]]", "no feature"),
    ],
)
def test_what_cannot_take_effect_is_refused(pageboost, options, phrase):
    make_data(50)
    pageboost.refuses(f"train data.csv --label y {options} -o model.json", phrase, status=2)


@pytest.mark.parametrize(
    ("options", "phrase", "status"),
    [
        ("--drop a", "--drop names a feature of the model", 2),
        ("--categorical a", "held numbers in the training data", 2),
        ("--missing=-999", "another --missing", 1),
        ("--num-parallel-tree 2", "another --num-parallel-tree", 2),
        ("--uncertainty", "another --uncertainty", 2),
    ],
)
def test_a_model_is_continued_only_as_it_began(pageboost, options, phrase, status):
    make_data(50)
    train(pageboost, "--rounds 1")
    pageboost.refuses(
        f"train data.csv --label y --xgb-model model.json {options} -o more.json",
        phrase,
        status=status,
    )
