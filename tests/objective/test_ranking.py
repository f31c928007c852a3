"""The ranking objectives learn what XGBoost's do, and one model whatever the machine."""

import numpy as np
import pytest
import xgboost
from program import write, write_table

OBJECTIVES = ["rank:ndcg", "rank:pairwise", "rank:map"]
JOB = "train.csv --label y --group q"


class Queries:
    """Features have few values, so that both programs have the same bins."""

    def __init__(self, objective, count, seed):
        random = np.random.default_rng(seed)
        self.sizes = random.integers(1, 60, count)
        self.ids = np.repeat(np.arange(count), self.sizes)
        self.x = (random.normal(size=(len(self.ids), 5)) * 8).round() / 8
        a, b, c, d, _ = self.x.T
        noise = random.normal(size=len(a)) + random.normal(size=count)[self.ids] / 2
        signal = a * b + np.sin(2 * c) + d + noise
        self.y = np.digitize(signal, [1.5] if objective == "rank:map" else [0, 1.5, 2.5, 3.5])
        self.weights = random.uniform(1, 9, count).astype(np.float32)
        self.margins = random.normal(size=len(a)).astype(np.float32)

    def write(self, path):
        columns = [self.x, self.ids, self.weights[self.ids], self.margins, self.y]
        write_table(path, *columns, names="a,b,c,d,e,q,w,m,y")

    def matrix(self, **fields):
        return xgboost.DMatrix(self.x, self.y, group=self.sizes, feature_names=[*"abcde"], **fields)


def train_both(pageboost, job, matrix, rounds, settings):
    options = " ".join(f"--{name.replace('_', '-')}={value}" for name, value in settings.items())
    pageboost.train(f"{JOB} {job} --rounds {rounds} {options}")
    ours = xgboost.Booster({"nthread": 1}, model_file="model.json")
    return ours, xgboost.train({"nthread": 1, **settings}, matrix, rounds)


@pytest.mark.parametrize(
    ("objective", "settings"),
    [(objective, {}) for objective in OBJECTIVES]
    + [
        ("rank:ndcg", {"lambdarank_num_pair_per_sample": 3, "ndcg_exp_gain": "false"}),
        ("rank:ndcg", {"lambdarank_normalization": "false"}),
        ("rank:map", {"lambdarank_score_normalization": "false"}),
    ],
)
def test_the_first_trees_are_xgboosts(pageboost, device, objective, settings):
    queries = Queries(objective, 60, seed=0)
    queries.write("train.csv")
    matrix = queries.matrix(weight=queries.weights, base_margin=queries.margins)
    job = f"--weight w --base-margin m --device {device}"
    settings = {"objective": objective, "max_depth": 3, **settings}
    ours, theirs = train_both(pageboost, job, matrix, 2, settings)
    assert np.std(theirs.predict(matrix) - queries.margins) > 0.05
    np.testing.assert_allclose(ours.predict(matrix), theirs.predict(matrix), rtol=0, atol=1e-5)


@pytest.mark.unsanitized
@pytest.mark.parametrize("method", ["topk", "mean"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_queries_are_ranked_as_well_as_by_xgboost(pageboost, objective, method):
    queries = Queries(objective, 300, seed=0)
    queries.write("train.csv")
    settings = {"objective": objective, "lambdarank_pair_method": method, "max_depth": 4}
    boosters = train_both(pageboost, "--drop w,m", queries.matrix(), 30, settings)
    test = Queries(objective, 1000, seed=1).matrix()
    scores = []
    for booster in boosters:
        booster.set_param("eval_metric", "map@10-" if objective == "rank:map" else "ndcg@10-")
        scores.append(float(booster.eval(test).split(":")[-1]))
    print(f"ours {scores[0]:.4f}, XGBoost's {scores[1]:.4f}")
    assert scores[0] >= 0.98 * scores[1]


@pytest.mark.parametrize(
    "options",
    [
        "--objective rank:ndcg",
        "--objective rank:map --subsample 0.4",
        "--objective rank:pairwise --lambdarank-pair-method mean --subsample 0.5 --sampler uniform",
        "--objective rank:ndcg --lambdarank-pair-method mean --lambdarank-num-pair-per-sample 3",
    ],
)
def test_budgets_pages_and_devices_do_not_change_the_model(pageboost, device, options):
    Queries(options.split()[1], 300, seed=0).write("data.csv")
    for name, size in [("whole", "4M"), ("paged", "8K")]:
        columns = "--label y --group q --weight w --drop m"
        pageboost(f"pack data.csv {columns} --page-size {size} -o {name}.pgb")
    job = f"{options} --rounds 3 --max-depth 4"
    wanted = pageboost.train(f"whole.pgb {job} --threads 1")
    job = f"paged.pgb {job} --threads 2 --device {device}"
    assert pageboost.train(job) == wanted
    plan = pageboost.plan(job)
    budgets = f"--host-memory {plan['smallest_host_bytes']}"
    if device == "cuda":
        budgets += f" --gpu-memory {plan['smallest_gpu_bytes']}"
    assert pageboost.train(f"{job} {budgets}") == wanted


def test_the_seed_decides_the_drawn_pairs(pageboost):
    Queries("rank:ndcg", 30, seed=0).write("train.csv")
    job = f"{JOB} --objective rank:ndcg --lambdarank-pair-method mean --rounds 1"
    predictions = []
    for seed in [1, 2]:
        pageboost.train(f"{job} --seed {seed}")
        predictions.append(pageboost.predict("train.csv"))
    assert np.abs(predictions[0] - predictions[1]).max() > 0.01


@pytest.mark.parametrize(
    ("options", "label", "status", "phrases"),
    [
        ("--objective rank:ndcg", 1, 1, ["no queries", "--group"]),
        ("--objective rank:ndcg --group q", 32, 1, ["line 3", "label 32", "--ndcg-exp-gain=false"]),
        ("--objective rank:ndcg --group q", 0.5, 1, ["label 0.5", "whole number"]),
        ("--objective rank:ndcg --group q --ndcg-exp-gain=false", -1, 1, ["label -1", "0 or more"]),
        ("--objective rank:map --group q", 2, 1, ["label 2 is not 0 or 1", "rank:map"]),
    ],
)
def test_what_cannot_be_ranked_is_refused(pageboost, options, label, status, phrases):
    write("train.csv", f"a,q,y\n1,7,0\n2,7,{label}\n")
    pageboost.refuses(f"train train.csv --label y {options} -o model.json", *phrases, status=status)
