"""Applies `skip_unlabelled` to matrices on the host. The library itself applies it to tables."""

import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import slices
from ._calls import log
from ._errors import DataError
from ._inputs import Input, Piece, refuse_masks
from ._params import format_value
from ._tables import is_missing

SLICE_CELLS = 1 << 18


def skips_unlabelled(params: Mapping[str, Any]) -> bool:
    return format_value(params.get("skip_unlabelled")).lower() in ("true", "yes", "1")


def _are_labelled(labels: NDArray[Any]) -> NDArray[np.bool_]:
    values = np.ma.getdata(labels)
    if values.dtype.kind in "OT":
        missing = np.fromiter(map(is_missing, values.flat), bool, values.size).reshape(values.shape)
    else:
        missing = values != values  # NaN and NaT
    missing = missing | np.ma.getmask(labels)
    return np.asarray(~(missing.any(axis=1) if missing.ndim > 1 else missing))


def _labelled_masks(piece: Piece) -> Iterator[NDArray[np.bool_]]:
    labels = piece.arrays["label"]
    for first in range(0, len(labels), SLICE_CELLS):
        yield _are_labelled(labels[first : first + SLICE_CELLS])


def labelled_slices(piece: Piece) -> Iterator[Piece]:
    """Yields the rows that have a label, copying at most a slice at a time."""
    for part in slices(iter([piece]), SLICE_CELLS):
        chosen = np.flatnonzero(_are_labelled(part.arrays["label"]))
        if 0 < len(chosen) < len(part):
            arrays = {role: array[chosen] for role, array in part.arrays.items()}
            part = Piece(part.data[chosen], arrays)
        if len(chosen):
            yield refuse_masks(part)


@contextmanager
def counting_unlabelled(given: Input, may_leave_none: bool = False) -> Iterator[Input]:
    """Yields `given` without the batches that have no label at all, and marks the others that lack
    some. Afterwards, notes how many rows lacked one."""
    skipped = 0

    def mark(pieces: Iterator[Piece]) -> Iterator[Piece]:
        nonlocal skipped
        for piece in pieces:
            labelled = int(sum(map(np.count_nonzero, _labelled_masks(piece))))
            skipped += len(piece) - labelled
            if labelled == len(piece):
                yield refuse_masks(piece)
            elif labelled:
                yield replace(piece, has_unlabelled=True)

    pieces = mark(given.pieces)
    first = next(pieces, None)
    if first is None and not may_leave_none:
        raise DataError("no row has a label, so skip_unlabelled leaves none; check label")
    try:
        yield replace(given, first=first, pieces=itertools.chain([first] if first else [], pieces))
    except DataError as error:
        if skipped and re.search(r"row \d", str(error)):
            error.args = (f"{error} (only rows with a label are counted)",)
        raise
    if skipped:
        log.info("left out %d row%s of the data without a label", skipped, "s" * (skipped > 1))
