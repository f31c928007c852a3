"""Builds the table of ids and predictions that `predict` returns when it is given `id`.

Its names and types are those of the Parquet file that the command line writes.
"""

import ctypes
import itertools
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._calls import message_text
from ._errors import DataError, warn
from ._model import Model
from ._params import by_name, format_value, is_list
from ._pyarrow import import_pyarrow
from ._tables import known_rows

# PyArrow's names for the format strings of Arrow's C data interface that have no parameters.
_TYPES = {
    **dict(zip("cslCSL", ("int8", "int16", "int64", "uint8", "uint16", "uint64"), strict=True)),
    **{"i": "int32", "I": "uint32", "e": "float16", "f": "float32", "g": "float64", "b": "bool"},
    **{"u": "string", "U": "large_string", "vu": "string_view", "tdD": "date32", "tdm": "date64"},
    **{"z": "binary", "Z": "large_binary", "vz": "binary_view"},
}
_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
_UUID = "w:16"
# The format of a column of CSV or a partition key, and that of a column with only nulls.
_UNTYPED = ("", "n")


def _arrow_type(spelled: str) -> Any:
    """Returns the type of a format string, or string if Arrow cannot cast text to that type."""
    pa = import_pyarrow()
    if spelled.startswith("ts"):
        return pa.timestamp(_UNITS[spelled[2]], spelled[4:] or None)
    if digits := re.match(r"d:(\d+),(\d+)(,256)?", spelled):
        return (pa.decimal256 if digits[3] else pa.decimal128)(int(digits[1]), int(digits[2]))
    return pa.type_for_alias(_TYPES.get(spelled, "string"))


def _family(spelled: str) -> str:
    """Formats of one family can share a column."""
    if spelled in (*_UNTYPED, "u", "U", "vu"):
        return "text"
    return "integer" if spelled in tuple("cCsSiIlL") else spelled


def _copy_cells(column: _api.IdColumn, rows: int) -> Any:
    pa = import_pyarrow()
    offsets = np.ctypeslib.as_array(column.offsets, (rows + 1,))
    start = (ctypes.cast(column.text, ctypes.c_void_p).value or 0) + int(offsets[0])
    validity = np.packbits(np.ctypeslib.as_array(column.nulls, (rows,)) == 0, bitorder="little")
    buffers = validity, offsets - offsets[0], ctypes.string_at(start, int(offsets[-1] - offsets[0]))
    return pa.Array.from_buffers(pa.large_binary(), rows, [*map(pa.py_buffer, buffers)])


def _integers_or_texts(texts: Any) -> Any:
    """Returns int64 if each cell is empty or is how such an integer prints, so 007 stays text."""
    pa = import_pyarrow()
    import pyarrow.compute as pc

    filled = pc.if_else(pc.equal(texts, ""), None, texts)
    try:
        integers = filled.cast(pa.int64())
    except pa.ArrowInvalid:
        return texts
    return integers if pc.all(pc.equal(integers.cast(texts.type), filled)).as_py() else texts


def _restore(cells: Any, spelled: str) -> Any:
    """Converts a column's cells from text to the type of the format string `spelled`."""
    pa = import_pyarrow()
    if spelled in ("z", "Z", "vz"):
        return cells.cast(_arrow_type(spelled))
    texts = cells.cast(pa.string())
    if spelled == _UUID:
        values = [text and uuid.UUID(text).bytes for text in texts.to_pylist()]
        return pa.array(values, pa.binary(16)).cast(getattr(pa, "uuid", lambda: pa.binary(16))())
    return _integers_or_texts(texts) if spelled in _UNTYPED else texts.cast(_arrow_type(spelled))


class Ids:
    """Collects the id columns of the library's batches of predictions."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._formats: list[str] = []
        self._chunks: list[list[Any]] = []

    def add(self, batch: _api.PredictionBatch) -> None:
        for index, column in enumerate(batch.ids[: batch.id_count]):
            spelled = column.arrow_format.decode()
            if index == len(self._names):
                self._names.append(_api.text(column.name))
                self._formats.append(spelled)
                self._chunks.append([])
            first = self._formats[index]
            if first == "n":
                self._formats[index] = spelled
            elif spelled != "n" and _family(spelled) != _family(first):
                raise DataError(
                    f"the id {self._names[index]!r} is {_arrow_type(spelled)} in "
                    f"{message_text(batch.source)}, and {_arrow_type(first)} before it; give it "
                    "one type"
                )
            if batch.rows:
                self._chunks[index].append(_copy_cells(column, batch.rows))

    def columns(self) -> dict[str, Any]:
        pa = import_pyarrow()
        columns = {}
        for name, spelled, chunks in zip(self._names, self._formats, self._chunks, strict=True):
            try:
                columns[name] = _restore(pa.chunked_array(chunks, pa.large_binary()), spelled)
            except pa.ArrowException as error:
                raise DataError(
                    f"the id {name!r} cannot be {_arrow_type(spelled)} ({error}); give it one "
                    "type, and save text as UTF-8"
                ) from None
        return columns


def _shortest(numbers: str) -> list[str]:
    """Respells a list of fractions, such as "[0.10,5E-1]", as the library prints them."""
    return [np.format_float_positional(float(text)) for text in re.findall(r"[\d.eE-]+", numbers)]


def _output_names(model: Model) -> tuple[str, list[str]]:
    """Returns what a model's outputs are as a prefix, such as "class_", and the name of each."""
    if model.info.objective in (b"reg:quantileerror", b"reg:expectileerror"):
        kind = model.info.objective.removeprefix(b"reg:").removesuffix(b"error")
        alphas = re.findall(rb'"%b_alpha": ?"([^"]*)"' % kind, model.to_bytes())[-1]
        return f"{kind.decode()}_", _shortest(alphas.decode())
    if model.info.targets > 1:
        return "", model.target_names
    if model.info.objective == b"reg:normal":
        return "", ["mean", "log_variance"]
    return "class_", model.class_names or [*map(str, range(model.info.outputs))]


def _usual_names(model: Model, params: Mapping[str, Any], width: int) -> list[str]:
    output = params["output"]
    if output == "leaf":
        first_round = int(float(format_value(params.get("iteration_range", 0)).split(",")[0]))
        first = first_round * model.round_trees
        return [f"tree_{first + index}" for index in range(width)]
    if width == 1:
        return ["prediction" if output == "value" else output]
    kind, outputs = _output_names(model) if model.info.outputs > 1 else ("", [])
    features = model.feature_names or [f"f{i}" for i in range(model.features)]
    if output == "shap":
        parts = [*features, "bias"]
    elif output == "interactions":
        partners = [f"({name})" if name == "bias" or "&" in name else name for name in features]
        parts = [" & ".join(pair) for pair in itertools.product([*partners, "bias"], repeat=2)]
    elif output == "distribution":
        quantiles = format_value(params.get("quantiles", by_name()["quantiles"].default))
        parts = ["mean", "std", *(f"quantile_{text}" for text in _shortest(quantiles))]
    else:
        return [("margin_" if output == "margin" else kind) + name for name in outputs]
    return [f"{kind}{name}:{part}" for name in outputs for part in parts] or parts


def _unused_names(names: list[str], ids: Sequence[str], is_shap: bool) -> list[str]:
    """Adds a prefix to each name that is also that of an id or of the SHAP bias."""
    prefix = "shap_" if is_shap else "predicted_"
    while any(name.startswith(prefix) for name in (*ids, *names)):
        prefix += "_"
    taken, renamed = set(ids), []
    for name in reversed(names):
        if name in taken:
            warn(f"another column is called {name!r}, so these predictions are {prefix + name!r}")
        renamed.append(prefix + name if name in taken else name)
        taken.add(name)
    return renamed[::-1]


def column_names(
    model: Model, params: Mapping[str, Any], width: int, ids: Sequence[str] = ()
) -> list[str]:
    """Returns the names of `width` columns of predictions, which follow the columns `ids`."""
    is_shap = params["output"] in ("shap", "interactions")
    return _unused_names(_usual_names(model, params, width), ids, is_shap)


def empty_ids(data: Any, listed: Any) -> dict[str, Any]:
    """Returns the id columns of data without rows, which the library is not given.

    Their type is null, unless `data` is a table in memory.
    """
    pa = import_pyarrow()
    table = pa.table(data if known_rows(data) == 0 else {})
    if not is_list(listed):
        listed = [listed] if listed in table.column_names else str(listed).split(",")
    names = map(str, listed)
    return {name: table[name] if name in table.column_names else pa.nulls(0) for name in names}


def make_table(
    model: Model, columns: dict[str, Any], results: NDArray[Any], params: Mapping[str, Any]
) -> Any:
    """Returns a PyArrow table of the id `columns` and the array of predictions."""
    pa = import_pyarrow()
    width = int(np.prod(results.shape[1:]))
    names = column_names(model, params, width, list(columns))
    return pa.table(columns | dict(zip(names, results.reshape(len(results), width).T, strict=True)))
