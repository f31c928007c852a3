"""DMatrix: features, with each row's label, weight and so on."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .. import _gpu
from .._errors import DataError, UsageError, import_optional
from .._inputs import is_sparse
from .._model_source import Path
from ._categories import Categories, recode
from ._errors import lacks
from ._features import Features, check_names, check_types, read_numbers
from ._files import load_matrix, save_matrix
from ._rows import DataIter, IteratedRows, read_rows

ROW_FIELDS = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")
_FLOAT_FIELDS = (*ROW_FIELDS, "feature_weights")


def _check_field(field: str, known: Sequence[str]) -> None:
    if field not in known:
        raise UsageError(f"the field cannot be {field!r}; give one of {', '.join(known)}")


def _group_sizes(qid: Any) -> NDArray[Any]:
    ids = np.ravel(_gpu.on_host(qid))
    starts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1]])[: len(ids)])
    if len(np.unique(ids[starts])) < len(starts):
        raise DataError("the rows of a query must be adjacent; sort them by qid")
    return np.diff(starts, append=len(ids))


class DMatrix:
    """Data to train on or to predict.

    It keeps a copy of the values, and bins them when training first needs that, within the budgets
    of that run. The bins are kept for later runs.

    Args:
        data: An array, a SciPy sparse matrix, a table (pandas, Polars or PyArrow), a DataIter, a
            path such as "train.txt?format=libsvm", or a file from `save_binary`.
        label: The target of each row.
        weight: The weight of each row or, with `group` or `qid`, of each query.
        base_margin: Each row's initial margins, which replace the base score.
        missing: A value that means missing, as NaN always does.
        feature_names: The default is a table's own.
        feature_types: "c" for each feature that holds the codes of categories, and "q" for the
            others. With the result of `get_categories`, a table gets those codes.
        group: The number of rows in each query.
        qid: Each row's query, in place of `group`.
        label_lower_bound: For survival:aft, with `label_upper_bound`, the range of each label.
        feature_weights: How likely column sampling is to draw each feature.
        enable_categorical: Whether a table may have columns of categories.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | Categories | None = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
    ) -> None:
        if data_split_mode:
            raise lacks("data that is split by column")
        if group is not None and qid is not None:
            raise UsageError("group and qid say the same; give one of them")
        self.missing = np.nan if missing is None else missing
        self.nthread, self.silent = -1 if nthread is None else nthread, silent
        wanted = feature_types if isinstance(feature_types, Categories) else Categories()
        fields: dict[str, Any] = {}
        if isinstance(data, DataIter):
            rows = IteratedRows(data, missing, enable_categorical, wanted)
            features, fields = rows.scan()
        elif isinstance(data, str | os.PathLike):
            features, fields = load_matrix(data, missing)
        else:
            features = read_rows(data, missing, enable_categorical, wanted)
        self._set_features(features)
        self.set_info(**fields)
        self.set_info(
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_names=feature_names,
            feature_types=None if isinstance(feature_types, Categories) else feature_types,
            feature_weights=feature_weights,
        )

    def _set_features(self, features: Features) -> None:
        self._values, self._categories = features.values, features.categories
        self._fields: dict[str, NDArray[Any]] = {}  # by the names that `set_info` takes
        self._changed()
        self.feature_names, self.feature_types = features.names, features.types

    def _changed(self) -> None:
        """Forgets the bins. `_version` tells a Booster that what it derived is out of date."""
        self._version = object()
        self._packed: dict[str, Any] = {}

    def _blocks(self, categories: Categories) -> Iterator[Any]:
        """Yields the rows in order, as matrices with the codes of `categories`."""
        for block in self._values if self._is_iterated else [self._values]:
            yield recode(block, self._categories, categories)

    @property
    def _is_iterated(self) -> bool:
        return isinstance(self._values, IteratedRows)

    def _in_memory(self, purpose: str) -> Any:
        if self._is_iterated:
            raise lacks(f"{purpose} for the rows of a DataIter", "make the DMatrix from an array")
        return _gpu.on_host(self._values)

    def __reduce__(self) -> NoReturn:
        raise UsageError("a DMatrix cannot be pickled or copied; use save_binary or slice")

    def set_info(
        self,
        *,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        group: Any = None,
        qid: Any = None,
        **fields: Any,
    ) -> None:
        """Sets any of the constructor's arrays, names or types. None leaves one as it is."""
        if group is not None or qid is not None:
            self.set_group(_group_sizes(qid) if group is None else group)
        for field, values in fields.items():
            if values is not None:
                self.set_float_info(field, values)
        if feature_names is not None:
            self.feature_names = feature_names
        if feature_types is not None:
            self.feature_types = feature_types

    def set_float_info(self, field: str, data: Any) -> None:
        """Sets the array `field`, such as "label". An empty one removes it."""
        _check_field(field, _FLOAT_FIELDS)
        values, rows = read_numbers(data, field), self.num_row()
        if field == "label" and not np.isfinite(values).all():
            raise DataError(
                "Label contains NaN, infinity or a value too large; leave those rows out"
            )
        if (
            field.endswith(("weight", "weights"))
            and not (np.isfinite(values) & (values >= 0)).all()
        ):
            raise DataError(f"{field} has a value that is negative or not finite; correct it")
        if field in ("label", "base_margin") and rows and len(values) not in (0, rows):
            if values.ndim > 1 or len(values) % rows:
                raise DataError(
                    f"{field} has the shape {values.shape}, and the data {rows} rows; correct it"
                )
            values = values.reshape(rows, -1)
        self._store(field, values)

    set_float_info_npy2d = set_float_info

    def _store(self, field: str, values: NDArray[Any]) -> None:
        self._fields.pop(field, None)
        if values.size:
            self._fields[field] = values
        self._changed()

    def get_float_info(self, field: str) -> NDArray[np.float32]:
        """Returns a copy of the array `field`, which is empty if it was not set."""
        _check_field(field, _FLOAT_FIELDS)
        return self._fields.get(field, np.empty(0, np.float32)).copy()

    def set_uint_info(self, field: str, data: Any) -> None:
        """Sets "group" or "qid"."""
        _check_field(field, ("group", "qid"))
        self.set_info(**{field: data})

    def get_uint_info(self, field: str) -> NDArray[np.uint32]:
        """For "group_ptr", returns the first row of each query, and then the end of the last."""
        _check_field(field, ("group_ptr",))
        sizes = self.get_group()
        return np.cumsum(np.insert(sizes, 0, 0), dtype=np.uint32) if len(sizes) else sizes

    def set_label(self, label: Any) -> None:
        self.set_float_info("label", label)

    def set_weight(self, weight: Any) -> None:
        self.set_float_info("weight", weight)

    def set_base_margin(self, margin: Any) -> None:
        self.set_float_info("base_margin", margin)

    def set_group(self, group: Any) -> None:
        """Sets the number of rows in each query."""
        self._store("group", np.ravel(_gpu.on_host(group)).astype(np.uint32))

    def get_label(self) -> NDArray[np.float32]:
        return self.get_float_info("label")

    def get_weight(self) -> NDArray[np.float32]:
        return self.get_float_info("weight")

    def get_base_margin(self) -> NDArray[np.float32]:
        return self.get_float_info("base_margin")

    def get_group(self) -> NDArray[np.uint32]:
        """Returns the number of rows in each query."""
        return self._fields.get("group", np.empty(0, np.uint32)).copy()

    def num_row(self) -> int:
        return int(self._values.shape[0])

    def num_col(self) -> int:
        return int(self._values.shape[1])

    def num_nonmissing(self) -> int:
        """Counts the values that are present."""
        blocks = map(_gpu.on_host, self._blocks(self._categories))
        return sum(int((~np.isnan(b.data if is_sparse(b) else b)).sum()) for b in blocks)

    def get_data(self) -> Any:
        """Returns the values as a CSR matrix, without the missing ones."""
        sparse = import_optional("scipy.sparse", "get_data")
        parts = []
        for block in map(_gpu.on_host, self._blocks(self._categories)):
            if is_sparse(block):
                cells = block.tocoo()
                rows, columns, values = cells.row, cells.col, cells.data
            else:
                rows, columns = np.indices(block.shape).reshape(2, -1)
                values = block.ravel()
            kept = ~np.isnan(values)
            entries = values[kept], (rows[kept], columns[kept])
            parts.append(sparse.csr_matrix(entries, block.shape, np.float32))
        return sparse.vstack(parts, "csr")

    def get_quantile_cut(self) -> NoReturn:
        raise lacks("get_quantile_cut", "the thresholds in trees_to_dataframe are cuts")

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """Returns the categories of a table's columns."""
        if export_to_arrow:
            return self._categories.exported(self.feature_names, self.num_col())
        return self._categories

    def slice(self, rindex: Any, allow_groups: bool = False) -> "DMatrix":
        """Returns a DMatrix of the rows `rindex`. Queries are lost, which needs `allow_groups`."""
        if "group" in self._fields and not allow_groups:
            raise UsageError(
                "a slice loses the queries; give allow_groups=True, and set them again"
            )
        rows = np.asarray(rindex, np.intp)
        part = DMatrix.__new__(DMatrix)
        part.missing, part.nthread, part.silent = self.missing, self.nthread, self.silent
        part._set_features(self._features(self._in_memory("slice or cv")[rows]))
        for field, values in self._fields.items():
            if field == "feature_weights":
                part._fields[field] = values
            elif field in ROW_FIELDS and len(values) == self.num_row():
                part._fields[field] = values[rows]
        return part

    def _features(self, values: Any) -> Features:
        return Features(values, self._names, self._types, self._categories)

    def save_binary(self, fname: Path, silent: bool = True) -> None:
        """Writes a file that this module's DMatrix reads. It is not XGBoost's format."""
        save_matrix(fname, self._features(self._in_memory("save_binary")), self._fields)

    @property
    def feature_names(self) -> list[str] | None:
        return self._names and list(self._names)

    @feature_names.setter
    def feature_names(self, names: Iterable[str] | None) -> None:
        self._names: list[str] | None = check_names(names, self.num_col()) or None

    @property
    def feature_types(self) -> list[str] | None:
        return self._types and list(self._types)

    @feature_types.setter
    def feature_types(self, types: Iterable[str] | None) -> None:
        self._types: list[str] | None = check_types(types, self.num_col()) or None
        self._changed()


class QuantileDMatrix(DMatrix):
    """A DMatrix that fixes its bins: `max_bin` of them a feature, or those of `ref`.

    A validation set always gets the bins of the training data, whatever its `ref`.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *arguments: Any,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        max_quantile_batches: int | None = None,
        **keywords: Any,
    ) -> None:
        if (
            ref is not None
            and keywords.get("feature_types") is None
            and not ref._categories.empty()
        ):
            keywords["feature_types"] = ref._categories
        super().__init__(data, label, *arguments, **keywords)
        if ref is not None and ref.num_col() != self.num_col():
            raise DataError(
                f"the data has {self.num_col()} columns, and ref has {ref.num_col()} features. "
                "Give the same in both"
            )
        self.max_bin, self.ref = max_bin, ref


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """A QuantileDMatrix of a DataIter's batches.

    The budgets `gpu_memory` and `host_memory`, among the training parameters, decide what stays in
    memory. So `max_quantile_batches` and `cache_host_ratio` have no effect.
    """

    def __init__(
        self, data: DataIter, *, cache_host_ratio: float | None = None, **keywords: Any
    ) -> None:
        if not isinstance(data, DataIter):
            raise TypeError(f"the data is a {type(data).__name__}; give a DataIter")
        super().__init__(data, **keywords)
