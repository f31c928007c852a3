"""Checks for tables that the library would accept, but would read differently than intended."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import DataError
from ._inputs import Input, Piece
from ._params import COLUMN_ROLES
from ._pyarrow import import_pyarrow
from ._sources import join, unlisted_columns
from ._tables import MIXED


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


def check_numeric_columns(given: Input, params: Mapping[str, Any]) -> Input:
    """Refuses training columns whose numbers would silently be treated as categories.

    The first batch's types decide which features are categorical. A column of mixed objects is
    refused at once, and an all-null column when a later batch has numbers in it.
    """
    pa = import_pyarrow()
    assert given.first is not None
    first = join(given.first)
    used = sorted(unlisted_columns(first.schema, params, "categorical", "drop", "id"))
    if mixed := [
        first.field(i).name or i for i in used if MIXED in (first.field(i).metadata or ())
    ]:
        names = ", ".join(map(repr, mixed))
        subject = f"columns {names} hold" if len(mixed) > 1 else f"column {names} holds"
        raise DataError(
            f"{subject} objects of several types, such as numbers and text; give a column one "
            "type, or name it in categorical or drop"
        )
    untyped = [index for index in used if pa.types.is_null(first.field(index).type)]

    def check(piece: Piece) -> Piece:
        for index in untyped:
            name = first.field(index).name
            schema = join(piece).schema
            field = schema.field(name if schema.names.count(name) == 1 else index)
            if pa.types.is_floating(field.type) or pa.types.is_integer(field.type):
                raise DataError(
                    f"column {name or index!r} has neither values nor a type in its first rows, "
                    "and numbers later; convert it to float, or name it in categorical"
                )
        return piece

    return dataclasses.replace(given, pieces=map(check, given.pieces))
