"""`train`, and the loop over rounds and callbacks that it shares with `cv`."""

from collections.abc import Iterable
from typing import Any

from .._errors import UsageError
from ._booster import Booster, Evals, Metric, Objective
from ._learner import Hints
from ._matrix import DMatrix
from ._params import ParamsLike
from .callback import CallbackContainer, EarlyStopping, EvaluationMonitor, TrainingCallback


def with_implied_callbacks(
    callbacks: Iterable[TrainingCallback] | None,
    verbose_eval: bool | int | None,
    show_stdv: bool,
    early_stopping_rounds: int | None,
    maximize: bool | None,
) -> list[TrainingCallback]:
    listed = list(callbacks or ())
    if verbose_eval:
        listed.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    if early_stopping_rounds:
        listed.append(EarlyStopping(early_stopping_rounds, maximize=maximize))
    return listed


def run_rounds(
    model: Any,
    container: CallbackContainer,
    rounds: int,
    dtrain: DMatrix,
    evals: Evals,
    obj: Objective | None,
) -> Any:
    """Trains `model`, a Booster or the folds of `cv`, and returns what the callbacks make of it."""
    try:
        model = container.before_training(model)
        for epoch in range(rounds):
            if container.before_iteration(model, epoch, dtrain, evals):
                break
            model.update(dtrain, epoch, obj)
            if container.after_iteration(model, epoch, dtrain, evals):
                break
    finally:
        model.reset()
    return container.after_training(model)


def train(
    params: ParamsLike | None,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Evals | None = None,
    obj: Objective | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: TrainingCallback.EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Iterable[TrainingCallback] | None = None,
    custom_metric: Metric | None = None,
) -> Booster:
    """Trains a model, as `xgboost.train` does.

    Args:
        params: XGBoost's parameters, and the budgets `gpu_memory` and `host_memory`.
        evals: Pairs of a DMatrix and its name, to score after each round.
        obj: A custom objective. `obj(margins, dtrain)` returns the gradients and the hessians.
        maximize: Whether the score that early stopping watches is better when higher.
        early_stopping_rounds: Stop when the last metric of the last set has not improved for this
            many rounds. The model keeps the rounds after its `best_iteration`.
        evals_result: A dict that receives the scores, as `evals_result[set][metric]`.
        verbose_eval: Print the scores after each round if True, or every `verbose_eval` rounds.
        xgb_model: A model to continue from, which is left unchanged.
        custom_metric: `custom_metric(predictions, matrix)` returns a name and a score, or a list of
            them. With `obj` it is given margins.
    """
    evals = list(evals or ())
    sets = [matrix for matrix, _ in evals]
    if len({name for _, name in evals}) < len(evals):
        raise UsageError("two of evals have the same name; give each its own")
    booster = Booster(params, [dtrain, *sets], xgb_model)
    booster.set_attr(best_iteration=None, best_score=None)
    booster._learner.hints = Hints(sets, booster.num_boosted_rounds() + num_boost_round)
    listed = with_implied_callbacks(callbacks, verbose_eval, False, early_stopping_rounds, maximize)
    container = CallbackContainer(listed, custom_metric, output_margin=obj is not None)
    result: Booster = run_rounds(booster, container, num_boost_round, dtrain, evals, obj)
    result._learner.initialize(dtrain, is_custom=obj is not None)  # in case no round was run
    if evals_result is not None:
        evals_result.update(container.history)
    return result
