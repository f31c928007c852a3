"""Packs matrices, on the host or a GPU, into pages through pgb_packer."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._arrays import floats, is_read_in_place, is_text, row_batch, slices
from ._calls import Handle, Job, encode
from ._errors import DataError
from ._inputs import Input, Piece, is_sparse
from ._skipping import labelled_slices
from ._tables import is_missing

SLICE_CELLS = 1 << 18
FLOAT_SLICE_CELLS = 1 << 21  # for arrays that at most need copying


def _query_number(query: object) -> int:
    """Maps a query id to 64 bits: an integer to itself, and other text to its FNV-1a hash.

    This must match how the library numbers the query ids that it reads from files.
    """
    if isinstance(query, float) and query.is_integer():
        query = int(query)
    text = (query if isinstance(query, bytes) else str(query).encode()).strip(b" \t")
    if is_missing(query) or not text:
        raise DataError("a qid is missing; give each row its query, or leave the row out")
    if re.fullmatch(rb"0|-?[1-9][0-9]*", text) and -(1 << 63) <= int(text) < 1 << 64:
        return int(text) % (1 << 64)
    number = 0xCBF29CE484222325
    for byte in text:
        number = (number ^ byte) * 0x100000001B3 % (1 << 64)
    return number


def _number_queries(ids: NDArray[Any]) -> NDArray[np.uint64]:
    if ids.dtype.kind in "iu":
        return ids.astype(np.uint64)
    if ids.dtype.kind == "M":
        ids = np.where(np.isnat(ids), "", np.datetime_as_string(ids, unit="auto"))
    starts = np.concatenate([[True], ids[1:] != ids[:-1]])
    numbers = np.array([_query_number(query) for query in ids[starts].tolist()], np.uint64)
    return np.repeat(numbers, np.diff(np.flatnonzero(starts), append=len(ids)))


def _texts(labels: NDArray[Any]) -> list[str]:
    if labels.ndim > 1:
        raise DataError("there are several labels a row, so each must be a number, not a class")
    texts: list[str] = (labels.astype(str) if labels.dtype.kind == "S" else labels).tolist()
    for text in set(texts):
        if not isinstance(text, str) or not text.strip():
            raise DataError(f"a label is {text!r}, and others are text; give each row its class")
    return texts


def find_classes(first: Piece) -> list[str]:
    parts = _split(first, names_classes=True)
    return sorted({text.strip() for part in parts for text in set(_texts(part.arrays["label"]))})


def _number_classes(labels: NDArray[Any], numbers: dict[str, int], source: str) -> NDArray[Any]:
    try:
        return np.array([numbers[text.strip()] for text in _texts(labels)], np.float32)
    except KeyError as unknown:
        raise DataError(
            f"the label {unknown} is not a class of {source}; correct it, or number the classes"
        ) from None


def _split(piece: Piece, names_classes: bool) -> Iterator[Piece]:
    """Splits a piece into ranges of rows that take little memory to convert.

    Of a matrix that is read in place, only the labels and other arrays may need converting.
    """
    if piece.has_unlabelled:
        return labelled_slices(piece)
    if not is_read_in_place(piece.data):
        return slices(iter([piece]), SLICE_CELLS)
    are_floats = all(array.dtype == np.float32 for array in piece.arrays.values())
    is_plain = are_floats and not names_classes and "qid" not in piece.arrays
    width = sum(math.prod(getattr(array, "shape", ())[1:]) for array in piece.arrays.values())
    step = max((FLOAT_SLICE_CELLS if is_plain else SLICE_CELLS) // width // 8, 1) * 8
    return (piece.rows(first, step).fetched() for first in range(0, len(piece), step))


def _as_floats(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Converts NumPy pieces to float32 rows, since a table that began as sparse takes no views."""
    parts = (part for whole in pieces for part in _split(whole, names_classes=False))
    for piece in slices(parts, SLICE_CELLS):
        is_numpy = isinstance(piece.data, np.ndarray)
        yield Piece(floats(piece.data, "the data"), piece.arrays) if is_numpy else piece


def pack_arrays(
    job: Job,
    given: Input,
    path: bytes | None,
    names: Sequence[str] | None,
    like: Handle | None,
    like_classes: list[str] | None,
) -> Handle:
    first = given.first
    assert first is not None
    classes = like_classes or []
    features, is_weighted = first.data.shape[1], "weight" in first.arrays
    with Handle("packer") as handle:
        packer = handle.pointer
        job.call("pgb_packer_create", job.params, features, is_weighted, path, packer)
        if like:
            job.call("pgb_packer_set_like", packer, like.pointer)
        elif is_text(first.arrays["label"]):
            classes = find_classes(first)
        if classes and classes == sorted(classes):
            texts = _api.texts([encode(text) for text in classes])
            job.call("pgb_packer_set_classes", packer, texts, len(texts))
        if names:
            job.call("pgb_packer_set_names", packer, _api.texts([encode(name) for name in names]))

        numbers = {text: number for number, text in enumerate(classes)}
        source = "the training data" if like else "the first batch"
        # A generator may reuse its arrays, but a single matrix outlives this call.
        if given.rows is not None and is_read_in_place(first.data) and not first.has_unlabelled:
            job.call("pgb_packer_read_in_place", packer, given.rows)
        pieces = _as_floats(given.pieces) if is_sparse(first.data) else given.pieces
        for piece in (part for whole in pieces for part in _split(whole, bool(classes))):
            arrays = dict(piece.arrays)
            if classes:
                labels = arrays["label"]
                labels = labels if is_text(labels) else labels.astype(str)
                arrays["label"] = _number_classes(labels, numbers, source)
            if "qid" in arrays:
                arrays["qid"] = _number_queries(arrays["qid"])
            job.call("pgb_packer_push", packer, row_batch(Piece(piece.data, arrays)))

        data = Handle("data")
        job.call("pgb_packer_finish", packer)
        job.call("pgb_packer_data", packer, data.pointer)
        return data
