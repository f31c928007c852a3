"""Runs XGBoost in one mode, in a process of its own, and prints a Result as JSON.

usage: peer.py MODE WORKLOAD ROWS [MODEL]
"""

import dataclasses
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import cupy as cp
import meters
import numpy as np
import xgboost
from results import Result
from workloads import (
    BATCH_CELLS,
    CPU_ROUNDS,
    LONG_ROUNDS,
    ROUNDS,
    SETTINGS,
    WARM_UP_ROUNDS,
    WORKLOADS,
    Workload,
    log_loss,
)

NAME = f"XGBoost {xgboost.__version__}"
SAMPLED = {"subsample": 0.1, "sampling_method": "gradient_based"}
MODES: dict[str, dict[str, object]] = {
    "resident": {},
    "cpu": {"device": "cpu"},
    "paged": {},
    # These run LONG_ROUNDS, and their seconds are the sum of all rounds.
    "resident-long": {},
    "paged-long": SAMPLED,
    "single-long": SAMPLED | {"extmem_single_page": True},
}


class Batches(xgboost.DataIter):
    def __init__(self, workload: Workload, to_host: bool = False, **options: Any) -> None:
        self.workload, self.to_host = workload, to_host
        self.reset()
        super().__init__(**options)

    def reset(self) -> None:
        self.rest = self.workload.batches()

    def next(self, input_data: Callable[..., None]) -> bool:
        for x, y in self.rest:
            input_data(data=x.get() if self.to_host else x, label=y.get() if self.to_host else y)
            return True
        return False


class Stopwatch(xgboost.callback.TrainingCallback):
    def __init__(self) -> None:
        self.stamps = [time.perf_counter()]

    def after_iteration(self, *_: Any) -> bool:
        cp.cuda.runtime.deviceSynchronize()
        self.stamps.append(time.perf_counter())
        return False


def build_matrix(mode: str, workload: Workload) -> xgboost.DMatrix:
    if mode.startswith("resident"):
        return xgboost.QuantileDMatrix(Batches(workload))
    if mode == "cpu":
        # Take the quantile cuts from a sample. Sketching all rows takes minutes, and is not timed.
        cuts = xgboost.QuantileDMatrix(workload.draw(1, 100_000)[0].get())
        return xgboost.QuantileDMatrix(Batches(workload, to_host=True), ref=cuts)
    # Without these two settings, XGBoost keeps the pages on a large card and does not stream.
    source = Batches(workload, cache_prefix="peer", on_host=True, min_cache_page_bytes=BATCH_CELLS)
    return xgboost.ExtMemQuantileDMatrix(source, cache_host_ratio=1.0)


def train(mode: str, workload: Workload) -> Result:
    meters.make_context()
    idle_bytes = meters.gpu_used_bytes()
    if "use_cuda_async_pool" in xgboost.get_config():
        xgboost.set_config(use_cuda_async_pool=True)
    matrix = build_matrix(mode, workload)
    cp.get_default_memory_pool().free_all_blocks()
    cp.cuda.runtime.deviceSynchronize()
    cp.cuda.runtime.memPoolTrimTo(cp.cuda.runtime.deviceGetDefaultMemPool(0), 0)

    settings, stopwatch = SETTINGS | {"device": "cuda"} | MODES[mode], Stopwatch()
    is_long = mode.endswith("-long")
    rounds = LONG_ROUNDS if is_long else CPU_ROUNDS if mode == "cpu" else ROUNDS
    model, peak_bytes = meters.with_gpu_peak(
        lambda: xgboost.train(settings, matrix, rounds, callbacks=[stopwatch])
    )
    x, y = workload.test_batch()
    laps = np.diff(stopwatch.stamps)
    return Result(
        NAME,
        laps.sum() if is_long else statistics.median(laps[WARM_UP_ROUNDS:]),
        gpu_bytes=None if mode == "cpu" else peak_bytes - idle_bytes,
        host_bytes=meters.host_peak_bytes(),
        loss=log_loss(y, model.inplace_predict(x.get() if mode == "cpu" else x)),
    )


def predict(workload: Workload, path: str) -> Result:
    """Times XGBoost's GPU prediction, with the faster of two ways to upload the input."""
    model = xgboost.Booster({"device": "cuda"}, model_file=path)
    values = workload.prediction_batch()
    buffer = cp.empty_like(values)

    def through_new_array() -> None:
        cp.asnumpy(model.inplace_predict(cp.asarray(values)))

    def through_buffer() -> None:
        buffer.set(values)
        cp.asnumpy(model.inplace_predict(buffer))

    seconds = min(meters.median_seconds(way) for way in (through_new_array, through_buffer))
    x, y = workload.test_batch()
    return Result(NAME, seconds, loss=log_loss(y, model.inplace_predict(x)))


def main(mode: str, name: str, rows: str, model: str = "") -> None:
    workload = dataclasses.replace(WORKLOADS[name], rows=int(rows))
    result = predict(workload, model) if mode == "predict" else train(mode, workload)
    print(json.dumps(dataclasses.asdict(result)))


if __name__ == "__main__":
    main(*sys.argv[1:])
