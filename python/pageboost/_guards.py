"""Refuses tables that the library would read without complaint, but not as the user meant."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ._calls import log
from ._errors import DataError
from ._inputs import Input, Piece
from ._params import COLUMN_ROLES
from ._sources import join, unlisted
from ._tables import MIXED

# A column of text is probably one of numbers if this share of its first values are.
PROBED_ROWS = 256
NUMERIC_SHARE = 0.9


def check_width(given: Input, features: int, params: Mapping[str, Any]) -> None:
    """For features without names. The library would take a spare column for training's label."""
    assert given.first is not None
    columns = len(unlisted(join(given.first).schema, params, *COLUMN_ROLES))
    if columns != features:
        raise DataError(
            f"the table has {columns} columns for {features} features, which had no names in "
            "training; give just those, in their order, or name the others with label and drop"
        )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _warn_of_stray_word(name: str, column: Any) -> None:
    """pandas reads a whole column as text for one word. Digits alone may well be codes."""
    texts = [text for text in column[:PROBED_ROWS].to_pylist() if text]
    words = [text for text in texts if not _is_number(text)]
    is_codes = not words and not any("." in text for text in texts)
    if not is_codes and len(words) <= (1 - NUMERIC_SHARE) * len(texts):
        log.warning(
            "column %r is text, and so categories, though it looks like numbers%s; convert it, or "
            "name it in categorical",
            name,
            f" but for {words[0]!r}" if words else "",
        )


def keep_numbers_numeric(given: Input, params: Mapping[str, Any]) -> Input:
    """For training, where the first batch's types decide which features are categorical."""
    import pyarrow as pa

    assert given.first is not None
    first = join(given.first)
    untyped = []
    for index in sorted(unlisted(first.schema, params, "categorical", "drop", "id")):
        field = first.field(index)
        if MIXED in (field.metadata or ()):
            raise DataError(
                f"column {field.name or index!r} holds objects of several types, such as numbers "
                "and text; give it one type, or name it in categorical or drop"
            )
        if pa.types.is_null(field.type):
            untyped.append(index)
    for index in sorted(unlisted(first.schema, params, "categorical", *COLUMN_ROLES)):
        if first.field(index).type in (pa.string(), pa.large_string(), pa.string_view()):
            _warn_of_stray_word(first.field(index).name or str(index), first.column(index))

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
