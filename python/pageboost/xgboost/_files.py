"""The files of this module: a DMatrix as text or as saved, and writing any file safely."""

import json
import math
import os
import secrets
import urllib.parse
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

from .._errors import DataError, FileError, UsageError, import_optional
from .._inputs import is_sparse
from .._model_source import Path
from ._categories import Categories
from ._errors import lacks
from ._features import Features
from ._rows import read_rows
from ._ubjson import to_json


@contextmanager
def _explaining(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot {action} {path}: {error.strerror}; check the path") from error


def read_file(path: Path) -> bytes:
    with _explaining("read", path), open(os.path.expanduser(path), "rb") as file:
        return file.read()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yields a new file, which takes the place of `path` only if the block succeeds."""
    target = os.path.realpath(os.path.expanduser(path))
    with _explaining("write", path):
        if os.path.exists(target) and not os.path.isfile(target):  # a device or a pipe
            with open(target, "wb") as file:
                yield file
            return
        partial = os.path.join(os.path.dirname(target), f".{secrets.token_hex(8)}.partial")
        try:
            with open(partial, "xb") as file:
                with suppress(FileNotFoundError):
                    os.chmod(partial, os.stat(target).st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            with suppress(FileNotFoundError):
                os.remove(partial)


def save_matrix(path: Path, features: Features, fields: dict[str, Any]) -> None:
    """Writes a NumPy archive. `fields` are arrays, named as `DMatrix.set_info` takes them."""
    values = features.values
    arrays: dict[str, Any] = {"values": values}
    if is_sparse(values):
        arrays = {name: getattr(values, name) for name in ("data", "indices", "indptr", "shape")}
    columns = to_json([features.names, features.types, features.categories.to_json()])
    with replacing(path) as file:
        np.savez(file, columns=np.frombuffer(columns, np.uint8), **arrays, **fields)


def _load_saved(path: str) -> tuple[Features, dict[str, Any]]:
    with open(path, "rb") as file:
        is_saved = zipfile.is_zipfile(file) and "columns.npy" in zipfile.ZipFile(file).namelist()
    if not is_saved:
        raise lacks(
            f"the format of {path}, or XGBoost's binary DMatrix",
            "for text, end the name in ?format=libsvm or ?format=csv. pageboost.train reads "
            "Parquet and page files",
        )
    with np.load(path) as archive:
        arrays = dict(archive)
    names, types, categories = json.loads(arrays.pop("columns").tobytes())
    values = arrays.pop("values", None)
    if values is None:
        parts = tuple(arrays.pop(name) for name in ("data", "indices", "indptr"))
        sparse = import_optional("scipy.sparse", "a sparse DMatrix")
        values = sparse.csr_matrix(parts, tuple(arrays.pop("shape")))
    return Features(values, names, types, Categories.from_json(categories)), arrays


def _load_csv(path: str, options: dict[str, str]) -> tuple[Any, dict[str, Any]]:
    table = np.loadtxt(
        path,
        np.float32,
        delimiter=options.get("delimiter", ","),
        converters=lambda cell: float(cell) if cell.strip() else math.nan,
        ndmin=2,
        comments=None,
        quotechar='"',
        encoding="utf-8-sig",
    )
    roles = [role for role in ("label", "weight") if f"{role}_column" in options]
    columns = [int(options[f"{role}_column"]) for role in roles]
    return np.delete(table, columns, axis=1), dict(zip(roles, table[:, columns].T, strict=True))


def _load_libsvm(path: str, options: dict[str, str]) -> tuple[Any, dict[str, Any]]:
    read = import_optional("sklearn.datasets", "a DMatrix of LIBSVM text").load_svmlight_file
    zero_based = {"1": False, "-1": "auto"}.get(options.get("indexing_mode", "0"), True)
    values, label, qid = read(path, dtype=np.float32, zero_based=zero_based, query_id=True)
    return values, {"label": label, "qid": qid if len(qid) else None}


def load_matrix(uri: Path, missing: float | None) -> tuple[Features, dict[str, Any]]:
    """Reads a saved DMatrix, or text that is named as in "train.txt?format=libsvm"."""
    path, _, query = os.fspath(uri).partition("?")
    path, options = os.path.expanduser(path), dict(urllib.parse.parse_qsl(query))
    with _explaining("read", path):
        if "format" not in options:
            return _load_saved(path)
        read = {"csv": _load_csv, "libsvm": _load_libsvm}.get(options["format"])
        if read is None:
            raise UsageError(f"format cannot be {options['format']!r}; give libsvm or csv")
        try:
            values, fields = read(path, options)
        except ValueError as error:
            raise DataError(
                f"{path} is not plain {options['format']} of numbers with no header ({error}); "
                "correct it, or give it to pageboost.train, which reads tables as they are saved"
            ) from None
    return read_rows(values, missing, False, Categories()), fields
