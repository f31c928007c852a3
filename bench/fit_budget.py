"""The `budget` case of fit.py: what `pageboost pack` really uses under small memory budgets."""

import contextlib
import functools
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from fit_cases import CASES, PARQUET_LABEL, Setup

BUDGET = "2G"
COPIES = 4  # of the Parquet case's files
POLL_SECONDS = 0.005
MIB = 1 << 20


@dataclass
class Usage:
    cells: int
    seconds: float = 0
    page_file_bytes: int = 0
    # Peaks. The GPU's includes the program's CUDA context.
    host_bytes: int = 0
    scratch_bytes: int = 0
    gpu_bytes: int = 0
    context_bytes: int = 0  # of an empty CUDA context, for comparison

    def __str__(self) -> str:
        return (
            f"Packing {self.cells / 1e9:.3g} G cells of Parquet under budgets of {BUDGET} takes "
            f"{self.seconds:.2f} s. Peaks: {self.host_bytes / MIB:.0f} MiB resident, "
            f"{self.gpu_bytes / MIB:.0f} MiB on the GPU (an empty CUDA context takes "
            f"{self.context_bytes / MIB:.0f}), and {self.scratch_bytes / MIB:.0f} MiB of scratch "
            f"for a page file of {self.page_file_bytes / MIB:.0f} MiB."
        )


def scratch_bytes(pid: int, scratch: Path) -> int:
    """Returns the disk space of a process's open files in `scratch`, which have no names there."""
    sizes = {}
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed since the listing
            if descriptor.readlink().is_relative_to(scratch):
                about = descriptor.stat()
                sizes[about.st_ino] = about.st_blocks * 512
    return sum(sizes.values())


def resident_peak_bytes(pid: int) -> int:
    """Returns the kernel's high-water mark. Unlike ru_maxrss, it leaves out the parent's memory."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def watch(command: list[str], scratch: Path, timeout: float, usage: Usage) -> None:
    start = time.perf_counter()
    with subprocess.Popen(command) as child:
        while child.poll() is None:
            if time.perf_counter() - start > timeout:
                child.kill()
            with contextlib.suppress(OSError):  # the process is exiting
                usage.host_bytes = max(usage.host_bytes, resident_peak_bytes(child.pid))
                usage.scratch_bytes = max(usage.scratch_bytes, scratch_bytes(child.pid, scratch))
            time.sleep(POLL_SECONDS)
    usage.seconds = time.perf_counter() - start
    if child.returncode:
        raise RuntimeError(f"pack ended with {child.returncode} after {usage.seconds:.0f} s")


def measure(program: Path, setup: Setup, timeout: float) -> Usage:
    folder = setup.parquet_folder.resolve()
    links, scratch, output = folder / "links", folder / "scratch", folder / "data.pgb"
    links.mkdir()
    scratch.mkdir()
    for path in (folder / "train").iterdir():
        for copy in range(COPIES):
            os.link(path, links / f"{copy}-{path.name}")
    os.sync()

    case = CASES["parquet"]
    usage = Usage(COPIES * setup.scaled(case.rows) * case.features)
    command = [str(program), "pack", str(links), "--label", PARQUET_LABEL, "-o", str(output)]
    command += ["--quiet", "--scratch", str(scratch), "--host-memory", BUDGET]
    if setup.device == "cuda":
        import meters  # needs a GPU

        usage.context_bytes = meters.make_context()
        idle_bytes = meters.gpu_used_bytes()
        pack = functools.partial(watch, [*command, "--gpu-memory", BUDGET], scratch, timeout, usage)
        usage.gpu_bytes = meters.with_gpu_peak(pack)[1] - idle_bytes
    else:
        watch(command, scratch, timeout, usage)
    usage.page_file_bytes = output.stat().st_size
    return usage
