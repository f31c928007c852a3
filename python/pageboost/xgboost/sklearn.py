"""XGBoost's five scikit-learn estimators."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from .. import _gpu
from .._errors import DataError, UsageError
from .._tables import has_column, is_frame
from ._estimator import Rounds, Self, Sets, XGBModel
from ._matrix import DMatrix

__all__ = [
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
]

Loss = str | Callable[..., Any] | None


class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    """Gradient-boosted trees for regression. XGBModel has the keywords."""

    _estimator_type = "regressor"

    def __init__(self, *, objective: Loss = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """Gradient-boosted trees for the classes 0, 1 and so on. XGBModel has the keywords.

    More than two classes turn the default objective into multi:softprob. A 2-D `y` of 0 and 1 is
    multi-label classification.
    """

    _estimator_type = "classifier"
    objective: Loss

    def __init__(self, *, objective: Loss = "binary:logistic", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _fit(self, training: dict[str, Any], *arguments: Any) -> None:
        if training["label"] is not None:
            labels = np.asarray(_gpu.on_host(training["label"]))
            classes = np.unique(labels)
            if not np.array_equal(classes, range(len(classes))):
                raise DataError(
                    f"Invalid classes inferred from unique values of `y`: {classes}; number them "
                    "from 0, or use pageboost.PageBoostClassifier, which takes any labels"
                )
            self.n_classes_ = len(classes)
        super()._fit(training, *arguments)

    def _adjust(self, params: dict[str, Any], dtrain: DMatrix) -> None:
        objective = params.get("objective") or "binary:logistic"
        if self.n_classes_ > 2 or objective.startswith("multi:"):
            objective = objective if objective == "multi:softmax" else "multi:softprob"
            params["num_class"] = params.get("num_class") or max(self.n_classes_, 2)
        params["objective"] = objective
        if not callable(self.objective):
            self.objective = objective

    def load_model(self, fname: Any) -> None:
        super().load_model(fname)
        trees = self.get_booster()._learner.trees
        self.n_classes_ = max(trees.outputs // trees.targets, 2)

    @property
    def classes_(self) -> NDArray[Any]:
        return np.arange(self.n_classes_)

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> NDArray[Any]:
        """Returns each row's most likely class, or with `output_margin` its margins."""
        found = super().predict(X, output_margin, validate_features, base_margin, iteration_range)
        if output_margin:
            return found
        values = _gpu.on_host(found)
        trees = self.get_booster()._learner.trees
        if trees.objective == "multi:softmax":
            return np.asarray(values, np.int32)
        if trees.targets > 1:
            return np.asarray(values > 0.5, np.float64)
        return np.asarray(values.argmax(axis=1) if values.ndim == 2 else values > 0.5, np.int64)

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds = None,
    ) -> NDArray[Any]:
        """Returns each row's probability of each class."""
        is_softmax = self.get_booster()._learner.trees.objective == "multi:softmax"
        found = super().predict(X, is_softmax, validate_features, base_margin, iteration_range)
        values = softmax(_gpu.on_host(found), axis=1) if is_softmax else _gpu.on_host(found)
        return np.asarray(values if values.ndim == 2 else np.column_stack([1 - values, values]))


class _Forest(XGBModel):
    """Grows `n_estimators` trees in one round."""

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        subsample: float = 0.8,
        colsample_bynode: float = 0.8,
        reg_lambda: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            subsample=subsample,
            colsample_bynode=colsample_bynode,
            reg_lambda=reg_lambda,
            **kwargs,
        )

    def get_xgb_params(self) -> dict[str, Any]:
        return super().get_xgb_params() | {"num_parallel_tree": super().get_num_boosting_rounds()}

    def get_num_boosting_rounds(self) -> int:
        return 1

    def _adjust(self, params: dict[str, Any], dtrain: DMatrix) -> None:
        if self.early_stopping_rounds is not None or self.callbacks is not None:
            raise NotImplementedError(
                "a random forest has one round; leave out early_stopping_rounds and callbacks"
            )
        super()._adjust(params, dtrain)


class XGBRFRegressor(_Forest, XGBRegressor):
    """A random forest for regression, of `n_estimators` trees."""


class XGBRFClassifier(_Forest, XGBClassifier):
    """A random forest for classification, of `n_estimators` trees for each output."""


class XGBRanker(XGBModel):
    """Learning to rank with LambdaMART. XGBModel has the keywords.

    A frame's column "qid" gives the queries, which keeps them with their rows in a search.
    """

    _estimator_type = "ranker"

    def __init__(self, *, objective: str = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def _features(self, X: Any) -> Any:
        if not has_column(X, "qid"):
            return X
        return X.drop(columns="qid") if is_frame(X) else X.drop("qid")

    def _matrix(self, X: Any, ref: DMatrix | None = None, **fields: Any) -> DMatrix:
        if has_column(X, "qid"):
            if fields.get("qid") is not None:
                raise UsageError("qid is a column of X and an argument too; give it once")
            fields["qid"] = X["qid"]
        matrix = super()._matrix(self._features(X), ref, **fields)
        if "label" in fields and not len(matrix.get_group()):
            raise UsageError("Either `group` or `qid` is needed for ranking; give one for each set")
        return matrix

    def _as_metric(self, score: Callable[..., Any]) -> Callable[[NDArray[Any], DMatrix], float]:
        """A function scores each query, and the mean is the metric."""

        def mean(found: NDArray[Any], matrix: DMatrix) -> float:
            starts, weights = matrix.get_uint_info("group_ptr")[1:-1], matrix.get_weight()
            queries = zip(
                np.split(matrix.get_label(), starts), np.split(found, starts), strict=True
            )
            scores = [score(y, p) if len(y) > 1 else 1.0 for y, p in queries]
            return float(np.average(scores, weights=weights if weights.size else None))

        return mean

    def fit(  # type: ignore[override]
        self: Self,
        X: Any,
        y: Any,
        group: Any = None,
        *,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sets = None,
        eval_group: Sets = None,
        eval_qid: Sets = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sets = None,
        base_margin_eval_set: Sets = None,
    ) -> Self:
        """Trains the ranker, and returns it. The other arguments are as in `XGBModel.fit`.

        `group` has the size of each query, or `qid` has each row's query. Weights are by query.
        """
        training = {"X": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        by_set = {"weight": sample_weight_eval_set, "base_margin": base_margin_eval_set}
        training |= {"group": group, "qid": qid}
        by_set |= {"group": eval_group, "qid": eval_qid}
        self._fit(training, eval_set, by_set, verbose, xgb_model)
        return self

    def score(self, X: Any, y: Any) -> float:
        """Returns the last metric for a frame with a column "qid"."""
        booster, (names, metric) = self.get_booster(), self._split_metrics()
        if (end := self._rounds(None)[1]) or names:
            booster = booster[:end] if end else booster.copy()
            booster.set_param("eval_metric", names)
        return booster._scores([(self._matrix(X, label=y), "eval")], metric, False)[-1][2]
