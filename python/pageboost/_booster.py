"""Booster, the public class for a trained model."""

import math
from collections.abc import Sequence
from typing import IO, Any, Literal, overload

from numpy.typing import NDArray

from . import _api
from ._calls import Handle, Job, call, encode
from ._dataset import Dataset
from ._errors import DataError, UsageError
from ._evaluate import evaluate
from ._inputs import Batch
from ._model import Model
from ._model_source import ModelSource, Path, path_or_bytes
from ._params import RESOURCES, format_value, is_list, merge_params
from ._predict import predict
from ._storage import Options, local_path, write_bytes
from ._xgboost import to_booster

Output = Literal["value", "margin", "label", "leaf", "shap", "interactions", "distribution"]
Importance = Literal["weight", "gain", "cover", "total_gain", "total_cover"]
Columns = Sequence[str | int] | str | int
History = dict[str, dict[str, list[float]]]


def _refuse_categoricals(data: Any) -> None:
    """Refuses pandas category columns, for a model that stores category codes but no names.

    XGBoost before 3.1 trained on a frame's codes. Unless the categories are 0, 1, 2 and so on,
    their values would be silently mistaken for those codes.
    """
    if isinstance(data, Dataset) and data._unlabelled:
        data = data._unlabelled.batch.data
    if not hasattr(data, "select_dtypes"):
        return
    for name, column in data.select_dtypes("category").items():
        if list(column.cat.categories) != list(range(len(column.cat.categories))):
            raise DataError(
                f"column {name!r} has categories, and the model knows only their numbers; give "
                "column.cat.codes.where(column.notna()), with the categories of training"
            )


class Booster:
    """A trained model. `train` returns one, and the constructor loads one.

    The model is immutable, and any number of threads may predict with it at once. It can be
    pickled, and holds no training data and no GPU memory.

    Args:
        model_file: A model in XGBoost's JSON or UBJSON, as a path, a URL, an open file or bytes; or
            a booster or fitted estimator from pageboost or XGBoost.
        storage_options: fsspec's options for the URL.
        **resources: Defaults for `predict`: any of `device`, `gpu_memory`, `host_memory`, `threads`
            and `scratch`.
    """

    resources: dict[str, Any]
    """The default device, memory budgets, threads and scratch folder for `predict`."""
    history: History
    """`history[set][metric]` lists a validation score per round. Empty for a loaded model."""
    best_iteration: int | None
    """The best round under early stopping, counted from 0; None without early stopping.

    A model from `train` ends at this round. A model from XGBoost may have later rounds.
    """
    best_score: float | None
    """The last metric on the last validation set at `best_iteration`, or None."""

    def __init__(
        self, model_file: ModelSource, *, storage_options: Options = None, **resources: Any
    ) -> None:
        merged = merge_params("predict", resources)
        for name in merged.keys() - RESOURCES:
            raise UsageError(f"{name} has no effect on loading a model; give it to predict")
        handle, source = Handle("model"), path_or_bytes(model_file, storage_options)
        with Job(merged) as job:
            if isinstance(source, bytes):
                job.call("pgb_model_load_buffer", job.params, source, len(source), handle.pointer)
            else:
                job.call("pgb_model_load", job.params, encode(source), handle.pointer)
        self._set_handle(handle, merged)

    def _set_handle(self, handle: Handle, resources: dict[str, Any]) -> None:
        self._model = Model(handle)
        self.resources = resources
        self.history = {}
        info = self._model.info
        self.best_iteration = info.best_rounds - 1 if info.best_rounds else None
        self.best_score = None if math.isnan(info.best_score) else info.best_score

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the model as JSON. Omits `scratch`, which may not exist on another machine."""
        resources = {name: value for name, value in self.resources.items() if name != "scratch"}
        return self.__dict__ | {"_model": self.save_raw(), "resources": resources}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _model=Booster(state["_model"])._model)

    def __repr__(self) -> str:
        return f"<Booster of {self.rounds} rounds, {self.objective}, {self.features} features>"

    @overload
    def predict(
        self, data: Any, output: Output = "value", *, id: None = None, **params: Any
    ) -> NDArray[Any]: ...

    @overload
    def predict(
        self, data: Any, output: Output = "value", *, id: Columns, **params: Any
    ) -> Any: ...

    def predict(
        self,
        data: Any,
        output: Output = "value",
        *,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        id: Columns | None = None,
        **params: Any,
    ) -> Any:
        """Returns the predictions for `data`, one array row for each row of data.

        Args:
            data: Anything that `pack` takes, a page file, a Dataset, a record (a dict with a value
                for each feature), or a list of records. A table's columns and a record's keys are
                matched to the model's features by name, and an array's columns by position. An
                infinite value in an array compares as beyond every threshold.
            output: What to predict. "value" is the prediction, such as a probability, and "margin"
                the raw score; both have the shape (rows,) or (rows, outputs). "label" is the most
                likely of `classes`. "leaf" is the leaf index in each tree. "shap" is each feature's
                contribution, followed by the bias, and "interactions" is a matrix of those for
                each pair. "distribution" is the mean, the standard deviation and any `quantiles`,
                for a model trained with `uncertainty`.
            base_margin: Each row's initial margin, as an array or a column's name.
            iteration_range: Use only the rounds from `begin` up to, but not including, `end`, given
                as (begin, end).
            id: One or more columns of `data`, or kept columns of a page file or Dataset. The result
                is then a PyArrow table of those columns and the predictions.
            **params: Other parameters of `pageboost predict`, such as `device`.
        """
        if self._model.info.unnamed_categoricals and not self._model.has_named_categories:
            _refuse_categoricals(data)
        params.update(output=output, iteration_range=iteration_range, id=id)
        if is_list(id) and not format_value(id):
            raise UsageError("id is empty; name a column, or leave it out")
        return predict(self._model, data, base_margin, params, self.resources)

    def evaluate(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        qid: Any = None,
        base_margin: Any = None,
        label_upper_bound: Any = None,
        **params: Any,
    ) -> dict[str, float]:
        """Scores the model on `data`, and returns a dict from each metric's name to its value.

        The arguments are those of `pack`, and a table's label is found by its name in training.
        `params` are those of `pageboost eval`, such as `eval_metric`, which may have functions.
        """
        batch = Batch(data, label, weight, qid, base_margin, label_upper_bound)
        return evaluate(self._model, batch, params, self.resources)

    def save_model(self, path: Path | IO[Any], *, storage_options: Options = None) -> None:
        """Writes the model in XGBoost's format to a path, a URL or an open file.

        A path or a URL that ends in .ubj gets UBJSON, and anything else JSON. A write to a local
        path is atomic. `storage_options` are fsspec's options for a URL.
        """
        local = local_path(path)
        if local is None:
            is_binary = isinstance(path, str) and path.endswith(".ubj")
            write_bytes(path, self.save_raw("ubj" if is_binary else "json"), storage_options)
        else:
            call("pgb_model_save", self._model.pointer, encode(local))

    def save_raw(self, raw_format: Literal["json", "ubj"] = "json") -> bytes:
        """Returns the model as JSON or UBJSON, the same bytes that `save_model` writes."""
        if raw_format not in ("json", "ubj"):
            raise UsageError(f"raw_format cannot be {raw_format!r}; give json or ubj")
        return self._model.to_bytes(is_binary=raw_format == "ubj")

    def to_xgboost(self) -> Any:
        """Returns the model as an `xgboost.Booster`, for tools such as shap, ONNX and MLflow.

        It makes the same predictions. Give it categorical features as pandas categories, or as
        their positions in `categories`, dates as days since 1970, and missing values as NaN.
        """
        return to_booster(self._model)

    def importances(self, importance_type: Importance = "gain") -> NDArray[Any]:
        """Returns the importance of every feature, as an array in feature order.

        "weight" counts a feature's splits. "gain" and "cover" are the mean loss reduction and the
        mean hessian sum of those splits, and "total_gain" and "total_cover" are their totals.
        """
        if importance_type not in _api.IMPORTANCES:
            kinds = ", ".join(_api.IMPORTANCES)
            raise UsageError(f"importance_type cannot be {importance_type!r}; give one of {kinds}")
        return self._model.importances(_api.IMPORTANCES[importance_type])

    def get_score(self, importance_type: Importance = "weight") -> dict[str, float]:
        """Returns a dict from feature name to importance, like XGBoost's `get_score`.

        Features that no tree splits on are left out, and unnamed features are called f0, f1 and so
        on. See `importances` for the values of `importance_type`.
        """
        scores, names = self.importances(importance_type), self.feature_names
        used = self.importances("weight").nonzero()[0]
        return {names[i] if names else f"f{i}": float(scores[i]) for i in used}

    @property
    def objective(self) -> str:
        """The name of the model's objective, such as "binary:logistic"."""
        return _api.text(self._model.info.objective)

    @property
    def rounds(self) -> int:
        """The number of boosting rounds in the model."""
        return int(self._model.info.rounds)

    @property
    def features(self) -> int:
        """The number of features that the model was trained on."""
        return self._model.features

    @property
    def feature_names(self) -> list[str] | None:
        """The features' names, or None if the training data had none."""
        names = self._model.feature_names
        return list(names) if names else None

    @property
    def categories(self) -> dict[str, list[str]]:
        """The names of each categorical feature's categories, in the order of their codes."""
        names = self.feature_names
        listed = ((i, self._model.category_names(i)) for i in range(self.features))
        return {names[i] if names else f"f{i}": texts for i, texts in listed if texts}

    @property
    def classes(self) -> NDArray[Any] | None:
        """The class labels, in the order of the probabilities; None for a non-classifier."""
        classes = self._model.classes
        return None if classes is None else classes.copy()
