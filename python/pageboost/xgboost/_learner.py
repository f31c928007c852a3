"""Learner: a Booster's state, and its training and scoring.

XGBoost lets a script change the parameters or the data in any round, and the library's trainer does
not. So a Session lasts while they stay the same, and the next one continues from its model.
"""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dataset import Dataset
from .._errors import DataError, DeviceError, UsageError
from . import _packing, _params
from ._errors import lacks, warn_user
from ._features import read_numbers
from ._matrix import DMatrix
from ._packing import Layout
from ._params import DEFAULTS, Params, is_on, is_quiet
from ._predict import MarginCache, predict_matrix
from ._session import Gradients, Scores, Session
from ._trees import Description, Trees

MAX_VALIDATION_SETS = 8
# XGBoost estimates no intercept for a custom objective.
FIXED_BASE_SCORE = 0.5


@dataclass
class Hints:
    """What the coming rounds are expected to need. A wrong hint costs a new Session."""

    evals: Sequence[DMatrix] = ()
    last_round: int = 0
    etas: dict[int, float] = field(default_factory=dict)  # by the model's round, from 0


@dataclass(frozen=True)
class _Setup:
    """What a Session cannot change."""

    params: Params  # without eta
    data: tuple[object, Layout, int]  # the DMatrix's version, how it is packed, and max_bin
    evals: tuple[object, ...]  # the versions of those that the Session scores


def _check_labels(matrix: DMatrix, objective: str, classes: int) -> None:
    """Refuses labels that the library would renumber, where XGBoost takes them as they are."""
    labels = matrix._fields.get("label")
    if labels is None:
        return
    if objective.startswith("binary:") and (labels.min() < 0 or labels.max() > 1):
        raise DataError(f"label must be in [0, 1] for {objective}; number the classes from 0")
    if objective.startswith("multi:") and (labels.min() < 0 or labels.max() >= classes):
        raise DataError(f"label must be in [0, num_class), and num_class is {classes}; correct one")


def _check_targets(matrix: DMatrix, wanted: int) -> None:
    if wanted > 1 and (found := _packing.count_targets(matrix)) != wanted:
        raise DataError(f"num_target is {wanted}, and a row has {found} labels; correct one")


class Learner:
    def __init__(self) -> None:
        self.params: Params = {}
        self.description = Description()
        self.hints = Hints()
        self.rounds = 0
        self._trees: Trees | None = None
        self._session: Session | None = None
        self._setup: _Setup | None = None
        self._etas: list[float] = []  # of the Session's rounds; the last one stays
        self._margins = weakref.WeakKeyDictionary[DMatrix, MarginCache]()

    @property
    def is_trained(self) -> bool:
        return self._trees is not None or self.rounds > 0

    @property
    def trees(self) -> Trees:
        if self._session and self.rounds > (self._trees.rounds if self._trees else 0):
            self._trees = self._session.trees()
        if self._trees is None:
            raise UsageError("the Booster is not fitted; train it, or load a model")
        return self._trees

    @trees.setter
    def trees(self, trees: Trees) -> None:
        self.end_training()
        self._trees, self.rounds = trees, trees.rounds

    def end_training(self) -> None:
        """Frees the trainer's memory, and lets go of the data."""
        self._close_session()
        self.hints = Hints()
        self._margins.clear()

    def _close_session(self) -> None:
        if self._session:
            if self.is_trained:
                self.rounds = self.trees.rounds  # Ctrl-C may have come just after a round
            self._session.close()
        self._session = self._setup = None

    def check_features(self, names: list[str] | None) -> None:
        known = self.description.names
        if known is None or names == known:
            return
        if names is None:
            raise DataError(
                "the data did not contain feature names, and the model has them; give "
                "feature_names, or validate_features=False"
            )
        absent = [name for name in known if name not in set(names)]
        extra = [name for name in names if name not in set(known)]
        problems = [f"the data lacks {absent}"] * bool(absent)
        problems += [f"the model lacks {extra}"] * bool(extra)
        raise DataError(
            f"feature_names mismatch: {', and '.join(problems) or 'the order differs'}; give the "
            "model's features, in its order"
        )

    def adopt(self, matrix: DMatrix) -> None:
        """Takes any names and types that the model lacks from `matrix`, and checks the rest."""
        description = self.description
        description.names = description.names or matrix._names
        description.types = description.types or matrix._types
        if not self.is_trained and description.categories.empty():
            description.categories = matrix._categories
        self.check_features(matrix._names)

    @property
    def objective(self) -> str:
        """The given objective, or else the model's, or else what `num_class` implies."""
        has_classes = int(self.params.get("num_class", 0)) > 1
        implied = "multi:softmax" if has_classes else DEFAULTS["objective"]
        return str(self.params.get("objective", self._trees.objective if self._trees else implied))

    def check_objective(self) -> None:
        """XGBoost would predict with another objective's link, and we would not."""
        given, own = self.objective, self.trees.objective
        if given != own and (given, own) != ("reg:squaredlogerror", "reg:squaredlog1perror"):
            raise lacks(f"changing a model's objective from {own} to {given}", "leave it out")

    @property
    def _has_metrics(self) -> bool:
        is_disabled = is_on(self.params.get("disable_default_eval_metric"))
        return bool(self.params.get("eval_metric")) or not is_disabled

    def _layout(self, matrix: DMatrix, is_custom: bool) -> Layout:
        """A custom objective needs no labels, so the model or `num_target` may count targets."""
        targets = max(_packing.count_targets(matrix), int(self.params.get("num_target", 1)))
        targets = (self._trees.targets if self._trees else targets) if is_custom else 1
        categories = self.description.categories
        return Layout.of(self.params, self.objective, categories, is_custom, targets)

    def _scored(self, dtrain: DMatrix) -> list[DMatrix]:
        """Returns the expected validation sets that a Session can score."""
        needs_margins = "base_margin" in dtrain._fields
        sets = [m for m in self.hints.evals if "base_margin" in m._fields or not needs_margins]
        return list(dict.fromkeys(sets))[: MAX_VALIDATION_SETS if self._has_metrics else 0]

    def _training_set(self, dtrain: DMatrix, setup: _Setup) -> Dataset:
        """The data needs a cut at each threshold of the model, as the last Session's has."""
        _, layout, bins = setup.data
        if self._session and self._setup and self._setup.data == setup.data:
            return self._session.data
        if self.rounds:
            return _packing.pack(dtrain, layout, self.trees, max_bin=bins)
        return _packing.training_set(dtrain, layout, bins, self.description.types)

    def _warn_of_other_strategy(self) -> None:
        """XGBoost can mix trees with and without vector leaves in a model, and we cannot."""
        trees = self.trees
        own = "multi_output_tree" if trees.round_trees < trees.outputs else "one_output_per_tree"
        if trees.outputs > 1 and self.params.get("multi_strategy", own) != own:
            warn_user(f"a model has one multi_strategy, so its new trees are {own} too")

    def _library_params(self, dtrain: DMatrix, is_custom: bool, has_sets: bool) -> Params:
        params = _params.for_training(self.params, self.description.names, dtrain.num_col())
        params["objective"] = self.objective
        if self.rounds:
            self._warn_of_other_strategy()
            params.pop("multi_strategy", None)
        if self.objective.startswith("multi:") and not (self.is_trained or "num_class" in params):
            raise UsageError(f"{self.objective} needs num_class; give the number of classes")
        if "feature_weights" in dtrain._fields:
            params["feature_weights"] = dtrain._fields["feature_weights"].tolist()
        if has_sets and self.params.get("eval_metric"):
            params["eval_metric"] = self.params["eval_metric"]
        if not self.is_trained and (scores := self._given_base_scores(is_custom)):
            params["base_score"] = scores[0]
        if is_custom:
            params.pop("scale_pos_weight", None)
        else:
            _check_targets(dtrain, int(self.params.get("num_target", 1)))
            classes = params.get("num_class") or (self._trees.outputs if self._trees else 0)
            _check_labels(dtrain, self.objective, int(classes))
        if self.hints.last_round > self.rounds:
            params["rounds"] = self.hints.last_round - self.rounds
        return params | {
            "eta_schedule": self._etas if self._etas[1:] else None,
            "eta": self._etas[0],
        }

    def _given_base_scores(self, is_custom: bool) -> list[float]:
        is_fixed = is_custom or not is_on(self.params.get("boost_from_average", True))
        return _params.base_scores(self.params) or [FIXED_BASE_SCORE] * is_fixed

    def _start(self, dtrain: DMatrix, sets: list[DMatrix], setup: _Setup, eta: float) -> None:
        layout = setup.data[1]
        _params.check(self.params)
        self._etas = [eta]
        while (later := self.hints.etas.get(self.rounds + len(self._etas))) is not None:
            self._etas.append(later)
        params = self._library_params(dtrain, layout.is_custom, bool(sets))
        data = self._training_set(dtrain, setup)
        self._close_session()
        packed = [
            data
            if matrix is dtrain and not layout.is_custom
            else _packing.validation_set(matrix, replace(layout, is_custom=False, targets=1), data)
            for matrix in sets
        ]
        params = {name: value for name, value in params.items() if value is not None}
        self._session = Session(
            params, data, packed, self._trees, layout.is_custom, is_quiet(self.params)
        )
        self._setup = setup

    def _prepare(self, dtrain: DMatrix, is_custom: bool) -> Session:
        """Returns a Session that can do the next round. As in XGBoost, the CPU replaces a GPU."""
        params, sets = dict(self.params), self._scored(dtrain)
        eta = float(params.pop("eta", DEFAULTS["eta"]))
        data = dtrain._version, self._layout(dtrain, is_custom), _packing.max_bin(dtrain, params)
        setup = _Setup(params, data, tuple(matrix._version for matrix in sets))
        done = self._session.rounds_done if self._session else 0
        if setup != self._setup or eta != self._etas[min(done, len(self._etas) - 1)]:
            try:
                self._start(dtrain, sets, setup, eta)
            except DeviceError as error:
                if params.get("device") == "cpu" or is_on(params.get("fail_on_invalid_gpu_id")):
                    raise
                warn_user(f"training on the CPU: {error}")
                self.params["device"] = "cpu"
                return self._prepare(dtrain, is_custom)
        assert self._session
        return self._session

    def _step(self, dtrain: DMatrix, gradients: Gradients | None) -> None:
        if _params.drops_trees(self.params):
            if gradients:
                raise lacks("dropout with a custom objective", "leave out rate_drop and one_drop")
            self._margins.clear()  # the earlier trees get new weights
        session = self._prepare(dtrain, gradients is not None)
        try:
            session.step(gradients)
        except BaseException:
            self._close_session()
            raise
        self.rounds += 1

    def initialize(self, dtrain: DMatrix, is_custom: bool) -> None:
        """Makes the model of no rounds, unless there is a model.

        The library gives out a model only after a round, so one is grown and dropped.
        """
        if self.is_trained:
            return
        hints, self.hints = self.hints, Hints()
        scores = self._given_base_scores(is_custom)
        zeros = np.zeros((dtrain.num_row(), 1), np.float32)
        self._step(dtrain, (zeros, zeros) if is_custom else None)
        grown = self.trees
        self._trees, self.rounds = None, 0
        self._close_session()
        if len(scores) not in (0, 1, grown.outputs):
            raise UsageError(f"base_score has {len(scores)} values; give 1 or {grown.outputs}")
        self.trees, self.hints = grown.select((), scores), hints

    def update(self, dtrain: DMatrix) -> None:
        """Adds a round by the objective's own gradients."""
        scores = self._given_base_scores(is_custom=False)
        if scores[1:] or (scores and "base_margin" in dtrain._fields):
            self.initialize(dtrain, is_custom=False)
        self._step(dtrain, None)

    def boost(self, dtrain: DMatrix, grad: Any, hess: Any) -> None:
        """Adds a round by the user's gradients."""
        self.initialize(dtrain, is_custom=True)
        assert self._trees
        shape = dtrain.num_row(), self._trees.outputs
        grad, hess = read_numbers(grad, "grad"), read_numbers(hess, "hess")
        if grad.shape != hess.shape or grad.shape not in (shape, (math.prod(shape),)):
            raise UsageError(
                f"the gradients have the shape {grad.shape}, and the hessians {hess.shape}; give "
                f"both as {shape if shape[1] > 1 else shape[:1]}"
            )
        self._step(dtrain, (grad.reshape(shape), hess.reshape(shape)))

    def expect(self, evals: Sequence[DMatrix]) -> None:
        """In a script's own loop, has the next rounds score the sets that this one was asked to."""
        if self._session and not self.hints.last_round:
            sets = dict.fromkeys([*self.hints.evals, *evals])
            self.hints.evals = list(sets)[:MAX_VALIDATION_SETS]

    @property
    def resources(self) -> Params:
        """For prediction. That is on the CPU while a trainer holds the GPU's budget."""
        return _params.resources(self.params) | ({"device": "cpu"} if self._session else {})

    def predict(self, matrix: DMatrix, output: str, rounds: tuple[int, int]) -> NDArray[Any]:
        self.check_objective()
        categories, options = self.description.categories, self.resources
        is_whole = rounds == (0, self.rounds) and output in ("margin", "value")
        if self._session and is_whole and self.rounds:
            cache = self._margins.setdefault(matrix, MarginCache())
            return cache.predict(self.trees, matrix, categories, output, options)
        return predict_matrix(self.trees, matrix, categories, output, rounds, options)

    def score(self, matrix: DMatrix) -> Scores:
        """Returns the built-in metrics. The Session has them already for the sets it expected."""
        if not self._has_metrics:
            return {}
        session, setup = self._session, self._setup
        is_current = setup and setup.params.get("eval_metric") == self.params.get("eval_metric")
        if session and setup and is_current and session.scores and matrix._version in setup.evals:
            return dict(session.scores[setup.evals.index(matrix._version)])
        data = _packing.pack(matrix, self._layout(matrix, is_custom=False), self.trees)
        model = self.trees.model()
        return model.evaluate(data, eval_metric=self.params.get("eval_metric"), **self.resources)
