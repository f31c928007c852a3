"""`predict`, which maps a model over the partitions of a Dask frame or array."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import distributed
import numpy as np
from numpy.typing import NDArray

from .._booster import Booster, Output
from .._errors import UsageError
from .._ids import column_names
from .._inputs import Batch
from .._model_source import ModelSource
from .._params import RESOURCES
from ._job import TIMEOUT_SECONDS, find_places
from ._partitions import by_rows, check_counts, is_frame, split_roles
from ._resources import choose_device, with_defaults

# Of a worker's spare memory, for all of its threads. The rest is for partitions.
PREDICTING_SHARE = 1 / 3
GPU_RESOURCES = ("device", "gpu_memory")


def _worker_resources(defaults: Mapping[str, Any], places: Mapping[str, int]) -> dict[str, Any]:
    """Returns the resources of one task. Dask runs a task on each of the worker's threads."""
    try:
        worker = distributed.get_worker()
    except ValueError:  # the collection is being computed without the cluster
        return dict(defaults)
    device = choose_device(defaults.get("device", "auto"), places.get(worker.address, 0))
    share = PREDICTING_SHARE / worker.state.nthreads
    return with_defaults({"threads": 1, **defaults, "device": device}, worker, share)


def _predict_rows(
    rows: Any,
    base_margin: Any,
    model: Booster,
    *,
    defaults: Mapping[str, Any],
    places: Mapping[str, int],
    params: Mapping[str, Any],
) -> Any:
    model.resources = _worker_resources(defaults, places)
    if "device" in params:  # unlike a default device, one that was asked for must work
        params = {**params, "device": model.resources["device"]}
    return model.predict(rows, base_margin=base_margin, **params)


def _as_pandas(values: NDArray[Any], index: Any, names: Sequence[str]) -> Any:
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, index, name="prediction")
    return pd.DataFrame(values, index, names)


def _predict_frame(
    predict_rows: Callable[..., NDArray[Any]], names: Sequence[str], rows: Any, *arguments: Any
) -> Any:
    return _as_pandas(predict_rows(rows, *arguments), rows.index, names)


def predict(
    client: Any,
    model: ModelSource,
    data: Any,
    output: Output = "value",
    *,
    base_margin: Any = None,
    **params: Any,
) -> Any:
    """Returns the predictions for a Dask frame or array, as a lazy collection with its partitions.

    A frame gives a series, or a frame if a row has several values, with the same index. Its
    columns are named as in a file of predictions. An array gives an array, and so does any `output`
    with more than two dimensions.

    Args:
        client: A `distributed.Client`.
        model: A Booster, or anything that `Booster` takes.
        data: A Dask frame or array.
        output: What to predict, as in `Booster.predict`.
        base_margin: The name of a column, or a Dask collection of the same kind as `data`.
        **params: Other arguments of `Booster.predict`. Budgets and `threads` are for each task.
    """
    if "id" in params:
        raise UsageError("the predictions are aligned with the data, so they need no id")
    params = {name: value for name, value in params.items() if value is not None}
    booster = model if isinstance(model, Booster) else Booster(model)
    columns, collections = split_roles(Batch(data, base_margin=base_margin))
    margin = (columns | collections).get("base_margin")
    # Predicting no rows checks the arguments, and gives the type and shape of a row's result.
    local = {name: value for name, value in params.items() if name not in RESOURCES}
    meta = booster.predict(np.empty((0, booster.features)), output, device="cpu", **local)
    # The model's other resources were for a whole machine.
    defaults = {name: it for name, it in booster.resources.items() if name in GPU_RESOURCES}
    predict_rows = partial(
        _predict_rows,
        defaults=defaults | {name: params[name] for name in params.keys() & RESOURCES},
        places=find_places(client, sorted(client.nthreads()), TIMEOUT_SECONDS),
        params=params | {"output": output},
    )
    # As a task of its own, the model is sent once, and loaded once on each worker.
    shared = dask.delayed(Booster)(booster.save_raw())
    if collections and is_frame(margin) != is_frame(data):
        raise UsageError("one of the data and base_margin is a frame and one an array; convert one")
    if is_frame(data):
        check_counts(data.npartitions, {role: it.npartitions for role, it in collections.items()})
        if meta.ndim <= 2:
            width = math.prod(meta.shape[1:])
            names = column_names(booster._model, local | {"output": output}, width)
            meta = _as_pandas(meta, data._meta.index, names)
            predict_rows = partial(_predict_frame, predict_rows, names)
        options = {"meta": meta, "enforce_metadata": False, "align_dataframes": False}
        return data.map_partitions(predict_rows, margin, shared, **options)
    check_counts(data.numblocks[0], {role: it.numblocks[0] for role, it in collections.items()})
    axes = "iabc"[: meta.ndim]
    return da.blockwise(
        predict_rows,
        axes,
        *(by_rows(data), "ij"),
        *(margin, "ik"[: margin.ndim] if margin is not None else None),
        *(shared, None),
        new_axes=dict(zip(axes[1:], meta.shape[1:], strict=True)),
        concatenate=True,
        align_arrays=False,
        meta=meta,
    )
