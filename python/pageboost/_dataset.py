"""Packed data: in a page file, or in private scratch."""

import functools
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Union

from . import _api
from ._arrays import check_params, is_text
from ._calls import Handle, Job, encode
from ._errors import DataError, UsageError
from ._guards import check_width, keep_ids_exact, keep_numbers_numeric
from ._inputs import Batch, Input, is_sparse, open_input, paths_in
from ._model_source import ModelSource, Path, model_file
from ._packer import find_classes, pack_arrays
from ._params import RESOURCES, settle
from ._sources import as_tables, open_source, reading_params

Like = Union["Dataset", ModelSource, None]


class Dataset:
    """Rows that are binned once, for any number of runs.

    `data` is one or more page files, which are opened, or anything that `pack` takes, which is
    packed to private scratch. The rows stay on disk. A validation set or a shard needs `like=` the
    training set, and rows to continue a model on need `like=` the model.
    """

    path: str | None
    """The page file, unless there are several or the rows are on scratch."""
    _is_model = False
    """It has no rows, and stands for a model that other data is to be like."""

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
        **params: Any,
    ) -> None:
        batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
        self._open(batch, None, feature_names, like, params)

    def _open(
        self,
        batch: Batch,
        path: Path | None,
        names: Sequence[str] | None,
        like: Like,
        params: Mapping[str, Any],
    ) -> None:
        if isinstance(batch.data, Dataset):
            raise UsageError("the data is a Dataset already; use it as it is")
        settled = settle("pack", params)
        with ExitStack() as stack:
            known = _open_like(like, settled, stack)
            given = open_input(batch)
            handle = _pack(given, path, None if names is None else list(names), known, settled)
        if path is None and len(given.paths) == 1 and given.paths[0].endswith(".pgb"):
            path = given.paths[0]
        self._adopt(handle, path)

    def _adopt(self, handle: Handle, path: Path | None) -> None:
        self._handle = handle
        self.path = None if path is None else os.path.abspath(path)
        self._info = _api.DataInfo()
        _api.library().pgb_data_describe(self._handle.pointer, self._info)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path is None:
            raise UsageError(
                "a Dataset on private scratch cannot be pickled or copied; make it with pack, "
                "which writes a file"
            )
        return Dataset, (self.path,)

    def __repr__(self) -> str:
        return (
            f"<Dataset of {self.rows} rows x {self.features} features in {self.path or 'scratch'}>"
        )

    @property
    def rows(self) -> int:
        return int(self._info.rows)

    @property
    def features(self) -> int:
        return int(self._info.features)

    @property
    def feature_names(self) -> list[str] | None:
        return list(self._names) if any(self._names) else None

    @property
    def classes(self) -> list[str] | None:
        """The labels in sorted order, if they are text."""
        name = _api.library().pgb_data_class_name
        count = self._info.label_texts
        return [_api.text(name(self._handle.pointer, i)) for i in range(count)] or None

    @functools.cached_property
    def _names(self) -> list[str]:
        names, info = [], _api.FeatureInfo()
        for index in range(self.features):
            _api.library().pgb_data_describe_feature(self._handle.pointer, index, info)
            names.append(_api.text(info.name))
        return names

    @functools.cached_property
    def _has_named_categories(self) -> bool:
        return any(self._are_named_categories)

    @functools.cached_property
    def _are_named_categories(self) -> list[bool]:
        name = _api.library().pgb_data_category_name
        return [name(self._handle.pointer, i, 0) is not None for i in range(self.features)]

    def _numeric_columns(self) -> list[str]:
        """With the names that a label's and a weight's arrays have in a table."""
        features = zip(self._names, self._are_named_categories, strict=True)
        names = [name for name, is_categorical in features if not is_categorical]
        names += [_api.text(self._info.weight or b""), "(weight)"]
        names += [] if self.classes else [_api.text(self._info.label or b""), "(label)"]
        return [name for name in names if name]


def like_for(params: Mapping[str, Any]) -> Dataset | None:
    """What these parameters have new data packed like: a page file, a model or a checkpoint."""
    handle = Handle("data")
    with Job(params) as job:
        job.call("pgb_data_like", job.params, handle.pointer)
    if not handle.pointer:
        return None
    like = Dataset.__new__(Dataset)
    like._adopt(handle, params.get("like"))
    like._is_model = like.rows == 0
    return like


def _open_like(like: Like, params: Mapping[str, Any], owner: ExitStack) -> Dataset | None:
    if like is None or isinstance(like, Dataset):
        return like
    paths = paths_in(like) if isinstance(like, str | os.PathLike | list | tuple) else []
    if paths and not (isinstance(like, str | os.PathLike) and os.path.isfile(like)):
        return Dataset(like)
    resources = {name: params[name] for name in RESOURCES if name in params}
    return like_for(
        {"like": owner.enter_context(model_file(like, params.get("scratch")))} | resources
    )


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
    **params: Any,
) -> Dataset:
    """Reads `data` once, writes the page file `path`, and opens it.

    `data` is a matrix, a table, a generator of batches, or paths. `label` and the like are each a
    column's name or an array. `params` are those of `pageboost pack`.
    """
    dataset = Dataset.__new__(Dataset)
    batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
    dataset._open(batch, path, feature_names, like, params)
    return dataset


def _check_arrays(
    given: Input, names: list[str] | None, like: Dataset | None, params: dict[str, Any]
) -> None:
    assert given.first is not None
    check_params(given, params)
    features = given.first.data.shape[1]
    if "label" not in given.first.arrays:
        raise UsageError("the rows have no labels; give label, an array with a value a row")
    if names is not None and len(names) != features:
        raise UsageError(
            f"{len(names)} feature_names are given for {features} features; give one each"
        )
    if like and like.features != features:
        raise DataError(
            f"the data has {features} features, and the training data {like.features}; give the "
            "training data's, in its order"
        )


def _needs_tables(given: Input, like: Dataset | None) -> bool:
    """The packer takes only numbers, and must know every class before the first rows."""
    assert given.first is not None
    if like and like._has_named_categories:
        return True
    if is_sparse(given.first.data):
        return False
    if is_text(given.first.data):
        return True
    return given.rows is None and is_text(given.first.arrays["label"])


def _classes_like(like: Dataset, given: Input) -> list[str] | None:
    """Rows to continue a model on may add to its classes."""
    assert given.first is not None
    if not like._is_model:
        return like.classes
    is_named = is_text(given.first.arrays["label"])
    return sorted({*(like.classes or ()), *find_classes(given.first)}) if is_named else None


def _pack(
    given: Input,
    path: Path | None,
    names: list[str] | None,
    like: Dataset | None,
    params: dict[str, Any],
) -> Handle:
    if not given.paths and given.first is None:
        raise DataError("the data has no rows; if it is a generator, check that it is a new one")
    output = None if path is None else encode(path)
    if given.is_arrays:
        _check_arrays(given, names, like, params)
        if not _needs_tables(given, like):
            with Job(params) as job:
                known = (like._handle, _classes_like(like, given)) if like else (None, None)
                return pack_arrays(job, given, output, names, *known)
        given = as_tables(given, names or (like.feature_names if like else None))
    elif names is not None:
        raise UsageError("feature_names is for arrays, and a table has its own; leave it out")
    return _pack_source(given, output, like, reading_params("pack", given, params))


def _pack_source(
    given: Input, output: bytes | None, like: Dataset | None, params: dict[str, Any]
) -> Handle:
    if output is not None and like:
        if like.path is None:
            raise UsageError("like is on private scratch; make it with pack too")
        params["like"] = like.path
    if like and not like._is_model and like._has_named_categories:
        # The Dataset may be a shard. Where it is scored, its new categories count as missing.
        params.setdefault("unseen_categories", "keep")
    if given.first and not like:
        given = keep_numbers_numeric(given, params)
    elif given.first and like and not like.feature_names:
        check_width(given, like.features, params)
    if like and (like._has_named_categories or like.classes or like._info.groups):
        given = keep_ids_exact(given, like._numeric_columns())
    data = Handle("data")
    with Job(params) as job, open_source(job, given, params) as source:
        if output is None:
            cuts = like._handle.pointer if like else None
            job.call("pgb_data_open", job.params, source, cuts, data.pointer)
        else:
            job.call("pgb_pack", job.params, source, output)
            job.call("pgb_data_load", output, data.pointer)
    return data
