"""The training loop."""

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
from ._dataset import Dataset, like_for
from ._errors import Error, UsageError, warn
from ._inputs import ROLES, Batch, paths_in, unwrap
from ._model_source import ModelSource, model_file, path_or_bytes
from ._params import RESOURCES, is_list, select, settle, spell
from ._team import Team

Objective = Callable[[NDArray[np.float32], NDArray[np.float32]], tuple[ArrayLike, ArrayLike]]
Evals = Mapping[str, Any] | Iterable[tuple[Any, str]]


@dataclass(frozen=True)
class Progress:
    """What a callback is told after a round."""

    rounds_done: int
    rounds: int
    seconds: float
    metrics: dict[str, dict[str, float]]
    """By validation set, and then by metric."""
    gpu_bytes: int
    """What the run holds on the device; 0 on the CPU."""
    host_bytes: int
    booster: Callable[[], Booster] = field(repr=False)
    """Copies out the model so far, for as long as the run lasts."""


Callback = Callable[[Progress], object]


class Run:
    """A pgb_trainer, and the scores that it has given."""

    def __init__(self, job: Job, trainer: Handle, params: Mapping[str, Any]) -> None:
        self._job = job
        self._trainer = trainer.pointer
        self._params = params
        self._set_names: list[str] = []
        self._history: History = {}
        self._progress = _api.Progress()
        job.call("pgb_trainer_create", job.params, self._trainer)

    def start(self, data: Dataset, sets: dict[str, Dataset], objective: Objective | None) -> None:
        job = self._job
        self._set_names = list(sets)
        for name, rows in sets.items():
            job.call(
                "pgb_trainer_add_validation", self._trainer, encode(name), rows._handle.pointer
            )
        if objective:
            fill = job.callback(_api.ObjectiveFn, lambda batch: _derive(objective, batch.contents))
            job.call("pgb_trainer_set_objective", self._trainer, fill, None)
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
        booster = Booster.__new__(Booster)
        booster._adopt(model, {key: self._params[key] for key in RESOURCES if key in self._params})
        for name, metrics in self._history.items():
            booster.history[name] = {metric: list(scores) for metric, scores in metrics.items()}
        return booster


def _derive(objective: Objective, batch: _api.ObjectiveBatch) -> None:
    """The function gets copies, since it could keep them and the library's do not last."""
    view = np.ctypeslib.as_array
    shape = (batch.rows, batch.outputs) if batch.outputs > 1 else (batch.rows,)
    gradients, hessians = objective(
        view(batch.margins, shape).copy(), view(batch.labels, (batch.rows,)).copy()
    )
    for place, values in ((batch.gradients, gradients), (batch.hessians, hessians)):
        if np.shape(values) not in (shape, ()):
            raise UsageError(
                f"the objective returned the shape {np.shape(values)} for margins of {shape}; "
                "return gradients and hessians like the margins"
            )
        view(place, shape)[...] = values


def _check_packed(batch: Batch, reading: Mapping[str, Any]) -> None:
    given = {role: getattr(batch, role) for role in ROLES} | dict(reading)
    for name, value in given.items():
        agrees = name == "max_bin" and spell(value) == str(batch.data._info.max_bin)
        if value is not None and name not in RESOURCES and not agrees:
            raise UsageError(
                f"{name} cannot take effect on a Dataset, which is packed already; give it when "
                "the Dataset is made"
            )


def _lent(data: Dataset, owner: ExitStack) -> Dataset:
    """Its scratch goes when the run ends, even if a traceback keeps the object."""
    owner.enter_context(data._handle)
    return data


def open_training_set(batch: Batch, params: Mapping[str, Any], owner: ExitStack) -> Dataset:
    reading = select("pack", params)
    reading.pop("unseen_categories", None)
    if isinstance(batch.data, Dataset):
        _check_packed(batch, reading)
        return batch.data
    earlier = (*RESOURCES, "xgb_model", "checkpoint", "resume")
    like = like_for({name: params[name] for name in earlier if name in params})
    return _lent(Dataset(batch, like=like, **reading), owner)


def open_validation_set(
    data: Any, like: Dataset, params: Mapping[str, Any], owner: ExitStack
) -> Dataset:
    """Where it does not say otherwise, it is read as the training data was."""
    batch = unwrap(Batch(data))
    if isinstance(batch.data, Dataset):
        _check_packed(batch, {})
        return batch.data
    reading = select("pack", params)
    if not paths_in(batch.data):
        # `like` knows the columns, and the rest is about files.
        kept = (*RESOURCES, "page_size", "unseen_categories")
        reading = {name: value for name, value in reading.items() if name in kept}
    if like._has_named_categories:
        reading.setdefault("unseen_categories", "missing")
    return _lent(Dataset(batch, like=like, **reading), owner)


def _has_no_rows(data: Any) -> bool:
    rows = data[0] if isinstance(data, tuple) and data else data
    return (
        rows is None
        or getattr(rows, "shape", (1,))[:1] == (0,)
        or (isinstance(rows, list) and not rows)
    )


def _share(team: Team, data: Any, open_own: Callable[[], Dataset], owner: ExitStack) -> Dataset:
    """The rows of all processes, of which this one need have none."""
    if team.is_alone:
        return open_own()
    own = None if _has_no_rows(data) else owner.enter_context(nullcontext(open_own()))
    handle = Handle("data")
    call("pgb_data_share", team.handle.pointer, own and own._handle.pointer, handle.pointer)
    shared = Dataset.__new__(Dataset)
    shared._adopt(handle, None)
    return _lent(shared, owner)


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


def _describe(progress: Progress) -> str:
    scores = (
        f"  {name}-{metric} {score:.6g}"
        for name, metrics in progress.metrics.items()
        for metric, score in metrics.items()
    )
    return f"round {progress.rounds_done}" + "".join(scores)


def _boost(run: Run, team: Team, callbacks: list[Callback], verbose_eval: bool | int) -> None:
    is_last = run.is_done
    while not is_last:
        progress = run.step()
        answers = [callback(progress) for callback in callbacks]
        # Not any true value: a callback may end in a call such as file.write.
        stops = any(answer is True or answer is np.True_ for answer in answers)
        is_last = team.any_stops(stops) or run.is_done
        log.debug("%s", _describe(progress))
        if (
            verbose_eval
            and team.rank == 0
            and (is_last or progress.rounds_done % verbose_eval == 0)
        ):
            print(_describe(progress), flush=True)


def _save_at_end(run: Run) -> None:
    """An exception here would take the place of the model, or of what ended the run."""
    try:
        run.checkpoint()
    except Error as error:
        warn(f"the last checkpoint was not written: {error}")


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
    obj: Objective | None = None,
    xgb_model: ModelSource | None = None,
    callbacks: Iterable[Callback] = (),
    verbose_eval: bool | int = False,
    comm: Any = None,
) -> Booster:
    """Trains on a Dataset, or on anything that `pack` takes.

    `params` are those of `pageboost train`. `evals` are scored after each round. `obj(margins,
    labels)` returns the gradients and hessians of some rows. The rounds are added to `xgb_model`.
    A callback ends the run by returning True. `verbose_eval` prints every so many rounds' scores.

    With an mpi4py `comm`, all of its processes call this, each with the rows that it has or None,
    and all get the model of those rows together. Rows that differ between processes must be
    Datasets that are `like` the same data.
    """
    with Team(comm) as team, ExitStack() as owner, ExitStack() as stack:
        if is_list(num_boost_round):
            raise UsageError("the third argument is the number of rounds; give label=y, or (X, y)")
        keywords = {"rounds": num_boost_round, "early_stopping_rounds": early_stopping_rounds}
        settled = settle("train", params, keywords)
        if xgb_model is not None:
            settled = settle("train", settled, {"xgb_model": path_or_bytes(xgb_model)})
        batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
        named, callbacks = _name_sets(evals), list(callbacks)
        if "xgb_model" in settled:
            earlier = model_file(settled["xgb_model"], settled.get("scratch"))
            settled["xgb_model"] = stack.enter_context(earlier)
        job = stack.enter_context(Job(settled))
        _api.library().pgb_params_set_team(job.params, team.handle.pointer)
        # Before the packing, so that a wrong parameter or an absent GPU is told at once.
        run = Run(job, stack.enter_context(Handle("trainer")), settled)
        training = _share(team, data, partial(open_training_set, batch, settled, owner), owner)
        sets = {
            name: _share(
                team, rows, partial(open_validation_set, rows, training, settled, owner), owner
            )
            for name, rows in named.items()
        }
        run.start(training, sets, obj)
        try:
            _boost(run, team, callbacks, verbose_eval)
        finally:
            _save_at_end(run)
        return run.booster()
