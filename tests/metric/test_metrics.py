"""Each metric has its defined value, whatever the pages, budget, device, unit or order of rows."""

import itertools
import math

import numpy as np
import pytest
import xgboost
from program import write, write_table

ROWS = 1500
LIKELIHOODS = "poisson-nloglik,gamma-nloglik,tweedie-nloglik@1.2,rmsle,mape"
QUERIES = "--group q --base-margin m"
RETRIEVAL = "map@3,map@3-,pre@5,ndcg@4-,aucpr"

LABELS = {
    "numbers": lambda signal: signal,
    "amounts": lambda signal: np.exp(signal / 2),
    "large amounts": lambda signal: np.exp(signal / 2) * 1000,
    "small amounts": lambda signal: np.exp(signal / 2) / 50,
    "counts": lambda signal: np.floor(np.exp(signal / 2)),
    "chances": lambda signal: 1 / (1 + np.exp(-signal)),
    "bits": lambda signal: signal > 1,
    "classes": lambda signal: np.digitize(signal, [-1, 0, 2]),
}


def draw(kind, rows=ROWS):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 3)).astype(np.float32)
    signal = x[:, 0] * x[:, 1] + x[:, 2] + random.normal(size=rows)
    return x, np.float32(LABELS[kind](signal)), random.exponential(size=rows).astype(np.float32)


def options_of(settings):
    return " ".join(f"--{name.replace('_', '-')}={value}" for name, value in settings.items())


def our_metrics(pageboost, job):
    report = pageboost.report(f"train.csv --valid valid.csv --label y --rounds 4 {job}")
    return report["rounds"][-1]["metrics"]


def their_metrics(matrix, metrics, settings):
    """If `metrics` is None, uses the objective's default metric."""
    chosen = {"eval_metric": metrics.split(",")} if metrics else {}
    booster = xgboost.Booster({"nthread": 1, **settings, **chosen}, model_file="model.json")
    matrix.feature_names = booster.feature_names
    scores = booster.eval(matrix, "valid").split()[1:]
    return {name: float(value) for name, value in (score.split(":") for score in scores)}


def assert_agree(pageboost, matrix, job, metrics, settings):
    chosen = f"--eval-metric {metrics}" if metrics else ""
    ours = our_metrics(pageboost, f"{job} {chosen} {options_of(settings)}")
    theirs = their_metrics(matrix, metrics, settings)
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        print(f"{name} differs by {ours[name] / value - 1:.2g}")
        binned = "auc" in name and "--group" not in job
        assert ours[name] == pytest.approx(value, rel=1e-4 if binned else 2e-6), name
    return ours


@pytest.mark.parametrize(
    ("objective", "labels", "metrics", "settings"),
    [
        ("reg:squarederror", "numbers", "rmse,mae,mape,mphe", {"huber_slope": 0.3}),
        ("reg:squarederror", "bits", "error@0.3,auc,aucpr", {}),
        ("reg:squaredlogerror", "amounts", None, {}),
        ("reg:pseudohubererror", "numbers", None, {"huber_slope": 2}),
        ("reg:absoluteerror", "numbers", None, {}),
        ("reg:quantileerror", "numbers", None, {"quantile_alpha": "[0.1,0.5,0.8]"}),
        ("reg:logistic", "chances", "rmse,logloss,error,auc,aucpr", {}),
        ("reg:gamma", "large amounts", None, {}),  # so that XGBoost's 1e-6 is negligible
        ("reg:gamma", "amounts", LIKELIHOODS, {}),
        ("reg:gamma", "small amounts", LIKELIHOODS, {}),
        ("reg:tweedie", "counts", None, {"tweedie_variance_power": 1.25}),
        ("count:poisson", "counts", None, {}),
        ("binary:logistic", "bits", "logloss,error,error@0.2,auc,aucpr,rmse", {}),
        ("binary:logitraw", "bits", "error,error@-1,auc", {}),
        ("binary:hinge", "bits", "error,auc,aucpr", {}),
        ("multi:softprob", "classes", "mlogloss,merror,auc,aucpr", {}),
        ("multi:softmax", "classes", "mlogloss,merror,auc", {}),
    ],
)
def test_metrics_of_rows_are_xgboosts(pageboost, device, objective, labels, metrics, settings):
    x, y, weights = draw(labels, 2 * ROWS)
    for path, rows in [("train.csv", slice(ROWS)), ("valid.csv", slice(ROWS, None))]:
        write_table(path, x[rows], weights[rows], y[rows], names="a,b,c,w,y")
    matrix = xgboost.DMatrix(x[ROWS:], y[ROWS:], weight=weights[ROWS:])
    job = f"--weight w --objective {objective} --device {device}"
    ours = assert_agree(pageboost, matrix, job, metrics, settings)
    if labels == "small amounts":
        assert ours["valid-gamma-nloglik"] < 0


@pytest.mark.parametrize("noise", ["normal", "logistic", "extreme"])
def test_metrics_of_intervals_are_xgboosts(pageboost, device, noise):
    x, time, weights = draw("amounts")
    kind = np.arange(ROWS) % 4
    lower = np.choose(kind, [time, 0, time, time / 2])
    upper = np.choose(kind, [time, time, np.inf, time * 2])
    for path in ["train.csv", "valid.csv"]:
        write_table(path, x, weights, lower, upper, names="a,b,c,w,y,upper")
    matrix = xgboost.DMatrix(x, weight=weights, label_lower_bound=lower, label_upper_bound=upper)
    job = f"--weight w --label-upper-bound upper --objective survival:aft --device {device}"
    settings = {"aft_loss_distribution": noise, "aft_loss_distribution_scale": 1.5}
    assert_agree(pageboost, matrix, job, "aft-nloglik,interval-regression-accuracy", settings)


def write_queries(labels, sizes, weighted=False):
    """Trains on the first queries, and validates on all. Base margins of m leave no ties."""
    x, y, weights = draw(labels, sum(sizes))
    ids = np.repeat(np.arange(len(sizes)), sizes)
    weights = weights[: len(sizes)] if weighted else np.ones(len(sizes))
    margins = np.float32(np.random.default_rng(1).permutation(len(y)) / len(y) - 0.5)
    table = np.column_stack([x, ids, weights[ids], margins, y])
    write_table("train.csv", table[:ROWS], names="a,b,c,q,w,m,y")
    write_table("valid.csv", table, names="a,b,c,q,w,m,y")
    weights = weights if weighted else None
    return xgboost.DMatrix(x, y, group=sizes, weight=weights, base_margin=margins)


# XGBoost gives a query with no relevant row the ndcg 1 whatever its weight, so weighted ndcg is
# strict here.
@pytest.mark.parametrize(
    ("objective", "labels", "weighted", "metrics", "settings"),
    [
        ("rank:ndcg", "classes", False, None, {"lambdarank_num_pair_per_sample": 6}),
        ("rank:ndcg", "classes", False, None, {"lambdarank_pair_method": "mean"}),
        ("rank:ndcg", "classes", False, "ndcg,ndcg-,ndcg@1,ndcg@10", {}),
        ("rank:ndcg", "amounts", True, "ndcg,ndcg@5", {"ndcg_exp_gain": "false"}),
        ("rank:pairwise", "classes", False, None, {}),
        ("rank:map", "bits", True, None, {}),
        ("rank:map", "bits", True, f"map,map-,{RETRIEVAL}", {}),
        ("binary:logistic", "bits", False, f"ndcg@4,pre,{RETRIEVAL}", {}),
    ],
)
def test_metrics_of_queries_are_xgboosts(
    pageboost, device, objective, labels, weighted, metrics, settings
):
    matrix = write_queries(labels, 1 + np.arange(180) % 30, weighted)
    job = f"{QUERIES} --weight w --objective {objective} --max-depth 3 --device {device}"
    assert_agree(pageboost, matrix, job, metrics, settings)


def test_a_bare_name_scores_the_whole_query(pageboost):
    matrix = write_queries("bits", [300] * 6)
    ours = our_metrics(pageboost, f"{QUERIES} --drop w --objective rank:map --eval-metric ndcg,map")
    theirs = their_metrics(matrix, "ndcg@300,map@300", {})
    assert list(ours.values()) == pytest.approx(list(theirs.values()), rel=1e-6)


def test_a_query_with_no_relevant_row_counts_by_its_weight(pageboost):
    for path in ["train.csv", "valid.csv"]:
        write(path, "a,q,w,y\n0,1,3,0\n0,1,3,0\n0,2,1,0\n0,2,1,1\n")
    job = "--group q --weight w --objective rank:ndcg --eval-metric ndcg,ndcg-"
    second = (1 + 1 / np.log2(3)) / 2  # its two rows are tied
    wanted = {"valid-ndcg": (3 + second) / 4, "valid-ndcg-": second / 4}
    assert our_metrics(pageboost, job) == pytest.approx(wanted)


def scores_of_order(labels):
    """From the definitions, for a query whose labels are in the order of their ranks."""
    labels = np.array(labels)
    ranks = np.arange(1, len(labels) + 1)
    gains = labels / np.log2(ranks + 1)
    ideal = np.sort(labels)[::-1] / np.log2(ranks + 1)
    precisions = labels * labels.cumsum() / ranks
    pairs = [above > below for above, below in itertools.combinations(labels, 2) if above != below]
    return {
        "ndcg": gains.sum() / ideal.sum(),
        "ndcg@2": gains[:2].sum() / ideal[:2].sum(),
        "map": precisions.sum() / labels.sum(),
        "map@3": precisions[:3].sum() / min(labels.sum(), 3),
        "pre@2": labels[:2].mean(),
        "auc": np.mean(pairs),
    }


def test_tied_rows_score_the_mean_over_their_orders(pageboost, device):
    random = np.random.default_rng(0)
    rows, wanted = [], []
    for query in range(30):
        size = 2 + query % 5
        margins = random.integers(0, 1 + query % 3, size)
        labels = random.permutation([0, 1, *random.integers(0, 2, size - 2)])
        rows += [(0, query, margin, label) for margin, label in zip(margins, labels, strict=True)]
        ties = [labels[margins == margin] for margin in np.unique(margins)[::-1]]
        orders = itertools.product(*map(itertools.permutations, ties))
        scores = [scores_of_order(sum(order, ())) for order in orders]
        wanted.append(np.mean([list(score.values()) for score in scores], axis=0))
    job = f"{QUERIES} --objective rank:map --eval-metric {','.join(scores[0])} --device {device}"
    found = []
    for table in [rows, rows[::-1]]:
        for path in ["train.csv", "valid.csv"]:
            write_table(path, table, names="a,q,m,y")
        found.append(our_metrics(pageboost, job))
    assert found[0] == found[1]
    assert list(found[0].values()) == pytest.approx(np.mean(wanted, axis=0), rel=1e-6)


@pytest.mark.parametrize(
    ("unit", "weight"), [(1e-20, 1), (1e-20, 1e-20), (1e30, 1), (1e30, 1e30), (1, 1e-20), (1e9, 1)]
)
def test_no_unit_or_weight_is_too_small_or_large(pageboost, device, unit, weight):
    _, y, weights = draw("amounts", 200)
    p, y = np.float64(np.float32([y[::-1] * unit, y * unit]))
    weights = np.float64(np.float32(weights * weight))
    log_factorials = np.where(y < 1e-9, -np.euler_gamma * y, [math.lgamma(1 + n) for n in y])
    losses = {
        "rmse": (p - y) ** 2,
        "rmsle": (np.log1p(p) - np.log1p(y)) ** 2,
        "mae": abs(p - y),
        "mphe": (p - y) ** 2 / (1 + np.hypot(1, p - y)),
        "gamma-deviance": 2 * (y / p - 1 - np.log(y / p)),
        "gamma-nloglik": y / p + np.log(p),
        "poisson-nloglik": p - y * np.log(p) + log_factorials,
        "tweedie-nloglik@1.5": 2 * np.sqrt(p) + 2 * y / np.sqrt(p),
    }
    # Training has nothing to learn, so the predictions are the base margins.
    write("train.csv", "a,w,m,y\n0,1,0,0\n")
    write_table("valid.csv", 0 * y, weights, p, y, names="a,w,m,y")
    job = f"--weight w --base-margin m --eval-metric {','.join(losses)} --device {device}"
    ours = our_metrics(pageboost, job)
    for name, loss in losses.items():
        wanted = np.average(loss, weights=weights) ** (0.5 if name.startswith("rms") else 1)
        assert ours[f"valid-{name}"] == pytest.approx(wanted, rel=5e-6, abs=0), name
    log = pageboost(f"train train.csv --valid valid.csv --label y {job} --rounds 1 -o out").stderr
    assert f"valid-rmse {ours['valid-rmse']:.6g} " in log


def test_quantiles_are_scored_as_they_are_predicted(pageboost, device):
    x, y, _ = draw("numbers", 600)
    write_table("train.csv", x[:300], y[:300], names="a,b,c,y")
    write_table("valid.csv", x, y, names="a,b,c,y")
    job = f"--objective reg:quantileerror --quantile-alpha 0.4,0.5,0.6 --device {device}"
    score = our_metrics(pageboost, job)["valid-quantile"]
    margins = pageboost.predict("valid.csv --output margin")
    assert (np.diff(margins) < 0).any()
    predictions = pageboost.predict(f"valid.csv --device {device}")
    np.testing.assert_array_equal(predictions, np.sort(margins))
    shortfalls = np.float64(y)[:, None] - predictions
    assert score == pytest.approx(np.mean(shortfalls * ([0.4, 0.5, 0.6] - 1.0 * (shortfalls < 0))))


@pytest.mark.unsanitized
def test_queries_may_lie_across_the_windows_that_they_are_sorted_in(pageboost, device):
    matrix = write_queries("bits", [50] * 1310 + [65535] + [70] * 100)
    job = f"{QUERIES} --drop w --objective binary:logistic --device {device}"
    assert_agree(pageboost, matrix, job, "ndcg@65535-,map@1000,pre@20,aucpr", {})


@pytest.mark.parametrize(
    ("job", "labels"),
    [
        ("--drop q,m --objective binary:logistic --eval-metric auc,aucpr,logloss", "bits"),
        ("--drop q,m --objective multi:softprob --eval-metric auc,aucpr,merror", "classes"),
        (f"--group q --drop m --objective rank:map --eval-metric {RETRIEVAL},auc", "bits"),
    ],
)
def test_pages_threads_and_devices_do_not_change_a_metric(pageboost, device, job, labels):
    write_queries(labels, 1 + np.arange(400) % 40, weighted=True)
    job += " --weight w"
    wanted = our_metrics(pageboost, f"{job} --threads 1")
    assert our_metrics(pageboost, f"{job} --threads 3 --page-size 4K --device {device}") == wanted


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ("--eval-metric rmse", set()),
        ("--eval-metric auc,aucpr", {"curves", "curves, read back"}),
        ("--eval-metric auc,ndcg --group q", {"sorted queries"}),
    ],
)
def test_the_plan_lists_only_what_the_metrics_need(pageboost, options, taken):
    write_queries("bits", [10] * 10)
    plan = pageboost.plan(f"train.csv --valid valid.csv --label y {options}")
    names = {buffer["name"].removeprefix("valid: ") for buffer in plan["buffers"]}
    assert names & {"curves", "curves, read back", "sorted queries"} == taken


def test_a_loss_with_no_value_does_not_stop_the_run(pageboost):
    write("train.csv", "a,y\n0,-5\n1,-5\n")
    write("valid.csv", "a,y\n0,1\n1,1\n")
    job = "train.csv --valid valid.csv --label y --rounds 1 --eval-metric rmsle,mae"
    assert "valid-rmsle inf" in pageboost(f"train {job} -o model.json").stderr
    assert pageboost.report(job)["rounds"][0]["metrics"]["valid-mae"] == 6


def test_classes_are_scored_by_their_numbers(pageboost):
    x, y, _ = draw("bits")
    scores = []
    for labels in [y, 8 * y - 3]:
        for path in ["train.csv", "valid.csv"]:
            write_table(path, x, labels, names="a,b,c,y")
        scores.append(our_metrics(pageboost, "--objective binary:logistic --eval-metric auc,error"))
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("job", "labels", "status", "phrases"),
    [
        ("--eval-metric ndcg", "0101", 1, ["ndcg scores queries", "--group"]),
        ("--eval-metric logloss", "0101", 2, ["logloss cannot score reg:squarederror", "rmse"]),
        ("--eval-metric quantile", "0101", 2, ["--quantile-alpha"]),
        ("--eval-metric ndcg@0", "0101", 2, ["ndcg[@K][-]"]),
        ("--eval-metric auc", "1111", 1, ["auc cannot score the set 'valid'", "one class"]),
        ("--eval-metric aucpr --weight w", "0001", 1, ["aucpr cannot", "one class"]),
        ("--eval-metric auc", "0121", 1, ["valid.csv", "label 2 is not from 0 to 1"]),
        ("--eval-metric mape", "1101", 1, ["valid.csv", "label 0", "mae"]),
        ("--eval-metric map --group q", "0121", 1, ["label 2 is not 0 or 1"]),
        (
            "--eval-metric auc --group q",
            "0011",
            1,
            ["none of its queries has two different labels"],
        ),
        ("--eval-metric aucpr --group q", "0011", 1, ["none of its queries has both classes"]),
        (
            "--objective reg:quantileerror --quantile-alpha 0.1,0.9 --eval-metric mae",
            "0101",
            2,
            ["mae cannot score", "several quantiles"],
        ),
    ],
)
def test_a_metric_that_cannot_score_is_refused(pageboost, job, labels, status, phrases):
    for path, column in [("train.csv", "0101"), ("valid.csv", labels)]:
        write_table(path, [1, 1, 2, 2], [1, 1, 1, 0], list(map(int, column)), names="q,w,y")
    command = f"train train.csv --valid valid.csv --label y {job} -o model.json"
    pageboost.refuses(command, *phrases, status=status)
