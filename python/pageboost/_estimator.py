"""The base class of the scikit-learn estimators."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Integral
from typing import IO, Any, ClassVar, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted

from . import _gpu
from ._arrays import is_text
from ._booster import Booster, History, Importance, Output
from ._custom import Metric
from ._dataset import Dataset
from ._errors import DataError, UsageError
from ._inputs import Batch, is_matrix, is_sparse, names_columns, refuse_masked, unwrap
from ._model_source import ModelSource, Path, model_file
from ._params import RESOURCES, merge_params, select
from ._predict import predict
from ._records import as_records
from ._sets import open_training_set, open_validation_set
from ._train import Callback, train
from ._xgboost import to_estimator

Self = TypeVar("Self", bound="PageBoostModel")
InitialModel = ModelSource | None
Size = str | int
Columns = Sequence[str | int] | str
Loss = Callable[[NDArray[np.float32], NDArray[np.float32]], tuple[ArrayLike, ArrayLike]]


def _is_matrix(X: Any) -> bool:
    return not isinstance(X, Dataset) and is_matrix(X)


def _has_long_ids(X: NDArray[Any]) -> bool:
    """Whether `X` is an object array with integers above 2^24, which float32 would round."""
    return X.dtype.kind == "O" and any(
        isinstance(item, Integral) and abs(int(item)) > 1 << 24 for item in X.flat
    )


def is_array(label: Any) -> bool:
    return label is not None and not names_columns(label, "label")


def _threads(n_jobs: int | None) -> int | None:
    """Returns the number of threads for `n_jobs`, or None for all cores.

    The default is OMP_NUM_THREADS, through which joblib gives each worker its share of the cores.
    """
    share = os.environ.get("OMP_NUM_THREADS", "")
    if n_jobs is None and share.isdecimal():
        n_jobs = int(share)
    return n_jobs if n_jobs and n_jobs > 0 else None


def draw_seed(random_state: int | np.random.RandomState | np.random.Generator | None) -> int | None:
    """Returns a seed as it is, or draws one from a generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(1 << 31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(1 << 31))
    return random_state


def validation_batches(eval_set: Iterable[Any] | None) -> list[Batch]:
    sets = list(eval_set or ())
    if any(isinstance(rows, np.ndarray) for rows in sets):
        raise UsageError("eval_set is a list of validation sets; give [(X, y)]")
    return [Batch(*rows) if isinstance(rows, tuple) else unwrap(Batch(rows)) for rows in sets]


@dataclass(kw_only=True, repr=False, eq=False)
class PageBoostModel(BaseEstimator):  # type: ignore[misc]
    """The parameters and methods that all the estimators share.

    Each field is a keyword of the constructor. None means the library's default.
    """

    n_estimators: int = 100
    objective: str | Loss | None = None
    learning_rate: float | None = None
    eta_schedule: Callable[[int], float] | Sequence[float] | Mapping[int, float] | str | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    grow_policy: str | None = None
    num_parallel_tree: int | None = None
    multi_strategy: str | None = None
    reg_lambda: float | None = None
    reg_alpha: float | None = None
    gamma: float | None = None
    min_child_weight: float | None = None
    max_delta_step: float | None = None
    base_score: float | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    feature_weights: Sequence[float] | Mapping[str, float] | str | None = None
    subsample: float | str | None = None
    sampler: str | None = None
    hessian_weight: float | None = None
    top_rate: float | None = None
    refit: str | None = None
    trees_per_pass: int | str | None = None
    monotone_constraints: Sequence[int] | Mapping[str, int] | str | None = None
    interaction_constraints: Sequence[Sequence[str | int]] | str | None = None
    rate_drop: float | None = None
    one_drop: bool | None = None
    skip_drop: float | None = None
    sample_type: str | None = None
    normalize_type: str | None = None
    uncertainty: bool | None = None
    tree_correlation: float | None = None
    holdout: float | None = None
    holdout_by: str | None = None
    holdout_from: str | None = None
    holdout_seed: int | None = None
    eval_metric: Sequence[str | Metric] | str | Metric | None = None
    maximize: bool | None = None
    early_stopping_rounds: int | None = None
    callbacks: Sequence[Callback] | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    max_bin: int | None = None
    categorical: Columns | None = None
    max_cat_to_onehot: int | None = None
    max_cat_threshold: int | None = None
    drop: Columns | None = None
    missing: float | str | Sequence[float | str] | None = None
    date_format: str | None = None
    absent: str | None = None
    booster: str | None = None
    tree_method: str | None = None
    enable_categorical: bool | None = None
    sampling_method: str | None = None
    verbosity: int | None = None
    importance_type: Importance = "gain"
    device: str | None = None
    gpu_memory: Size | None = None
    host_memory: Size | None = None
    n_jobs: int | None = None
    scratch: Path | None = None

    _xgboost_class: ClassVar[str] = "XGBRegressor"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _resources(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in RESOURCES if name != "threads"}
        given["threads"] = _threads(self.n_jobs)
        return {name: value for name, value in given.items() if value is not None}

    def _params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        for name in ("callbacks", "importance_type", "maximize", "n_jobs"):
            del params[name]
        if callable(self.objective):
            del params["objective"]
        params["random_state"] = draw_seed(self.random_state)
        return merge_params("train", params, self._resources())

    def _check_matrix(self, X: Any) -> Any:
        """Validates an array with scikit-learn. Other kinds of data are left for the library."""
        # Masked arrays skip check_array, which would discard the mask.
        if not _is_matrix(X) or isinstance(X, np.ma.MaskedArray) or _gpu.is_array(X):
            return X
        keeps_type = isinstance(X, np.ndarray) and (is_text(X) or _has_long_ids(X))
        return check_array(
            X,
            accept_sparse=True,
            dtype=None if keeps_type else "numeric",
            ensure_all_finite=False,
            estimator=self,
        )

    def _check_batch(self, batch: Batch) -> Batch:
        batch = unwrap(batch)
        batch = batch._replace(label=_gpu.on_host(batch.label), weight=_gpu.on_host(batch.weight))
        if batch.label is None and _is_matrix(batch.data):
            name = type(self).__name__
            raise UsageError(f"{name} requires y to be passed, but the target y is None")
        if is_array(batch.weight) and not np.asarray(batch.weight).any():
            raise DataError("every weight is zero, so no row counts; check sample_weight")
        label = batch.label
        if is_array(label):
            refuse_masked(label, "label")
            label = label.toarray() if is_sparse(label) else np.asarray(label)
            if label.ndim != 2 or label.shape[1] < 2:
                label = column_or_1d(label, warn=True)
        return batch._replace(data=self._check_matrix(batch.data), label=label)

    def _load(self, model: ModelSource) -> Booster:
        return Booster(model, **self._resources())

    def _choose_objective(self, data: Dataset) -> str:
        return "reg:squarederror"

    def _fit(
        self, batches: list[Batch], initial_model: InitialModel, verbose: bool | int
    ) -> list[str] | None:
        """Trains on `batches[0]`, and validates on the other batches.

        Returns the class names if the training labels are text, and otherwise None.
        """
        params = self._params()
        with ExitStack() as owner:
            if initial_model is not None:
                params["xgb_model"] = owner.enter_context(model_file(initial_model, params))
            data = open_training_set(batches[0], params, owner)
            sets = [open_validation_set(batch, data, params, owner) for batch in batches[1:]]
            for name in select("pack", params).keys() - RESOURCES:
                del params[name]
            if initial_model is None:
                params.setdefault("objective", self._choose_objective(data))
            loss = self.objective if callable(self.objective) else None
            self.booster_ = train(
                params,
                data,
                evals={f"validation_{i}": rows for i, rows in enumerate(sets)},
                maximize=self.maximize,
                obj=(lambda margins, labels: loss(labels, margins)) if loss else None,
                callbacks=self.callbacks or (),
                verbose_eval=verbose,
            )
            self._loaded_missing: Any = None
            return data.classes

    def fit(
        self: Self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Iterable[Any] | None = None,
        xgb_model: InitialModel = None,
        verbose: bool | int = False,
    ) -> Self:
        """Trains the model, and returns the estimator.

        Args:
            X: The training data: anything that `pageboost.train` takes.
            y: The labels, as an array or the name of a column of `X`. For several targets, a 2-D
                array or a list of names.
            sample_weight: The rows' weights, as an array or a column's name.
            base_margin: The rows' initial margins, as an array or a column's name.
            eval_set: Validation sets to score after each round. Each is an (X, y) pair, a Batch, or
                data that includes the label's column.
            xgb_model: A model to continue training from.
            verbose: Print the scores after each round if True, or every `verbose` rounds.
        """
        batches = [Batch(X, y, sample_weight, None, base_margin), *validation_batches(eval_set)]
        self._fit([self._check_batch(batch) for batch in batches], xgb_model, verbose)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "booster_")

    def get_booster(self) -> Booster:
        """Returns the fitted Booster. Raises NotFittedError before `fit` or `load_model`."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.booster_

    def save_model(self, path: Path | IO[Any]) -> None:
        """Writes the model in XGBoost's JSON format. The estimator's parameters are not saved."""
        self.get_booster().save_model(path)

    def to_xgboost(self) -> Any:
        """Returns the model as a fitted XGBoost estimator, for tools such as shap, ONNX and MLflow.

        It takes data as `Booster.to_xgboost` says. A classifier predicts indices into `classes_`.
        """
        return to_estimator(self.get_booster()._model, self._xgboost_class, self._loaded_missing)

    def load_model(self: Self, model: ModelSource) -> Self:
        """Loads a pageboost or XGBoost model instead of fitting one, and returns the estimator.

        `model` is a path, bytes, a booster or a fitted estimator.
        """
        self.booster_ = self._load(model)
        # XGBoost's model files do not store `missing`, so predict passes the estimator's value.
        self._loaded_missing = self.missing
        return self

    def _predict(self, X: Any, output: Output, base_margin: Any, rounds: Any) -> NDArray[Any]:
        model = self.get_booster()._model
        if as_records(X, model.feature_names) is None and _is_matrix(X) and not _gpu.is_array(X):
            if not (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f"):
                X = self._check_matrix(X)
            if X.shape[1] != model.features:
                raise DataError(
                    f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{model.features} features as input"
                )
        if rounds is None and model.info.best_rounds:
            rounds = (0, model.info.best_rounds)
        params = {"output": output, "iteration_range": rounds, "missing": self._loaded_missing}
        return cast(NDArray[Any], predict(model, X, base_margin, params, self._resources()))

    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: tuple[int, int] | None = None
    ) -> NDArray[Any]:
        """Returns the prediction for each row of `X`.

        A table's columns and a record's keys are matched by name, and an array's columns by
        position. `X`, `base_margin` and `iteration_range` are as in `Booster.predict`.
        """
        return self._predict(X, "value", base_margin, iteration_range)

    def apply(self, X: Any) -> NDArray[Any]:
        """Returns the index of the leaf that each row reaches in each tree, as (rows, trees)."""
        return self._predict(X, "leaf", None, None)

    @property
    def n_features_in_(self) -> int:
        """The number of features in the training data."""
        return self.get_booster().features

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The features' names. Defined only if the training data had names."""
        if names := self.get_booster().feature_names:
            return np.array(names, object)
        raise AttributeError("the training data's features had no names")

    @property
    def feature_importances_(self) -> NDArray[Any]:
        """Each feature's importance by `importance_type`, normalised to sum to 1."""
        scores = self.get_booster().importances(self.importance_type)
        return np.asarray(scores / (scores.sum() or 1))

    @property
    def evals_result_(self) -> History:
        """The validation scores of each round, as `evals_result_["validation_0"][metric]`."""
        return self.get_booster().history

    def evals_result(self) -> History:
        """Returns `evals_result_`, like the method of XGBoost's estimators."""
        return self.evals_result_

    @property
    def best_iteration(self) -> int | None:
        """The best round under early stopping, counted from 0; None without early stopping."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float | None:
        """The last metric on the last validation set at `best_iteration`, or None."""
        return self.get_booster().best_score
