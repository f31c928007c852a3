"""A trained model."""

import math
import os
from typing import Any, Literal

from numpy.typing import NDArray

from . import _api
from ._calls import Handle, Job, call, encode
from ._errors import DataError, UsageError
from ._model import Model
from ._model_source import ModelSource, Path, path_or_bytes
from ._params import RESOURCES, settle
from ._predict import predict

Output = Literal["value", "margin", "label", "leaf", "shap", "distribution"]
Importance = Literal["weight", "gain", "cover", "total_gain", "total_cover"]
History = dict[str, dict[str, list[float]]]


def _refuse_categoricals(data: Any) -> None:
    """For a model of category numbers. XGBoost before 3.1 learned those from a frame's codes, and
    integer categories would silently pass for them."""
    if not hasattr(data, "select_dtypes"):
        return
    for name, column in data.select_dtypes("category").items():
        if list(column.cat.categories) != list(range(len(column.cat.categories))):
            raise DataError(
                f"column {name!r} has categories, and the model knows only their numbers; give "
                "column.cat.codes.where(column.notna()), with the categories of training"
            )


class Booster:
    """A model, from `train`, from XGBoost's JSON in a file or in bytes, or from its Booster.

    It never changes, and any number of threads may predict with it at once.
    """

    resources: dict[str, Any]
    """The device, budgets, threads and scratch that `predict` uses unless it is given others."""
    history: History
    """For each validation set and metric, the score after each round of the run that made it."""
    best_iteration: int | None
    """After early stopping, the best round from 0. Only XGBoost's models have rounds beyond it."""
    best_score: float | None
    """The score of that round, by the last metric on the last validation set."""

    def __init__(self, model_file: ModelSource, **resources: Any) -> None:
        settled = settle("predict", resources)
        for name in settled.keys() - RESOURCES:
            raise UsageError(f"{name} has no effect on loading a model; give it to predict")
        handle, source = Handle("model"), path_or_bytes(model_file)
        with Job(settled) as job:
            if isinstance(source, bytes):
                job.call("pgb_model_load_buffer", job.params, source, len(source), handle.pointer)
            else:
                job.call("pgb_model_load", job.params, encode(source), handle.pointer)
        self._adopt(handle, settled)

    def _adopt(self, handle: Handle, resources: dict[str, Any]) -> None:
        self._model = Model(handle)
        self.resources = resources
        self.history = {}
        info = self._model.info
        self.best_iteration = info.best_rounds - 1 if info.best_rounds else None
        self.best_score = None if math.isnan(info.best_score) else info.best_score

    def __getstate__(self) -> dict[str, Any]:
        """The scratch folder is this machine's."""
        resources = {name: value for name, value in self.resources.items() if name != "scratch"}
        return self.__dict__ | {"_model": self.save_raw(), "resources": resources}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _model=Booster(state["_model"])._model)

    def __repr__(self) -> str:
        return f"<Booster of {self.rounds} rounds, {self.objective}, {self.features} features>"

    def predict(
        self,
        data: Any,
        output: Output = "value",
        *,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        **params: Any,
    ) -> NDArray[Any]:
        """Gives a row for each row of `data`, which is anything that `pack` takes.

        A table's columns are matched by name, and an array's by position. `params` are those of
        `pageboost predict`.
        """
        if self._model.info.unnamed_categoricals and not self._model.has_named_categories:
            _refuse_categoricals(data)
        params.update(output=output, iteration_range=iteration_range)
        return predict(self._model, data, base_margin, params, self.resources)

    def save_model(self, path: Path) -> None:
        """Writes XGBoost's JSON. The file appears whole or not at all."""
        if os.fspath(path).endswith(".ubj"):
            raise UsageError(f"XGBoost would take {path} for UBJSON; end its name in .json")
        call("pgb_model_save", self._model.pointer, encode(path))

    def save_raw(self) -> bytes:
        """What `save_model` writes."""
        return self._model.to_bytes()

    def importances(self, importance_type: Importance = "gain") -> NDArray[Any]:
        """A score for every feature, in order."""
        if importance_type not in _api.IMPORTANCES:
            kinds = ", ".join(_api.IMPORTANCES)
            raise UsageError(f"importance_type cannot be {importance_type!r}; give one of {kinds}")
        return self._model.importances(_api.IMPORTANCES[importance_type])

    def get_score(self, importance_type: Importance = "weight") -> dict[str, float]:
        """As XGBoost's: the scores of the features that a tree uses, by name."""
        scores, names = self.importances(importance_type), self.feature_names
        used = self.importances("weight").nonzero()[0]
        return {names[i] if names else f"f{i}": float(scores[i]) for i in used}

    @property
    def objective(self) -> str:
        return _api.text(self._model.info.objective)

    @property
    def rounds(self) -> int:
        return int(self._model.info.rounds)

    @property
    def features(self) -> int:
        return self._model.features

    @property
    def feature_names(self) -> list[str] | None:
        names = self._model.feature_names
        return list(names) if names else None

    @property
    def classes(self) -> NDArray[Any] | None:
        """Each class's label, in the order of the probabilities; None unless it classifies."""
        classes = self._model.classes
        return None if classes is None else classes.copy()
