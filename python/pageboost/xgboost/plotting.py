"""XGBoost's plots: feature importance with matplotlib, and trees with Graphviz."""

import io
from collections.abc import Mapping
from typing import Any

from .._errors import DataError, UsageError, import_optional
from .._model_source import Path
from .._plots import LITERAL, get_axes
from . import _dump
from ._booster import Booster
from ._trees import tree_model


def _booster(model: Any) -> Booster:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not isinstance(booster, Booster):
        raise UsageError(f"a {type(model).__name__} cannot be plotted; give a Booster or estimator")
    return booster


def plot_importance(
    booster: Any,
    ax: Any = None,
    height: float = 0.2,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: Path = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> Any:
    """Draws a bar for each feature in use, and returns the axes. `kwargs` go to `barh`.

    `booster` is a Booster, a fitted estimator, or a dict from `get_score`.
    """
    is_scores = isinstance(booster, Mapping)
    scores = booster if is_scores else _booster(booster).get_score(fmap, importance_type)
    if not scores:
        raise DataError("the model has no splits, so no feature has an importance; train it more")
    names = sorted(scores, key=scores.__getitem__)[-(max_num_features or len(scores)) :]
    values = [scores[name] for name in names]
    ax = get_axes(ax, len(names))
    bars = ax.barh(range(len(names)), values, height=height, **kwargs)
    if show_values:
        ax.bar_label(bars, [values_format.format(v=value) for value in values], padding=3)
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set(xlim=xlim or (0, 1.1 * max(values)), ylim=ylim or (-1, len(names)))
    texts = {"title": title, "xlabel": xlabel, "ylabel": ylabel}
    ax.set(**{name: text for name, text in texts.items() if text is not None})
    ax.grid(grid)
    return ax


def to_graphviz(
    booster: Any,
    fmap: Path = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, Any] | None = None,
    leaf_node_params: Mapping[str, Any] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """Returns tree number `tree_idx` as a `graphviz.Source`. `num_trees` is an older name for that.

    `kwargs` are attributes of the graph, and the two dicts are attributes of its nodes.
    """
    graphviz, model = import_optional("graphviz", "drawing a tree"), _booster(booster)
    if num_trees is not None and tree_idx not in (0, num_trees):
        raise UsageError("num_trees is an older name for tree_idx; give one of them")
    tree = tree_model(model._learner.trees.document())["trees"][num_trees or tree_idx]
    nodes = list(_dump.nodes(tree, model._features(fmap)))
    graph = kwargs | ({"rankdir": rankdir} if rankdir else {})
    styles = (yes_color, no_color), condition_node_params, leaf_node_params
    return graphviz.Source(_dump.as_dot(nodes, with_stats, graph, *styles))


def plot_tree(booster: Any, fmap: Path = "", *, ax: Any = None, **kwargs: Any) -> Any:
    """Draws the tree that `to_graphviz` gives for the same arguments, and returns the axes."""
    picture = to_graphviz(booster, fmap, **kwargs).pipe(format="png")
    ax = get_axes(ax)
    ax.imshow(import_optional("matplotlib.image", "plotting").imread(io.BytesIO(picture)))
    ax.axis("off")
    return ax
