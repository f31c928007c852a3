"""Runs pageboost for the benchmarks: the program to train, and the C API to pack and predict."""

import ctypes as c
import json
import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator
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


def row_batch(**arrays: Any) -> Any:
    """Builds a pgb_row_batch as an array of pointer-sized words. The arrays must outlive it."""
    names = "values", "labels", "weights", "row_starts", "indices", "upper_labels", "groups"
    fields = [len(arrays["labels"])]
    fields += [arrays[name].ctypes.data if name in arrays else 0 for name in names]
    return (c.c_size_t * (1 + len(fields)))(8 * (1 + len(fields)), *fields)


@dataclass
class Run:
    result: Result
    rounds: list[dict[str, Any]]  # the per-round records from --report
    passes: int

    def rate(self, hop: str) -> float:
        """Returns the bytes/s moved after the warm-up. `hop` is "disk" or "link" (PCIe)."""
        rounds = self.rounds[WARM_UP_ROUNDS:]
        return float(sum(r[f"{hop}_bytes"] for r in rounds) / sum(r["seconds"] for r in rounds))


class Pageboost:
    def __init__(self, build: Path, context_bytes: int) -> None:
        self.program = build / "pageboost"
        self.library = c.CDLL(str(build / "lib/libpageboost.so.0"))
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

    @contextmanager
    def params(self, **settings: object) -> Iterator[c.c_void_p]:
        with self.handle("params", "create") as params:
            for name, value in settings.items():
                self.call("params_set", params, name.encode(), str(value).encode())
            yield params

    def pack_batches(
        self, batches: Iterable[dict[str, Any]], features: int, path: Path, **settings: object
    ) -> float:
        """Packs `batches` into `path`. Returns the seconds spent in the library, fsync included."""
        seconds = 0.0
        with (
            self.params(scratch=path.parent, **settings) as params,
            self.handle("packer", "create", params, c.c_size_t(features), 0, bytes(path)) as packer,
        ):
            for batch in batches:
                start = time.perf_counter()
                self.call("packer_push", packer, row_batch(**batch))
                seconds += time.perf_counter() - start
            start = time.perf_counter()
            self.call("packer_finish", packer)
        return seconds + time.perf_counter() - start

    def pack(self, workload: Workload, path: Path) -> float:
        batches = ({"values": x.get(), "labels": y.get()} for x, y in workload.batches())
        return self.pack_batches(batches, workload.features, path)

    def predict(self, path: Path, values: Any, output: str = "value") -> tuple[Any, float]:
        """Returns the predictions as a flat row-major array, and the median seconds taken."""
        with (
            self.params(device="cuda", output=output) as params,
            self.handle("model", "load", params, bytes(path)) as model,
            self.handle("predictor", "create", params, model) as predictor,
        ):
            predictions = np.empty(
                len(values) * self.library.pgb_predictor_outputs(predictor), np.float32
            )
            arrays = c.c_void_p(values.ctypes.data), c.c_size_t(len(values)), predictions.ctypes
            seconds = meters.median_seconds(lambda: self.call("predictor_run", predictor, *arrays))
        return predictions, seconds

    def report(self, data: Path, model: Path, **options: object) -> Any:
        report = model.with_suffix(".report")
        options = SETTINGS | {"rounds": ROUNDS, "device": "cuda", "report": report} | options
        flags = [f"--{name}={value}" for name, value in options.items()]
        subprocess.run([self.program, "train", data, *flags, "--quiet", "-o", model], check=True)
        return json.loads(report.read_text())

    def loss(self, model: Path, workload: Workload) -> float:
        x, y = workload.test_batch()
        return log_loss(y, self.predict(model, x.get())[0])

    def train(self, workload: Workload, data: Path, model: Path, **options: object) -> Run:
        cp.get_default_memory_pool().free_all_blocks()
        idle_bytes = meters.gpu_used_bytes() + self.context_bytes
        start = time.perf_counter()
        facts, peak_bytes = meters.with_gpu_peak(lambda: self.report(data, model, **options))
        wall_seconds = time.perf_counter() - start

        rounds = facts["rounds"][WARM_UP_ROUNDS:]
        result = Result(
            NAME,
            statistics.median(record["seconds"] for record in rounds),
            wall_seconds,
            None if facts["device"] == "cpu" else peak_bytes - idle_bytes,
            facts["peak_host_bytes"],
            self.loss(model, workload),
        )
        return Run(result, facts["rounds"], facts["passes"])
