"""Dataset and `pack`: data binned into pages, in a page file or a temporary scratch file."""

import functools
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._arrays import check_params, is_text
from ._calls import Handle, Job, encode
from ._comm import Communicator
from ._errors import DataError, UsageError
from ._gpu_tables import place_columns, to_host
from ._inputs import Batch, Input, has_rows, is_sparse, open_input, paths_in, unwrap
from ._model_source import ModelSource, Path, model_file
from ._packer import find_classes, pack_arrays
from ._params import RESOURCES, merge_params, select
from ._skipping import counting_unlabelled, skips_unlabelled
from ._sources import as_tables, open_source, reading_params
from ._storage import local_path, local_paths
from ._table_checks import check_numeric_columns, check_width, keep_ids_exact
from ._unlabelled import RowsInFiles, RowsInMemory, UnlabelledRows, column_names, file_columns

Like = Union["Dataset", ModelSource, None]


class Dataset:
    """Data that is binned once, for any number of training runs.

    `data` is either one or more page files, which are opened, or anything that `pack` takes, which
    is packed into memory or a temporary file that lasts as long as the Dataset. The other arguments
    are those of `pack`.

    A validation set or a shard needs `like=` the training Dataset, so that both have the same bins.
    Data to continue training a model on needs `like=` that model.

    The data may lack a label, and can then only be predicted. It is not binned: the Dataset refers
    to an array, a frame or local files, and copies anything else to scratch.

    With `comm`, the Dataset is this process's shard of a table, as in `pack`.
    """

    path: str | None = None
    """The page file's path; None for several files, a temporary one, or a choice of its columns."""
    _is_model = False
    """True for an internal Dataset with no rows, which represents a model given as `like`."""
    _unlabelled: UnlabelledRows | None = None
    """The rows, if they have no label. `_handle` and `_info` then raise an error."""
    _source: "Dataset | None" = None
    """The Dataset whose pages this one uses with other columns, and so has to keep alive."""
    _gpu_columns: Mapping[str, Any] = {}
    """For a table on a GPU, the names of the label's column and so on, which its pages lack."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        qid: Any = None,
        base_margin: Any = None,
        label_upper_bound: Any = None,
        feature_names: Sequence[str] | None = None,
        like: Like = None,
        comm: Any = None,
        **params: Any,
    ) -> None:
        batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
        if comm is None:
            self._open(batch, None, feature_names, like, params)
        else:
            self._pack_shard(batch, None, feature_names, like, params, comm)

    def _pack_shard(
        self,
        batch: Batch,
        path: Path | None,
        names: Sequence[str] | None,
        like: Like,
        params: Mapping[str, Any],
        comm: Any,
    ) -> None:
        """Packs this process's rows, together with the other processes of `comm`."""
        with Communicator(comm) as communicator, ExitStack() as stack:
            if isinstance(batch.data, Dataset):
                raise UsageError("the data is a Dataset already; use it as it is")
            merged = merge_params("pack", params)
            known = _open_like(like, merged, stack)
            given = _open_rows(batch, merged) if has_rows(batch.data) else Input.empty()
            if given.paths and given.arrays:
                raise UsageError(
                    "with comm, files are divided among the processes, so an array cannot go with "
                    f"them; give {next(iter(given.arrays))} as a column's name"
                )
            self._match_gpu_columns(given, known)
            output = None if path is None else _local_output(path)
            names = None if names is None or given.is_empty else list(names)
            handle = _pack(given, output, names, known, merged, communicator.handle)
        self._set_handle(handle, output)

    def _match_gpu_columns(self, given: Input, like: "Dataset | None") -> None:
        if like and given.first and not (given.columns or given.first.arrays):
            given.columns.update(like._gpu_columns)
        if given.gpu_matrix:
            self._gpu_columns = given.columns

    def _open(
        self,
        batch: Batch,
        path: Path | None,
        names: Sequence[str] | None,
        like: Like,
        params: Mapping[str, Any],
        split: Mapping[str, Any] | None = None,
    ) -> None:
        """Packs or opens the data. A table keeps the column that the `split` parameters name."""
        if isinstance(batch.data, Dataset):
            raise UsageError("the data is a Dataset already; use it as it is")
        merged = merge_params("pack", params)
        with ExitStack() as stack:
            known = _open_like(like, merged, stack)
            given = _open_rows(batch, merged)
            # Training passes a Batch, and so learns of an absent label before any rows are copied.
            is_optional = path is None and not isinstance(batch.data, Batch)
            if is_optional and given.first and not _has_label(given, column_names(given), known):
                _check_names(given, names)
                self._unlabelled = RowsInMemory(unwrap(batch), given, names, merged)
                return
            self._match_gpu_columns(given, known)
            if split and not given.is_arrays:
                merged |= split
            if is_optional and given.paths and not _has_label(given, None, known):
                _check_names(given, names)
                opened = _open_files(given, known, merged)
                if isinstance(opened, RowsInFiles):
                    self._unlabelled = opened
                    return
                handle = opened
            else:
                handle = _pack(given, path, None if names is None else list(names), known, merged)
        if path is None and len(given.paths) == 1:
            source = local_path(given.paths[0]) or ""
            path = source if source.endswith(".pgb") and os.path.exists(source) else None
        self._set_handle(handle, path)

    def _set_handle(self, handle: Handle, path: Path | None) -> None:
        self._data = handle
        is_whole = not (self._info.dropped_features or self._info.has_kept_labels)
        self.path = os.path.abspath(path) if path is not None and is_whole else None

    @property
    def _handle(self) -> Handle:
        if self._unlabelled:
            raise UsageError(
                "this Dataset has no label, so it can only be predicted; give label when it is made"
            )
        return self._data

    @functools.cached_property
    def _info(self) -> _api.DataInfo:
        info = _api.DataInfo()
        _api.library().pgb_data_describe(self._handle.pointer, info)
        return info

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path is None:
            raise UsageError(
                "this Dataset has no page file of its own, so it cannot be pickled or copied; make "
                "it with pack, which writes one"
            )
        return Dataset, (self.path,)

    def __repr__(self) -> str:
        if isinstance(self._unlabelled, RowsInFiles):
            return f"<Dataset of {self.features} features in files with no label>"
        place = "with no label" if self._unlabelled else f"in {self.path or 'scratch'}"
        return f"<Dataset of {self.rows} rows x {self.features} features {place}>"

    @property
    def rows(self) -> int:
        """The number of rows. Files without a label are read once to count them."""
        return self._unlabelled.rows if self._unlabelled else int(self._info.rows)

    @property
    def features(self) -> int:
        """The number of features."""
        return len(self._unlabelled.names) if self._unlabelled else int(self._info.features)

    @property
    def feature_names(self) -> list[str] | None:
        """The features' names, or None if the data had none."""
        return list(self._names) if any(self._names) else None

    @property
    def classes(self) -> list[str] | None:
        """The distinct labels in sorted order if the labels are text, and otherwise None."""
        name = _api.library().pgb_data_class_name
        count = 0 if self._unlabelled else self._info.label_texts
        return [_api.text(name(self._handle.pointer, i)) for i in range(count)] or None

    def held_out(self, **params: Any) -> NDArray[np.bool_]:
        """Returns which rows a run holds out, given its `holdout` parameters."""
        with Job(merge_params("train", params)) as job:
            return self._folds(job, for_cv=False) >= 0

    def _folds(self, job: Job, for_cv: bool) -> NDArray[np.int8]:
        folds = np.empty(self.rows, np.int8)
        place = np.ctypeslib.as_ctypes(folds)
        job.call("pgb_data_folds", job.params, self._handle.pointer, for_cv, place)
        return folds

    @functools.cached_property
    def _names(self) -> list[str]:
        if self._unlabelled:
            return self._unlabelled.names
        names, info = [], _api.FeatureInfo()
        for index in range(self.features):
            _api.library().pgb_data_describe_feature(self._handle.pointer, index, info)
            names.append(_api.text(info.name))
        return names

    @property
    def _label_names(self) -> list[str]:
        name = _api.library().pgb_data_label_name
        return [_api.text(name(self._handle.pointer, i) or b"") for i in range(self._info.targets)]

    @functools.cached_property
    def _has_named_categories(self) -> bool:
        return any(self._are_named_categories)

    @functools.cached_property
    def _are_named_categories(self) -> list[bool]:
        name = _api.library().pgb_data_category_name
        return [name(self._handle.pointer, i, 0) is not None for i in range(self.features)]

    def _numeric_columns(self) -> list[str]:
        """Returns the names of the numeric columns: features, the weight and a numeric label.

        Includes "(weight)" and "(label)", the names under which those arrays are added to a table.
        """
        features = zip(self._names, self._are_named_categories, strict=True)
        names = [name for name, is_categorical in features if not is_categorical]
        names += [_api.text(self._info.weight or b""), "(weight)"]
        names += [] if self.classes else [*self._label_names, "(label)"]
        names += [f"(label {target})" for target in range(self._info.targets)]
        return [name for name in names if name]


def like_for(params: Mapping[str, Any]) -> Dataset | None:
    """Opens the page file, model or checkpoint that new data must be packed to match.

    The library picks it from `like`, `xgb_model` or `checkpoint` in `params`. Returns None if there
    is none.
    """
    handle = Handle("data")
    with Job(params) as job:
        job.call("pgb_data_like", job.params, handle.pointer)
    if not handle.pointer:
        return None
    like = Dataset.__new__(Dataset)
    like._set_handle(handle, params.get("like"))
    like._is_model = like.rows == 0 and not like._info.shards
    return like


def _open_like(like: Like, params: Mapping[str, Any], owner: ExitStack) -> Dataset | None:
    if like is None or isinstance(like, Dataset):
        return like
    if paths := paths_in(like):
        paths = owner.enter_context(local_paths(owner.enter_context(Job({})), paths, params))
        if len(paths) > 1 or not os.path.isfile(paths[0]):
            return Dataset(paths)
        like = paths[0]
    resources = {name: params[name] for name in RESOURCES if name in params}
    return like_for({"like": owner.enter_context(model_file(like, params))} | resources)


def pack(
    data: Any,
    path: Path,
    *,
    label: Any = None,
    weight: Any = None,
    qid: Any = None,
    base_margin: Any = None,
    label_upper_bound: Any = None,
    feature_names: Sequence[str] | None = None,
    like: Like = None,
    comm: Any = None,
    **params: Any,
) -> Dataset:
    """Bins `data`, writes it to the page file `path`, and returns it as a Dataset.

    `label`, `weight`, `qid`, `base_margin` and `label_upper_bound` are each either the name of a
    column in `data`, or an array with one entry per row.

    Args:
        data: An array (NumPy, CuPy, PyTorch or JAX), a SciPy sparse matrix, a table (pandas,
            Polars, PyArrow, DuckDB, cuDF or a dict of columns), an (X, y) pair, a Batch, or a
            generator or list of these. It may also be paths or URLs of files or folders, or open
            files.
        path: The page file to write.
        label: The target values, as numbers or as class names. For several targets, a 2-D array or
            a list of columns' names.
        weight: The rows' weights.
        qid: The rows' query ids, for ranking. The rows of a query must be adjacent.
        base_margin: The rows' initial margins, which replace the base score.
        label_upper_bound: The upper ends of censored labels, for survival:aft.
        feature_names: Names for the columns of an array.
        like: A Dataset or page file whose bins and categories to use, or a model that training will
            continue from.
        comm: An mpi4py communicator. Every rank calls `pack` with its own rows or None, and its own
            `path`. Each gets a shard, with the bins, categories and classes that one process would
            find in rank 0's rows, then rank 1's, and so on. Files that several ranks find are
            divided among them.
        **params: Other parameters of `pageboost pack`, such as `max_bin`. See `parameters`. For
            URLs, `storage_options` is a dict of fsspec's options.
    """
    dataset = Dataset.__new__(Dataset)
    batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
    if comm is None:
        dataset._open(batch, _local_output(path), feature_names, like, params)
    else:
        dataset._pack_shard(batch, path, feature_names, like, params, comm)
    return dataset


def _local_output(path: Path) -> Path:
    if (local := local_path(path)) is None:
        raise UsageError(
            "a page file is read many times, so it must be on a local disk; give pack a path, and "
            "copy the file afterwards"
        )
    return local


def _open_rows(batch: Batch, params: Mapping[str, Any]) -> Input:
    given = open_input(batch, allows_masks=skips_unlabelled(params))
    if given.gpu_matrix and skips_unlabelled(params):
        raise UsageError(
            "skip_unlabelled cannot take effect on data on a GPU; select the rows that have a "
            "label there, as in X[keep] and y[keep]"
        )
    return given


def _has_label(given: Input, columns: list[str] | None, like: Dataset | None) -> bool:
    """Whether a label is given, or else that of `like` is among a table's `columns`."""
    arrays = given.first.arrays if given.first else given.arrays
    if "label" in given.columns or "label" in arrays:
        return True
    if like is None or columns is None:
        return False
    if like.feature_names is None or not any(columns):
        return len(columns) > like.features
    return like._gpu_columns.get("label", _api.text(like._info.label)) in columns


def _open_files(given: Input, like: Dataset | None, params: dict[str, Any]) -> Handle | RowsInFiles:
    """Opens files for which no label is given.

    Only the library can tell whether they have one anyway, so it is asked to pack them first. If
    they have none, it fails at the header.
    """
    with Job({}) as job, ExitStack() as copies:
        given = replace(given, paths=copies.enter_context(local_paths(job, given.paths, params)))
        try:
            return _pack(given, None, None, like, params)
        except (DataError, UsageError):
            columns = file_columns(given, params)
            if not columns or _has_label(given, columns, like):
                raise
        return RowsInFiles(given, columns, params, copies)


def _check_names(given: Input, names: Sequence[str] | None) -> None:
    if names is None:
        return
    if given.first is None or column_names(given) is not None:
        raise UsageError("feature_names is for arrays, and a table has its own; leave it out")
    if len(names) != (features := given.first.data.shape[1]):
        raise UsageError(
            f"{len(names)} feature_names are given for {features} features; give one each"
        )


def _check_arrays(given: Input, like: Dataset | None, params: dict[str, Any]) -> None:
    assert given.first is not None
    check_params(given, params)
    features = given.first.data.shape[1]
    if "label" not in given.first.arrays:
        raise UsageError("the rows have no labels; give label, an array with a value a row")
    if like and like.features != features:
        raise DataError(
            f"the data has {features} features, and the training data {like.features}; give the "
            "training data's, in its order"
        )


def _needs_tables(given: Input, like: Dataset | None) -> bool:
    """Whether array data must be converted to Arrow tables instead of going through pgb_packer.

    pgb_packer takes only numeric features, and needs all class names before the first row.
    """
    assert given.first is not None
    if like and like._has_named_categories:
        return True
    if is_sparse(given.first.data):
        return False
    if is_text(given.first.data):
        return True
    return given.rows is None and is_text(given.first.arrays["label"])


def _classes_like(like: Dataset, given: Input) -> list[str] | None:
    """Returns the class names for data packed like `like`, or None for numeric labels.

    If `like` is a model, the new rows may add classes to the model's.
    """
    assert given.first is not None
    if not like._is_model:
        return like.classes
    is_named = is_text(given.first.arrays["label"])
    return sorted({*(like.classes or ()), *find_classes(given.first)}) if is_named else None


def _place_gpu_columns(given: Input, like: Dataset | None, params: dict[str, Any]) -> Input:
    """Leaves data on its GPU, unless the library has to read it as a table."""
    matrix, first = given.gpu_matrix, given.first
    if matrix is None or first is None:
        return given
    labels = first.arrays.get("label")
    # Without a label here, the library finds the training data's by its name.
    lacks_label = matrix.names is not None and labels is None and "label" not in given.columns
    if lacks_label or (labels is not None and given.rows is None and is_text(labels)):
        return to_host(given)
    features = like.feature_names if like else None
    return place_columns(given, params, features, bool(like and like._has_named_categories))


def _pack(
    given: Input,
    path: Path | None,
    names: list[str] | None,
    like: Dataset | None,
    params: dict[str, Any],
    team: Handle | None = None,
) -> Handle:
    if given.is_empty and not team:
        raise DataError("the data has no rows; if it is a generator, check that it is a new one")
    output = None if path is None else encode(path)
    _check_names(given, names)
    given = _place_gpu_columns(given, like, params)
    if given.gpu_matrix:
        names = names or given.gpu_matrix.names
    if given.is_arrays:
        _check_arrays(given, like, params)
        if not _needs_tables(given, like):
            return _pack_matrices(given, output, names, like, params, team)
        given = as_tables(given, names or (like.feature_names if like else None))
    reading = reading_params("pack", given, select("pack", params))
    return _pack_source(given, output, like, params | reading, team)


def _pack_matrices(
    given: Input,
    output: bytes | None,
    names: list[str] | None,
    like: Dataset | None,
    params: dict[str, Any],
    team: Handle | None,
) -> Handle:
    """Packs through pgb_packer, which is given only the rows that it should keep."""
    skips = skips_unlabelled(params)
    if skips:
        params = params | {"skip_unlabelled": False}
    labelled = counting_unlabelled(given, team is not None) if skips else nullcontext(given)
    with Job(params) as job, labelled as rows:
        if rows.is_empty:
            return _pack_source(Input.empty(), output, like, params, team)
        _api.library().pgb_params_set_team(job.params, team and team.pointer)
        known = (like._handle, _classes_like(like, rows)) if like else (None, None)
        return pack_arrays(job, rows, output, names, *known)


def _pack_source(
    given: Input,
    output: bytes | None,
    like: Dataset | None,
    params: dict[str, Any],
    team: Handle | None,
) -> Handle:
    if output is not None and like:
        if like.path is None and not team:
            raise UsageError("the Dataset given as like has no page file; make it with pack too")
        params |= {"like": like.path} if like.path else {}
    if like and not like._is_model and like._has_named_categories:
        # Keep new categories, as this data may be a training shard. If it is used for validation
        # instead, they count as missing.
        params.setdefault("unseen_categories", "keep")
    if given.first and not like:
        given = check_numeric_columns(given, params)
    elif given.first and like and not like.feature_names:
        check_width(given, like.features, params)
    if like and (like._has_named_categories or like.classes or like._info.groups):
        given = keep_ids_exact(given, like._numeric_columns())
    data = Handle("data")
    with Job(params) as job, open_source(job, given, params) as source:
        cuts = like._handle.pointer if like else None
        if team:
            _api.library().pgb_params_set_team(job.params, team.pointer)
            job.call("pgb_pack_data", job.params, source, cuts, output, data.pointer)
        elif output is None:
            job.call("pgb_data_open", job.params, source, cuts, data.pointer)
        else:
            job.call("pgb_pack", job.params, source, output)
            job.call("pgb_data_load", output, data.pointer)
    return data
