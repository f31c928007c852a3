"""Describes trees in XGBoost's forms: text, JSON, Graphviz and a pandas frame."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import DataError, UsageError, import_optional
from .._model_source import Path
from ._files import read_file
from ._trees import Description, Document, Trees, tree_model

FeatureMap = list[tuple[str, str]]  # each feature's name and type


def feature_map(fmap: Path, description: Description, features: int) -> FeatureMap:
    """Names the features by the file `fmap`, whose lines are "index name type", or by the model."""
    names = description.names or [f"f{index}" for index in range(features)]
    types = description.types or ["q"] * features
    if len(names) != features or len(types) != features:
        raise UsageError(f"the model has {features} features; give it as many names and types")
    if fmap and not os.path.exists(os.path.expanduser(fmap)):
        raise UsageError(f"the fmap {fmap} does not exist; give a file, or leave it out")
    listed = list(zip(names, types, strict=True))
    for line in filter(str.strip, read_file(fmap).decode().splitlines()) if fmap else ():
        words = line.split()
        if len(words) < 3 or not words[0].isdecimal():
            raise DataError(f"{fmap} has the line {line!r}; write an index, a name and a type")
        listed[int(words[0]) : int(words[0]) + 1] = [(" ".join(words[1:-1]), words[-1])]
    return listed


def _spell(number: float) -> str:
    return f"{np.float32(number):.9g}"


@dataclass(frozen=True)
class Node:
    """A leaf has no feature or children. `value` is a leaf's value, or a split's gain."""

    number: int
    depth: int
    value: float
    cover: float
    feature: str | None = None
    threshold: float | None = None  # None for categories, and for an indicator
    categories: list[int] | None = None
    left: int = -1
    right: int = -1
    yes: int = -1
    no: int = -1
    missing: int = -1
    vector: list[float] | None = None  # a vector leaf's values, in place of `value`

    @property
    def leaf(self) -> str:
        if self.vector is None:
            return _spell(self.value)
        return f"[{', '.join(map(_spell, self.vector))}]"

    @property
    def is_indicator(self) -> bool:
        return self.threshold is None and self.categories is None

    @property
    def question(self) -> str:
        if self.categories is not None:
            return f"{self.feature}:{{{','.join(map(str, self.categories))}}}"
        return str(self.feature) + ("" if self.threshold is None else f"<{_spell(self.threshold)}")

    @property
    def stats(self) -> list[str]:
        gain = [f"gain={_spell(self.value)}"] if self.feature is not None else []
        return [*gain, f"cover={_spell(self.cover)}"]


def nodes(tree: Document, features: FeatureMap) -> Iterator[Node]:
    """Yields the nodes in preorder."""
    spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    sets = (tree["categories"][first : first + size] for first, size in spans)
    categories = dict(zip(tree["categories_nodes"], sets, strict=True))
    size = int(tree["tree_param"]["size_leaf_vector"])
    waiting = [(0, 0)]
    while waiting:
        number, depth = waiting.pop()
        left, right = tree["left_children"][number], tree["right_children"][number]
        threshold, cover = tree["split_conditions"][number], tree["sum_hessian"][number]
        if left < 0:
            vector = tree["leaf_weights"][right * size : (right + 1) * size] if size > 1 else None
            yield Node(number, depth, threshold, cover, vector=vector)
            continue
        name, kind = features[tree["split_indices"][number]]
        missing, other = (left, right) if tree["default_left"][number] else (right, left)
        if number in categories:
            threshold, yes, no = None, right, left
        elif kind == "i":
            threshold, yes, no = None, other, missing
        else:
            threshold, yes, no = math.ceil(threshold) if kind == "int" else threshold, left, right
        split = name, threshold, categories.get(number), left, right, yes, no, missing
        yield Node(number, depth, tree["loss_changes"][number], cover, *split)
        waiting += [(right, depth + 1), (left, depth + 1)]


def all_nodes(trees: Trees, features: FeatureMap) -> Iterator[list[Node]]:
    return (list(nodes(tree, features)) for tree in tree_model(trees.document())["trees"])


def as_text(tree: list[Node], with_stats: bool) -> str:
    lines = []
    for node in tree:
        parts = [f"leaf={node.leaf}"]
        if node.feature is not None:
            question = json.dumps(node.question, ensure_ascii=False)[1:-1]  # escapes a name's tabs
            parts = [f"[{question}] yes={node.yes}", f"no={node.no}"]
            parts += [] if node.is_indicator else [f"missing={node.missing}"]
        parts += node.stats if with_stats else []
        lines.append("\t" * node.depth + f"{node.number}:{','.join(parts)}\n")
    return "".join(lines)


def as_json(tree: list[Node], with_stats: bool) -> str:
    objects: dict[int, dict[str, Any]] = {}
    for node in reversed(tree):
        value, cover = float(_spell(node.value)), float(_spell(node.cover))
        entry = objects[node.number] = {"nodeid": node.number}
        if node.feature is None:
            leaf = value if node.vector is None else [float(_spell(each)) for each in node.vector]
            entry |= {"leaf": leaf} | ({"cover": cover} if with_stats else {})
            continue
        entry |= {"depth": node.depth, "split": node.feature}
        if not node.is_indicator:
            is_real = isinstance(node.threshold, float)
            exact = node.threshold if node.categories is None else node.categories
            entry["split_condition"] = float(_spell(node.threshold or 0)) if is_real else exact
        entry |= {"yes": node.yes, "no": node.no}
        entry |= {} if node.is_indicator else {"missing": node.missing}
        entry |= {"gain": value, "cover": cover} if with_stats else {}
        entry["children"] = [objects[node.left], objects[node.right]]
    return json.dumps(objects[0], indent=2, ensure_ascii=False)


def _quoted(text: object) -> str:
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _attributes(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={_quoted(value)}" for name, value in values.items())


def as_dot(
    tree: list[Node],
    with_stats: bool,
    graph: Mapping[str, Any] | None = None,
    colours: tuple[str | None, str | None] = (None, None),
    split_style: Mapping[str, Any] | None = None,
    leaf_style: Mapping[str, Any] | None = None,
) -> str:
    """`colours` are those of the edges for yes and no."""
    lines = [f"graph [ {_attributes({'rankdir': 'TB', **(graph or {})})} ]"]
    for node in tree:
        is_leaf = node.feature is None
        title = f"leaf={node.leaf}" if is_leaf else node.question
        label = "\n".join([title, *(node.stats if with_stats else ())])
        style = (leaf_style if is_leaf else split_style) or {}
        lines.append(f"{node.number} [ {_attributes({'label': label, **style})} ]")
        for child in () if is_leaf else (node.left, node.right):
            is_yes = child == node.yes
            answer = ("yes" if is_yes else "no") + (", missing" if child == node.missing else "")
            colour = (colours[0] or "#0000FF") if is_yes else (colours[1] or "#FF0000")
            lines.append(
                f"{node.number} -> {child} [{_attributes({'label': answer, 'color': colour})}]"
            )
    return "digraph {\n" + "".join(f"    {line}\n" for line in lines) + "}"


FORMATS = {"text": as_text, "json": as_json, "dot": as_dot}

_COLUMNS = {
    **dict.fromkeys(("Tree", "Target", "Node"), "Int64"),
    **dict.fromkeys(("ID", "Feature"), "string"),
    "Split": "Float64",
    **dict.fromkeys(("Yes", "No", "Missing"), "string"),
    **dict.fromkeys(("Gain", "Cover"), "Float64"),
    "Category": "object",
}


def as_frame(trees: Trees, features: FeatureMap) -> Any:
    pandas = import_optional("pandas", "trees_to_dataframe")
    rows = []
    for index, tree in enumerate(all_nodes(trees, features)):
        is_shared = trees.round_trees < trees.outputs
        target = None if is_shared else index // trees.parallel_trees % trees.outputs
        for node in sorted(tree, key=lambda node: node.number):
            numbers = node.number, node.yes, node.no, node.missing
            own, *links = (f"{index}-{number}" if number >= 0 else None for number in numbers)
            feature = "Leaf" if node.feature is None else node.feature
            for output, value in enumerate(node.vector) if node.vector else [(target, node.value)]:
                split = feature, node.threshold, *links, value, node.cover, node.categories
                rows.append((index, output, node.number, own, *split))
    return pandas.DataFrame(rows, columns=list(_COLUMNS), dtype=object).astype(_COLUMNS)
