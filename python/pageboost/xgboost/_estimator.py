"""XGBModel, the base class of XGBoost's scikit-learn estimators."""

import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .._errors import UsageError
from .._estimator import draw_seed
from .._model_source import Path
from ._booster import Booster, Metric, Objective
from ._features import Borrowed
from ._matrix import DMatrix, QuantileDMatrix
from ._train import train
from .callback import TrainingCallback

Self = TypeVar("Self", bound="XGBModel")
Rounds = Sequence[int] | None
Sets = Sequence[Any] | None

# The estimator's keywords that are not parameters of its Booster.
_OWN_KEYWORDS = (
    "callbacks",
    "early_stopping_rounds",
    "enable_categorical",
    "feature_types",
    "feature_weights",
    "importance_type",
    "missing",
    "n_estimators",
)


def _weights_of(matrix: DMatrix) -> dict[str, Any]:
    weights = matrix.get_weight()
    return {"sample_weight": weights} if weights.size else {}


def _as_objective(loss: Callable[..., Any]) -> Objective:
    def objective(margins: NDArray[Any], matrix: DMatrix) -> Any:
        weights, keywords = _weights_of(matrix), inspect.signature(loss).parameters
        if weights and "sample_weight" not in keywords:
            raise UsageError(
                "the objective would ignore the weights; give it a sample_weight keyword"
            )
        return loss(matrix.get_label(), margins, **weights)

    return objective


class XGBModel(BaseEstimator):  # type: ignore[misc]
    """Gradient-boosted trees with the keywords and methods of XGBoost's estimators.

    None means the default, and `kwargs` are further parameters of the Booster. `gpu_memory` and
    `host_memory` are pageboost's budgets. A function as `objective` or in `eval_metric` takes the
    labels and then the margins or predictions.
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: str | Callable[..., Any] | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Any = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        gpu_memory: str | int | None = None,
        host_memory: str | int | None = None,
        **kwargs: Any,
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in _keywords(XGBModel)})
        if kwargs:
            self.kwargs = kwargs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.no_validation = True
        tags.input_tags.categorical = bool(self.enable_categorical)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_Booster")

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """A subclass passes on `**kwargs`, and so has the keywords of its bases too."""
        return sorted({name for base in cls.__mro__ for name in _keywords(base)})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(super().get_params(deep) | getattr(self, "kwargs", {}))

    def set_params(self: Self, **params: Any) -> Self:
        """Sets keywords, or any other parameters of the Booster, and returns the estimator."""
        for name, value in params.items():
            if name in self._get_param_names():
                setattr(self, name, value)
            else:
                self.kwargs = getattr(self, "kwargs", {}) | {name: value}
        if self.__sklearn_is_fitted__():
            # The objective stays that of the fitted model.
            changed = params.keys() - {*_OWN_KEYWORDS, "objective", "eval_metric", "random_state"}
            self._Booster.set_param({name: params[name] for name in changed})
            if "eval_metric" in params:
                self._Booster._learner.params["eval_metric"] = self._split_metrics()[0]
        return self

    def get_xgb_params(self) -> dict[str, Any]:
        """Returns the keywords that are parameters of the Booster."""
        params = {k: v for k, v in self.get_params(deep=False).items() if k not in _OWN_KEYWORDS}
        return params | {"random_state": draw_seed(self.random_state)}

    def get_num_boosting_rounds(self) -> int:
        return 100 if self.n_estimators is None else int(self.n_estimators)

    def get_booster(self) -> Booster:
        """Returns the fitted Booster. Raises NotFittedError before `fit` or `load_model`."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted; call fit or load_model"
            )
        return self._Booster

    # Training

    def _matrix(self, X: Any, ref: DMatrix | None = None, **fields: Any) -> DMatrix:
        return QuantileDMatrix(
            data=Borrowed(X),
            ref=ref,
            missing=self.missing,
            enable_categorical=self.enable_categorical,
            feature_types=self.feature_types,
            **fields,
        )

    def _as_metric(self, score: Callable[..., Any]) -> Callable[[NDArray[Any], DMatrix], float]:
        return lambda found, matrix: float(score(matrix.get_label(), found, **_weights_of(matrix)))

    def _split_metrics(self) -> tuple[list[str], Metric | None]:
        given = self.eval_metric
        listed = [given] if isinstance(given, str) or callable(given) else list(given or ())
        if not all(isinstance(item, str) or callable(item) for item in listed):
            raise TypeError("eval_metric must be names and functions")
        functions = [
            (getattr(getattr(item, "func", item), "__name__", "custom"), self._as_metric(item))
            for item in filter(callable, listed)
        ]

        def metric(found: NDArray[Any], matrix: DMatrix) -> list[tuple[str, float]]:
            return [(name, score(found, matrix)) for name, score in functions]

        return [item for item in listed if isinstance(item, str)], metric if functions else None

    def _adjust(self, params: dict[str, Any], dtrain: DMatrix) -> None:
        """Lets a subclass check the training data, and change the parameters for it."""

    def _fit(
        self,
        training: dict[str, Any],
        eval_set: Sets,
        by_set: dict[str, Sets],
        verbose: bool | int | None,
        xgb_model: Any,
    ) -> None:
        """`training` has the arguments of `_matrix`, and `by_set` a list for each further one."""
        if training["label"] is None and not callable(self.objective):
            name = type(self).__name__
            raise UsageError(
                f"{name} requires y to be passed, but the target y is None; give labels"
            )
        sets = list(eval_set or ())
        for name, values in by_set.items():
            if values is not None and len(values) != len(sets):
                raise UsageError(f"eval_set has {len(sets)} sets, and their {name} {len(values)}")
        dtrain, evals = self._matrix(feature_weights=self.feature_weights, **training), []
        for index, (X, y) in enumerate(sets):
            fields = {name: None if each is None else each[index] for name, each in by_set.items()}
            fields |= {"X": X, "label": y}
            is_training = all(fields[name] is training[name] for name in training)
            matrix = dtrain if is_training else self._matrix(ref=dtrain, **fields)
            evals.append((matrix, f"validation_{index}"))

        params = self.get_xgb_params()
        params["eval_metric"], metric = self._split_metrics()
        loss = params.pop("objective") if callable(self.objective) else None
        self._adjust(params, dtrain)
        history: TrainingCallback.EvalsLog = {}
        self._Booster = train(
            params,
            dtrain,
            self.get_num_boosting_rounds(),
            evals,
            loss and _as_objective(loss),
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=history,
            verbose_eval=verbose,
            xgb_model=xgb_model.get_booster() if hasattr(xgb_model, "get_booster") else xgb_model,
            callbacks=self.callbacks,
            custom_metric=metric,
        )
        self.__dict__.pop("evals_result_", None)
        if history:
            self.evals_result_ = history

    def fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sets = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sets = None,
        base_margin_eval_set: Sets = None,
    ) -> Self:
        """Trains a new model, or continues from `xgb_model`, and returns the estimator.

        `eval_set` is a list of (X, y) to score after each round, and `verbose` says how often to
        print their scores. The last two arguments have an array for each of those sets.
        """
        training = {"X": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        by_set = {"weight": sample_weight_eval_set, "base_margin": base_margin_eval_set}
        self._fit(training, eval_set, by_set, verbose, xgb_model)
        return self

    def evals_result(self) -> TrainingCallback.EvalsLog:
        """Returns each round's scores, as `result["validation_0"][metric]`."""
        if not hasattr(self, "evals_result_"):
            raise UsageError("there are no scores, because fit was given no eval_set")
        return self.evals_result_

    # Prediction

    def _rounds(self, iteration_range: Rounds) -> Sequence[int]:
        """An estimator predicts with the rounds up to its best, unless it is given an end."""
        best = self.get_booster().attr("best_iteration")
        if iteration_range is not None and iteration_range[1]:
            return iteration_range
        return iteration_range[0] if iteration_range else 0, 0 if best is None else int(best) + 1

    def _features(self, X: Any) -> Any:
        return X

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> NDArray[Any]:
        """Returns a prediction for each row. The arguments are as in `Booster.inplace_predict`."""
        return self.get_booster().inplace_predict(
            self._features(X),
            self._rounds(iteration_range),
            "margin" if output_margin else "value",
            self.missing,
            validate_features,
            base_margin,
        )

    def apply(self, X: Any, iteration_range: Rounds = None) -> NDArray[Any]:
        """Returns the leaf that each row reaches in each tree."""
        rounds, matrix = self._rounds(iteration_range), self._matrix(self._features(X))
        return self.get_booster().predict(matrix, pred_leaf=True, iteration_range=rounds)

    # Files

    def save_model(self, fname: Path) -> None:
        """Writes the model as `Booster.save_model` does. The keywords are not saved."""
        booster = self.get_booster().copy()
        kind = getattr(self, "_estimator_type", None)
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": kind}))
        booster.save_model(fname)

    def load_model(self, fname: Any) -> None:
        """Reads a model in place of fitting one. One from an estimator must be of this kind."""
        booster = Booster(model_file=fname)
        saved = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
        if saved not in (None, getattr(self, "_estimator_type", None)):
            raise TypeError(f"the model is a {saved}'s; load it into an estimator of that kind")
        booster.set_attr(scikit_learn=None)
        names = ("device", "n_jobs", "gpu_memory", "host_memory")
        booster.set_param({name: getattr(self, name) for name in names})
        trees, self._Booster = booster._learner.trees, booster
        self.__dict__.update(objective=trees.objective, feature_types=booster.feature_types)
        self.__dict__.pop("evals_result_", None)

    # The fitted model

    @property
    def n_features_in_(self) -> int:
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if names := self.get_booster().feature_names:
            return np.array(names)
        raise AttributeError("feature_names_in_ is defined only if the training data had names")

    @property
    def best_iteration(self) -> int:
        """The best round under early stopping, counted from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> NDArray[np.float32]:
        """Each feature's importance by `importance_type`, or else by gain. They sum to 1."""
        model = self.get_booster()._learner.trees.model()
        scores = model.importances(self.importance_type or "gain")
        return np.asarray(scores / (scores.sum() or 1), np.float32)

    @property
    def intercept_(self) -> NDArray[np.float32]:
        """The base score of each output."""
        return np.array(self.get_booster()._learner.trees.base_scores, np.float32)

    @property
    def coef_(self) -> NDArray[np.float32]:
        raise AttributeError("coef_ is not defined for trees, and pageboost has no gblinear")


def _keywords(kind: type) -> list[str]:
    """Returns the named arguments of an estimator's own constructor."""
    if not issubclass(kind, XGBModel) or "__init__" not in vars(kind):
        return []
    arguments = list(inspect.signature(vars(kind)["__init__"]).parameters.values())[1:]
    return [
        each.name for each in arguments if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
