"""The progress bar of packing and training, for a terminal or a notebook."""

import contextlib
import math
import os
import sys
import threading
import time
from typing import TextIO

from . import _api

_BAR_CELLS = 20
_DEFAULT_DELAY_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
# Where MPI's launchers put a process's rank.
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK")

_is_wanted = True


def set_progress(enabled: bool) -> None:
    """Turns the progress bar off, or on again, for the jobs that start afterwards.

    The bar shows only in a terminal or a notebook, and once a job has lasted a second.
    """
    global _is_wanted
    _is_wanted = bool(enabled)


def _is_worker() -> bool:
    """Whether this is one of several threads or processes, whose bars would overwrite another's."""
    multiprocessing = sys.modules.get("multiprocessing")
    return (
        threading.current_thread() is not threading.main_thread()
        or (multiprocessing is not None and multiprocessing.current_process().name != "MainProcess")
        or any(os.environ.get(name, "0") != "0" for name in _RANK_VARIABLES)
    )


def _find_stream() -> TextIO | None:
    if not _is_wanted or _is_worker():
        return None
    if type(sys.stdout).__module__.startswith("ipykernel."):
        # A notebook colours standard error as a failure, and shows it apart from what is printed.
        return sys.stdout
    with contextlib.suppress(AttributeError, ValueError):  # there is no stream, or it is closed
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            return sys.stderr
    return None


def _delay_seconds() -> float:
    try:
        return float(os.environ["PAGEBOOST_PROGRESS_DELAY"])
    except (KeyError, ValueError):
        return _DEFAULT_DELAY_SECONDS


def _usable_columns(stream: TextIO) -> int:
    """Returns the longest line that does not wrap. A wrapped line cannot be redrawn."""
    try:
        return (os.get_terminal_size(stream.fileno()).columns or 80) - 1
    except (AttributeError, OSError, ValueError):
        return 99


def _amount_text(amount: float) -> str:
    """Returns a count or a rate to three digits, such as "12.5M"."""
    for prefix in ("", "k", "M", "G"):
        if amount < 999.5:
            return f"{amount:.3g}{prefix}"
        amount /= 1000
    return f"{amount:.3g}T"


def _duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 100 * 60 else f"{seconds / 3600:.1f} h"


class Bar:
    """One job's bar. It is redrawn in place, so call `erase` before printing anything else."""

    def __init__(self) -> None:
        self._stream = _find_stream()
        self._next_draw = time.monotonic() + _delay_seconds()
        self._width = 0  # of the line on the screen
        self._step = ""
        self._count = 0
        self._first = (0.0, 0, 0.0)  # the time, count and fraction of the step's first report

    @property
    def is_enabled(self) -> bool:
        return self._stream is not None

    def show_packing(self, progress: _api.PackProgress) -> None:
        if progress.is_finished:
            self.erase()
            self._step = ""
        elif self._advance(_api.text(progress.step), progress.rows, progress.fraction):
            self._draw(progress.fraction, f"{_amount_text(progress.rows)} rows", "rows")

    def show_training(self, rounds_done: int, rounds: int, scores: str) -> None:
        if self._advance("training", rounds_done, rounds_done / rounds):
            self._draw(rounds_done / rounds, f"{rounds_done}/{rounds}", "rounds", scores)

    def erase(self) -> None:
        if self._width:
            self._write(f"\r{'':{self._width}}\r")
            self._width = 0

    def _advance(self, step: str, count: int, fraction: float) -> bool:
        """Records a report, and returns whether to redraw. A lower count starts the step again."""
        now = time.monotonic()
        if step != self._step or count < self._count:
            self._step, self._first = step, (now, count, max(fraction, 0))
        self._count = count
        return now >= self._next_draw

    def _draw(self, fraction: float, done: str, unit: str, scores: str = "") -> None:
        if not self._stream:
            return
        now = time.monotonic()
        started, first_count, first_fraction = self._first
        line = self._step
        if fraction >= 0:
            line += f" [{'#' * int(min(fraction, 1) * _BAR_CELLS):-<{_BAR_CELLS}}]"
        line += f" {done}"
        if self._count > first_count and now > started:
            line += f"  {_amount_text((self._count - first_count) / (now - started))} {unit}/s"
        if first_fraction < fraction < 1:
            left = (now - started) * (1 - fraction) / (fraction - first_fraction)
            line += f"  {_duration_text(left)} left"
        # Spaces cover the last line, as a notebook has no code for erasing one.
        line = f"{line + scores:{self._width}}"[: _usable_columns(self._stream)]
        self._width, self._next_draw = len(line), now + _REDRAW_SECONDS
        self._write(f"\r{line}")

    def _write(self, text: str) -> None:
        assert self._stream
        with contextlib.suppress(OSError, ValueError):  # a closed terminal must not end the job
            self._stream.write(text)
            self._stream.flush()
