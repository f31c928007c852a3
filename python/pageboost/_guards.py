"""Refuses tables that the library would read without complaint, but not as the user meant."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import DataError
from ._inputs import Input, Piece
from ._params import COLUMN_ROLES
from ._sources import join, unlisted
from ._tables import MIXED


def check_width(given: Input, features: int, params: Mapping[str, Any]) -> None:
    """For features without names. The library would take a spare column for training's label."""
    assert given.first is not None
    columns = len(unlisted(join(given.first).schema, params, *COLUMN_ROLES))
    if columns != features:
        raise DataError(
            f"the table has {columns} columns for {features} features, which had no names in "
            "training; give just those, in their order, or name the others with label and drop"
        )


def keep_ids_exact(given: Input, numeric: Iterable[str]) -> Input:
    """For a table that is read as the training data was, whose `numeric` columns held numbers.

    Any other may hold categories or query ids, which would merge if they became floats.
    """
    return dataclasses.replace(given, numeric=frozenset(numeric))


def keep_numbers_numeric(given: Input, params: Mapping[str, Any]) -> Input:
    """For training, where the first batch's types decide which features are categorical."""
    import pyarrow as pa

    assert given.first is not None
    first = join(given.first)
    used = sorted(unlisted(first.schema, params, "categorical", "drop", "id"))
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
