"""Bins a DMatrix into a Dataset, for a given objective and metrics."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _gpu
from .._dataset import Dataset
from .._errors import DataError, UsageError
from .._inputs import Batch, is_sparse
from ._categories import Categories
from ._matrix import DMatrix, QuantileDMatrix
from ._params import Params, resources
from ._trees import Trees

DEFAULT_BINS = 256
MAX_BINS = 65536


@dataclass(frozen=True)
class Layout:
    """All that decides a Dataset, besides its DMatrix and the bins that it must share."""

    categories: Categories
    options: Params  # the library's parameters that bear on where the pages are kept
    is_survival: bool
    needs_queries: bool
    is_custom: bool = False  # the objective is the user's, which applies any weights itself
    targets: int = 1  # with a custom objective, the model's
    compute: Params = field(default_factory=dict, compare=False)  # the device and the threads

    @staticmethod
    def of(
        params: Params, objective: str, categories: Categories, is_custom: bool, targets: int
    ) -> "Layout":
        compute = resources(params)
        options: Params = {
            name: compute.pop(name) for name in ("host_memory", "scratch") if name in compute
        }
        options["page_size"] = params.get("page_size")
        users = (objective, *params.get("eval_metric", ()))
        ranks = any(str(name).split("@")[0].rstrip("-") in ("ndcg", "map", "pre") for name in users)
        ranks = ranks or objective.startswith("rank:")
        return Layout(
            categories, options, objective == "survival:aft", ranks, is_custom, targets, compute
        )


def count_targets(matrix: DMatrix) -> int:
    labels = matrix._fields.get("label")
    return labels.shape[1] if labels is not None and labels.ndim > 1 else 1


def _labels(matrix: DMatrix, layout: Layout) -> dict[str, NDArray[Any]]:
    fields = matrix._fields
    if layout.is_survival:
        if not {"label_lower_bound", "label_upper_bound"} <= fields.keys():
            raise UsageError("survival:aft needs label_lower_bound and label_upper_bound; set both")
        lower = fields["label_lower_bound"]
        return {
            "label": np.where(np.isneginf(lower), np.float32(0), lower),
            "label_upper_bound": fields["label_upper_bound"],
        }
    if layout.is_custom and ("label" not in fields or count_targets(matrix) != layout.targets):
        return {"label": np.zeros((matrix.num_row(), layout.targets), np.float32)}
    if "label" not in fields:
        raise UsageError("the DMatrix has no labels; give label when it is made, or use set_label")
    return {"label": fields["label"]}


def _row_arrays(matrix: DMatrix, layout: Layout) -> dict[str, NDArray[Any]]:
    """Returns the arrays of a Batch. XGBoost's weights are by query if there are queries."""
    rows, fields = matrix.num_row(), matrix._fields
    arrays = _labels(matrix, layout)
    arrays |= {name: fields[name] for name in ("weight", "base_margin") if name in fields}
    if layout.is_custom:
        arrays.pop("weight", None)
    elif "weight" in arrays and not arrays["weight"].any():
        raise DataError("every weight is zero, so no row counts; check the weights")
    elif "group" in fields:
        sizes = fields["group"].astype(np.intp)
        arrays["qid"] = np.repeat(np.arange(len(sizes)), sizes)
        if "weight" in arrays and len(arrays["weight"]) == len(sizes):
            arrays["weight"] = np.repeat(arrays["weight"], sizes)
        elif "weight" in arrays and layout.needs_queries:
            raise DataError(
                f"there are {len(arrays['weight'])} weights, which must be equal to the number of "
                f"query groups, {len(sizes)}; give a weight for each query"
            )
    elif layout.needs_queries:
        arrays["qid"] = np.zeros(rows, np.intp)
    for name, values in arrays.items():
        if len(values) != rows:
            name = {"qid": "group", "weight": "the sample weight"}.get(name, name)
            raise DataError(
                f"{name} covers {len(values)} rows, and the data has {rows}; correct it"
            )
    return arrays


def widened(block: Any, features: int) -> Any:
    """A sparse matrix, as from a LIBSVM file, may end before the model's last features."""
    if is_sparse(block) and block.shape[1] < features:
        return type(block)((block.data, block.indices, block.indptr), (block.shape[0], features))
    if block.shape[1] != features:
        raise DataError(
            f"Feature shape mismatch: the data has {block.shape[1]} features, and the model "
            f"{features}; give the training data's, in its order"
        )
    return block


def batches(blocks: Iterator[Any], arrays: dict[str, NDArray[Any]]) -> Iterator[Batch]:
    first = 0
    for block in blocks:
        span = slice(first, first := first + block.shape[0])
        yield Batch(block, **{role: values[span] for role, values in arrays.items()})


def pack(matrix: DMatrix, layout: Layout, like: Dataset | Trees | None, **binning: Any) -> Dataset:
    """Packs `matrix` with the bins of a Dataset or a model, or else with bins of its own."""
    if not matrix.num_row():
        raise DataError("the DMatrix has no rows; give some")
    blocks = matrix._blocks(layout.categories)
    if "c" in (matrix.feature_types or ()):
        blocks = map(_gpu.on_host, blocks)
    if like:
        blocks = (widened(block, like.features) for block in blocks)
    known = like.text if isinstance(like, Trees) else like
    rows = batches(blocks, _row_arrays(matrix, layout))
    options = layout.options | layout.compute | binning
    if matrix._is_iterated:
        return Dataset(rows, like=known, **{"scratch": matrix._values.scratch} | options)
    return Dataset(next(rows), like=known, **options)


def max_bin(matrix: DMatrix, params: Params) -> int:
    """Returns the library's `max_bin`, which unlike XGBoost's counts a bin for missing values."""
    fixed = matrix.max_bin if isinstance(matrix, QuantileDMatrix) else None
    bins = int(params.get("max_bin", fixed or DEFAULT_BINS))
    if fixed and bins != fixed:
        raise UsageError(
            f"max_bin is {bins} here, and {fixed} in the QuantileDMatrix; make them consistent"
        )
    # The default stays at what fits in a byte.
    return bins if bins == DEFAULT_BINS else min(bins + 1, MAX_BINS)


def _cached(
    matrix: DMatrix, use: str, layout: Layout, like: Dataset | None, **binning: Any
) -> Dataset:
    """Packs `matrix`, unless its last Dataset for this use was packed in the same way."""
    key, data = matrix._packed.get(use, (None, None))
    if key != (layout, like, binning):
        del data
        matrix._packed.pop(use, None)  # frees its memory first
        data = pack(matrix, layout, like, **binning)
        matrix._packed[use] = (layout, like, binning), data
    assert isinstance(data, Dataset)
    return data


def training_set(matrix: DMatrix, layout: Layout, bins: int, types: list[str] | None) -> Dataset:
    """Returns the Dataset for a new model, whose features have the `types`."""
    categorical = [feature for feature, kind in enumerate(types or ()) if kind == "c"] or None
    ref = matrix.ref if isinstance(matrix, QuantileDMatrix) else None
    if ref is None:
        return _cached(matrix, "training", layout, None, max_bin=bins, categorical=categorical)
    # Only the bins of `ref` matter, so it need not have labels.
    bins_only = layout if "label" in ref._fields else replace(layout, is_custom=True)
    return _cached(matrix, "training", layout, training_set(ref, bins_only, bins, types))


def validation_set(matrix: DMatrix, layout: Layout, training: Dataset) -> Dataset:
    return _cached(matrix, "validation", layout, training)
