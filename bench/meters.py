"""Measures memory use, elapsed time, and the peak bandwidth of the disk, PCIe and GPU memory."""

import re
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import cupy as cp
import pynvml

MIB = 1 << 20
T = TypeVar("T")


def gpu_used_bytes() -> int:
    """Returns the memory in use on the whole GPU, so no other process may be using it."""
    pynvml.nvmlInit()
    return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used)


def make_context() -> int:
    """Creates this process's CUDA context, and returns the GPU memory that it takes, in bytes."""
    before = gpu_used_bytes()
    cp.cuda.runtime.free(0)
    return gpu_used_bytes() - before


def with_gpu_peak(work: Callable[[], T]) -> tuple[T, int]:
    done = threading.Event()
    samples = [gpu_used_bytes()]

    def watch() -> None:
        while not done.wait(0.005):
            samples.append(gpu_used_bytes())

    threading.Thread(target=watch, daemon=True).start()
    try:
        return work(), max(samples)
    finally:
        done.set()


def host_peak_bytes() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def median_seconds(work: Callable[[], object], times: int = 3) -> float:
    """Returns the median time of `times` calls of `work`, after one untimed call to warm up."""
    laps = []
    for _ in range(times + 1):
        start = time.perf_counter()
        work()
        cp.cuda.runtime.deviceSynchronize()
        laps.append(time.perf_counter() - start)
    return statistics.median(laps[1:])


def copy_rates() -> tuple[float, float]:
    """Returns the bandwidth of pinned host-to-device copies and of GPU memory, in bytes/s."""
    size = 1024 * MIB
    pinned, one, other = cp.cuda.alloc_pinned_memory(size), cp.cuda.alloc(size), cp.cuda.alloc(size)
    link = size / median_seconds(lambda: one.copy_from_host(pinned.ptr, size))
    return link, 2 * size / median_seconds(lambda: other.copy_from_device(one, size))


def disk_rate(build: Path, path: Path) -> float:
    """Returns the highest rate at which `path` can be read with O_DIRECT, in bytes/s."""
    return float(subprocess.check_output([build / "bench/disk-ceiling", path]))
