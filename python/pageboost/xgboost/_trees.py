"""Trees: the unchanging part of a Booster, as a document in XGBoost's format and as the library's
model."""

import functools
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._booster import Booster
from .._errors import DataError
from ._categories import Categories
from ._errors import lacks
from ._ubjson import parse, to_json, to_ubjson

VERSION = [3, 5, 0]
# The one attribute that bears on predictions, and so stays with the trees.
_INTERCEPTS = "pageboost_intercepts"

# The types in which XGBoost's reader of UBJSON takes a tree's arrays.
_ARRAY_TYPES = {
    "float32": ("base_weights", "leaf_weights", "loss_changes", "split_conditions", "sum_hessian"),
    "int32": (
        *("categories", "categories_nodes", "left_children"),
        *("parents", "right_children", "split_indices"),
    ),
    "int64": ("categories_segments", "categories_sizes"),
    "uint8": ("default_left", "split_type"),
}

Document = dict[str, Any]


@dataclass
class Description:
    """What a model's file has besides its trees, and what a Booster lets its user change."""

    names: list[str] | None = None
    types: list[str] | None = None
    categories: Categories = field(default_factory=Categories)
    attributes: dict[str, str] = field(default_factory=dict)


def tree_model(document: Document) -> Document:
    """Returns the object that has the list of trees. Older versions nest it deeper for dart."""
    booster = document["learner"]["gradient_booster"]
    model: Document = booster.get("gbtree", booster)["model"]
    return model


def _separate_intercepts(document: Document) -> None:
    """Moves the intercepts that the library adds to its first trees into `base_score`."""
    learner, model = document["learner"], tree_model(document)
    settings = learner["learner_model_param"]
    if _INTERCEPTS in learner["attributes"] and not settings["base_score"].startswith("["):
        settings["base_score"] = learner["attributes"].pop(_INTERCEPTS)
        step = int(model["gbtree_model_param"]["num_parallel_tree"])
        for tree in model["trees"][: model["iteration_indptr"][1] : step]:
            for node in np.flatnonzero(np.array(tree["left_children"]) < 0):
                tree["split_conditions"][node] = tree["base_weights"][node]


def _take_description(document: Document) -> Description:
    """Removes the description from `document`, so that the library goes by positions and codes."""
    learner = document["learner"]
    description = Description(
        learner.get("feature_names") or None,
        learner.get("feature_types") or None,
        Categories.from_json(tree_model(document).pop("cats", {})),
        learner.get("attributes", {}),
    )
    kept = description.attributes.pop(_INTERCEPTS, None)
    learner.update(attributes={_INTERCEPTS: kept} if kept else {}, feature_names=[])
    return description


class Trees:
    """A model without its Description. Either of its two forms is made from the other."""

    def __init__(self, model: Booster, text: bytes | None = None) -> None:
        self._model, self._text = model, text
        info = model._model.info
        self.rounds, self.features, self.objective = model.rounds, model.features, model.objective
        self.outputs, self.parallel_trees = int(info.outputs), int(info.parallel_trees)
        self.targets, self.round_trees = int(info.targets), model._model.round_trees

    @staticmethod
    def from_document(document: Document) -> "Trees":
        text = to_json(document)
        return Trees(Booster(text), text)

    @staticmethod
    def load(content: bytes, source: str) -> tuple["Trees", Description]:
        document = parse(content, source)
        try:
            if document["learner"]["gradient_booster"]["name"] == "gblinear":
                raise lacks(f"the gblinear model in {source}, which has no trees")
            description = _take_description(document)
        except (AttributeError, KeyError, TypeError) as error:
            raise DataError(f"{source} is not a model of XGBoost's ({error!r}); check it") from None
        return Trees.from_document(document), description

    @property
    def text(self) -> bytes:
        """The document as JSON."""
        if self._text is None:
            document = json.loads(self._model.save_raw())
            _separate_intercepts(document)
            _take_description(document)
            self._text = to_json(document | {"version": VERSION})
        return self._text

    def document(self) -> Document:
        """Returns a new copy of the document."""
        document: Document = json.loads(self.text)
        return document

    @functools.cached_property
    def _reloaded(self) -> Booster:
        return Booster(self.text)

    def model(self, has_base_margins: bool = False) -> Booster:
        """Returns the library's model. One that training made may insist on base margins."""
        insists = self._model._model.info.base_margins and not has_base_margins
        return self._reloaded if insists else self._model

    @functools.cached_property
    def settings(self) -> Document:
        """The document's "objective" and "learner_model_param"."""
        learner = self.document()["learner"]
        return {key: learner[key] for key in ("objective", "learner_model_param")}

    @property
    def base_scores(self) -> list[float]:
        scores = json.loads(
            "[" + self.settings["learner_model_param"]["base_score"].strip("[]") + "]"
        )
        return list(np.broadcast_to(scores, self.outputs).tolist())

    def select(self, rounds: Sequence[int], base_scores: Sequence[float] = ()) -> "Trees":
        """Returns a model of the `rounds`, and with other base scores if any are given."""
        document = self.document()
        booster, model = document["learner"]["gradient_booster"], tree_model(document)
        size = self.round_trees
        kept = [tree for number in rounds for tree in range(number * size, (number + 1) * size)]
        for holder, key in itertools.product(
            (booster, model), ("trees", "tree_info", "weight_drop")
        ):
            if holder.get(key):
                holder[key] = [holder[key][tree] for tree in kept]
        for number, tree in enumerate(model["trees"]):
            tree["id"] = number
        model["iteration_indptr"] = list(range(0, len(kept) + 1, size))
        model["gbtree_model_param"]["num_trees"] = str(len(kept))
        if base_scores:
            document["learner"]["learner_model_param"]["base_score"] = spell_floats(base_scores)
        return Trees.from_document(document)

    def save(self, description: Description, is_binary: bool) -> bytes:
        document = self.document()
        learner, model = document["learner"], tree_model(document)
        learner["attributes"] |= sorted(description.attributes.items())
        learner["feature_names"] = description.names or []
        learner["feature_types"] = description.types or []
        learner["learner_model_param"]["base_score"] = spell_floats(self.base_scores)
        model["cats"] = description.categories.to_json()
        for tree, (kind, keys) in itertools.product(model["trees"], _ARRAY_TYPES.items()):
            tree.update({key: np.array(tree[key], kind) for key in keys if key in tree})
        return to_ubjson(document) if is_binary else to_json(document)


def spell_floats(values: Sequence[float]) -> str:
    return "[" + ",".join(str(np.float32(value)) for value in values) + "]"
