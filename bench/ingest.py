"""Times `pack` against pandas and XGBoost's QuantileDMatrix on the same CSV, and prints Markdown.

Each size is read as one file and as many parts, from the page cache. Our time is the whole command,
with the page file written and synced. The peers' times exclude Python's start and imports.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
ENGINES = ["c", "pyarrow"]

# The pandas and XGBoost job. It runs in a child process so that its peak memory is measured alone.
PEER = """
import sys, time
import pandas, pyarrow, xgboost
engine, threads, *paths = sys.argv[1:]
pyarrow.set_cpu_count(int(threads))
start = time.perf_counter()
parts = [pandas.read_csv(path, engine=engine, dtype="float32") for path in paths]
frame = parts[0] if len(parts) == 1 else pandas.concat(parts, ignore_index=True)
del parts
labels = frame.pop("y")
xgboost.QuantileDMatrix(frame, labels, max_bin=256, nthread=int(threads))
print(time.perf_counter() - start)
"""


@dataclass
class Run:
    seconds: float
    peak_bytes: int


def size_of(text: str) -> int:
    return int(float(text[:-1]) * {"M": MIB, "G": 1024 * MIB}[text[-1]])


def run(command: list[str]) -> Run:
    """Measures a command's time and peak memory. The PEER script reports its own time."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as notes:
        child = subprocess.Popen(command, stdout=printed, stderr=notes)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        printed.seek(0)
        notes.seek(0)
        if status != 0:
            sys.exit(f"{command[0]} failed: {notes.read().decode()}")
        return Run(float(printed.read()) if PEER in command else seconds, usage.ru_maxrss * 1024)


def measure(command: list[str], times: int) -> Run:
    runs = [run(command) for _ in range(times)]
    return Run(statistics.median(r.seconds for r in runs), max(r.peak_bytes for r in runs))


def write_table(program: str, path: Path, size: int, features: int) -> int:
    """Generates a CSV file of about `size` bytes, and returns its number of rows."""
    synth = [program, "synth", "--features", str(features), "-o", str(path), "--rows"]
    trial_rows = 1000
    run([*synth, str(trial_rows)])
    rows = size * trial_rows // path.stat().st_size
    run([*synth, str(rows)])
    return rows


def split(path: Path, rows: int, count: int) -> list[Path]:
    parts = [path.with_name(f"part-{number:04}.csv") for number in range(count)]
    with path.open("rb") as lines:
        header = next(lines)
        for part in parts:
            with part.open("wb") as output:
                output.write(header)
                output.writelines(itertools.islice(lines, -(-rows // count)))
    return parts


def compare(paths: list[Path], options: argparse.Namespace) -> list[Run]:
    """Measures `pageboost pack`, and then pandas and XGBoost with each of ENGINES."""
    os.sync()
    files, folder, threads = [str(path) for path in paths], paths[0].parent, str(options.threads)
    pack = [options.program, "pack", *files, "--label", "y", "-o", f"{folder}/data.pgb"]
    pack += ["--host-memory", options.host_memory, "--threads", threads, "--scratch", str(folder)]
    pack += ["--page-size", options.page_size] if options.page_size else []
    peers = [[sys.executable, "-c", PEER, engine, threads, *files] for engine in ENGINES]
    return [measure(command, options.times) for command in [pack, *peers]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=["200M", "2G"], help="of the CSV")
    parser.add_argument("--program", default="build/pageboost")
    parser.add_argument("--host-memory", default="256M")
    parser.add_argument("--page-size", help="pack holds three pages, once it has the rows for them")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--features", type=int, default=32)
    parser.add_argument("--parts", type=int, default=100)
    parser.add_argument("--times", type=int, default=3, help="runs, of which the median counts")
    parser.add_argument("--scratch", help="a folder with room for three times the largest size")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    print(f"{options.features} features, {options.threads} threads; seconds and peak memory\n")
    names = [f"pack under {options.host_memory}", *(f"pandas ({e}) + XGBoost" for e in ENGINES)]
    print(f"| CSV | Files | {' | '.join(names)} |\n|---|---|{'---|' * len(names)}")
    results = []
    for size in options.sizes:
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            whole = Path(folder) / "data.csv"
            rows = write_table(options.program, whole, size_of(size), options.features)
            for paths in [[whole], split(whole, rows, options.parts)]:
                results.append(compare(paths, options))
                cells = [f"{r.seconds:.2f} s, {r.peak_bytes / MIB:.0f}M" for r in results[-1]]
                print(f"| {size} | {len(paths)} | {' | '.join(cells)} |", flush=True)
    peaks = [ours.peak_bytes for ours, *_ in results]
    lead = min(peer.seconds / ours.seconds for ours, *peers in results for peer in peers)
    print(f"\nThe nearest peer takes {lead:.2f} times as long.")
    print(f"Our peak runs from {min(peaks) / MIB:.0f}M to {max(peaks) / MIB:.0f}M.")


if __name__ == "__main__":
    main()
