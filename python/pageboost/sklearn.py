"""scikit-learn estimators for regression, classification and ranking."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets

from . import _gpu
from ._booster import Booster
from ._dataset import Dataset
from ._errors import DataError, UsageError
from ._estimator import InitialModel, PageBoostModel, Self, is_array, validation_batches
from ._inputs import Batch
from ._model_source import ModelSource, path_or_bytes
from ._storage import is_file, is_url
from ._tables import has_column

__all__ = ["PageBoostClassifier", "PageBoostRanker", "PageBoostRegressor"]


@dataclass(kw_only=True, repr=False, eq=False)
class PageBoostRegressor(RegressorMixin, PageBoostModel):  # type: ignore[misc]
    """Gradient-boosted trees for regression, with the parameters of XGBoost's XGBRegressor.

    `pageboost.parameters()` describes the keywords, and None means the library's default. The
    default objective is reg:squarederror. After `fit`, the model is in `booster_`.
    """

    huber_slope: float | None = None
    quantile_alpha: float | Sequence[float] | None = None
    expectile_alpha: float | Sequence[float] | None = None
    tweedie_variance_power: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: tuple[int, int] | None = None
    ) -> NDArray[Any]:
        """Returns the prediction for each row of `X`, as `PageBoostModel.predict` does.

        On the host, those of several targets are float64, as scikit-learn requires.
        """
        found = super().predict(X, base_margin=base_margin, iteration_range=iteration_range)
        widens = isinstance(found, np.ndarray) and self.booster_._model.info.targets > 1
        return found.astype(np.float64) if widens else found

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the coefficient of determination of the predictions for `X`."""
        labels, predictions = _gpu.on_host(y), _gpu.on_host(self.predict(X))
        return float(r2_score(labels, predictions, sample_weight=_gpu.on_host(sample_weight)))


def _can_name_classes(classes: NDArray[Any]) -> bool:
    """Whether the library can store these class labels exactly, and in the same order.

    It holds numeric labels as float32, and trims text labels.
    """
    if classes.dtype.kind in "iuf":
        return bool(np.abs(classes.astype(float)).max() < 1 << 24)
    return all(isinstance(text, str) and text and text == text.strip() for text in classes)


def _number_labels(batch: Batch, classes: NDArray[Any]) -> Batch:
    if not is_array(batch.label):
        raise UsageError("y is an array, so give each validation set's labels as an array too")
    numbers = np.searchsorted(classes, batch.label).clip(max=len(classes) - 1)
    for unknown in batch.label[classes[numbers] != batch.label][:1].tolist():
        raise DataError(f"the label {unknown!r} is not a class of the training data; correct it")
    return batch._replace(label=numbers)


def _class_names(classes: NDArray[Any]) -> list[str]:
    return [str(int(name) if classes.dtype.kind == "f" else name) for name in classes.tolist()]


def _in_model_order(classes: NDArray[Any], known: NDArray[Any]) -> NDArray[Any]:
    """Reorders `classes` to match the model's classes, `known`, if both have the same labels.

    The orders differ when one has numbers and the other text: 2 < 10, but "10" < "2".
    """
    places = {name: place for place, name in enumerate(_class_names(classes))}
    names = _class_names(known)
    return classes[[places[name] for name in names]] if places.keys() == set(names) else classes


def _labels_as_text(batch: Batch) -> Batch:
    """Converts the labels to text, so that they match a model's class names without rounding."""
    if not is_array(batch.label):
        return batch
    classes, numbers = np.unique(batch.label, return_inverse=True)
    return batch._replace(label=np.array(_class_names(classes))[numbers])


@dataclass(kw_only=True, repr=False, eq=False)
class PageBoostClassifier(ClassifierMixin, PageBoostModel):  # type: ignore[misc]
    """Gradient-boosted trees for classification, with the parameters of XGBoost's XGBClassifier.

    `pageboost.parameters()` describes the keywords, and None means the library's default. Labels
    may be numbers or text. The default objective is binary:logistic for two classes, and
    multi:softprob for more. After `fit`, the model is in `booster_` and the labels in `classes_`.
    A 2-D `y` of 0 and 1 is multi-label classification, and the predictions have its shape.
    """

    scale_pos_weight: float | None = None

    _xgboost_class = "XGBClassifier"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _params(self) -> dict[str, Any]:
        params = super()._params()
        if not params.get("objective", "multi:").startswith(("binary:", "multi:")):
            raise UsageError(f"{self.objective} has no classes; give a binary: or multi: objective")
        return params

    def _load(self, model: ModelSource) -> Booster:
        booster = super()._load(model)
        if booster.classes is None:
            raise UsageError(f"the model is for {booster.objective}; give a classifier's")
        return booster

    def _choose_objective(self, data: Dataset) -> str:
        labels = data._info
        if labels.targets > 1:
            if labels.distinct_labels > 2 or {labels.label_min, labels.label_max} - {0, 1}:
                raise DataError(
                    "with several labels a row, each must be 0 or 1; one-hot encode them"
                )
            return "binary:logistic"
        if labels.distinct_labels == 1:
            raise DataError("the labels have only one class; give rows of two or more")
        if labels.label_min % 1 or labels.label_max % 1:
            raise DataError("the labels are continuous, not classes; use PageBoostRegressor")
        return "binary:logistic" if labels.distinct_labels == 2 else "multi:softprob"

    def _fit(
        self, batches: list[Batch], initial_model: InitialModel, verbose: bool | int
    ) -> list[str] | None:
        if is_file(initial_model) or is_url(initial_model):
            initial_model = path_or_bytes(initial_model)  # so that it is read only once
        known = None if initial_model is None else self._load(initial_model).classes
        classes, numbered = None, False
        if is_array(labels := batches[0].label) and labels.ndim == 1:
            check_classification_targets(labels)
            classes = np.unique(labels)
        if classes is not None and len(classes) > 0 and not _can_name_classes(classes):
            numbered = known is None or np.array_equal(known, range(len(known)))
            if numbered:
                classes = getattr(initial_model, "classes_", classes)
            if numbered and known is not None and len(classes) != len(known):
                raise DataError(
                    f"the labels have {len(classes)} classes, and the model to continue has "
                    f"{len(known)} that it does not name; give its estimator as xgb_model"
                )
            batches = [
                _number_labels(b, classes) if numbered else _labels_as_text(b) for b in batches
            ]
        texts = super()._fit(batches, initial_model, verbose)
        if numbered and classes is not None and classes.dtype.kind in "iuf":
            self.booster_._model.name_classes(_class_names(classes))
        if classes is None and texts:
            classes = np.array(texts)
        known = self._model_classes()
        # When training continues from a model, the new rows may lack some of its classes.
        has_all = classes is not None and len(classes) == len(known)
        self.classes_ = (
            _in_model_order(classes, known) if classes is not None and has_all else known
        )
        return texts

    def load_model(self, model: ModelSource) -> "PageBoostClassifier":
        """Loads a pageboost or XGBoost classifier instead of fitting one, and sets `classes_`."""
        super().load_model(model)
        self.classes_ = self._model_classes()
        return self

    @property
    def _is_multilabel(self) -> bool:
        return bool(self.get_booster()._model.info.targets > 1)

    def _model_classes(self) -> NDArray[Any]:
        """As in scikit-learn, the classes of a multi-label model are the indices of y's columns."""
        targets = self.booster_._model.info.targets
        return np.arange(targets) if self._is_multilabel else np.asarray(self.booster_.classes)

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    def decision_function(
        self, X: Any, *, base_margin: Any = None, iteration_range: tuple[int, int] | None = None
    ) -> NDArray[Any]:
        """Returns the raw margins, shaped (rows, classes).

        For two classes the shape is (rows,), and a positive margin favours `classes_[1]`.
        """
        margins = self._predict(X, "margin", base_margin, iteration_range)
        is_pair = margins.shape[1:] == (2,) and not self._is_multilabel
        return margins[:, 1] - margins[:, 0] if is_pair else margins

    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: tuple[int, int] | None = None
    ) -> NDArray[Any]:
        """Returns the most likely class of each row of `X`.

        A table's columns are matched by name, and an array's by position.
        """
        found = self._predict(X, "margin", base_margin, iteration_range)
        margins = _gpu.on_host(found)
        if self._is_multilabel:
            return _gpu.beside((margins > 0).astype(np.intp), found)
        numbers = margins.argmax(axis=1) if margins.ndim == 2 else (margins > 0).astype(np.intp)
        return _gpu.beside(np.take(self.classes_, numbers), found)

    def predict_proba(
        self, X: Any, *, base_margin: Any = None, iteration_range: tuple[int, int] | None = None
    ) -> NDArray[Any]:
        """Returns the class probabilities, shaped (rows, classes), in the order of `classes_`."""
        if self.get_booster().objective == "binary:hinge":
            raise UsageError("binary:hinge gives no probabilities; train with binary:logistic")
        found = self._predict(X, "margin", base_margin, iteration_range)
        margins = _gpu.on_host(found).astype(np.float64)
        if self._is_multilabel:
            return _gpu.beside(expit(margins), found)
        if margins.ndim == 2:
            return _gpu.beside(softmax(margins, axis=1), found)
        return _gpu.beside(np.column_stack([expit(-margins), expit(margins)]), found)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy of the predictions for `X`."""
        labels, predictions = _gpu.on_host(y), _gpu.on_host(self.predict(X))
        return float(accuracy_score(labels, predictions, sample_weight=_gpu.on_host(sample_weight)))


def _ndcg(gains: NDArray[Any], scores: NDArray[Any]) -> float:
    """Returns one query's NDCG, as the library computes it.

    Rows with tied scores share their mean gain, and a query with no relevant rows scores 1.
    """
    discounts = 1 / np.log2(np.arange(len(gains)) + 2)
    best = np.sort(gains)[::-1] @ discounts
    _, ties, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    ranked = np.repeat(np.bincount(ties, gains) / sizes, sizes)
    return float(ranked @ discounts / best) if best else 1.0


def _default_qid(X: Any) -> str | None:
    """Returns "qid" if `X` has a column of that name, and otherwise None.

    This is XGBoost's convention, which keeps query ids with their rows in cross-validation.
    """
    return "qid" if has_column(X, "qid") else None


@dataclass(kw_only=True, repr=False, eq=False)
class PageBoostRanker(PageBoostModel):
    """Learning to rank with LambdaMART, with the parameters of XGBoost's XGBRanker.

    `pageboost.parameters()` describes the keywords, and None means the library's default. The
    default objective is rank:ndcg. After `fit`, the model is in `booster_`.
    """

    lambdarank_pair_method: str | None = None
    lambdarank_num_pair_per_sample: int | None = None
    lambdarank_normalization: bool | None = None
    lambdarank_score_normalization: bool | None = None
    lambdarank_unbiased: bool | None = None
    lambdarank_bias_norm: float | None = None
    ndcg_exp_gain: bool | None = None

    _xgboost_class = "XGBRanker"

    def _choose_objective(self, data: Dataset) -> str:
        return "rank:ndcg"

    def fit(
        self: Self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        base_margin: Any = None,
        eval_set: Iterable[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        xgb_model: InitialModel = None,
        verbose: bool | int = False,
    ) -> Self:
        """Trains the ranker, and returns the estimator.

        `y` holds the relevance labels. `qid` holds the query ids, as an array or a column's name;
        the default is the column "qid" of `X`. The rows of a query must be adjacent, and have the
        same weight. `eval_qid` has the query ids for each item of `eval_set`. The other arguments
        are as in `PageBoostRegressor.fit`.
        """
        sets = validation_batches(eval_set)
        if eval_qid is not None and len(eval_qid) != len(sets):
            raise UsageError("eval_qid and eval_set differ in length; give a qid for each set")
        batches = [Batch(X, y, sample_weight, _default_qid(X) if qid is None else qid, base_margin)]
        for i, rows in enumerate(sets):
            batches.append(Batch(rows, qid=None if eval_qid is None else eval_qid[i]))
        self._fit([self._check_batch(batch) for batch in batches], xgb_model, verbose)
        return self

    def score(self, X: Any, y: ArrayLike, qid: Any = None) -> float:
        """Returns the mean NDCG over the queries, with no cut-off.

        `qid` is an array or the name of a column of `X`; the default is the column "qid".
        """
        qid = _default_qid(X) if qid is None else qid
        if qid is None:
            raise UsageError("the rows have no queries; give qid, or a table with a column qid")
        ids = np.asarray(_gpu.on_host(X[qid] if isinstance(qid, str) else qid))
        labels, scores = np.asarray(_gpu.on_host(y), np.float64), _gpu.on_host(self.predict(X))
        check_consistent_length(ids, labels, scores)
        gains = labels if self.ndcg_exp_gain is False else np.exp2(labels) - 1
        starts = np.flatnonzero(ids[1:] != ids[:-1]) + 1
        return float(np.mean(list(map(_ndcg, np.split(gains, starts), np.split(scores, starts)))))
