"""Benchmark results: their data classes, their JSON file and their Markdown table."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

MIB = 1 << 20


@dataclass
class Result:
    trainer: str
    seconds: float  # per tree in training; in total for packing or prediction
    wall_seconds: float | None = None
    gpu_bytes: int | None = None
    host_bytes: int | None = None
    loss: float | None = None
    remark: str = ""


@dataclass
class Case:
    name: str
    workload: str
    ours: Result
    peers: list[Result]

    @property
    def fastest_peer(self) -> Result | None:
        return min(self.peers, key=lambda peer: peer.seconds, default=None)

    @property
    def speed_up(self) -> float | None:
        return self.fastest_peer.seconds / self.ours.seconds if self.fastest_peer else None


class Record:
    """The cases measured so far, saved to `path` if given so that a benchmark can run in parts."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.cases = [
            Case(
                row["name"],
                row["workload"],
                Result(**row["ours"]),
                [Result(**peer) for peer in row["peers"]],
            )
            for row in (json.loads(path.read_text()) if path and path.exists() else [])
        ]

    def add(self, case: Case) -> None:
        self.cases = [
            old for old in self.cases if (old.name, old.workload) != (case.name, case.workload)
        ]
        self.cases.append(case)
        names = [old.name for old in self.cases]
        self.cases.sort(key=lambda old: names.index(old.name))
        if self.path:
            self.path.write_text(json.dumps([asdict(old) for old in self.cases], indent=1))


HEADER = (
    "| Case | Workload | Trainer | Seconds | Speed | Wall s | GPU MiB | Host MiB | Log loss "
    "| Remark |\n" + "|---" * 10 + "|"
)


def cell(value: float | None, form: str, unit: float = 1) -> str:
    return "" if value is None else form.format(value / unit)


def table_rows(case: Case) -> str:
    rows = []
    for result in [case.ours, *case.peers]:
        first = result is case.ours
        cells = [
            case.name if first else "",
            case.workload if first else "",
            result.trainer,
            cell(result.seconds, "{:.3g}"),
            cell(case.speed_up if first else None, "**{:.2f}x**"),
            cell(result.wall_seconds, "{:.1f}"),
            cell(result.gpu_bytes, "{:.0f}", MIB),
            cell(result.host_bytes, "{:.0f}", MIB),
            cell(result.loss, "{:.5f}"),
            result.remark,
        ]
        rows.append("| " + " | ".join(cells) + " |")
    return "\n".join(rows)
