"""Scores a model on data that has labels."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from . import _api
from ._calls import Handle, Job, call
from ._custom import add_metrics, take_metrics
from ._dataset import Dataset
from ._inputs import Batch, unwrap
from ._model import Model
from ._params import merge_params, select
from ._sets import pack_table, selection


def _like(model: Model) -> Dataset:
    handle = Handle("data")
    call("pgb_data_like_model", model.pointer, handle.pointer)
    like = Dataset.__new__(Dataset)
    like._set_handle(handle, None)
    like._is_model = True
    return like


def evaluate(
    model: Model, batch: Batch, params: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, float]:
    """Returns each metric's value. `defaults` supplies the resources that `params` leaves out."""
    merged = {**defaults, **merge_params("evaluate", params)}
    metrics = take_metrics(merged)
    scores: dict[str, float] = {}
    batch = unwrap(batch)
    with ExitStack() as owner:
        if isinstance(batch.data, Dataset):
            data = batch.data
            merged |= selection(batch, select("pack", merged))
        else:
            data = pack_table(batch, _like(model), merged, owner)
            # The label that was asked for is now the data's own, whatever the model calls its.
            if batch.label is not None and data._info.label:
                merged["label"] = data._label_names
        job = owner.enter_context(Job(merged))
        add_metrics(job, metrics, merged, None)
        receive = job.callback(
            _api.ScoreFn, lambda name, value: scores.update({name.decode(): value})
        )
        job.call("pgb_evaluate", job.params, model.pointer, data._handle.pointer, receive, None)
    return scores
