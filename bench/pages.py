"""Compares what two builds store, read and send, and how fast they train, on several kinds of page.

    python3 bench/pages.py build/pageboost OTHER/pageboost --cricket cricket.parquet --scratch DISK

Each build packs its own files. The run fails unless both train the same model in every case.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 4
TREES = f"--max-depth 8 --eta 0.1 --rounds {ROUNDS}"
CRICKET_CELLS = 4_607_896 * 23
MIB = 2**20


@dataclass(frozen=True)
class Case:
    name: str
    make: str  # the command that writes the page file
    job: str
    copies: int = 1  # the file is given this many times, as shards


@dataclass(frozen=True)
class Result:
    figures: dict[str, float]
    model: bytes


def write_sparse_rows(path: Path, longest: int) -> None:
    """Writes 20,000 LIBSVM rows of 20 entries among 10,000 features. The first has `longest`."""
    draws = random.Random(0)
    with path.open("w") as file:
        for row in range(20_000):
            features = sorted(draws.sample(range(10_000), 20 if row else longest))
            entries = " ".join(f"{feature}:{draws.randrange(1, 9)}" for feature in features)
            file.write(f"{int(features[0] < 300)} {entries}\n")


def list_cases(options: argparse.Namespace, folder: Path) -> list[Case]:
    def scaled(count: float) -> int:
        return max(round(count * float(options.scale)), 1)

    def budgets(gpu_mib: int, host_mib: int) -> str:
        """On the CPU, the host has to hold what would be on the GPU."""
        if options.device == "cpu":
            return f"--host-memory {max(scaled(gpu_mib + host_mib), 128)}M"
        return (
            f"--gpu-memory {max(scaled(gpu_mib), 256)}M --host-memory {max(scaled(host_mib), 256)}M"
        )

    # Each GPU budget has room for the rows' state, but for few of their pages.
    cases = []
    for name, rows, features, gpu_mib in [("tall", 128e6, 32, 2560), ("wide", 8e6, 512, 1536)]:
        make = f"synth --rows {scaled(rows)} --features {features}"
        cases.append(Case(f"{name}, resident", make, ""))
        if options.device != "cpu":
            cases.append(Case(f"{name}, in RAM", make, budgets(gpu_mib, 16384)))
        cases.append(Case(f"{name}, from disk", make, budgets(gpu_mib, 512)))
    make = f"synth --rows {scaled(1e6)} --features 2400 --max-bin 6"
    cases.append(Case("five-level, from disk", make, f"--colsample-bytree 0.1 {budgets(256, 256)}"))
    for longest in 20, 5000:
        write_sparse_rows(folder / f"{longest}.svm", longest)
        cases.append(Case(f"sparse, longest row {longest}", f"pack {folder}/{longest}.svm", ""))
    if options.cricket:
        make = f"pack {options.cricket} --label boundary --drop date"
        copies = scaled(4e9 / CRICKET_CELLS)
        cases.append(
            Case(
                "cricket, streamed",
                make,
                budgets(2560, 1024 if options.device == "cpu" else 16384),
                copies,
            )
        )
    return [case for case in cases if any(word in case.name for word in options.cases or [""])]


def measure(program: str, case: Case, pages: Path, device: str) -> Result:
    report, model = pages.with_suffix(".report"), pages.with_suffix(".json")
    job = (
        f"{case.job} {TREES} --objective binary:logistic --device {device} --scratch {pages.parent}"
    )
    command = f"train {f'{pages} ' * case.copies} {job} --report {report} -o {model}"
    subprocess.run([program, *command.split()], check=True, stderr=subprocess.DEVNULL)
    run = json.loads(report.read_text())
    later = run["rounds"][1:]  # the first round also fills the caches
    file_bytes = pages.stat().st_size * case.copies
    figures = {
        "file MiB": file_bytes / MIB,
        "first round s": run["rounds"][0]["seconds"],
        "round s": statistics.median(each["seconds"] for each in later),
        "link MiB a round": statistics.median(each["link_bytes"] for each in later) / MIB,
        "disk MiB a round": statistics.median(each["disk_bytes"] for each in later) / MIB,
        "share of file a pass": run["disk_bytes"] / run["passes"] / file_bytes,
        "peak GPU MiB": run["peak_gpu_bytes"] / MIB,
        "peak host MiB": run["peak_host_bytes"] / MIB,
    }
    return Result(figures, model.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs=2)
    parser.add_argument("--cricket", help="the cricket table of docs/accuracy.md")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows and budgets")
    parser.add_argument(
        "--cases", nargs="*", help="run only the cases that have one of these words"
    )
    parser.add_argument("--scratch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as name:
        paths = [Path(name, f"{side}.pgb") for side in range(2)]
        made = None
        for case in list_cases(options, Path(name)):
            results = []
            for program, path in zip(options.programs, paths, strict=True):
                if case.make != made:
                    subprocess.run(
                        [program, *case.make.split(), "-o", path],
                        check=True,
                        stderr=subprocess.DEVNULL,
                    )
                results.append(measure(program, case, path, options.device))
            made = case.make
            first, other = results
            print(case.name)
            for label, figure in first.figures.items():
                if figure or other.figures[label]:
                    print(f"    {label:<22}{figure:12.4g}{other.figures[label]:12.4g}", flush=True)
            if first.model != other.model:
                raise SystemExit(f"{case.name}: the models differ")


if __name__ == "__main__":
    main()
