"""XGBoost's callbacks for `train`, `cv` and the estimators."""

import os
import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from .._errors import UsageError
from .._model_source import Path
from ._booster import Booster, Evals, Metric
from ._files import replacing
from .collective import communicator_print

__all__ = [
    "CallbackContainer",
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

_HOOKS = ("before_training", "after_training", "before_iteration", "after_iteration")
_HIGHER_IS_BETTER = ("auc", "pre", "map", "ndcg", "interval-regression-accuracy")


class TrainingCallback:
    """The base class of callbacks. `epoch` counts the rounds of this run from 0."""

    # `log[set][metric]` has a score for each round. In `cv`, a score is a mean and a deviation.
    EvalsLog: TypeAlias = dict[str, dict[str, list[Any]]]

    def before_training(self, model: Any) -> Any:
        """Returns the model to train."""
        return model

    def after_training(self, model: Any) -> Any:
        """Returns the model that is the run's result."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Returns whether to stop."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        """Returns whether to stop."""
        return False


EvalsLog: TypeAlias = TrainingCallback.EvalsLog


class CallbackContainer:
    """Scores the model after each round, keeps the scores in `history`, and calls the callbacks.

    A callback is any object with TrainingCallback's methods, so it may derive from XGBoost's class.
    """

    def __init__(
        self,
        callbacks: Iterable[TrainingCallback],
        metric: Metric | None = None,
        output_margin: bool = True,
        is_cv: bool = False,
    ) -> None:
        self.callbacks = list(dict.fromkeys(callbacks))
        for callback in self.callbacks:
            if not all(hasattr(callback, hook) for hook in _HOOKS):
                raise TypeError(f"{callback!r} is not a callback; derive it from TrainingCallback")
        if metric is not None and not callable(metric):
            raise TypeError("custom_metric must be a function; give names as eval_metric")
        self.metric, self.is_cv, self._output_margin = metric, is_cv, output_margin
        self.history: EvalsLog = {}
        self.columns: dict[str, list[Any]] = {}  # the same lists, in the order of scoring
        self.has_stopped = False

    def _pass_along(self, hook: str, model: Any) -> Any:
        for callback in self.callbacks:
            if not isinstance(result := getattr(callback, hook)(model), type(model)):
                raise TypeError(f"{type(callback).__name__}.{hook} must return the model")
            model = result
        return model

    def before_training(self, model: Any) -> Any:
        model = self._pass_along("before_training", model)
        for callback in self.callbacks:
            # Optuna's pruning callback takes any model but an xgboost.Booster for that of `cv`.
            if hasattr(callback, "_is_cv"):
                callback._is_cv = self.is_cv
        return model

    def after_training(self, model: Any) -> Any:
        return self._pass_along("after_training", model)

    def before_iteration(self, model: Any, epoch: int, dtrain: Any, evals: Evals | None) -> bool:
        return any(each.before_iteration(model, epoch, self.history) for each in self.callbacks)

    def after_iteration(self, model: Any, epoch: int, dtrain: Any, evals: Evals | None) -> bool:
        for name, metric, score in model._scores(evals or (), self.metric, self._output_margin):
            scores = self.history.setdefault(name, {}).setdefault(metric, [])
            self.columns.setdefault(f"{name}-{metric}", scores).append(score)
        answers = (each.after_iteration(model, epoch, self.history) for each in self.callbacks)
        self.has_stopped = any(answers)
        return self.has_stopped


class LearningRateScheduler(TrainingCallback):
    """Sets each round's learning rate from a sequence, or from a function of the round.

    The function is called once for every round, before the first.
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not hasattr(learning_rates, "__getitem__"):
            raise TypeError("learning_rates must be a sequence, or a function of the round")
        self.learning_rates = learning_rates
        self._rates: list[float] = []

    def _rate(self, epoch: int) -> float:
        rates = self.learning_rates
        return float(rates(epoch) if callable(rates) else rates[epoch])

    def before_training(self, model: Any) -> Any:
        """Tells the trainers of the rates, because one that meets a new rate has to start again."""
        learners = [booster._learner for booster in getattr(model, "_boosters", [model])]
        first, self._rates = learners[0].rounds, []
        with suppress(LookupError, StopIteration):  # the run may stop before it needs the rest
            for epoch in range(learners[0].hints.last_round - first):
                self._rates.append(self._rate(epoch))
        for learner in learners:
            learner.hints.etas = dict(enumerate(self._rates, first))
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        model.set_param(
            "eta", self._rates[epoch] if epoch < len(self._rates) else self._rate(epoch)
        )
        return False


def _choose(options: dict[str, Any], name: str | None, keyword: str) -> str:
    if not options:
        raise UsageError("early stopping needs at least 1 validation dataset, and a metric")
    if name and name not in options:
        raise UsageError(f"{keyword} cannot be {name!r}; give one of {', '.join(options)}")
    return name or list(options)[-1]


class EarlyStopping(TrainingCallback):
    """Stops when a score has not improved for `rounds` rounds, and records the best round.

    Args:
        metric_name: The metric to watch. The default is the last.
        data_name: The validation set to watch. The default is the last.
        maximize: Whether higher is better. The default goes by the metric's name.
        save_best: Whether the result ends at the best round.
        min_delta: How much better a score must be to count.
    """

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = False,
        min_delta: float = 0.0,
    ) -> None:
        if min_delta < 0:
            raise UsageError(f"min_delta is {min_delta}; give 0 or more")
        self.rounds, self.metric_name, self.data = rounds, metric_name, data_name
        self.maximize, self.save_best, self._min_delta = maximize, save_best, min_delta
        self._restart(0)

    def _restart(self, starting_round: int) -> None:
        self.starting_round, self.current_rounds = starting_round, 0
        self.stopping_history: EvalsLog = {}
        self.best_scores: EvalsLog = {}

    def before_training(self, model: Any) -> Any:
        if self.save_best and not isinstance(model, Booster):
            raise UsageError("`save_best` is not for cv, which returns no model; leave it out")
        self._restart(model.num_boosted_rounds())
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        name = _choose(evals_log, self.data, "data_name")
        metric = _choose(evals_log[name], self.metric_name, "metric_name")
        score = evals_log[name][metric][-1]
        self.stopping_history.setdefault(name, {}).setdefault(metric, []).append(score)
        records = self.best_scores.setdefault(name, {}).setdefault(metric, [])
        is_higher = metric.startswith(_HIGHER_IS_BETTER) and metric != "mape"
        sign = 1 if (is_higher if self.maximize is None else self.maximize) else -1
        if records and not sign * (_mean(score) - _mean(records[-1])) > self._min_delta:
            self.current_rounds += 1
        else:
            records.append(score)
            self.current_rounds = 0
            model.set_attr(best_score=_mean(score), best_iteration=self.starting_round + epoch)
        return self.current_rounds >= self.rounds

    def after_training(self, model: Any) -> Any:
        if not (self.save_best and self.best_scores):
            return model
        best = model[: model.best_iteration + 1]
        best.set_attr(**model.attributes())
        return best


def _mean(score: Any) -> float:
    return float(score[0] if isinstance(score, tuple) else score)


class EvaluationMonitor(TrainingCallback):
    """Gives `logger` the scores of every `period`-th round, and of the last."""

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], object] = communicator_print,
    ) -> None:
        if period < 1:
            raise UsageError(f"period is {period}; give 1 or more")
        self.printer_rank, self.period, self.show_stdv = rank, period, show_stdv
        self._logger, self._unprinted = logger, ""

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if not evals_log or self.printer_rank != 0:
            return False
        line = f"[{epoch}]"
        for name, metrics in evals_log.items():
            for metric, scores in metrics.items():
                line += f"\t{name}-{metric}:{_mean(scores[-1]):.5f}"
                if self.show_stdv and isinstance(scores[-1], tuple):
                    line += f"+{scores[-1][1]:.5f}"
        self._unprinted = line + "\n"
        if epoch % self.period == 0:
            self._flush()
        return False

    def _flush(self) -> None:
        if self._unprinted:
            self._logger(self._unprinted)
        self._unprinted = ""

    def after_training(self, model: Any) -> Any:
        self._flush()
        return model


class TrainingCheckPoint(TrainingCallback):
    """Saves the model every `interval` rounds, as `name`_ROUND.ubj or as a pickle."""

    default_format = "ubj"

    def __init__(
        self, directory: Path, name: str = "model", as_pickle: bool = False, interval: int = 100
    ) -> None:
        if interval < 1:
            raise UsageError(f"interval is {interval}; give 1 or more")
        self._stem, self._as_pickle = os.path.join(directory, name), as_pickle
        self._interval = interval

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch == 0 or epoch % self._interval:
            return False
        stem = f"{self._stem}_{model.num_boosted_rounds() - 1}"
        if self._as_pickle:
            with replacing(f"{stem}.pkl") as file:
                pickle.dump(model, file)
        else:
            model.save_model(f"{stem}.{self.default_format}")
        return False
