"""Builds the library's pgb_source from file paths, or from tables as Arrow streams."""

import csv
import ctypes
import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from operator import itemgetter
from typing import Any

from . import _api, _pyarrow
from ._arrays import slices
from ._calls import Job, encode
from ._errors import DataError
from ._inputs import Input, Piece, is_sparse
from ._params import COLUMN_LISTS, format_value, is_list, merge_params
from ._parquet import Reader, check_arrays
from ._pyarrow import import_pyarrow
from ._storage import local_paths
from ._tables import BATCH_CELLS, INFERRED, has_values, record_batch

PANDAS_INDEX = "__index_level_"

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _added_columns(arrays: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yields (role, column name, values) for each label, weight or similar array.

    The names, such as "(label)", are in parentheses to avoid clashing with the table's own.
    """
    for role, array in arrays.items():
        if array.ndim == 1:
            yield role, f"({role})", array
        else:
            yield from ((role, f"({role} {i})", column) for i, column in enumerate(array.T))


def join(piece: Piece) -> Any:
    """Returns the piece's record batch with its label and other arrays appended as columns.

    If the batch's columns are unnamed, the appended ones are unnamed too.
    """
    batch = piece.data
    has_names = any(batch.schema.names)
    for _, name, values in _added_columns(piece.arrays):
        added = record_batch([values], [name if has_names else ""])
        batch = batch.append_column(added.field(0), added.column(0))
    return batch


def reading_params(job: str, given: Input, params: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `params` plus the parameters that name the label, weight and other such columns."""
    added: dict[str, list[str | int]] = {}
    if given.first is None:
        for role, name, _ in _added_columns(given.arrays):
            added.setdefault(role, []).append(name)
        return merge_params(job, params, given.columns, added)
    names = given.first.data.schema.names
    for index, (role, name, _) in enumerate(_added_columns(given.first.arrays), start=len(names)):
        added.setdefault(role, []).append(name if any(names) else index)
    merged = merge_params(job, params, given.columns, added)
    for listing in COLUMN_LISTS:
        if isinstance(merged.get(listing), str) and merged[listing] in names:
            merged[listing] = [merged[listing]]  # one column, even if its name has commas
    return merged


def as_tables(given: Input, names: Sequence[str] | None) -> Input:
    """Converts dense matrices to Arrow tables, which can hold text and named categories."""

    def convert(piece: Piece) -> Piece:
        if is_sparse(piece.data):
            raise DataError(
                "a sparse matrix cannot hold text, or categories that are matched by value; give a "
                "table or a dense array"
            )
        return Piece(record_batch(piece.data.T, names or [""] * piece.data.shape[1]), piece.arrays)

    pieces = map(convert, slices(given.pieces, BATCH_CELLS))
    first = next(pieces)
    return Input(given.columns, [], first, itertools.chain([first], pieces), given.rows)


def unlisted_columns(schema: Any, params: Mapping[str, Any], *listings: str) -> set[int]:
    """Returns the indices of the columns that none of the parameters in `listings` names.

    Columns that store a pandas index are left out, as the library ignores them.
    """
    listed: set[str] = set()
    for value in (params[name] for name in listings if name in params):
        if is_list(value):
            listed.update(map(format_value, value))
        else:
            text = format_value(value)
            listed.update([text, *next(csv.reader([text], escapechar="\\"), [])])
    indices = listed - set(schema.names)
    return {
        index
        for index, name in enumerate(schema.names)
        if name not in listed and str(index) not in indices and not name.startswith(PANDAS_INDEX)
    }


def has_fixed_type(given: Input, field: Any) -> bool:
    """Whether every batch has the type of `field`. Only a single table's `rows` are known."""
    return given.rows is not None and INFERRED not in (field.metadata or ())


def _common_type(field: Any, is_fixed: bool, is_exact: bool, is_kept: bool) -> Any:
    """Returns a type for `field` that is wide enough for the values of later batches.

    Unless `is_fixed`, batches may differ in type, as chunks of one CSV file do. Integers then
    become float64 unless `is_exact`, and dates become timestamps unless `is_kept`, when their text
    is stored.
    """
    pa = import_pyarrow()
    if pa.types.is_null(field.type):
        return pa.large_string() if is_kept else field.type
    if is_fixed:
        return field.type
    if pa.types.is_dictionary(field.type):
        return pa.dictionary(pa.int32(), field.type.value_type)
    if pa.types.is_integer(field.type):
        return field.type if is_exact else pa.float64()
    if pa.types.is_date(field.type) and not is_kept:
        return pa.timestamp("us")
    return pa.float32() if pa.types.is_float16(field.type) else field.type


def _cast(column: Any, field: Any) -> Any:
    pa = import_pyarrow()
    if pa.types.is_floating(column.type) and not pa.types.is_floating(field.type):
        column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)  # NaN to null
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    rounds = pa.types.is_integer(column.type) and pa.types.is_floating(field.type)
    # Refuse two casts that Arrow allows: to Boolean, which makes any nonzero number true, and from
    # a duration to another kind of type, which drops the unit.
    loses_unit = pa.types.is_duration(column.type) and not pa.types.is_duration(field.type)
    if not pa.types.is_boolean(field.type) and not loses_unit:
        with suppress(pa.ArrowException):
            return column.cast(field.type, safe=not rounds)
    raise DataError(
        f"column {field.name!r} is {column.type} in some rows, and {field.type} in the first; give "
        "it one type"
    )


def in_order(batch: Any, names: list[str]) -> Any:
    if batch.schema.names == names:
        return batch
    if absent := set(names) - set(batch.schema.names):
        raise DataError(f"a batch lacks the first one's column {min(absent)!r}; add it")
    return batch.select(names)


def _cast_batches(given: Input, params: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Yields the common schema so far, with each batch cast to it.

    A column takes its type from the first batch in which it has values, since pandas guesses the
    type of one without any. A kept column cannot wait, because its type is stored.
    """
    pa = import_pyarrow()
    assert given.first is not None
    first = join(given.first).schema
    inexact = unlisted_columns(first, params, "group", "categorical")
    if given.numeric is not None:
        inexact = {index for index in inexact if first.names[index] in given.numeric}
    not_kept = unlisted_columns(first, params, "keep", "id")
    inexact &= not_kept
    fixed = [has_fixed_type(given, field) for field in first]

    def common(index: int, field: Any) -> Any:
        kind = _common_type(field, fixed[index], index not in inexact, index not in not_kept)
        return pa.field(field.name, kind)

    fields = list(itertools.starmap(common, enumerate(first)))
    schema, empty = pa.schema(fields), {index for index in not_kept if not fixed[index]}
    for piece in given.pieces:
        batch = in_order(join(piece), first.names)
        if filled := {index for index in empty if has_values(batch.column(index))}:
            empty -= filled
            fields = [
                common(i, batch.field(i)) if i in filled else it for i, it in enumerate(fields)
            ]
            schema = pa.schema(fields)
        columns = zip(batch.columns, fields, strict=True)
        cast = [it if it.type == field.type else _cast(it, field) for it, field in columns]
        yield schema, pa.record_batch(cast, schema=schema)


def _guard(job: Job, batches: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
    """Yields None, and then the batches without their schema.

    The library pulls the batches through C, so any exception is stored in `job.failure`. None is
    yielded inside the `try` so that the `try` covers every later resumption.
    """
    try:
        yield None
        for _, batch in batches:
            yield batch
    except GeneratorExit:
        raise
    except BaseException as failure:
        job.failure = failure
        raise


def _streams(job: Job, given: Input, params: Mapping[str, Any]) -> Generator[int, None, None]:
    """Yields the address of an Arrow stream for each run of batches that have one schema."""
    pa = import_pyarrow()
    for schema, run in itertools.groupby(_cast_batches(given, params), itemgetter(0)):
        batches = _guard(job, run)
        next(batches)
        capsule = pa.RecordBatchReader.from_batches(schema, batches).__arrow_c_stream__()
        yield _capsule_pointer(capsule, b"arrow_array_stream")


@contextmanager
def _open_files(job: Job, given: Input, local: list[str]) -> Iterator[_api.Source]:
    if given.arrays:
        check_arrays(job, local, given.arrays)
    added = {
        name: record_batch([values], [name]).column(0)
        for _, name, values in _added_columns(given.arrays)
    }
    paths = _api.texts([encode(path) for path in local])
    with closing(Reader(job, added)) as reader:
        if _pyarrow.is_installed():  # if not, the library loads its own copy of Arrow
            _api.library().pgb_params_set_parquet_reader(job.params, reader.calls)
        yield _api.Source(paths=paths, path_count=len(paths))


@contextmanager
def open_source(job: Job, given: Input, params: Mapping[str, Any]) -> Iterator[_api.Source]:
    if given.paths:
        with (
            local_paths(job, given.paths, params) as local,
            _open_files(job, given, local) as source,
        ):
            yield source
        return
    if given.is_empty:
        yield _api.Source()
        return
    with closing(_streams(job, given, params)) as streams:

        def give_next(stream: Any) -> None:
            stream[0] = next(streams, None)

        yield _api.Source(arrow=next(streams), next_arrow=job.callback(_api.NextArrowFn, give_next))
