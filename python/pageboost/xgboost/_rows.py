"""The rows of a DMatrix: one matrix in memory, or a DataIter's batches, which are not kept."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _gpu
from .._errors import DataError, UsageError
from .._inputs import is_sparse
from ._categories import Categories, recode
from ._features import Borrowed, Features, read_features, read_numbers

_FOR_ALL_ROWS = ("feature_names", "feature_types", "feature_weights")


class DataIter(ABC):
    """The base class for data that comes in batches. Define `next` and `reset`.

    The batches are read when the DMatrix is made, and again to bin or to predict them. So the
    iterator must give the same rows for as long as the DMatrix is used.

    Args:
        cache_prefix: If it has a folder, that is the default for `scratch`.
    """

    cache_prefix: str | None = None

    def __init__(
        self,
        cache_prefix: str | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix, self.on_host = cache_prefix, on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abstractmethod
    def reset(self) -> None:
        """Goes back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Calls `input_data(data=..., label=...)` and returns True, or at the end returns False.

        `input_data` takes the arrays, names and types that DMatrix does, as keywords.
        """


def read_rows(
    data: Any, missing: float | None, enable_categorical: bool, wanted: Categories
) -> Features:
    """Reads one matrix or table. Its categories get the codes of `wanted`, if there are any."""
    features = read_features(data, missing, enable_categorical)
    stored = features.values.data if is_sparse(features.values) else features.values
    if isinstance(stored, np.ndarray) and stored.size and stored.dtype.kind == "f":
        ends = np.fmin.reduce(stored, axis=None), np.fmax.reduce(stored, axis=None)
        if np.isinf(ends).any():
            raise DataError(
                "Input data contains `inf` or a value too large for 32 bits; replace it, or give "
                "it as missing"
            )
    if wanted.empty():
        return features
    types = features.types or ["c" if levels else "q" for levels in wanted.levels]
    values = recode(features.values, features.categories, wanted)
    return Features(values, features.names, types, Categories(wanted.levels))


class IteratedRows:
    """Reads a DataIter's batches each time that it is iterated over, and yields their matrices."""

    shape = (0, 0)

    def __init__(
        self, source: DataIter, missing: float | None, enable_categorical: bool, wanted: Categories
    ) -> None:
        self._source, self._missing = source, missing
        self._enable_categorical, self._categories = enable_categorical, wanted
        folder = os.path.dirname(source.cache_prefix or "")
        self.scratch = os.path.abspath(folder) if os.path.isdir(folder) else None

    def _batches(self) -> Iterator[tuple[Features, dict[str, Any]]]:
        received: list[tuple[Any, dict[str, Any]]] = []

        def input_data(*arguments: Any, data: Any = None, **fields: Any) -> None:
            if arguments:
                raise TypeError("Keyword arguments only: call input_data(data=..., label=...)")
            received.append((data, {k: v for k, v in fields.items() if v is not None}))

        self._source.reset()
        while self._source.next(input_data):
            if len(received) != 1:
                raise UsageError("next must call input_data once each time that it returns True")
            data, fields = received.pop()
            if isinstance(fields.get("feature_types"), Categories):
                self._categories = fields.pop("feature_types")
            rows = read_rows(
                Borrowed(data), self._missing, self._enable_categorical, self._categories
            )
            self._categories = rows.categories
            yield rows, fields
        if received:
            raise UsageError(
                "next gave a batch and did not return True; return False only after it"
            )
        self._source.reset()

    def scan(self) -> tuple[Features, dict[str, Any]]:
        """Reads all the batches, and returns these rows with their labels and other fields."""
        first: Features | None = None
        parts: dict[str, list[Any]] = {}
        shared: dict[str, Any] = {}
        for features, fields in self._batches():
            shared |= {name: fields.pop(name) for name in _FOR_ALL_ROWS if name in fields}
            rows, columns = features.values.shape
            if first is None:
                first, parts = replace(features, values=self), {name: [] for name in fields}
            elif (columns, features.names) != (self.shape[1], first.names):
                raise DataError("a batch has other columns than the first; give all the same")
            for name in fields.keys() ^ parts.keys():
                raise DataError(f"only some batches have {name}; give it in all, or in none")
            for name, values in fields.items():
                is_id = name in ("qid", "group")
                array = np.array(_gpu.on_host(values)) if is_id else read_numbers(values, name)
                parts[name].append(array)
            self.shape = self.shape[0] + rows, columns
        if first is None:
            raise DataError("the DataIter gave no rows; it must have at least 1 batch")
        return first, {name: np.concatenate(arrays) for name, arrays in parts.items()} | shared

    def __iter__(self) -> Iterator[Any]:
        rows = 0
        for features, _ in self._batches():
            if (rows := rows + features.values.shape[0]) > self.shape[0]:
                break
            yield features.values
        if rows != self.shape[0]:
            raise DataError(
                f"the DataIter no longer gives its {self.shape[0]} rows; it is read again to train "
                "and to predict, so make reset go back to the same first batch"
            )
