"""`cv`, with XGBoost's folds, callbacks and result."""

import importlib.util
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import UsageError, import_optional
from ._booster import Booster, Evals, Metric, Objective
from ._learner import Hints
from ._matrix import DMatrix
from ._params import Params, ParamsLike, merged
from ._train import run_rounds, with_implied_callbacks
from .callback import CallbackContainer, TrainingCallback

Preprocess = Callable[[DMatrix, DMatrix, Params], tuple[DMatrix, DMatrix, ParamsLike]]
Split = tuple[Any, Any]  # the indices to train on, and those to test on


@dataclass
class CVPack:
    """One fold."""

    dtrain: DMatrix
    dtest: DMatrix
    bst: Booster

    @property
    def watchlist(self) -> list[tuple[DMatrix, str]]:
        return [(self.dtrain, "train"), (self.dtest, "test")]


class Folds:
    """What callbacks get as the model: the folds are `cvfolds`, and change together."""

    def __init__(self, cvfolds: list[CVPack]) -> None:
        self.cvfolds = cvfolds
        self._boosters = [fold.bst for fold in cvfolds]

    def attr(self, key: str) -> str | None:
        return self._boosters[0].attr(key)

    def num_boosted_rounds(self) -> int:
        return self._boosters[0].num_boosted_rounds()

    @property
    def best_iteration(self) -> int:
        return self._boosters[0].best_iteration

    @property
    def best_score(self) -> float:
        return self._boosters[0].best_score

    def update(self, dtrain: DMatrix, iteration: int, obj: Objective | None) -> None:
        for fold in self.cvfolds:
            fold.bst.update(fold.dtrain, iteration, obj)

    def set_attr(self, **kwargs: Any) -> None:
        for booster in self._boosters:
            booster.set_attr(**kwargs)

    def set_param(self, params: ParamsLike | str, value: Any = None) -> None:
        for booster in self._boosters:
            booster.set_param(params, value)

    def reset(self) -> None:
        for booster in self._boosters:
            booster.reset()

    def _scores(
        self, evals: Evals, metric: Metric | None, output_margin: bool
    ) -> list[tuple[str, str, tuple[float, float]]]:
        scores: dict[tuple[str, str], list[float]] = {}
        for fold in self.cvfolds:
            for name, key, score in fold.bst._scores(fold.watchlist, metric, output_margin):
                scores.setdefault((name, key), []).append(score)
        return [(*key, (float(np.mean(v)), float(np.std(v)))) for key, v in scores.items()]


def _leave_one_out(parts: Sequence[NDArray[Any]]) -> list[Split]:
    return [(np.concatenate([*parts[:k], *parts[k + 1 :]]), part) for k, part in enumerate(parts)]


def _random_splits(count: int, nfold: int, seed: int, shuffle: bool) -> list[Split]:
    if not 2 <= nfold <= count:
        raise UsageError(f"nfold is {nfold}; give from 2 to {count}, the rows or queries")
    order = np.random.RandomState(seed).permutation(count) if shuffle else np.arange(count)
    return _leave_one_out(np.array_split(order, nfold))


def _queries(matrix: DMatrix, queries: NDArray[Any]) -> DMatrix:
    """Returns a DMatrix of whole queries, with their weights."""
    starts, weights = matrix.get_uint_info("group_ptr").tolist(), matrix.get_weight()
    rows = np.concatenate([np.arange(starts[query], starts[query + 1]) for query in queries])
    part = matrix.slice(rows, allow_groups=True)
    part.set_group(matrix.get_group()[queries])
    if len(weights) == len(starts) - 1:
        part.set_weight(weights[queries])
    return part


def _split(
    data: DMatrix, nfold: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> list[tuple[DMatrix, DMatrix]]:
    if folds is None and stratified:
        selection = import_optional("sklearn.model_selection", "stratified")
        folds = selection.StratifiedKFold(nfold, shuffle=True, random_state=seed)
    if folds is None and (queries := len(data.get_group())):
        splits = _random_splits(queries, nfold, seed, shuffle)
        return [(_queries(data, train), _queries(data, test)) for train, test in splits]
    if folds is None:
        folds = _random_splits(data.num_row(), nfold, seed, shuffle)
    elif hasattr(folds, "split"):
        folds = folds.split(np.arange(data.num_row()), data.get_label())
    return [(data.slice(train), data.slice(test)) for train, test in folds]


def _share_budgets(params: Params, folds: int) -> Params:
    """Divides the budgets among the folds, which train side by side."""
    shares = {}
    for name in params.keys() & {"gpu_memory", "host_memory"}:
        size = re.fullmatch(r"([\d.]+) *([KMGT]?)(?:I?B)?", str(params[name]).strip().upper())
        if not size:
            raise UsageError(f"{name} cannot be {params[name]!r}; give a size such as 512M")
        shares[name] = int(float(size[1]) * 1024 ** " KMGT".index(size[2] or " ") / folds)
    return params | shares


def cv(
    params: ParamsLike,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: Sequence[str] | str = (),
    obj: Objective | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Preprocess | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Iterable[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Metric | None = None,
) -> Any:
    """Cross-validates, as `xgboost.cv` does. The arguments that it shares with `train` are alike.

    Returns a pandas frame, or else a dict of lists, with columns such as "test-rmse-mean" and
    "test-rmse-std". It has a row for each round, up to the best if training stopped early.

    Args:
        stratified: Whether each fold gets the same shares of the classes.
        folds: One of scikit-learn's splitters, or pairs of row indices to train and to test on.
        metrics: Replaces `eval_metric`.
        fpreproc: `fpreproc(dtrain, dtest, params)` returns the same three, changed for one fold.
        seed: Decides the folds.
    """
    settings = merged({}, params)
    if metrics:
        settings = merged(settings | {"eval_metric": ()}, {"eval_metric": metrics})
    splits, packs = _split(dtrain, nfold, stratified, folds, seed, shuffle), []
    for training, test in splits:
        own: ParamsLike = _share_budgets(settings, len(splits))
        if fpreproc:
            training, test, own = fpreproc(training, test, dict(own))
        packs.append(CVPack(training, test, Booster(own, [training, test])))
        packs[-1].bst._learner.hints = Hints([training, test], num_boost_round)

    listed = with_implied_callbacks(
        callbacks, verbose_eval, show_stdv, early_stopping_rounds, maximize
    )
    container = CallbackContainer(listed, custom_metric, obj is not None, is_cv=True)
    model = run_rounds(Folds(packs), container, num_boost_round, dtrain, (), obj)

    best = model.attr("best_iteration") if container.has_stopped else None
    results = {
        f"{name}-{statistic}": [score[part] for score in scores][: best and int(best) + 1]
        for name, scores in container.columns.items()
        for part, statistic in enumerate(("mean", "std"))
    }
    if as_pandas and importlib.util.find_spec("pandas"):
        return import_optional("pandas", "as_pandas").DataFrame(results)
    return results
