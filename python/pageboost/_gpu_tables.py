"""Finds the features and labels among the named columns of a table on a GPU.

The library reads such a table as a matrix. Whatever needs its rules for tables, such as categories
that are matched by value, gets a copy of the table on the host, so the model is the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ._errors import UsageError
from ._inputs import Input, Piece, refuse_masked
from ._params import COLUMN_ROLES
from ._tables import record_batch

TABLE_PARAMS = {*COLUMN_ROLES, "categorical", "keep", "spelling", "unseen_categories"}


def to_host(given: Input) -> Input:
    """Returns the same rows as Arrow record batches, or as NumPy matrices if they have no names."""

    def fetch(piece: Piece) -> Piece:
        names = piece.data.names
        if names is None:
            return Piece(piece.data.fetch(), piece.fetched().arrays)
        return Piece(record_batch(piece.data.fetch_columns(), names), piece.arrays)

    return given.map(fetch)


def place_columns(
    given: Input, params: Mapping[str, Any], features: Sequence[str] | None, has_categories: bool
) -> Input:
    """Returns data on a GPU as matrices of features with arrays of labels, or else on the host.

    `features` and `has_categories` describe the training data, if there is any to match.
    """
    first = given.gpu_matrix
    if first is None or (first.names is None and not has_categories):
        return given
    names = first.names or []
    is_plain = all(isinstance(name, str) and name in names for name in given.columns.values())
    if has_categories or not is_plain or TABLE_PARAMS & params.keys():
        return to_host(given)
    roles = given.columns
    features = features or [name for name in names if name not in roles.values()]

    def separate(piece: Piece) -> Piece:
        arrays = dict(piece.arrays)
        for role, name in roles.items():
            if role in arrays:
                raise UsageError(f"{role} is in the batches and beside them; give it once")
            arrays[role] = piece.data.select([name]).fetch_columns()[0]
            refuse_masked(arrays[role], role)
        return Piece(piece.data.select(features), arrays)

    return replace(given.map(separate), columns={})
