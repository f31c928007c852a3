"""Reads records, which are dicts from a feature's name to one value, for prediction.

A few records become rows of floats at once, with their text converted by the library's cell
parser. Any others become a table, so all notes, warnings and errors are those of a table.
"""

import ctypes
import datetime
import difflib
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api, _gpu
from ._calls import Handle, call
from ._errors import DataError
from ._inputs import is_sparse
from ._params import is_list
from ._tables import record_batch

Records = list[dict[Any, Any]]

# How many converted cells an Encoder remembers, over all features.
MAX_CACHED_CELLS = 1 << 14
# Below this, the library spells a whole float as an integer.
MAX_PLAIN_INTEGER = 1e15

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_INTEGERS = {int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])}
_BOOLEANS = {bool, np.bool_}
_FLOATS = {float, np.float64, np.float32}
# The types that NumPy converts to a numeric feature's value as the library does. None becomes NaN.
_NUMBERS = _INTEGERS | _BOOLEANS | _FLOATS | {type(None)}


def _list_name(feature: str) -> str | None:
    """Returns "emb" for "emb_3", which may be an element of a column of lists. Else None."""
    stem, underscore, index = feature.rpartition("_")
    return stem if underscore and index.isdecimal() else None


def _key_of(feature: str, record: dict[Any, Any]) -> str:
    """Returns the key that holds `feature`: its own name, or that of the list that it is in."""
    if feature not in record and (stem := _list_name(feature)) is not None and stem in record:
        return stem
    return feature


def _is_column(value: Any) -> bool:
    return is_list(value) or _gpu.is_array(value)


def _has_columns(data: dict[Any, Any], names: Sequence[str] | None) -> bool:
    if not names or (key := _key_of(names[0], data)) not in data:
        return bool(data) and all(map(_is_column, data.values()))
    if key == names[0] or not is_list(data[key]):
        return _is_column(data[key])
    return any(map(is_list, data[key]))


def as_records(data: Any, names: Sequence[str] | None) -> Records | None:
    """Returns a record or a list of records as a list, and None for any other data.

    `names` are the model's features. A dict whose features are lists is a table of columns.
    """
    records = data if isinstance(data, list) else [data]
    if not records:
        return records if names else None
    # SciPy's DOK matrices are dicts too.
    if not isinstance(first := records[0], dict) or is_sparse(first):
        return None
    if _has_columns(first, names):
        return None
    if not names:
        raise DataError(
            "the model's features have no names, so a record's keys cannot be matched to them; "
            "give an array, or train on a table"
        )
    return records


def _absent_key(name: str, record: dict[str, Any], names: Sequence[str], title: str) -> DataError:
    extras = [key for key in record if key not in names]
    similar = [key for key in extras if key.lower() == name.lower()]
    similar += difflib.get_close_matches(name, extras, 1)
    hint = f" (it has {similar[0]!r})" if similar else ""
    return DataError(f"{title} has no key {name!r}{hint}; add it, as None if the value is missing")


def as_table(records: Records, names: Sequence[str], keeps_extras: bool) -> Any:
    """Returns an Arrow record batch of the features `names`, which every record must have.

    With `keeps_extras`, the first record's other keys are columns too.
    """
    key_of = {name: _key_of(name, records[0] if records else {}) for name in names}
    required = dict.fromkeys(key_of.values())
    checked = []
    for number, record in enumerate(records):
        if not isinstance(record, dict):
            raise DataError(f"records[{number}] is a {type(record).__name__}; give only dicts")
        if not required.keys() <= record.keys():
            # A frame's columns may be numbers, and the features are then named by their text.
            record = {str(key): value for key, value in record.items()}
            for name in (name for name in required if name not in record):
                title = f"records[{number}]" if len(records) > 1 else "the record"
                raise _absent_key(name, record, names, title)
        checked.append(record)
    # A column with only nulls has no type to show that it is of lists, so give its features.
    empty = {key for key in required if all(record[key] is None for record in checked)}
    keys = list(dict.fromkeys(name if key in empty else key for name, key in key_of.items()))
    if keeps_extras and checked:
        keys += [key for key in checked[0] if key not in required]
    columns = ([record.get(key) for record in checked] for key in keys)
    return record_batch(columns, [*map(str, keys)])


class _NeedsTable(Exception):
    """Raised for a value that only the library's reader of tables can convert or report."""


def _cell_text(value: Any, is_categorical: bool) -> str:
    """Returns the text that the library makes of such a value in a table."""
    kind = type(value)
    if isinstance(value, str):
        return value
    if kind in _INTEGERS or kind in _BOOLEANS:
        return str(value)
    if kind in _FLOATS and float(value).is_integer() and abs(value) < MAX_PLAIN_INTEGER:
        return str(int(value))
    if isinstance(value, datetime.date) and not is_categorical:
        return value.isoformat()
    raise _NeedsTable


def _parse(parser: Handle, categorical: frozenset[int], feature: int, value: Any) -> float:
    if value is None or (type(value) in _FLOATS and math.isnan(value)):
        return math.nan
    text, number = _cell_text(value, feature in categorical).encode(), ctypes.c_float()
    read, is_time = _api.library().pgb_cell_parser_read, isinstance(value, datetime.date)
    if not read(parser.pointer, feature, text, len(text), is_time, number):
        raise _NeedsTable
    return number.value


class Encoder:
    """Converts records to the rows of floats that a predictor takes. Threads may share it."""

    def __init__(self, model: Handle, names: Sequence[str]) -> None:
        self._model = model  # must outlive the parser
        self._names = names
        category = _api.library().pgb_model_category_name
        self._categorical = frozenset(
            index for index in range(len(names)) if category(model.pointer, index, 0) is not None
        )
        # The features that each key may hold as a list, unless some elements were dropped.
        elements: dict[str, list[str]] = {}
        for name in names:
            if (stem := _list_name(name)) is not None:
                elements.setdefault(stem, []).append(name)
        self._lists = {
            stem: found
            for stem, found in elements.items()
            if stem not in names and found == [f"{stem}_{i}" for i in range(len(found))]
        }
        parser = Handle("cell_parser")
        call("pgb_cell_parser_create", model.pointer, parser.pointer)
        self._parse = functools.partial(_parse, parser, self._categorical)
        self._parse_cached = functools.lru_cache(MAX_CACHED_CELLS, typed=True)(self._parse)

    def _row(self, record: dict[Any, Any]) -> list[Any]:
        # Subscripting a defaultdict would invent a value for a misspelt key.
        if type(record) is not dict:
            record = dict(record.items())
        for stem, elements in self._lists.items():
            if stem in record and elements[0] not in record:
                values = record[stem].tolist() if type(record[stem]) is np.ndarray else record[stem]
                if type(values) is not list or not _NUMBERS.issuperset(map(type, values)):
                    raise _NeedsTable
                record = record | dict(zip(elements, values, strict=True))
        row = [record[name] for name in self._names]
        for index in self._categorical:
            row[index] = self._parse_cached(index, row[index])
        if not _NUMBERS.issuperset(map(type, row)):
            for index, value in enumerate(row):
                if type(value) not in _NUMBERS:
                    row[index] = self._parse(index, value)
        return row

    def encode(self, records: Records) -> NDArray[np.float32] | None:
        """Returns a row for each record, or None if the records must be read as a table."""
        try:
            values = np.array([self._row(record) for record in records], np.float64)
        except (_NeedsTable, KeyError, AttributeError, TypeError, ValueError, OverflowError):
            return None
        return None if (np.abs(values) > _MAX_FLOAT32).any() else values.astype(np.float32)
