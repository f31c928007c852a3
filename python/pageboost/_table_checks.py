"""Checks for tables that the library would accept, but would read differently than intended."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import DataError
from ._inputs import Input, Piece
from ._params import COLUMN_ROLES
from ._sources import has_fixed_type, in_order, join, unlisted_columns
from ._tables import MIXED, has_values


def check_width(given: Input, features: int, params: Mapping[str, Any]) -> None:
    """Checks that a table has exactly `features` feature columns, when features have no names.

    The library would otherwise assume that an extra column is the training data's label.
    """
    assert given.first is not None
    columns = len(unlisted_columns(join(given.first).schema, params, *COLUMN_ROLES))
    if columns != features:
        raise DataError(
            f"the table has {columns} columns for {features} features, which had no names in "
            "training; give just those, in their order, or name the others with label and drop"
        )


def keep_ids_exact(given: Input, numeric: Iterable[str]) -> Input:
    """Marks the `numeric` columns as the only ones whose integers may be converted to floats.

    The other columns may hold categories or query ids, and rounding would merge distinct values.
    """
    return dataclasses.replace(given, numeric=frozenset(numeric))


def _refuse_mixed(fields: Mapping[int, Any]) -> None:
    if mixed := [it.name or index for index, it in fields.items() if MIXED in (it.metadata or ())]:
        names = ", ".join(map(repr, mixed))
        subject = f"columns {names} hold" if len(mixed) > 1 else f"column {names} holds"
        raise DataError(
            f"{subject} objects of several types, such as numbers and text; give a column one "
            "type, or name it in categorical or drop"
        )


def check_numeric_columns(given: Input, params: Mapping[str, Any]) -> Input:
    """Refuses training columns of mixed objects, whose numbers would silently be categories.

    A column's first values decide its type, so one that starts without any is checked later too.
    """
    assert given.first is not None
    first = join(given.first)
    used = sorted(unlisted_columns(first.schema, params, "categorical", "drop", "id"))
    _refuse_mixed({index: first.field(index) for index in used})
    varying = [index for index in used if not has_fixed_type(given, first.field(index))]
    empty = [index for index in varying if not has_values(first.column(index))]
    names = first.schema.names

    def check(piece: Piece) -> Piece:
        batch = in_order(join(piece), names)
        _refuse_mixed({index: batch.field(index) for index in empty})
        return piece

    return dataclasses.replace(given, pieces=map(check, given.pieces)) if empty else given
