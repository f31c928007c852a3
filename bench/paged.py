"""Times pageboost beside XGBoost's paged mode, on the reference workloads and one GPU.

Both train binary:logistic at depth 8 on a 10% gradient sample, with pages in pinned host memory,
and are scored on the same test rows. Needs NumPy, CuPy, nvidia-ml-py and a CUDA build of XGBoost 3.
"""

import argparse
import ctypes
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pynvml

SHAPES = {"tall": (128_000_000, 32), "wide": (8_000_000, 512)}
SHARED = {"objective": "binary:logistic", "max_depth": 8, "eta": 0.1, "subsample": 0.1}
ROUNDS = 30
WARM_UP_ROUNDS = 5
TEST_ROWS = 200_000
PEER_PAGE_CELLS = 256_000_000

T = TypeVar("T")


@dataclass
class Result:
    round_seconds: list[float]
    predictions: np.ndarray
    peak_bytes: int

    @property
    def tree_seconds(self) -> float:
        return statistics.median(self.round_seconds[WARM_UP_ROUNDS:])


def used_bytes() -> int:
    """The driver's figure for the whole card."""
    return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used)


def with_peak(work: Callable[[], T]) -> tuple[T, int]:
    done = threading.Event()
    samples = [used_bytes()]

    def watch() -> None:
        while not done.wait(0.005):
            samples.append(used_bytes())

    threading.Thread(target=watch, daemon=True).start()
    try:
        return work(), max(samples)
    finally:
        done.set()


def in_own_process(function: Callable[..., T], *arguments: object) -> T:
    """Whatever the function takes on the GPU is gone when it returns."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=pynvml.nvmlInit) as pool:
        return pool.submit(function, *arguments).result()


def bare_context_bytes() -> int:
    """What the card shows for a process that has only made a context."""
    driver = ctypes.CDLL("libcuda.so.1")
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0):
        raise RuntimeError("cannot make a CUDA context")
    return used_bytes()


def run_xgboost(rows: int, features: int, test_values: np.ndarray) -> Result:
    import cupy as cp
    import xgboost

    class Workload(xgboost.DataIter):
        """The formula of `pageboost synth`, drawn on the GPU."""

        done = 0

        def reset(self) -> None:
            self.done = 0

        def next(self, input_data: Callable[..., None]) -> bool:
            count = min(PEER_PAGE_CELLS // features, rows - self.done)
            if count == 0:
                return False
            random = cp.random.default_rng(self.done)
            x = random.standard_normal((count, features), dtype=cp.float32)
            a, b, c, d = (x[:, first:24:4] for first in range(4))
            terms = (a + 1) * (b + 1) - 1 + cp.sin(2 * c) + d / 2
            signal = (terms / cp.arange(1, 7, dtype=cp.float32)).sum(axis=1)
            luck = random.random(count, dtype=cp.float32)
            input_data(data=x, label=(luck * (1 + cp.exp(-signal)) < 1).astype(cp.float32))
            self.done += count
            return True

    class Stopwatch(xgboost.callback.TrainingCallback):
        def after_iteration(self, *_: Any) -> bool:
            cp.cuda.runtime.deviceSynchronize()
            stamps.append(time.perf_counter())
            return False

    # Without these two settings, XGBoost keeps the pages on a large card and does not stream.
    xgboost.set_config(use_cuda_async_pool=True)
    workload = Workload(cache_prefix="peer", on_host=True, min_cache_page_bytes=PEER_PAGE_CELLS)
    matrix = xgboost.ExtMemQuantileDMatrix(workload, max_bin=256, cache_host_ratio=1.0)
    cp.get_default_memory_pool().free_all_blocks()
    cp.cuda.runtime.memPoolTrimTo(cp.cuda.runtime.deviceGetDefaultMemPool(0), 0)

    settings = SHARED | {"device": "cuda", "sampling_method": "gradient_based"}
    stamps = [time.perf_counter()]
    model, peak = with_peak(
        lambda: xgboost.train(settings, matrix, ROUNDS, callbacks=[Stopwatch()])
    )
    predictions = cp.asnumpy(model.inplace_predict(cp.asarray(test_values)))
    return Result(np.diff(stamps).tolist(), predictions, peak)


def run_pageboost(program: Path, folder: Path, gpu_memory: str) -> Result:
    def call(*arguments: object) -> None:
        subprocess.run([program, *map(str, arguments), "--quiet"], cwd=folder, check=True)

    options = [f"--{name}={value}" for name, value in SHARED.items()]
    options += ["--device=cuda", f"--gpu-memory={gpu_memory}", f"--rounds={ROUNDS}"]
    _, peak = with_peak(
        lambda: call("train", "data.pgb", *options, "--report", "run.json", "-o", "model.json")
    )
    call("predict", "model.json", "test.csv", "--device=cuda", "-o", "predictions.csv")
    rounds = json.loads((folder / "run.json").read_text())["rounds"]
    predictions = np.loadtxt(folder / "predictions.csv", skiprows=1)
    return Result([record["seconds"] for record in rounds], predictions, peak)


def compare(program: Path, shape: str, gpu_memory: str, context_bytes: int) -> None:
    rows, features = SHAPES[shape]
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        for count, seed, path in (rows, 0, "data.pgb"), (TEST_ROWS, 1, "test.csv"):
            options = [f"--rows={count}", f"--features={features}", f"--seed={seed}"]
            subprocess.run([program, "synth", *options, "-o", folder / path], check=True)
        test = np.loadtxt(folder / "test.csv", np.float32, delimiter=",", skiprows=1)
        ours = run_pageboost(program, folder, gpu_memory)
    peer = in_own_process(run_xgboost, rows, features, test[:, :-1])

    for name, result in ("pageboost", ours), ("XGBoost", peer):
        likelihoods = np.where(test[:, -1] == 1, result.predictions, 1 - result.predictions)
        cells = [
            shape,
            name,
            f"{result.tree_seconds:.4f}",
            f"{peer.tree_seconds / result.tree_seconds:.1f}x",
            f"{(result.peak_bytes - context_bytes) >> 20}",
            f"{-np.log(likelihoods.astype(np.float64)).mean():.5f}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default="build/pageboost")
    parser.add_argument("--gpu-memory", default="1.5G")
    arguments = parser.parse_args()
    pynvml.nvmlInit()
    context_bytes = in_own_process(bare_context_bytes)
    print("| Workload | Trainer | s a tree | Speed | GPU MiB beyond the context | Test log loss |")
    print("|---|---|---|---|---|---|", flush=True)
    for shape in SHAPES:
        compare(arguments.program.resolve(), shape, arguments.gpu_memory, context_bytes)


if __name__ == "__main__":
    main()
