"""Session: one of the library's trainers, kept open between a Booster's rounds."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .. import _api
from .._calls import Handle, Job
from .._dataset import Dataset
from .._model_source import model_file
from .._train import Run
from ._params import Params
from ._trees import Trees

Scores = dict[str, float]
Gradients = tuple[NDArray[np.float32], NDArray[np.float32]]


class _QuietJob(Job):
    def _warn(self, line: bytes) -> None:
        self._note(line)


class Session:
    """Trains on `data`, and scores `sets` after each round.

    Args:
        params: The library's parameters.
        initial: The model to add rounds to.
        is_custom: Whether each step is given its gradients.
        is_quiet: Whether warnings go only to the log.
    """

    def __init__(
        self,
        params: Params,
        data: Dataset,
        sets: Sequence[Dataset],
        initial: Trees | None,
        is_custom: bool,
        is_quiet: bool,
    ) -> None:
        self.data, self.rounds_done = data, 0
        self.scores: list[Scores] = []
        self._gradients: list[NDArray[np.float32]] = []
        with ExitStack() as owner:
            owner.callback([data, *sets].clear)  # keeps them alive until the trainer is freed
            if initial:
                params = params | {
                    "xgb_model": owner.enter_context(model_file(initial.text, params))
                }
            self._job = job = (_QuietJob if is_quiet else Job)(params)
            owner.callback(job.close)
            job.open()
            with job.catching_interrupts():
                self._run = Run(job, owner.enter_context(Handle("trainer")), params)
                named = {f"evals[{index}]": rows for index, rows in enumerate(sets)}
                fill = partial(_copy_gradients, self._gradients) if is_custom else None
                self._run.start(data, named, fill)
            self.close = weakref.finalize(self, owner.pop_all().close)

    def step(self, gradients: Gradients | None) -> None:
        self._gradients[:] = gradients or ()
        with self._job.catching_interrupts():
            progress = self._run.step()
        self._gradients.clear()
        self.rounds_done, self.scores = progress.rounds_done, list(progress.metrics.values())

    def trees(self) -> Trees:
        """Copies out the model so far."""
        return Trees(self._run.booster())


def _copy_gradients(gradients: list[NDArray[np.float32]], batch: _api.ObjectiveBatch) -> None:
    for place, values in zip((batch.gradients, batch.hessians), gradients, strict=True):
        rows = values[batch.first_row : batch.first_row + batch.rows]
        np.ctypeslib.as_array(place, (batch.rows, batch.outputs))[...] = rows
