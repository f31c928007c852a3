"""`cv`, which cross-validates, and the results that it returns."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._booster import Booster
from ._calls import Handle, Job, call, log
from ._dataset import Dataset
from ._ids import Ids, make_table
from ._inputs import Batch, unwrap
from ._model_source import ModelSource
from ._params import merge_params
from ._predict import receive_predictions, shape_predictions
from ._sets import open_training_set
from ._storage import Options
from ._train import gather_params, make_booster, start_job


class CVResult(dict[str, list[float]]):
    """The result of `cv`: a dict from "test-rmse-mean", "test-rmse-std" and so on to a value for
    each round. With early stopping, the lists end at the best round.

    Attributes:
        fold_scores: Each metric's scores, as an array of (rounds, folds).
        boosters: The model of each fold.
        predictions: With `predictions=True`, each row's prediction by the model that held it out,
            or NaN if none did. With `id` among the parameters, it is a table with those columns.
        folds: With `predictions=True`, the fold that held out each row, counted from 0, or -1.
    """

    fold_scores: dict[str, NDArray[np.float64]]
    boosters: list[Booster]
    predictions: Any = None
    folds: NDArray[np.int8] | None = None

    @property
    def rounds(self) -> int:
        """The number of rounds, which is the best number if training could stop early."""
        return len(next(iter(self.values())))


def _show_round(job: Job, progress: _api.Progress, verbose_eval: bool | int) -> None:
    done = progress.rounds_done
    scores = "".join(
        f"  {_api.text(progress.metric_names[i])} {progress.metric_values[i]:.6g}"
        for i in range(progress.metric_count)
    )
    log.debug("round %d%s", done, scores)
    if verbose_eval and (done == progress.rounds or done % verbose_eval == 0):
        job.bar.erase()
        print(f"round {done}{scores}", flush=True)
    elif not log.isEnabledFor(logging.DEBUG):
        job.bar.show_training(done, progress.rounds, scores)


def _read_result(handle: Handle, params: Mapping[str, Any]) -> CVResult:
    info, result = _api.CvInfo(), CVResult()
    _api.library().pgb_cv_describe(handle.pointer, info)
    scores = np.ctypeslib.as_array(info.scores, (info.rounds, info.folds, info.metric_count))
    result.fold_scores, result.boosters = {}, []
    for metric in range(info.metric_count):
        name = _api.text(info.metric_names[metric])
        result.fold_scores[name.removeprefix("test-")] = scores[..., metric].copy()
        result[f"{name}-mean"] = scores[..., metric].mean(axis=1).tolist()
        result[f"{name}-std"] = scores[..., metric].std(axis=1).tolist()
    for fold in range(info.folds):
        model = Handle("model")
        call("pgb_cv_model", handle.pointer, fold, model.pointer)
        result.boosters.append(make_booster(model, params))
    return result


def _predict(
    job: Job, handle: Handle, data: Dataset, result: CVResult, params: Mapping[str, Any]
) -> None:
    model, ids = result.boosters[0]._model, Ids()
    width = 1 if model.info.objective == b"multi:softmax" else model.info.outputs
    values = receive_predictions(job, width, ids, "pgb_cv_predict", handle.pointer, job.params)
    result.predictions = shape_predictions(model, values, "value")
    if "id" in params:
        asked = {"output": "value"}
        result.predictions = make_table(model, ids.columns(), result.predictions, asked)
    result.folds = data._folds(job, for_cv=True)


def cv(
    params: Mapping[str, Any],
    data: Any,
    num_boost_round: int | None = None,
    *,
    folds: int | None = None,
    label: Any = None,
    weight: Any = None,
    qid: Any = None,
    base_margin: Any = None,
    label_upper_bound: Any = None,
    early_stopping_rounds: int | None = None,
    maximize: bool | None = None,
    xgb_model: ModelSource | None = None,
    predictions: bool = False,
    verbose_eval: bool | int = False,
    storage_options: Options = None,
) -> CVResult:
    """Trains a model for each fold, and scores it on the rows that it held out.

    Folds are drawn at random, or by the parameter `holdout_by` or `holdout_from`. Early stopping
    goes by the folds' mean. The other arguments are as in `train`.

    Args:
        folds: The number of folds; 5 by default.
        predictions: Also return out-of-fold predictions.
    """
    with ExitStack() as owner, ExitStack() as stack:
        merged = gather_params(
            "cv", params, num_boost_round, early_stopping_rounds, xgb_model, storage_options
        )
        merged = merge_params("cv", merged, {"folds": folds})
        batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
        job = start_job(merged, unwrap(batch).label, maximize, stack)
        rows = open_training_set(batch, merged, owner, merged.get("id") if predictions else None)
        handle = stack.enter_context(Handle("cv"))
        show = job.callback(_api.ProgressFn, lambda now: _show_round(job, now[0], verbose_eval))
        job.call("pgb_cross_validate", job.params, rows._handle.pointer, show, None, handle.pointer)
        result = _read_result(handle, merged)
        if predictions:
            _predict(job, handle, rows, result, merged)
        return result
