"""`train`, which runs the package's own `train` on every worker, each with its shard."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from .. import _train
from .._booster import Booster
from .._calls import Handle
from .._custom import take_metrics
from .._errors import UsageError, warn
from .._inputs import ROLES, Batch
from .._model_source import ModelSource
from .._params import RESOURCES, select
from .._progress import Bar
from .._train import Callback, Evals, Objective, Progress
from ._dataset import Dataset, model_bytes, open_shard, pack
from ._job import TIMEOUT_SECONDS, Job, find_places
from ._resources import choose_device, with_defaults
from ._session import Session

# Of a worker's spare memory. The rest is for messages, and for a CUDA context.
TRAINING_SHARE = 3 / 4
# The parameters of packing that apply to a validation set too. The training data supplies the rest.
_FOR_VALIDATION = (*RESOURCES, "page_size", "skip_unlabelled", "unseen_categories")


def _train_shard(
    params: Mapping[str, Any],
    name: str,
    sets: Mapping[str, str],
    places: Mapping[str, int],
    checkpoint: bytes | None,
    session: Session,
    *,
    callbacks: list[Callback],
    **keywords: Any,
) -> None:
    """Trains on this worker's shards of the Datasets called `name` and `sets`."""

    def report(progress: Progress) -> None:
        scores = _train._scores_text(progress)
        session.messages.append((progress.rounds_done, progress.rounds, scores))

    rank, worker = session.rank, session.worker
    device = choose_device(params.get("device", "auto"), places[worker.address])
    params = with_defaults(params, worker, TRAINING_SHARE) | {"device": device}
    if "checkpoint" in params and rank == 0:
        title = os.path.basename(params["checkpoint"])
        params["checkpoint"] = session.copy_checkpoint(title, checkpoint)
    booster = _train.train(
        params,
        open_shard(session, name, "the training data"),
        evals={title: open_shard(session, rows, title) for title, rows in sets.items()},
        callbacks=[report, *callbacks] if rank == 0 else [],
        comm=session.transport,
        **keywords,
    )
    session.result = booster if rank == 0 else None


def _check_params(params: Mapping[str, Any]) -> None:
    """Refuses bad parameters or another run's checkpoint now, and not after packing."""
    local = {name: value for name, value in params.items() if name not in RESOURCES}
    if _train._holds_out(local):
        raise UsageError("a holdout needs a single process; split the frame, and give evals")
    if take_metrics(local):
        raise UsageError("a function in eval_metric needs a single process; name a built-in metric")
    with ExitStack() as stack:
        job = _train.start_job(local | {"device": "cpu"}, None, None, stack)
        _train.Run(job, stack.enter_context(Handle("trainer")), local)


def _save_checkpoint(path: Path, content: bytes) -> None:
    """Replaces the file atomically. As in one process, a failure does not end the run."""
    try:
        with tempfile.TemporaryDirectory(prefix=".pageboost-", dir=path.parent) as folder:
            with open(Path(folder, path.name), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, path)
    except OSError as error:
        warn(f"the checkpoint {path} was not written: {error.strerror}")


def _show(bar: Bar, verbose_eval: bool | int, message: tuple[int, int, str]) -> None:
    done, rounds, scores = message
    if verbose_eval and (done == rounds or done % verbose_eval == 0):
        bar.erase()
        print(f"round {done}{scores}", flush=True)
    else:
        bar.show_training(done, rounds, scores)


def _pack(client: Any, data: Any, *groups: Mapping[str, Any]) -> Dataset:
    """Packs a collection, a pair or a Batch, with the arguments in all of `groups`."""
    batch = Batch(*data) if isinstance(data, tuple) else Batch(data)
    arguments: dict[str, Any] = {}
    for group in (batch._asdict(), *groups):
        for name, value in group.items():
            if value is not None and arguments.setdefault(name, value) is not value:
                raise UsageError(f"{name} is given twice; leave one out")
    return pack(client, **arguments)


def _run(
    client: Any,
    params: Mapping[str, Any],
    training: Dataset,
    sets: Mapping[str, Dataset],
    verbose_eval: bool | int,
    timeout: float,
    **keywords: Any,
) -> Booster:
    """Trains on packed data. `keywords` are for the package's own `train`."""
    for title, rows in (("", training), *sets.items()):
        rows._check_workers(client)
        if rows.workers != training.workers:
            raise UsageError(
                f"the validation set {title!r} is on other workers than the training data; pack it "
                "with like= that Dataset"
            )
    job, bar, checkpoint = Job(client, training.workers, timeout), Bar(), None
    job.on_message = partial(_show, bar, verbose_eval)
    if "checkpoint" in params:
        path = Path(os.fsdecode(params["checkpoint"])).resolve()
        checkpoint = path.read_bytes() if path.exists() else None
        job.on_checkpoint = partial(_save_checkpoint, path)
    names = {title: rows._name for title, rows in sets.items()}
    places = find_places(client, training.workers, timeout)
    work = partial(_train_shard, params, training._name, names, places, checkpoint, **keywords)
    try:
        booster: Booster = job.run(work)[0]
    finally:
        bar.erase()
    booster.resources = {
        name: params[name] for name in RESOURCES if name in params and name != "scratch"
    }
    return booster


def train(
    client: Any,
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
    timeout: float = TIMEOUT_SECONDS,
) -> Booster:
    """Trains a model on a Dask cluster, and returns it as a Booster with its `history`.

    The arguments are those of `pageboost.train`, apart from these.

    Args:
        client: A `distributed.Client`.
        params: Budgets, `threads`, `device` and `scratch` are for each worker. `checkpoint` is a
            file on the client's machine, so it outlasts every worker.
        data: A Dataset from `pack`, or a Dask frame or array, which is packed for this run. `label`
            and the other roles are as in `pack`.
        evals: Validation sets, as {name: data} or [(data, name)]. Each is a Dask frame with the
            columns of `data`, an (X, y) pair, a Batch, or a Dataset that was packed `like` `data`.
        callbacks: They run on the first worker.
        timeout: The seconds after which a worker that does not answer or advance fails the job.
    """
    merged = _train.gather_params(
        "train", params, num_boost_round, early_stopping_rounds, xgb_model, None
    )
    if "xgb_model" in merged:
        merged["xgb_model"] = model_bytes(merged["xgb_model"], merged)
    sets = _train._name_sets(evals)
    _check_params(merged)
    given = zip(ROLES, (label, weight, qid, base_margin, label_upper_bound), strict=True)
    roles = {role: value for role, value in given if value is not None}
    reading = select("pack", merged)
    for_sets = {name: value for name, value in reading.items() if name in _FOR_VALIDATION}

    with ExitStack() as stack:
        training = data
        if not isinstance(data, Dataset):
            reading.pop("unseen_categories", None)
            options = {"like": merged.get("xgb_model"), "timeout": timeout}
            training = stack.enter_context(_pack(client, data, roles, reading, options))
            # What packing has done must not be asked of its result again.
            done = select("pack", merged).keys() - RESOURCES
            merged = {name: value for name, value in merged.items() if name not in done}
            roles = {}
        for title, rows in sets.items():
            if rows is data:
                sets[title] = training
            elif not isinstance(rows, Dataset):
                options = {"like": training, "timeout": timeout}
                sets[title] = stack.enter_context(_pack(client, rows, for_sets, options))
        keywords = {"obj": obj, "callbacks": list(callbacks), **roles}
        return _run(client, merged, training, sets, verbose_eval, timeout, **keywords)
