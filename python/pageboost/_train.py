"""`train`, which drives the library's trainer one round at a time."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _api
from ._booster import Booster, History
from ._calls import Handle, Job, call, encode, log
from ._comm import Communicator
from ._custom import add_metrics, expand_schedule, take_metrics
from ._dataset import Dataset
from ._errors import Error, UsageError, warn
from ._inputs import Batch, has_rows, unwrap
from ._model_source import ModelSource, model_file, path_or_bytes
from ._params import RESOURCES, is_list, merge_params
from ._progress import Bar
from ._sets import close_with, open_training_set, open_validation_set
from ._storage import Options

Objective = Callable[[NDArray[np.float32], NDArray[np.float32]], tuple[ArrayLike, ArrayLike]]
FillGradients = Callable[[_api.ObjectiveBatch], None]
Evals = Mapping[str, Any] | Iterable[tuple[Any, str]]


@dataclass(frozen=True)
class Progress:
    """The state of training, which each callback receives after every round.

    Attributes:
        rounds_done: The number of rounds finished so far.
        rounds: The number of rounds at which training ends.
        seconds: The training time so far.
        metrics: This round's scores, as `metrics[validation set][metric]`.
        gpu_bytes: The GPU memory planned for the run; 0 on the CPU.
        host_bytes: The host memory planned for the run.
        booster: A function that returns a copy of the model so far. It works only until `train`
            returns.
    """

    rounds_done: int
    rounds: int
    seconds: float
    metrics: dict[str, dict[str, float]]
    gpu_bytes: int
    host_bytes: int
    booster: Callable[[], Booster] = field(repr=False)


Callback = Callable[[Progress], object]


def _holds_out(params: Mapping[str, Any]) -> bool:
    return "holdout" in params or "holdout_from" in params


def make_booster(model: Handle, params: Mapping[str, Any]) -> Booster:
    """Wraps a model that was trained with `params`, whose resources become its defaults."""
    booster = Booster.__new__(Booster)
    booster._set_handle(model, {key: params[key] for key in RESOURCES if key in params})
    return booster


class Run:
    """Wraps a pgb_trainer, and records the validation scores of each round."""

    def __init__(self, job: Job, trainer: Handle, params: Mapping[str, Any]) -> None:
        self._job = job
        self._trainer = trainer.pointer
        self._params = params
        self._set_names: list[str] = []
        self._history: History = {}
        self._progress = _api.Progress()
        job.call("pgb_trainer_create", job.params, self._trainer)

    def start(self, data: Dataset, sets: dict[str, Dataset], fill: FillGradients | None) -> None:
        job = self._job
        self._set_names = [*sets, *["holdout"] * _holds_out(self._params)]
        for name, rows in sets.items():
            job.call(
                "pgb_trainer_add_validation", self._trainer, encode(name), rows._handle.pointer
            )
        if fill:
            objective = job.callback(_api.ObjectiveFn, lambda batch: fill(batch.contents))
            job.call("pgb_trainer_set_objective", self._trainer, objective, None)
        job.call("pgb_trainer_start", self._trainer, data._handle.pointer)
        _api.library().pgb_trainer_progress(self._trainer, self._progress)
        for resumed in range(self._progress.rounds_done):
            self._record(resumed)

    @property
    def is_done(self) -> bool:
        return bool(self._progress.rounds_done >= self._progress.rounds)

    def checkpoint(self) -> None:
        call("pgb_trainer_checkpoint", self._trainer)

    def _record(self, number: int) -> dict[str, dict[str, float]]:
        progress = self._progress
        scores = _api.library().pgb_trainer_metrics(self._trainer, number)
        metrics: dict[str, dict[str, float]] = {name: {} for name in self._set_names}
        for i in range(progress.metric_count):
            name = self._set_names[i * len(metrics) // progress.metric_count]
            metric = _api.text(progress.metric_names[i]).removeprefix(f"{name}-")
            metrics[name][metric] = scores[i]
            self._history.setdefault(name, {}).setdefault(metric, []).append(scores[i])
        return metrics

    def step(self) -> Progress:
        progress = self._progress
        self._job.call("pgb_trainer_step", self._trainer)
        _api.library().pgb_trainer_progress(self._trainer, progress)
        return Progress(
            progress.rounds_done,
            progress.rounds,
            progress.seconds,
            self._record(progress.rounds_done - 1),
            progress.planned_gpu_bytes,
            progress.planned_host_bytes,
            self.booster,
        )

    def booster(self) -> Booster:
        if not self._trainer:
            raise UsageError("the run has ended; use the Booster that train returned")
        model = Handle("model")
        call("pgb_trainer_model", self._trainer, model.pointer)
        booster = make_booster(model, self._params)
        for name, metrics in self._history.items():
            booster.history[name] = {metric: list(scores) for metric, scores in metrics.items()}
        return booster


def _call_objective(objective: Objective, batch: _api.ObjectiveBatch) -> None:
    """Calls a custom objective, and stores its gradients and hessians in `batch`.

    The objective gets copies of the margins and labels, since the library reuses its buffers.
    """
    view = np.ctypeslib.as_array
    shape = (batch.rows, batch.outputs) if batch.outputs > 1 else (batch.rows,)
    labels = view(batch.labels, shape if batch.targets > 1 else shape[:1])
    gradients, hessians = objective(view(batch.margins, shape).copy(), labels.copy())
    for place, values in ((batch.gradients, gradients), (batch.hessians, hessians)):
        if np.shape(values) not in (shape, ()):
            raise UsageError(
                f"the objective returned the shape {np.shape(values)} for margins of {shape}; "
                "return gradients and hessians like the margins"
            )
        view(place, shape)[...] = values


def _open_distributed(
    communicator: Communicator, data: Any, open_own: Callable[[], Dataset], owner: ExitStack
) -> Dataset:
    """Opens this rank's data, and combines it with the other ranks' into one distributed Dataset.

    A rank may have no rows.
    """
    if communicator.is_single_process:
        return open_own()
    own = owner.enter_context(nullcontext(open_own())) if has_rows(data) else None
    handle = Handle("data")
    call("pgb_data_share", communicator.handle.pointer, own and own._handle.pointer, handle.pointer)
    shared = Dataset.__new__(Dataset)
    shared._set_handle(handle, None)
    return close_with(shared, owner)


def _name_sets(evals: Evals) -> dict[str, Any]:
    if isinstance(evals, Mapping):
        return dict(evals)
    named: dict[str, Any] = {}
    for pair in evals:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], str)):
            raise UsageError("evals is a list of (data, name) pairs, or a dict from name to data")
        if pair[1] in named:
            raise UsageError(f"two validation sets are called {pair[1]!r}; give each its own name")
        named[pair[1]] = pair[0]
    return named


def _scores_text(progress: Progress) -> str:
    return "".join(
        f"  {name}-{metric} {score:.6g}"
        for name, metrics in progress.metrics.items()
        for metric, score in metrics.items()
    )


def _boost(
    run: Run,
    communicator: Communicator,
    callbacks: list[Callback],
    verbose_eval: bool | int,
    bar: Bar,
) -> None:
    is_root = communicator.rank == 0
    # Callbacks and the debug log may print in any round, which would run into a bar.
    has_bar = is_root and not callbacks and not log.isEnabledFor(logging.DEBUG)
    is_last = run.is_done
    while not is_last:
        progress = run.step()
        answers = [callback(progress) for callback in callbacks]
        # Only True stops training. A lambda may return another truthy value, as file.write does.
        stops = any(answer is True or answer is np.True_ for answer in answers)
        is_last = communicator.any_rank_stops(stops) or run.is_done
        scores = _scores_text(progress)
        log.debug("round %d%s", progress.rounds_done, scores)
        if verbose_eval and is_root and (is_last or progress.rounds_done % verbose_eval == 0):
            bar.erase()
            print(f"round {progress.rounds_done}{scores}", flush=True)
        elif has_bar:
            bar.show_training(progress.rounds_done, progress.rounds, scores)


def _write_last_checkpoint(run: Run) -> None:
    """Writes the last checkpoint, and only warns if that fails.

    Raising would lose the trained model, or hide the exception that ended the run.
    """
    try:
        run.checkpoint()
    except Error as error:
        warn(f"the last checkpoint was not written: {error}")


def gather_params(
    job: str,
    params: Mapping[str, Any],
    rounds: int | None,
    early_stopping_rounds: int | None,
    xgb_model: ModelSource | None,
    storage_options: Options,
) -> dict[str, Any]:
    """Merges the parameters with the arguments that stand for some of them."""
    if is_list(rounds):
        raise UsageError("the third argument is the number of rounds; give label=y, or (X, y)")
    keywords = {"rounds": rounds, "early_stopping_rounds": early_stopping_rounds}
    merged = merge_params(job, params, keywords)
    # The message of merge_params would show both values, which may be passwords.
    if storage_options and merged.setdefault("storage_options", storage_options) != storage_options:
        raise UsageError("storage_options is in params and beside them; give it once")
    options = merged.get("storage_options")
    initial = {} if xgb_model is None else {"xgb_model": path_or_bytes(xgb_model, options)}
    return merge_params(job, merged, initial)


def start_job(params: dict[str, Any], label: Any, maximize: bool | None, owner: ExitStack) -> Job:
    """Replaces the Python objects in `params` by what the library takes, and opens a Job."""
    metrics = take_metrics(params)
    expand_schedule(params)
    if "xgb_model" in params:
        initial_model = model_file(params["xgb_model"], params)
        params["xgb_model"] = owner.enter_context(initial_model)
    named = {"label": label} if isinstance(label, str) else {}
    job = owner.enter_context(Job(params | named))
    add_metrics(job, metrics, params, maximize)
    return job


def train(
    params: Mapping[str, Any],
    data: Any,
    num_boost_round: int | None = None,
    *,
    label: Any = None,
    weight: Any = None,
    qid: Any = None,
    base_margin: Any = None,
    label_upper_bound: Any = None,
    evals: Evals = (),
    early_stopping_rounds: int | None = None,
    maximize: bool | None = None,
    obj: Objective | None = None,
    xgb_model: ModelSource | None = None,
    callbacks: Iterable[Callback] = (),
    verbose_eval: bool | int = False,
    comm: Any = None,
    storage_options: Options = None,
) -> Booster:
    """Trains a model, and returns it as a Booster.

    `label`, `weight`, `qid`, `base_margin` and `label_upper_bound` are as in `pack`.

    Args:
        params: Parameters of `pageboost train`, such as {"max_depth": 4}. See `parameters`.
            `eval_metric` may end with functions of (labels, predictions), which are also given
            `sample_weight` if there are weights. `eta_schedule` may be a function of the round.
        data: A Dataset, or anything that `pack` takes. With a Dataset or a page file, `label` and
            `weight` may name kept columns, and `drop` in `params` leaves features out.
        num_boost_round: The number of boosting rounds; the same as `rounds` in `params`.
        evals: Validation sets to score after each round, as {name: data} or [(data, name)].
        early_stopping_rounds: Stop when the last metric on the last validation set has not improved
            for this many rounds. The model ends at its best round.
        maximize: Whether the functions in `eval_metric` are better when higher.
        obj: A custom objective. `obj(margins, labels)` returns (gradients, hessians), and is called
            on one batch of rows at a time.
        xgb_model: A model to continue training from, in any form that `Booster` takes.
        callbacks: Functions that are called with a Progress after each round. Returning True stops
            training.
        verbose_eval: Print the scores after each round if True, or every `verbose_eval` rounds.
        comm: An mpi4py communicator. Every rank calls `train` with its own rows or None, and gets
            the model of all the rows. If the ranks' rows differ, they must be Datasets that were
            packed with `comm`, or `like` the same data.
        storage_options: fsspec's options for any URLs in `data`, `evals` and `xgb_model`.
    """
    with Communicator(comm) as communicator, ExitStack() as owner, ExitStack() as stack:
        merged = gather_params(
            "train", params, num_boost_round, early_stopping_rounds, xgb_model, storage_options
        )
        batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
        named, callbacks = _name_sets(evals), list(callbacks)
        if "holdout" in named and _holds_out(merged):
            raise UsageError("the held-out rows are called 'holdout'; rename that validation set")
        job = start_job(merged, unwrap(batch).label, maximize, stack)
        _api.library().pgb_params_set_team(job.params, communicator.handle.pointer)
        # Create the trainer before packing, to report a bad parameter or a missing GPU at once.
        run = Run(job, stack.enter_context(Handle("trainer")), merged)
        training = _open_distributed(
            communicator, data, partial(open_training_set, batch, merged, owner), owner
        )
        sets = {
            name: _open_distributed(
                communicator,
                rows,
                partial(open_validation_set, rows, training, merged, owner),
                owner,
            )
            for name, rows in named.items()
        }
        run.start(training, sets, partial(_call_objective, obj) if obj else None)
        try:
            _boost(run, communicator, callbacks, verbose_eval, job.bar)
        finally:
            job.bar.erase()
            _write_last_checkpoint(run)
        return run.booster()
