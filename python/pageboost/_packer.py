"""Packs matrices through pgb_packer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._arrays import is_text, row_batch, slices
from ._calls import Handle, Job, encode
from ._errors import DataError
from ._inputs import Input, Piece

SLICE_CELLS = 1 << 18


class Queries:
    """Numbers runs of equal ids, of any type, across batches."""

    # As many as the library remembers of a file's.
    REMEMBERED = 1 << 15

    def __init__(self) -> None:
        self._count = 0
        self._last: object = None
        self._ended: set[object] = set()

    def number(self, ids: NDArray[Any]) -> NDArray[np.uint64]:
        starts = np.concatenate([[ids[0] != self._last], ids[1:] != ids[:-1]])
        for query in ids[starts].tolist():
            if query is None or query != query:
                raise DataError("a qid is missing; give each row its query, or leave the row out")
            if query in self._ended:
                raise DataError(f"query {query!r} comes back after others; sort the rows by qid")
            if len(self._ended) < self.REMEMBERED:
                self._ended.add(query)
        numbers = np.cumsum(starts, dtype=np.uint64) + np.uint64(self._count)
        self._count, self._last = int(numbers[-1]), ids[-1]
        return numbers


def _texts(labels: NDArray[Any]) -> list[str]:
    texts: list[str] = (labels.astype(str) if labels.dtype.kind == "S" else labels).tolist()
    for text in set(texts):
        if not isinstance(text, str) or not text.strip():
            raise DataError(f"a label is {text!r}, and others are text; give each row its class")
    return texts


def find_classes(first: Piece) -> list[str]:
    parts = slices(iter([first]), SLICE_CELLS)
    return sorted({text.strip() for part in parts for text in set(_texts(part.arrays["label"]))})


def _number_classes(labels: NDArray[Any], numbers: dict[str, int], source: str) -> NDArray[Any]:
    try:
        return np.array([numbers[text.strip()] for text in _texts(labels)], np.float32)
    except KeyError as stranger:
        raise DataError(
            f"the label {stranger} is not a class of {source}; correct it, or number the classes"
        ) from None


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
        queries = Queries()
        for piece in slices(given.pieces, SLICE_CELLS):
            arrays = dict(piece.arrays)
            if classes:
                labels = arrays["label"]
                labels = labels if is_text(labels) else labels.astype(str)
                arrays["label"] = _number_classes(labels, numbers, source)
            if "qid" in arrays:
                arrays["qid"] = queries.number(arrays["qid"])
            job.call("pgb_packer_push", packer, row_batch(Piece(piece.data, arrays)))

        data = Handle("data")
        job.call("pgb_packer_finish", packer)
        job.call("pgb_packer_data", packer, data.pointer)
        return data
