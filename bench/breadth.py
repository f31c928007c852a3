"""Times categorical, sparse, ranking, SHAP and other cases against the installed XGBoost.

usage: breadth.py BUILD [CASE...]
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cupy as cp
import meters
import numpy as np
import scipy.sparse
import xgboost
from ours import Pageboost
from peer import NAME, Stopwatch
from workloads import ROUNDS, SETTINGS, WARM_UP_ROUNDS, Workload

ROWS, FEATURES = 4_000_000, 32
SHAP_ROWS, SHAP_ROUNDS = 200_000, 100


@dataclass
class Job:
    x: Any
    y: Any
    training: dict[str, object] = field(default_factory=dict)
    categorical: range = range(0)
    groups: Any = None
    max_bin: int = 256


def dense(**training: object) -> Job:
    x, y = Workload("breadth", ROWS, FEATURES).draw(1, ROWS)
    return Job(x.get(), y.get(), training)


def categories(**training: Any) -> Job:
    """Makes the first eight features categorical, with 8 to 1,024 randomly numbered levels."""
    job = dense(**training)
    job.categorical = range(8)
    for feature in job.categorical:
        levels = 8 << feature
        ranks = (levels / (1 + np.exp(-1.7 * job.x[:, feature]))).astype(int) % levels
        job.x[:, feature] = np.random.default_rng(feature).permutation(levels)[ranks]
    return job


def fine_bins() -> Job:
    job = dense()
    job.max_bin = 1024
    return job


def sparse() -> Job:
    """A million rows, each with counts in 40 of 10,000 features."""
    rows, entries, band = 1_000_000, 40, 250
    random = np.random.default_rng(0)
    indices = (band * random.random((rows, entries)) ** 2).astype(int) + band * np.arange(entries)
    values = random.integers(1, 9, indices.shape).astype(np.float32)
    signal = (values * random.normal(size=band * entries)[indices]).sum(axis=1)
    x = scipy.sparse.csr_matrix((values.ravel(), indices.ravel(), entries * np.arange(rows + 1)))
    return Job(x, (signal > 0).astype(np.float32))


def ranking() -> Job:
    job = dense(objective="rank:ndcg")
    job.groups = np.arange(ROWS, dtype=np.uint64) // 100
    return job


JOBS: dict[str, Callable[[], Job]] = {
    "categories": categories,
    "category-sets": lambda: categories(max_cat_to_onehot=4),
    "1024-bins": fine_bins,
    "sparse": sparse,
    "lossguide": lambda: dense(grow_policy="lossguide", max_leaves=255, max_depth=0),
    "constraints": lambda: dense(
        colsample_bynode=0.5, monotone_constraints="(" + "0,0,0,1," * 7 + "0,0,0,0)"
    ),
    "ranking": ranking,
}


def time_ours(ours: Pageboost, job: Job, folder: Path, rounds: int = ROUNDS) -> float:
    batch = {"values": job.x, "labels": job.y}
    if scipy.sparse.issparse(job.x):
        batch |= {
            "values": job.x.data,
            "row_starts": job.x.indptr.astype(np.uint64),
            "indices": job.x.indices.astype(np.uint32),
        }
    if job.groups is not None:
        batch["groups"] = job.groups
    packing = {"categorical": ",".join(map(str, job.categorical))} if job.categorical else {}
    ours.pack_batches([batch], job.x.shape[1], folder / "data.pgb", max_bin=job.max_bin, **packing)
    report = ours.report(folder / "data.pgb", folder / "model.json", rounds=rounds, **job.training)
    return float(
        statistics.median(record["seconds"] for record in report["rounds"][WARM_UP_ROUNDS:])
    )


def time_peer(job: Job) -> float:
    types = ["c" if feature in job.categorical else "q" for feature in range(job.x.shape[1])]
    if scipy.sparse.issparse(job.x):
        matrix = xgboost.DMatrix(job.x, job.y)
    else:
        matrix = xgboost.QuantileDMatrix(
            cp.asarray(job.x),
            job.y,
            qid=job.groups,
            max_bin=job.max_bin,
            feature_types=types,
            enable_categorical=True,
        )
    stopwatch = Stopwatch()
    settings = SETTINGS | {"device": "cuda", "max_bin": job.max_bin} | job.training
    xgboost.train(settings, matrix, ROUNDS, callbacks=[stopwatch])
    return float(statistics.median(np.diff(stopwatch.stamps)[WARM_UP_ROUNDS:]))


def time_shap(ours: Pageboost, folder: Path) -> tuple[float, float]:
    job = dense()
    time_ours(ours, job, folder, SHAP_ROUNDS)
    values = job.x[:SHAP_ROWS]
    contributions, seconds = ours.predict(folder / "model.json", values, "shap")
    booster = xgboost.Booster({"device": "cuda"}, model_file=folder / "model.json")
    matrix = xgboost.DMatrix(cp.asarray(values))
    np.testing.assert_allclose(
        contributions, booster.predict(matrix, pred_contribs=True).ravel(), atol=1e-4
    )
    return seconds, meters.median_seconds(lambda: booster.predict(matrix, pred_contribs=True))


def main(build: str, *cases: str) -> None:
    ours = Pageboost(Path(build).resolve(), meters.make_context())
    xgboost.set_config(use_cuda_async_pool=True)
    print(f"| Case | Speed | Seconds, ours / {NAME} |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for case in cases or [*JOBS, "shap"]:
            if case == "shap":
                own, theirs = time_shap(ours, Path(folder))
            else:
                job = JOBS[case]()
                own, theirs = time_ours(ours, job, Path(folder)), time_peer(job)
            print(f"| {case} | {theirs / own:.2f}x | {own:.3g} / {theirs:.3g} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
