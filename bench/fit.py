"""Times whole fits, from data in hand to a model, for pageboost, XGBoost and Falcata.

Each trainer runs in a process of its own, and each case follows a tiny warm-up fit. A peer bins by
every way in that might be its fastest, and the best counts. The peers must be importable.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import fit_budget
import fit_cases
import fit_trainers
from fit_cases import CASES, Case, Setup
from fit_trainers import AS_GIVEN, TRAINERS, Timing

OURS = "pageboost"
PEERS = ["xgboost", "falcata"]
DEFAULTS = " (defaults)"  # ends the name of a peer that keeps its default options
T = TypeVar("T")


def serve(connection: Connection) -> None:
    while True:
        function, arguments = connection.recv()
        try:
            connection.send((function(*arguments), ""))
        except Exception as error:
            traceback.print_exc()
            connection.send((None, fit_trainers.describe(error)))


class Worker:
    """A process that runs functions. It is replaced after a failure, which can leave CUDA stuck."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.process: Any = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(other_end,))
        self.process.start()
        other_end.close()

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Raises RuntimeError if `function` raises, crashes or runs out of time."""
        if not self.process:
            self.start()
        failure = f"no result in {self.timeout:g} s"
        result: T
        try:
            self.connection.send((function, arguments))
            if self.connection.poll(self.timeout):
                result, failure = self.connection.recv()
        except (EOFError, OSError):
            failure = "the process crashed"
        if failure:
            self.stop()
            raise RuntimeError(failure)
        return result


@dataclass
class Record:
    device: str
    scale: float
    timings: dict[str, dict[str, Timing]] = field(default_factory=dict)  # by case, then trainer
    budget: fit_budget.Usage | str = ""  # text if it failed

    def save(self, path: Path | None) -> None:
        if path:
            path.write_text(json.dumps(asdict(self), indent=1))


def seconds_text(timing: Timing) -> str:
    if timing.failure:
        return "fails"
    if timing.predict_seconds is not None:
        return f"{timing.predict_seconds:.3f}"
    text = f"{timing.bin_seconds[timing.way]:.3f}"
    if timing.boost_seconds is not None:
        text += f" + {timing.boost_seconds:.2f}"
    return text if timing.way == AS_GIVEN else f"{text}, {timing.way}"


def loss_text(timing: Timing | None) -> str:
    return "-" if timing is None or timing.loss is None else f"{timing.loss:#.4g}"


def remarks(timing: Timing) -> list[str]:
    """Returns what the table has no room for: a failure, or the other ways in."""
    if timing.failure:
        return [timing.failure]
    slower = {way: seconds for way, seconds in timing.bin_seconds.items() if way != timing.way}
    return [
        *(f"bins in {seconds:.3f} s {way}" for way, seconds in slower.items()),
        *(f"fails {way}: {failure}" for way, failure in timing.failed_ways.items()),
    ]


def job_text(case: Case, setup: Setup) -> str:
    rows = setup.scaled(case.predicted_rows or case.rows)
    rounds = setup.rounds or case.rounds
    return f"{case.name}, {rows:,} x {case.features:,}, depth {case.depth}, {rounds} rounds"


def speed_text(timings: dict[str, Timing]) -> str:
    done = {name: timing.seconds for name, timing in timings.items() if not timing.failure}
    peers = [seconds for name, seconds in done.items() if name.removesuffix(DEFAULTS) in PEERS]
    return f"{min(peers) / done[OURS]:.2f}x" if peers and OURS in done else ""


def print_table(record: Record, names: list[str], setup: Setup) -> None:
    trainers = [name for name in names if name != "pyarrow"]
    header = ["Job", "Input", *trainers, "Against the faster peer", "Test loss, in that order"]
    print(f"\n| {' | '.join(header)} |\n|---|---|{'--:|' * (len(header) - 2)}")
    notes = []
    for case in (CASES[name] for name in CASES if name in record.timings):
        timings = record.timings[case.name]
        cells = [job_text(case, setup), case.form]
        cells += [seconds_text(timings[name]) if name in timings else "" for name in trainers]
        cells += [speed_text(timings), " / ".join(loss_text(timings.get(n)) for n in trainers)]
        print(f"| {' | '.join(cells)} |")
        for name, timing in timings.items():
            notes += [f"- {case.name}, {name}: {remark}" for remark in remarks(timing)]
            if name == "pyarrow" and not timing.failure:
                notes.append(f"- {case.name}: PyArrow's read alone takes {timing.seconds:.3f} s")
    print("", *notes, *([f"- budget: {record.budget}"] if record.budget else []), sep="\n")


def run_trainer(name: str, setup: Setup, options: argparse.Namespace, record: Record) -> None:
    package = name.removesuffix(DEFAULTS)
    with Worker(options.timeout) as worker:
        for case in (CASES[each] for each in options.cases if each in CASES):
            if not fit_trainers.takes_part(package, case):
                continue
            try:
                timing = worker.call(fit_trainers.measure, package, name == package, case, setup)
            except RuntimeError as error:
                timing = Timing(failure=str(error))
            record.timings.setdefault(case.name, {})[name] = timing
            record.save(options.record)
            parts = [seconds_text(timing), f"loss {loss_text(timing)}", *remarks(timing)]
            print(f"{case.name}, {name}: {'; '.join(parts)}", flush=True)


def run_budget(setup: Setup, options: argparse.Namespace, record: Record) -> None:
    try:
        record.budget = fit_budget.measure(options.program, setup, options.timeout)
    except Exception as error:
        record.budget = f"fails: {error}"
    record.save(options.record)
    print(f"budget: {record.budget}", flush=True)


def write_parquet(setup: Setup, timeout: float) -> None:
    with Worker(timeout) as worker:
        try:
            worker.call(fit_cases.write_parquet, setup)
        except RuntimeError as error:
            print(f"the Parquet files were not written: {error}", flush=True)


def use_build(program: Path) -> None:
    """Makes the workers import this checkout's package, with the library built with `program`."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
    library = program.parent / "lib/libpageboost.so.0"
    if library.exists():
        os.environ.setdefault("PAGEBOOST_LIBRARY", str(library))
    os.environ["PAGEBOOST_PROGRESS_DELAY"] = "inf"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = [*CASES, "budget"]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=list(TRAINERS))
    parser.add_argument("--defaults", action="store_true", help="also run the peers untuned")
    parser.add_argument("--bin-only", action="store_true", help="neither boost nor predict")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each case's rows")
    parser.add_argument("--rounds", type=int, help="in place of each case's own")
    parser.add_argument("--data", type=Path, help="the folder of the public tables")
    parser.add_argument("--program", type=Path, default="build/pageboost")
    parser.add_argument("--scratch", help="a folder with 30 GB free", default="/var/tmp")
    parser.add_argument("--timeout", type=float, default=90, help="seconds for one trainer's case")
    parser.add_argument("--record", type=Path, help="a JSON file, rewritten after each result")
    options = parser.parse_args()
    options.program = options.program.resolve()
    for case in CASES.values():
        is_absent = case.public and not (
            options.data and (options.data / case.public.path).exists()
        )
        if case.name in options.cases and (is_absent or options.bin_only and case.predicted_rows):
            print(f"{case.name} is left out: {'not in --data' if is_absent else '--bin-only'}")
            options.cases = [name for name in options.cases if name != case.name]
    return options


def main() -> None:
    options = parse_options()
    use_build(options.program)
    names = list(options.trainers)
    names += [name + DEFAULTS for name in names if options.defaults and name in PEERS]
    record = Record(options.device, options.scale)
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        setup = Setup(
            options.device,
            options.scale,
            options.rounds,
            options.bin_only,
            options.data,
            Path(folder),
        )
        if {"parquet", "budget"} & set(options.cases):
            write_parquet(setup, options.timeout)
        for name in names:
            run_trainer(name, setup, options, record)
        if "budget" in options.cases and OURS in names:
            run_budget(setup, options, record)
    print_table(record, names, setup)


if __name__ == "__main__":
    main()
