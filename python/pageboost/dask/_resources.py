"""Chooses the default device, threads, host budget and scratch folder of a Dask worker."""

import ctypes
import functools
from collections.abc import Mapping
from typing import Any

# By default, Dask spills at 70% of a worker's memory limit, and pauses the worker at 80%.
USABLE_SHARE = 0.7
# What a job may count on even in a full worker, which makes room by spilling.
LEAST_SHARE = 0.2


@functools.cache
def _count_gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def choose_device(asked: str, place: int) -> str:
    """Gives the GPUs to workers in turn, unless `asked` names one, or the CPU.

    `place` counts the earlier workers on this host that see the same GPUs in the same order. So it
    is 0 under dask-cuda, which lists a different GPU first for each worker.
    """
    is_open = asked in ("auto", "cuda", "gpu")
    return f"cuda:{place % _count_gpus()}" if is_open and _count_gpus() > 1 else asked


def with_defaults(params: Mapping[str, Any], worker: Any, share: float) -> dict[str, Any]:
    """Adds the worker's threads and folder to `params`, and `share` of its spare memory."""
    defaults = {"threads": worker.state.nthreads, "scratch": worker.local_directory}
    if limit := worker.memory_manager.memory_limit:
        spare = max(limit * USABLE_SHARE - worker.monitor.get_process_memory(), limit * LEAST_SHARE)
        defaults["host_memory"] = int(spare * share)
    return defaults | dict(params)
