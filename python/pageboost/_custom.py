"""The Python functions that a user may give among the parameters: metrics and a schedule of eta."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from . import _api
from ._calls import Job, encode
from ._errors import UsageError
from ._params import by_name, is_list

Metric = Callable[..., float]
MAX_NAME_BYTES = 31


def take_metrics(params: dict[str, Any]) -> dict[str, Metric]:
    """Removes the functions from `params["eval_metric"]`, and returns them by name."""
    given = params.get("eval_metric")
    if isinstance(given, Mapping):
        return dict(params.pop("eval_metric"))
    listed: list[Any] = list(given) if given is not None and is_list(given) else [given]
    metrics: dict[str, Metric] = {}
    for item in listed:
        if callable(item):
            name = getattr(getattr(item, "func", item), "__name__", "")
            name = name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else "custom"
            name = name[: MAX_NAME_BYTES - 1]
            metrics[f"{name}{len(metrics) + 1}" if name in metrics else name] = item
        elif metrics:
            raise UsageError(
                "early stopping goes by the last metric, and functions are scored after names; "
                f"put {item!r} before the functions in eval_metric"
            )
    if metrics:
        params["eval_metric"] = listed[: -len(metrics)]
    return metrics


def _score(metric: Metric, pointer: Any, value: Any) -> None:
    """Calls a metric with copies of the rows, since the library reuses its buffers."""
    rows = pointer.contents
    shape = (rows.rows, rows.outputs) if rows.outputs > 1 else (rows.rows,)
    labels = np.ctypeslib.as_array(rows.labels, shape if rows.targets > 1 else shape[:1]).copy()
    predictions = np.ctypeslib.as_array(rows.predictions, shape).copy()
    if rows.weights:
        weights = np.ctypeslib.as_array(rows.weights, shape[:1]).copy()
        value[0] = float(metric(labels, predictions, sample_weight=weights))
    else:
        value[0] = float(metric(labels, predictions))


def add_metrics(
    job: Job, metrics: Mapping[str, Metric], params: Mapping[str, Any], maximize: bool | None
) -> None:
    """Gives the job its custom metrics. A guess at their direction could keep the worst round."""
    if metrics and maximize is None and "early_stopping_rounds" in params:
        raise UsageError(
            f"early stopping must know whether more {list(metrics)[-1]} is better; give "
            "maximize=True or maximize=False"
        )
    if maximize is not None and not metrics:
        raise UsageError("maximize is for a function in eval_metric; leave it out")
    for name, metric in metrics.items():
        callback = job.callback(_api.MetricFn, partial(_score, metric))
        job.call("pgb_params_add_metric", job.params, encode(name), bool(maximize), callback, None)


def expand_schedule(params: dict[str, Any]) -> None:
    """Replaces a function of the round in `params["eta_schedule"]` by its values."""
    schedule = params.get("eta_schedule")
    if callable(schedule):
        rounds = int(params.get("rounds") or by_name()["rounds"].default or 0)
        params["eta_schedule"] = [float(schedule(number)) for number in range(rounds)]
    elif isinstance(schedule, Mapping):
        params["eta_schedule"] = dict(sorted(schedule.items()))
