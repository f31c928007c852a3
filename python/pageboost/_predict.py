"""Prediction from arrays, records, tables, files and Datasets."""

import ctypes
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api, _gpu
from ._arrays import check_params, floats, is_text, row_batch, slices
from ._calls import Handle, Job, call
from ._dataset import Dataset
from ._errors import DataError, DeviceError, UsageError, warn
from ._gpu_tables import place_columns
from ._ids import Ids, empty_ids, make_table
from ._inputs import Batch, Input, open_input
from ._model import Model
from ._params import RESOURCES, merge_params
from ._records import Records, as_records, as_table
from ._sources import as_tables, open_source, reading_params
from ._table_checks import check_width, keep_ids_exact
from ._tables import BATCH_CELLS, is_frame
from ._unlabelled import UnlabelledRows

SLICE_CELLS = 1 << 22

# Up to this many tree traversals (rows times trees), one CPU thread finishes sooner than a GPU or a
# thread pool can start. Computing SHAP values for one tree costs about SHAP_WALKS_PER_TREE of them.
MAX_SINGLE_THREAD_WALKS = 1 << 17
SHAP_WALKS_PER_TREE = 256

# For the SHAP outputs, how many axes have an entry for each feature and one for the bias.
_SHAP_AXES = {"shap": 1, "interactions": 2}

_NOT_FOR_READING = {"output", "iteration_range", "quantiles", *RESOURCES}

_FLOATS = ctypes.POINTER(ctypes.c_float)


def _is_small(model: Model, rows: int | None, params: Mapping[str, Any]) -> bool:
    if rows is None or params.get("device", "auto") not in ("auto", "cpu"):
        return False
    trees = model.info.rounds * model.info.outputs * model.info.parallel_trees
    walks = rows * trees * (SHAP_WALKS_PER_TREE if params["output"] in _SHAP_AXES else 1)
    return bool(walks <= MAX_SINGLE_THREAD_WALKS)


def _new_predictor(job: Job, model: Model, may_fall_back: bool) -> Handle:
    predictor = Handle("predictor")
    try:
        job.call("pgb_predictor_create", job.params, model.pointer, predictor.pointer)
    except DeviceError as error:
        if not may_fall_back:
            raise
        warn(f"predicting on the CPU: {error}")
        job.call("pgb_params_set", job.params, b"device", b"cpu")
        job.call("pgb_predictor_create", job.params, model.pointer, predictor.pointer)
    return predictor


def _width(predictor: Handle) -> int:
    return int(_api.library().pgb_predictor_outputs(predictor.pointer))


def _run_arrays(run: Any, predictor: Handle, given: Input) -> NDArray[np.float32]:
    width = _width(predictor)
    parts = [np.empty((0, width), np.float32)]
    for piece in given.pieces:
        parts.append(np.empty((len(piece), width), np.float32))
        first = 0
        for rows in slices(iter([piece]), SLICE_CELLS):
            place = parts[-1][first:].ctypes.data_as(_FLOATS)
            run("pgb_predictor_run_batch", predictor.pointer, row_batch(rows), place)
            first += len(rows)
    return parts[1] if len(parts) == 2 else np.concatenate(parts)


def _run_on_gpu(job: Job, predictor: Handle, given: Input) -> Any:
    parts = []
    for piece in given.pieces:
        parts.append(_gpu.new_floats(piece.data, _width(predictor)))
        # The new array's memory may still be in use by work on its library's stream.
        results = _gpu.open_array(parts[-1])
        if results.address:
            _gpu.wait_for(results)
        place = ctypes.cast(results.address, _FLOATS)
        job.call("pgb_predictor_run_batch", predictor.pointer, row_batch(piece), place)
    return parts[0] if len(parts) == 1 else _gpu.concatenate(parts)


def receive_predictions(
    job: Job, width: int, ids: Ids, function: str, *arguments: Any
) -> NDArray[np.float32]:
    """Calls a C function that passes batches of predictions, and adds their id columns to `ids`."""
    results = bytearray()

    def append(pointer: Any) -> None:
        batch = pointer.contents
        ids.add(batch)
        results.extend(ctypes.string_at(batch.predictions, batch.rows * width * 4))

    job.call(function, *arguments, job.callback(_api.PredictionBatchFn, append), None)
    return np.frombuffer(results, np.float32).reshape(-1, width)


def _run_source(
    job: Job, predictor: Handle, rows: Input | Dataset, params: Mapping[str, Any], ids: Ids
) -> NDArray[np.float32]:
    """Predicts files, tables or a Dataset, and adds any id columns to `ids`."""
    receive = partial(receive_predictions, job, _width(predictor), ids)
    if isinstance(rows, Dataset):
        return receive(
            "pgb_predictor_run_data", predictor.pointer, job.params, rows._handle.pointer
        )
    with open_source(job, rows, params) as source:
        return receive("pgb_predictor_run_with_ids", predictor.pointer, job.params, source)


def _reads_only_features(model: Model, params: Mapping[str, Any]) -> bool:
    """Whether only the features' columns are needed, and are read by the model's own rules."""
    return params.keys() <= _NOT_FOR_READING and not model.info.base_margins


def _predict_records(
    model: Model, records: Records, asked: dict[str, Any], defaults: Mapping[str, Any]
) -> NDArray[Any] | None:
    """Predicts a few records without making a table of them. Returns None if they need one."""
    if not (_reads_only_features(model, asked) and _is_small(model, len(records), asked)):
        return None
    if (values := model.encoder.encode(records)) is None:
        return None
    with model.cached_predictor({**defaults, **asked}) as predictor:
        width = _width(predictor)
        results = np.empty((len(records), width), np.float32)
        if results.size:
            start, place = (ctypes.c_float.from_buffer(rows.data) for rows in (values, results))
            call("pgb_predictor_run", predictor.pointer, start, len(records), place)
    return shape_predictions(model, results, asked["output"])


def _simplify(model: Model, data: Any, params: Mapping[str, Any]) -> Any:
    """Replaces a small all-numeric pandas frame by a NumPy array."""
    # Converting to Arrow costs a Python call per column, which dominates the time for a few rows.
    is_plain = (
        is_frame(data)
        and data.size <= BATCH_CELLS
        and _reads_only_features(model, params)
        and data.columns.tolist() == model.feature_names
        and not model.has_named_categories
        and all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in data.dtypes.values)
    )
    if not is_plain:
        return data
    values = floats(data.to_numpy(np.float64), "the data")
    return data if np.isinf(values).any() else values


def _check_arrays(model: Model, given: Input, params: dict[str, Any]) -> Input:
    first = given.first
    assert first is not None
    check_params(given, params)
    if first.data.shape[1] != model.features:
        raise DataError(
            f"the data has {first.data.shape[1]} features, and the model {model.features}; give "
            "the training data's, in its order"
        )
    if model.info.base_margins and "base_margin" not in first.arrays and params["output"] != "leaf":
        raise UsageError("the model was trained from base margins; give base_margin")
    if model.has_named_categories or is_text(first.data):
        return as_tables(given, model.feature_names)
    for name in params.keys() & {"absent", "spelling", "unseen_categories"}:
        raise UsageError(
            f"{name} cannot take effect, since an array is read as in training; leave it out"
        )
    return given


def _numeric_columns(model: Model) -> list[str]:
    category = _api.library().pgb_model_category_name
    features = enumerate(model.feature_names or [])
    return [name for index, name in features if category(model.pointer, index, 0) is None]


def shape_predictions(model: Model, results: NDArray[Any], output: str) -> NDArray[Any]:
    """Gives the library's rows of floats, which may be on a GPU, their final type and shape."""
    if output == "label" and model.info.targets == 1:
        assert model.classes is not None
        return _gpu.beside(model.classes[_gpu.on_host(results)[:, 0].astype(np.intp)], results)
    if output in ("label", "leaf"):
        return _gpu.as_int32(results)
    if output in _SHAP_AXES:
        outputs = [model.info.outputs] if model.info.outputs > 1 else []
        return results.reshape(len(results), *outputs, *[model.features + 1] * _SHAP_AXES[output])
    return results[:, 0] if results.shape[1] == 1 else results


def _open_unlabelled(model: Model, rows: UnlabelledRows) -> Batch:
    if rows.has_given_names and model.feature_names not in (None, rows.names):
        raise DataError(
            "the Dataset's feature_names are not the model's; give the same features in the same "
            "order"
        )
    return rows.batch


def predict(
    model: Model,
    data: Any,
    base_margin: Any,
    params: Mapping[str, Any],
    defaults: Mapping[str, Any],
) -> Any:
    """Predicts for `data`. `defaults` supplies the resources that `params` leaves out.

    Returns an array, or a PyArrow table if `params` has `id`. If a device in `defaults` is
    unavailable, prediction falls back to the CPU with a warning. An unavailable device in `params`
    is an error.
    """
    asked = {"output": "value"} | merge_params("predict", params)
    if isinstance(data, Dataset):
        if data._unlabelled is None:
            if base_margin is not None:
                raise UsageError("a Dataset is packed already; give base_margin when it is made")
            return _predict_source(model, data, asked, defaults)
        asked = merge_params("predict", asked, data._unlabelled.params)
        data = _open_unlabelled(model, data._unlabelled)
    elif (records := as_records(data, model.feature_names)) is not None:
        found = _predict_records(model, records, asked, defaults) if base_margin is None else None
        if found is not None:
            return found
        needs_extras = base_margin is not None or not _reads_only_features(model, asked)
        data = as_table(records, model.feature_names or [], needs_extras)
    elif base_margin is None:
        data = _simplify(model, data, asked)
    given = open_input(Batch(data, base_margin=base_margin)).only("base_margin")
    on_gpu = given.gpu_matrix
    given = place_columns(given, asked, model.feature_names, model.has_named_categories)
    if given.is_arrays:
        given = _check_arrays(model, given, asked)
    if given.gpu_matrix:
        # Every device gives the same predictions, so they are made where the rows are.
        merged = {**defaults, **asked, "device": given.gpu_matrix.device}
        with Job(merged) as job, _new_predictor(job, model, may_fall_back=False) as predictor:
            results = _run_on_gpu(job, predictor, given)
        return shape_predictions(model, results, asked["output"])
    if given.paths or (given.first is not None and not given.is_arrays):
        results = _predict_table(model, given, asked, defaults)
    else:
        results = _predict_arrays(model, given, asked, defaults)
        if "id" in asked:  # there are no rows, since arrays have no ids
            results = make_table(model, empty_ids(data, asked["id"]), results, asked)
    if on_gpu and "id" not in asked:
        return _gpu.beside(results, _gpu.new_floats(on_gpu, 0))
    return results


def _predict_arrays(
    model: Model, given: Input, asked: dict[str, Any], defaults: Mapping[str, Any]
) -> NDArray[Any]:
    merged = {**defaults, **asked}
    if _is_small(model, given.rows, asked):
        with model.cached_predictor(merged) as predictor:
            results = _run_arrays(call, predictor, given)
    else:
        with Job(merged) as job, _new_predictor(job, model, "device" not in asked) as predictor:
            results = _run_arrays(job.call, predictor, given)
    return shape_predictions(model, results, asked["output"])


def _predict_table(
    model: Model, given: Input, asked: dict[str, Any], defaults: Mapping[str, Any]
) -> Any:
    asked = reading_params("predict", given, asked)
    if given.first and not model.feature_names:
        check_width(given, model.features, asked)
    if model.has_named_categories:
        given = keep_ids_exact(given, _numeric_columns(model))
    return _predict_source(model, given, asked, defaults)


def _predict_source(
    model: Model,
    source: Input | Dataset,
    asked: dict[str, Any],
    defaults: Mapping[str, Any],
) -> Any:
    merged, ids = {**defaults, **asked}, Ids()
    with Job(merged) as job:
        taken = (
            model.cached_predictor(merged)
            if _is_small(model, source.rows, asked)
            else _new_predictor(job, model, may_fall_back="device" not in asked)
        )
        with taken as predictor:
            results = _run_source(job, predictor, source, merged, ids)
    results = shape_predictions(model, results, asked["output"])
    return make_table(model, ids.columns(), results, asked) if "id" in asked else results
