"""Converts the forms in which a caller can give a model to a path or to JSON bytes."""

import math
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, Protocol, Union

from ._errors import UsageError
from ._storage import Options, is_file, local_path, read_bytes

if TYPE_CHECKING:
    from ._booster import Booster

Path = str | os.PathLike[str]


class XGBoostBooster(Protocol):
    def save_raw(self, raw_format: str) -> bytearray: ...


class Estimator(Protocol):
    def get_booster(self) -> Any: ...


ModelSource = Union["Booster", XGBoostBooster, Estimator, Path, IO[Any], bytes, bytearray]


def _is_xgboosts(booster: Any) -> bool:
    return hasattr(booster, "set_attr")


def _booster_of(estimator: Any) -> Any:
    """Returns an estimator's booster. For XGBoost's, returns a copy with two added attributes.

    They record what XGBoost keeps only in the estimator: that prediction stops at the best round,
    and the value of `missing`.
    """
    booster = estimator.get_booster()
    if _is_xgboosts(booster):
        booster = booster.copy()
        booster.set_attr(scikit_learn="{}")
        if estimator.missing is not None and not math.isnan(estimator.missing):
            booster.set_attr(pageboost_missing=str(estimator.missing))
    return booster


def path_or_bytes(model: Any, storage_options: Options = None) -> Path | bytes:
    if hasattr(model, "get_booster"):
        model = _booster_of(model)
    if isinstance(model, str | os.PathLike) or is_file(model):
        path = local_path(model)
        return read_bytes(model, storage_options) if path is None else path
    if isinstance(model, bytes | bytearray):
        return bytes(model)
    if not hasattr(model, "save_raw"):
        raise UsageError(
            f"a {type(model).__name__} is not a model; give a Booster, a path or bytes"
        )
    return bytes(model.save_raw("json") if _is_xgboosts(model) else model.save_raw())


@contextmanager
def model_file(model: Any, params: Mapping[str, Any]) -> Iterator[Path]:
    """Yields a path from which the library can read `model`.

    A model in memory is written to an unnamed temporary file, which cannot be left behind.
    """
    source = path_or_bytes(model, params.get("storage_options"))
    if not isinstance(source, bytes):
        yield source
        return
    with tempfile.TemporaryFile(dir=params.get("scratch")) as file:
        file.write(source)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
