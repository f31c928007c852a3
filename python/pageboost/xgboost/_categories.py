"""The categories behind a table's codes, which a model stores so that other tables match them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import DataError, UsageError
from .._pyarrow import import_pyarrow

_TEXT_FIELDS = {"offsets": "int32", "values": "int8", "utf8_bytes": "uint8"}
# The numbers by which a model's file names the type of a feature's integer categories.
_INTEGER_TYPES = dict(
    enumerate(("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"), start=9)
)


@dataclass(frozen=True)
class Levels:
    """One feature's categories, in the order of their codes. `kind` is Arrow's name of the type."""

    values: tuple[Any, ...]
    kind: str

    @staticmethod
    def from_arrow(dictionary: Any, column: str) -> "Levels":
        kind = str(dictionary.type)
        if kind in _INTEGER_TYPES.values():
            return Levels(tuple(dictionary.to_pylist()), kind)
        if kind in ("string", "large_string", "string_view") or not len(dictionary):
            return Levels(tuple(dictionary.to_pylist()), "string")
        raise DataError(
            f"the categories of column {column!r} are {kind}, and a model stores only text and "
            "integers; convert them to one of those"
        )

    @staticmethod
    def from_json(entry: dict[str, Any]) -> "Levels | None":
        if "offsets" not in entry:
            return Levels(tuple(entry["values"]), _INTEGER_TYPES[entry["type"]])
        text = bytes(byte % 256 for byte in entry.get("utf8_bytes", entry.get("values", ())))
        try:
            names = [text[a:b].decode() for a, b in itertools.pairwise(entry["offsets"])]
        except UnicodeError:
            raise DataError(
                "the model's categories are not valid text, as when XGBoost 3.2 saves any that are "
                "not ASCII; train it again"
            ) from None
        return Levels(tuple(names), "string") if names else None

    def to_json(self) -> dict[str, Any]:
        if self.kind != "string":
            number = next(key for key, kind in _INTEGER_TYPES.items() if kind == self.kind)
            return {"type": number, "values": np.array(self.values, self.kind)}
        texts = [name.encode() for name in self.values]
        text = np.frombuffer(b"".join(texts), np.uint8)
        offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        # XGBoost before 3.5 reads `values`.
        return {"offsets": offsets, "values": text.view(np.int8), "utf8_bytes": text}


@dataclass(frozen=True)
class Categories:
    """The categories of a DMatrix or a Booster.

    Give it to another DMatrix as `feature_types`, and that one gets the same codes.
    """

    levels: tuple[Levels | None, ...] = ()
    _arrow_names: tuple[str, ...] | None = None

    def empty(self) -> bool:
        """Whether no feature has named categories."""
        return not any(self.levels)

    def to_arrow(self) -> list[tuple[str, Any]]:
        """Returns each feature's name with a PyArrow array of its categories, or with None."""
        pa = import_pyarrow()
        if self._arrow_names is None:
            raise UsageError("to_arrow needs get_categories(export_to_arrow=True)")
        return [
            (name, levels and pa.array(levels.values, levels.kind))
            for name, levels in itertools.zip_longest(self._arrow_names, self.levels)
        ]

    def exported(self, names: Sequence[str] | None, features: int) -> "Categories":
        """Returns a copy whose `to_arrow` works."""
        return replace(self, _arrow_names=tuple(names or map(str, range(features))))

    @staticmethod
    def from_json(cats: dict[str, Any]) -> "Categories":
        return Categories(tuple(map(Levels.from_json, cats.get("enc", ()))))

    def to_json(self) -> dict[str, Any]:
        none = {key: np.zeros(0, kind) for key, kind in _TEXT_FIELDS.items()}
        entries = () if self.empty() else self.levels
        values = [levels.values if levels else () for levels in entries]
        order = [code for each in values for code in sorted(range(len(each)), key=each.__getitem__)]
        return {
            "enc": [levels.to_json() if levels else none for levels in entries],
            "feature_segments": np.cumsum([0, *map(len, values)] if values else [], dtype=np.int32),
            "sorted_idx": np.array(order, np.int32),
        }


def _check_kinds(
    feature: int, given: Levels | None, wanted: Levels | None
) -> tuple[Levels, Levels]:
    if given is None or wanted is None:
        raise DataError(
            "The data type doesn't match the training data's: feature "
            f"{feature} has categories in only one of them; give it the same type in both"
        )
    if given.values and (given.kind == "string") != (wanted.kind == "string"):
        raise DataError(
            "The category index type must match between the training and test set: feature "
            f"{feature} has {given.kind} categories here, and {wanted.kind} there; convert them"
        )
    return given, wanted


def recode(values: Any, given: Categories, wanted: Categories) -> Any:
    """Returns a matrix of codes for the `given` categories as one for the `wanted` ones.

    If either has no names, the codes are taken as they are.
    """
    if given.empty() or wanted.empty() or given.levels == wanted.levels:
        return values
    values = values.copy(order="K")
    for feature, (old, new) in enumerate(zip(given.levels, wanted.levels, strict=False)):
        if old == new:
            continue
        old, new = _check_kinds(feature, old, new)
        codes = {name: code for code, name in enumerate(new.values)}
        table = np.array([codes.get(name, -1) for name in old.values], np.float32)
        column = values[:, feature]
        present = ~np.isnan(column)
        found = column[present].astype(np.intp)
        for code in found[table[found] < 0][:1]:
            raise DataError(
                f"Found a category not in the training set: {old.values[code]!r} in feature "
                f"{feature}; make it missing, as cat.set_categories with the training set's does"
            )
        column[present] = table[found]
    return values
