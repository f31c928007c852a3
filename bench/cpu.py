"""Times column sampling and batch prediction on the CPU, beside the installed XGBoost.

usage: cpu.py [--only columns|predict]

The `pageboost` package must be importable. The things compared take turns, and each figure is the
least of several runs.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xgboost
from workloads import SETTINGS, Workload

import pageboost

REPEATS = 3
ROUNDS = 6


def least_seconds(*jobs: Callable[[], object]) -> list[float]:
    seconds = np.empty((REPEATS, len(jobs)))
    for repeat, number in np.ndindex(seconds.shape):
        start = time.perf_counter()
        jobs[number]()
        seconds[repeat, number] = time.perf_counter() - start
    return list(seconds.min(axis=0))


def draw(rows: int, features: int) -> tuple[Any, Any]:
    x, y = Workload("cpu", rows, features).draw(1, rows)
    return (x, y) if isinstance(x, np.ndarray) else (x.get(), y.get())


def time_column_sampling(name: str, x: Any, y: Any, params: dict[str, Any]) -> None:
    ours, theirs = pageboost.Dataset(x, y, device="cpu"), xgboost.QuantileDMatrix(x, y)
    tenth = params | {"colsample_bytree": 0.1}
    whole, sampled, peer_whole, peer_sampled = least_seconds(
        partial(pageboost.train, params, ours, ROUNDS),
        partial(pageboost.train, tenth, ours, ROUNDS),
        partial(xgboost.train, params, theirs, ROUNDS),
        partial(xgboost.train, tenth, theirs, ROUNDS),
    )
    print(
        f"{name}: all columns {whole:.2f} s, a tenth {sampled:.2f} s, {whole / sampled:.1f}x; "
        f"XGBoost {peer_whole:.2f} s and {peer_sampled:.2f} s",
        flush=True,
    )


def time_prediction(name: str, x: Any, y: Any, params: dict[str, Any], rounds: int) -> None:
    """Both libraries predict `x` with one model, which is trained on its first rows."""
    ours = pageboost.train(params, (x[:100_000], y[:100_000]), rounds)
    theirs = xgboost.Booster(model_file=bytearray(ours.save_raw()))
    np.testing.assert_allclose(ours.predict(x[:1000]), theirs.inplace_predict(x[:1000]), atol=1e-5)
    own, peer = least_seconds(partial(ours.predict, x), partial(theirs.inplace_predict, x))
    print(f"{name}: {own:.3f} s, XGBoost {peer:.3f} s, {peer / own:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["columns", "predict"])
    options = parser.parse_args()
    params: dict[str, Any] = SETTINGS | {"device": "cpu"}

    if options.only != "predict":
        x, y = draw(100_000, 2000)
        time_column_sampling("100,000 x 2,000", x, y, params)
        time_column_sampling("the same in five levels", np.clip(x.round(), -2, 2), y, params)
    if options.only != "columns":
        x, y = draw(300_000, 32)
        time_prediction("100 trees of depth 6", x, y, params | {"max_depth": 6}, 100)
        time_prediction("500 trees of depth 8", x, y, params, 500)
        time_prediction("100 trees of depth 14", x, y, params | {"max_depth": 14}, 100)
        holes = np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.nan, x)
        time_prediction("100 of depth 8, a fifth missing", holes, y, params, 100)
        x[:, :8] = np.floor(np.abs(x[:, :8]) * 20)
        time_prediction(
            "100 of depth 8, 8 categorical", x, y, params | {"categorical": "0,1,2,3,4,5,6,7"}, 100
        )
        time_prediction("100 of depth 8, 512 features", *draw(100_000, 512), params, 100)


if __name__ == "__main__":
    main()
