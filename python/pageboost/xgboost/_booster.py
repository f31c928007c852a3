"""Booster, with the methods of XGBoost's class."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._errors import UsageError, import_optional
from .._model_source import Path
from .._storage import is_url, read_bytes, write_bytes
from . import _configuration, _dump, _params
from ._categories import Categories, recode
from ._errors import warn_user
from ._features import Borrowed, check_names, check_types, read_features, read_numbers
from ._files import read_file, replacing
from ._learner import Learner
from ._matrix import DMatrix
from ._params import ParamsLike
from ._predict import check_range, predict_block, strict
from ._trees import Trees

Evals = Iterable[tuple[DMatrix, str]]
Objective = Callable[[NDArray[Any], DMatrix], tuple[Any, Any]]
Metric = Callable[[NDArray[Any], DMatrix], Any]


def _check_matrix(data: object) -> None:
    if not isinstance(data, DMatrix):
        kind = f"{type(data).__module__}.{type(data).__name__}"
        raise TypeError(f"the data is a {kind}; give a pageboost.xgboost.DMatrix")


def _sliced_rounds(index: Any, rounds: int) -> range:
    if index is Ellipsis:
        index = slice(None)
    elif isinstance(index, Integral):
        index = slice(int(index), int(index) + 1)
    elif isinstance(index, tuple):
        raise UsageError("a Booster has one dimension, its rounds; give one index or slice")
    elif not isinstance(index, slice):
        raise TypeError(f"a Booster's index cannot be a {type(index).__name__}; give a slice")
    first, end = index.start or 0, index.stop or rounds
    step = 1 if index.step is None else index.step
    if first < 0 or step < 1:
        raise UsageError("a slice of a Booster needs a start >= 0 and a step >= 1")
    if first >= rounds or end > rounds:
        raise IndexError(f"the slice is out of range for a model of {rounds} rounds")
    if first >= end:
        problem = "Empty slice" if first == end else "Invalid slice"
        raise UsageError(f"{problem}: {first} to {end}; make it end after its start")
    return range(first, end, step)


class Booster:
    """A model, with the parameters to train it further.

    Args:
        params: XGBoost's parameters, and `gpu_memory` and `host_memory`.
        cache: The matrices that will be used, whose feature names are checked.
        model_file: A model in XGBoost's JSON or UBJSON, as a path or bytes, or a Booster to copy.
    """

    def __init__(
        self,
        params: ParamsLike | None = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: Any = None,
    ) -> None:
        self._learner = learner = Learner()
        if isinstance(model_file, Booster):
            self._copy_from(model_file._learner)
        elif model_file is not None:
            self.load_model(model_file)
        self.set_param(params or {})
        for matrix in cache or ():
            _check_matrix(matrix)
            learner.adopt(matrix)

    def _copy_from(self, other: Learner) -> None:
        self._learner.params = dict(other.params)
        self._learner.description = copy.deepcopy(other.description)
        if other.is_trained:
            self._learner.trees = other.trees

    def copy(self) -> "Booster":
        """Returns an independent Booster with the same model and parameters."""
        return Booster(model_file=self)

    __copy__ = copy

    def __getstate__(self) -> dict[str, Any]:
        model = bytes(self.save_raw()) if self._learner.is_trained else None
        params = {name: value for name, value in self._learner.params.items() if name != "scratch"}
        return vars(self) | {"_learner": (model, params)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        model, params = state["_learner"]
        vars(self).update(state, _learner=Booster(params, model_file=model)._learner)

    def __getitem__(self, val: Any) -> "Booster":
        """Returns a Booster of some of the rounds. It has no best round."""
        part = self.copy()
        part._learner.trees = part._learner.trees.select(_sliced_rounds(val, self._learner.rounds))
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator["Booster"]:
        return (self[number] for number in range(self._learner.rounds))

    def reset(self) -> "Booster":
        """Frees the memory that training took, and returns the Booster."""
        self._learner.end_training()
        return self

    # Parameters and attributes

    def set_param(self, params: ParamsLike | str, value: Any = None) -> None:
        """Sets parameters for the next rounds, from a dict, from pairs, or one by its name."""
        changes = {params: value} if isinstance(params, str) else params
        self._learner.params = _params.merged(self._learner.params, changes)

    def save_config(self) -> str:
        """Returns the parameters as JSON, in XGBoost's layout."""
        return _configuration.save(self._learner)

    def load_config(self, config: str) -> None:
        """Replaces the parameters by those from `save_config`, ours or XGBoost's."""
        self._learner.params = _configuration.load(config)

    def attr(self, key: str) -> str | None:
        return self._learner.description.attributes.get(key)

    def attributes(self) -> dict[str, str]:
        """Returns the texts that are saved with the model."""
        return dict(self._learner.description.attributes)

    def set_attr(self, **kwargs: Any) -> None:
        """Stores each value as text. None removes an attribute."""
        description = self._learner.description
        changed = description.attributes | kwargs
        description.attributes = {
            key: str(text) for key, text in changed.items() if text is not None
        }

    def _best(self, name: str) -> str:
        if (text := self.attr(name)) is None:
            raise AttributeError(f"{name} is defined only when early stopping is used")
        return text

    @property
    def best_iteration(self) -> int:
        """The best round under early stopping, counted from 0. `predict` also uses later ones."""
        return int(self._best("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        return float(self._best("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def feature_names(self) -> list[str] | None:
        return copy.copy(self._learner.description.names)

    @feature_names.setter
    def feature_names(self, names: Iterable[str] | None) -> None:
        self._learner.description.names = check_names(names, 0) or None

    @property
    def feature_types(self) -> list[str] | None:
        return copy.copy(self._learner.description.types)

    @feature_types.setter
    def feature_types(self, types: Iterable[str] | None) -> None:
        self._learner.description.types = check_types(types, 0) or None

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """Returns the categories of the training data's columns."""
        categories = self._learner.description.categories
        if export_to_arrow:
            return categories.exported(self.feature_names, self.num_features())
        return categories

    def num_boosted_rounds(self) -> int:
        return self._learner.rounds

    def num_features(self) -> int:
        return self._learner.trees.features if self._learner.is_trained else 0

    # Training

    def update(self, dtrain: DMatrix, iteration: int, fobj: Objective | None = None) -> None:
        """Adds one round. `fobj(margins, dtrain)` may give its gradients and hessians."""
        _check_matrix(dtrain)
        self._learner.adopt(dtrain)
        if fobj is None:
            self._learner.update(dtrain)
            return
        self._learner.initialize(dtrain, is_custom=True)
        self._learner.boost(dtrain, *fobj(self.predict(dtrain, output_margin=True), dtrain))

    def boost(self, dtrain: DMatrix, iteration: int, grad: Any, hess: Any) -> None:
        """Adds one round from each row's gradients and hessians."""
        _check_matrix(dtrain)
        self._learner.adopt(dtrain)
        self._learner.boost(dtrain, grad, hess)

    def _scores(
        self, evals: Evals, metric: Metric | None, output_margin: bool
    ) -> list[tuple[str, str, float]]:
        """Returns each score with the names of its set and its metric."""
        scores, evals = [], list(evals)
        for matrix, name in evals:
            _check_matrix(matrix)
            self._learner.check_features(matrix._names)
            scores += [(name, key, value) for key, value in self._learner.score(matrix).items()]
        for matrix, name in evals if metric else ():
            assert metric
            results = metric(self.predict(matrix, output_margin=output_margin), matrix)
            results = results if isinstance(results, list) else [results]
            scores += [(name, key, float(value)) for key, value in results]
        return scores

    def eval_set(
        self,
        evals: Evals,
        iteration: int = 0,
        feval: Metric | None = None,
        output_margin: bool = True,
    ) -> str:
        """Scores each (DMatrix, name), and returns a line such as "[0]\\ttest-rmse:0.5"."""
        evals = list(evals)
        scores = self._scores(evals, feval, output_margin)
        self._learner.expect([matrix for matrix, _ in evals])
        return f"[{iteration}]" + "".join(f"\t{name}-{key}:{value}" for name, key, value in scores)

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)

    # Prediction

    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: Sequence[int] = (0, 0),
        strict_shape: bool = False,
    ) -> NDArray[Any]:
        """Returns predictions, or else margins, leaves, SHAP values or SHAP interactions.

        Args:
            approx_contribs: Has no effect: SHAP values are always exact.
            validate_features: Whether the feature names must be the model's.
            training: Has no effect: a prediction never drops trees.
            iteration_range: The first round and the end. An end of 0 means all the rounds.
            strict_shape: Whether to keep the axes of length 1.
        """
        _check_matrix(data)
        if validate_features:
            self._learner.check_features(data._names)
        asked = {"leaf": pred_leaf, "shap": pred_contribs, "interactions": pred_interactions}
        outputs = [output for output, is_asked in asked.items() if is_asked]
        if len(outputs) > 1:
            raise UsageError("give only one of pred_leaf, pred_contribs and pred_interactions")
        output = outputs[0] if outputs else "margin" if output_margin else "value"
        trees = self._learner.trees
        first, end = check_range(iteration_range, trees.rounds)
        results = self._learner.predict(data, output, (first, end)).astype(np.float32, copy=False)
        if strict_shape:
            return strict(results, trees, output, end - first)
        return results[:, 0] if results.shape[1:] == (1,) else results

    def inplace_predict(
        self,
        data: Any,
        iteration_range: Sequence[int] = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> NDArray[Any]:
        """Predicts an array or a table without a DMatrix. For data on a GPU, the result is there.

        `predict_type` is "value" or "margin". The other arguments are as in `predict` and DMatrix.
        """
        if predict_type not in ("value", "margin"):
            raise UsageError(f"predict_type cannot be {predict_type!r}; give value or margin")
        if isinstance(data, np.ndarray) and data.ndim == 1 and self.num_features() == 1:
            data = data[:, None]
        learner, features = self._learner, read_features(Borrowed(data), missing)
        learner.check_objective()
        if validate_features and features.names is not None:
            learner.check_features(features.names)
        values = recode(features.values, features.categories, learner.description.categories)
        margins = None if base_margin is None else read_numbers(base_margin, "base_margin")
        rounds = check_range(iteration_range, learner.rounds)
        results = predict_block(
            learner.trees, values, margins, predict_type, rounds, learner.resources
        )
        return strict(results, learner.trees, predict_type, 0) if strict_shape else results

    # Files

    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """Returns the model as "ubj" or "json"."""
        if raw_format not in ("ubj", "json"):
            raise UsageError(f"raw_format cannot be {raw_format!r}; give ubj or json")
        return bytearray(self._learner.trees.save(self._learner.description, raw_format == "ubj"))

    def save_model(self, fname: Path) -> None:
        """Writes the model to a path or a URL: as JSON if that ends in .json, or else as UBJSON."""
        suffix = os.path.splitext(fname)[1].lower()
        if suffix not in (".json", ".ubj") and not _params.is_quiet(self._learner.params):
            warn_user(f"saving {fname} as UBJSON; end the name in .ubj or .json to choose")
        content = self.save_raw("json" if suffix == ".json" else "ubj")
        if is_url(fname):
            write_bytes(fname, bytes(content), None)
            return
        with replacing(fname) as file:
            file.write(content)

    def load_model(self, fname: Any) -> None:
        """Reads a model from a path, a URL or bytes. XGBoost's own Booster is taken too."""
        if hasattr(fname, "save_raw"):
            fname = fname.save_raw()
        if isinstance(fname, bytes | bytearray | memoryview):
            content, source = bytes(fname), "the buffer"
        else:
            content, source = read_bytes(fname, None) if is_url(fname) else read_file(fname), fname
        self._learner.trees, self._learner.description = Trees.load(content, str(source))
        for name in ("objective", "num_class", "num_parallel_tree"):  # the model has its own
            self._learner.params.pop(name, None)

    # Looking at the model

    def _features(self, fmap: Path) -> _dump.FeatureMap:
        return _dump.feature_map(fmap, self._learner.description, self._learner.trees.features)

    def get_dump(
        self, fmap: Path = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Describes each tree as "text", "json" or "dot". `fmap` is a file that names features."""
        if dump_format not in _dump.FORMATS:
            raise UsageError(f"dump_format cannot be {dump_format!r}; give text, json or dot")
        trees = _dump.all_nodes(self._learner.trees, self._features(fmap))
        return [_dump.FORMATS[dump_format](tree, with_stats) for tree in trees]

    def dump_model(
        self,
        fout: Path | IO[str],
        fmap: Path = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Writes the result of `get_dump` to a path or an open file."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        text = "".join(f"booster[{index}]:\n{tree}" for index, tree in enumerate(trees))
        text = "[\n" + ",\n".join(trees) + "\n]" if dump_format == "json" else text
        if isinstance(fout, str | os.PathLike):
            with replacing(fout) as file:
                file.write(text.encode())
        else:
            fout.write(text)

    def trees_to_dataframe(self, fmap: Path = "") -> Any:
        """Returns a pandas frame with a row for each node."""
        return _dump.as_frame(self._learner.trees, self._features(fmap))

    def get_score(self, fmap: Path = "", importance_type: Any = "weight") -> dict[str, float]:
        """Returns each used feature's importance. `pageboost.Booster.importances` has the kinds."""
        model, features = self._learner.trees.model(), self._features(fmap)
        scores, used = model.importances(importance_type), model.importances("weight").nonzero()[0]
        return {features[index][0]: float(scores[index]) for index in used}

    def get_fscore(self, fmap: Path = "") -> dict[str, float]:
        """Returns the number of splits on each feature in use."""
        return self.get_score(fmap)

    def get_split_value_histogram(
        self, feature: str, fmap: Path = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """Counts a feature's thresholds. Each row has a bin's upper edge and its count."""
        features = self._features(fmap)
        if dict(features).get(feature) == "c":
            raise UsageError(f"{feature} is categorical, so it doesn't have thresholds to count")
        trees = _dump.all_nodes(self._learner.trees, features)
        nodes = (node for tree in trees for node in tree if node.feature == feature)
        values = [node.threshold for node in nodes if node.threshold is not None]
        distinct = len(set(values))
        counts, edges = np.histogram(
            values, max(distinct if bins is None else min(distinct, bins), 1)
        )
        rows = np.column_stack([edges[1:], counts])[counts > 0]
        if not as_pandas:
            return rows
        pandas = import_optional("pandas", "as_pandas")
        return pandas.DataFrame(rows, columns=["SplitValue", "Count"])
