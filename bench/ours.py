"""pageboost as the benchmark uses it: the command to train, and the C API for arrays."""

import ctypes as c
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cupy as cp
import meters
import numpy as np
from results import Result
from workloads import ROUNDS, SETTINGS, WARM_UP_ROUNDS, Workload, log_loss

NAME = "pageboost"


class DenseRows(c.Structure):
    _fields_ = [(name, c.c_size_t) for name in ("size", "rows", "values", "labels", "weights")]


@dataclass
class Run:
    result: Result
    rounds: list[dict[str, Any]]  # the report's

    def rate(self, hop: str, first: int = WARM_UP_ROUNDS, end: int | None = None) -> float:
        """Bytes a second over the disk or the link, in a range of rounds."""
        rounds = self.rounds[first:end]
        return float(sum(r[f"{hop}_bytes"] for r in rounds) / sum(r["seconds"] for r in rounds))


class Pageboost:
    def __init__(self, build: Path, context_bytes: int) -> None:
        self.program = build / "pageboost"
        self.library = c.CDLL(str(build / "lib/libpageboost.so"))
        self.context_bytes = context_bytes

    def call(self, name: str, *arguments: object) -> None:
        error = c.create_string_buffer(1024)
        if self.library[f"pgb_{name}"](*arguments, error):
            raise RuntimeError(error.value.decode())

    @contextmanager
    def handle(self, kind: str, verb: str, *arguments: object) -> Iterator[c.c_void_p]:
        pointer = c.c_void_p()
        self.call(f"{kind}_{verb}", *arguments, c.byref(pointer))
        try:
            yield pointer
        finally:
            self.library[f"pgb_{kind}_free"](pointer)

    def pack(self, workload: Workload, path: Path) -> float:
        """Seconds spent in the library, from the first batch to the file's fsync."""
        features = c.c_size_t(workload.features)
        seconds = 0.0
        with self.handle("params", "create") as params:
            self.call("params_set", params, b"scratch", bytes(path.parent))
            with self.handle("packer", "create", params, features, 0, bytes(path)) as packer:
                for batch in workload.batches():
                    x, y = (array.get() for array in batch)
                    rows = DenseRows(c.sizeof(DenseRows), len(x), x.ctypes.data, y.ctypes.data, 0)
                    start = time.perf_counter()
                    self.call("packer_push", packer, c.byref(rows))
                    seconds += time.perf_counter() - start
                start = time.perf_counter()
                self.call("packer_finish", packer)
        return seconds + time.perf_counter() - start

    def predict(self, path: Path, values: Any) -> tuple[Any, float]:
        """The predictions, and the seconds that they take."""
        predictions = np.empty(len(values), np.float32)
        arrays = c.c_void_p(values.ctypes.data), c.c_size_t(len(values)), predictions.ctypes
        with self.handle("params", "create") as params:
            self.call("params_set", params, b"device", b"cuda")
            with (
                self.handle("model", "load", params, bytes(path)) as model,
                self.handle("predictor", "create", params, model) as predictor,
            ):
                seconds = meters.median_seconds(
                    lambda: self.call("predictor_run", predictor, *arrays)
                )
        return predictions, seconds

    def loss(self, model: Path, workload: Workload) -> float:
        x, y = workload.test_batch()
        return log_loss(y, self.predict(model, x.get())[0])

    def train(self, workload: Workload, data: Path, model: Path, **options: object) -> Run:
        report = model.with_suffix(".report")
        options = SETTINGS | {"rounds": ROUNDS, "device": "cuda", "report": report} | options
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = [str(self.program), "train", str(data), *flags, "--quiet", "-o", str(model)]
        cp.get_default_memory_pool().free_all_blocks()
        idle_bytes = meters.gpu_used_bytes() + self.context_bytes
        start = time.perf_counter()
        _, peak_bytes = meters.with_gpu_peak(lambda: subprocess.run(command, check=True))
        wall_seconds = time.perf_counter() - start

        facts = json.loads(report.read_text())
        rounds = facts["rounds"][WARM_UP_ROUNDS:]
        result = Result(
            NAME,
            statistics.median(record["seconds"] for record in rounds),
            wall_seconds,
            None if facts["device"] == "cpu" else peak_bytes - idle_bytes,
            facts["peak_host_bytes"],
            self.loss(model, workload),
        )
        return Run(result, facts["rounds"])
