"""Plots of feature importance, learning curves and SHAP values, drawn with matplotlib."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._booster import Booster, Importance
from ._dataset import Dataset
from ._errors import DataError, UsageError, import_optional
from ._gpu_tables import to_host
from ._inputs import Batch, Input, is_sparse, open_input, paths_in
from ._pyarrow import import_pyarrow
from ._records import as_records, as_table

# Text properties for users' names, in which a dollar sign must not start a formula.
LITERAL = {"parse_math": False, "usetex": False}
_GREY = "0.6"
_IMPORTANCE_TITLES = {
    "weight": "number of splits",
    "gain": "mean gain of a split",
    "cover": "mean cover of a split",
    "total_gain": "total gain",
    "total_cover": "total cover",
}

# For each metric and then each validation set: the scores, and their deviations if there are any.
Curves = dict[str, dict[str, tuple[NDArray[Any], NDArray[Any] | None]]]


def get_axes(ax: Any, rows: int = 0) -> Any:
    """Returns `ax`, or the axes of a new figure with room for `rows` labelled rows."""
    if ax is not None:
        return ax
    pyplot = import_optional("matplotlib.pyplot", "plotting")
    return pyplot.subplots(figsize=(7, max(1.2 + 0.32 * rows, 3.5)), layout="constrained")[1]


def _booster(model: Any) -> Booster:
    if isinstance(model, Booster):
        return model
    inner = model.get_booster() if hasattr(model, "get_booster") else None
    return inner if isinstance(inner, Booster) else Booster(model)


def _largest(scores: NDArray[Any], count: int | None) -> NDArray[np.intp]:
    if count is not None and count < 1:
        raise UsageError(f"max_num_features is {count}; give 1 or more, or None for all")
    return np.argsort(-scores, kind="stable")[:count]


def _label_rows(ax: Any, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)


def _add_legend(ax: Any, handles: Sequence[Any], names: Sequence[str]) -> None:
    # The names are set afterwards, because matplotlib leaves out any that starts with "_".
    texts = ax.legend(handles, ["name"] * len(names)).get_texts()
    for text, name in zip(texts, names, strict=True):
        text.set(text=name, **LITERAL)


def plot_importance(
    booster: Any,
    ax: Any = None,
    *,
    importance_type: Importance = "weight",
    max_num_features: int | None = 20,
) -> Any:
    """Draws a bar for each feature in use, with the most important at the top. Returns the axes.

    Args:
        booster: A Booster, a fitted estimator, or anything that `Booster` loads.
        ax: The matplotlib axes to draw on. The default is those of a new figure.
        importance_type: As in `Booster.importances`.
        max_num_features: How many features to show, or None for all.
    """
    scores = _booster(booster).get_score(importance_type)
    if not scores:
        raise DataError("the model has no splits, so no feature has an importance; train it more")
    names, values = list(scores), np.array(list(scores.values()))
    shown = _largest(values, max_num_features)
    ax = get_axes(ax, len(shown))
    bars = ax.barh(range(len(shown)), values[shown])
    ax.bar_label(bars, [f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in values[shown]], padding=3)
    ax.margins(x=0.15)
    _label_rows(ax, [names[index] for index in shown])
    ax.set_xlabel(_IMPORTANCE_TITLES[importance_type])
    return ax


def _curves(history: Any) -> Curves:
    """Reads a history, or a result of cross-validation with keys such as "test-rmse-mean"."""
    curves: Curves = {}
    for key, scores in history.items():
        if isinstance(scores, Mapping):
            for metric, values in scores.items():
                curves.setdefault(metric, {})[key] = np.asarray(values), None
        elif str(key).endswith("-mean"):
            stem = key.removesuffix("-mean")
            name, _, metric = stem.partition("-")
            deviations = np.asarray(history[f"{stem}-std"]) if f"{stem}-std" in history else None
            curves.setdefault(metric, {})[name] = np.asarray(scores), deviations
    return curves


def plot_learning_curve(history: Any, ax: Any = None, *, metric: str | None = None) -> Any:
    """Draws each validation set's score against the round, from 1. Returns the axes.

    A band is one standard deviation over the folds. A dashed line is the best round of a model
    that stopped early.

    Args:
        history: A Booster or a fitted estimator, its `history`, or the result of `cv` as a dict or
            a pandas frame.
        ax: The matplotlib axes to draw on. The default is those of a new figure.
        metric: The metric to show. The default is the last, which early stopping uses.
    """
    booster = None if hasattr(history, "items") else _booster(history)
    curves = _curves(booster.history if booster else history)
    if not curves:
        raise UsageError(
            "there are no scores to plot; train with evals, and note that a model's file has none"
        )
    last_metric = list(curves)[-1]
    metric = metric or last_metric
    if metric not in curves:
        raise UsageError(f"metric cannot be {metric!r}; give one of {', '.join(curves)}")

    ax, lines, names = get_axes(ax), [], list(curves[metric])
    for scores, deviations in curves[metric].values():
        rounds = np.arange(1, len(scores) + 1)
        lines += ax.plot(rounds, scores, marker="o" if len(scores) == 1 else None)
        if deviations is not None:
            low, high, colour = scores - deviations, scores + deviations, lines[-1].get_color()
            ax.fill_between(rounds, low, high, color=colour, alpha=0.2, linewidth=0)
    if booster and booster.best_score is not None:
        # best_iteration would also count the rounds of an initial model, which have no scores.
        watched = list(curves[last_metric].values())[-1][0]
        for best in np.flatnonzero(watched == booster.best_score)[:1]:
            lines.append(ax.axvline(best + 1, color=_GREY, linestyle="--"))
            names.append("best round")
    _add_legend(ax, lines, names)
    ax.locator_params(axis="x", integer=True)
    ax.set_xlabel("round")
    ax.set_ylabel(metric, **LITERAL)
    return ax


def _take(batch: Any, rows: NDArray[Any]) -> Any:
    """Selects rows of a record batch. Arrow's own `take` cannot for Polars' string views."""
    pa = import_pyarrow()
    slices = [batch.slice(row, 1) for row in rows]
    return pa.Table.from_batches(slices).combine_chunks().to_batches()[0]


def _sample(given: Input, count: int) -> list[Any]:
    """Returns blocks of `count` random rows in all, or of a stream's first `count` rows."""
    chosen = np.arange(count)
    if given.rows is not None and given.rows > count:
        chosen = np.sort(np.random.default_rng(0).choice(given.rows, count, replace=False))
    blocks, first = [], 0
    for piece in given.pieces:
        rows = chosen[(first <= chosen) & (chosen < first + len(piece))] - first
        if len(rows):
            blocks.append(piece.data[rows] if given.is_arrays else _take(piece.data, rows))
        if (first := first + len(piece)) > chosen[-1]:
            break
    return blocks


def _numbers(block: Any, feature: int, name: str | None) -> NDArray[np.float64]:
    """Returns a feature's values, with NaN for any that is missing or is not a number or a time."""
    numbers = np.full(block.shape[0], np.nan)
    if is_sparse(block):
        entries = block[:, [feature]].tocoo()
        numbers[entries.row] = entries.data
        return numbers
    if isinstance(block, np.ndarray):
        values = block[:, feature]
    elif name is None or name in block.schema.names:
        column = block.column(feature if name is None else name)
        values = np.ma.array(column.to_numpy(zero_copy_only=False), mask=np.array(column.is_null()))
    else:
        return numbers
    try:
        return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
    except (TypeError, ValueError):
        return numbers


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns each value's rank from 0 to 1, so that outliers do not take up the colour scale."""
    known = np.sort(values[~np.isnan(values)])
    if not len(known) or known[0] == known[-1]:
        return values * 0 + 0.5
    ranks = np.searchsorted(known, values) + np.searchsorted(known, values, "right")
    ranks = np.where(np.isnan(values), np.nan, ranks)
    return np.asarray((ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks)))


def _swarm(values: NDArray[Any]) -> NDArray[Any]:
    """Returns random vertical offsets, which spread dots more where more of them are close."""
    counts, edges = np.histogram(values.astype(np.float64), 60)
    density = counts[np.digitize(values, edges[1:-1])] / counts.max()
    return np.asarray(np.random.default_rng(0).uniform(-0.38, 0.38, len(values)) * density**0.5)


def _explain(booster: Booster, data: Any, max_rows: int) -> tuple[NDArray[Any], list[Any]]:
    """Returns SHAP values as (rows, outputs, features), and the blocks of rows if in memory."""
    blocks = []
    if isinstance(data, Dataset) or paths_in(data):
        values = booster.predict(data, "shap")
        values = values[np.random.default_rng(0).permutation(len(values))[:max_rows]]
    else:
        if (records := as_records(data, booster.feature_names)) is not None:
            data = as_table(records, booster.feature_names or [], keeps_extras=True)
        given = open_input(Batch(data))
        if given.first is None:
            raise DataError("the data has no rows; give some to explain")
        blocks = _sample(to_host(given) if given.gpu_matrix else given, max_rows)
        values = booster.predict(blocks, "shap")
    return values.reshape(len(values), -1, booster.features + 1)[:, :, :-1], blocks


def _output_names(booster: Booster, outputs: int) -> list[str]:
    if booster._model.info.targets > 1:
        return booster._model.target_names
    classes = booster.classes
    return [*map(str, classes if classes is not None and outputs > 1 else range(outputs))]


def plot_shap(
    booster: Any,
    data: Any,
    ax: Any = None,
    *,
    output: Any = None,
    max_num_features: int | None = 20,
    max_rows: int = 2000,
) -> Any:
    """Draws a summary of SHAP values, with the largest effects at the top. Returns the axes.

    Each row is a dot beside each feature, coloured by the feature's value. Categories, missing
    values, and the rows of files and Datasets are grey. A model with several outputs gets bars of
    the mean absolute values instead, unless `output` chooses one.

    Args:
        booster: A Booster, a fitted estimator, or anything that `Booster` loads.
        data: The rows to explain: anything that `predict` takes.
        ax: The matplotlib axes to draw on. The default is those of a new figure.
        output: One of a multiclass model's `classes`, or the index of a quantile.
        max_num_features: How many features to show, or None for all.
        max_rows: How many rows to show. They are drawn at random, or are a stream's first. All
            the rows of files and Datasets are explained before that.
    """
    model = _booster(booster)
    outputs = _output_names(model, model._model.info.outputs)
    if output is not None and str(output) not in outputs:
        raise UsageError(f"output cannot be {output!r}; give one of {', '.join(outputs)}")
    if max_rows < 1:
        raise UsageError(f"max_rows is {max_rows}; give 1 or more")
    values, blocks = _explain(model, data, max_rows)
    if output is not None:
        values = values[:, [outputs.index(str(output))]]
    means = np.abs(values).mean(axis=0)
    shown = _largest(means.sum(axis=0), max_num_features)
    names = model.feature_names or [f"f{index}" for index in range(model.features)]
    ax = get_axes(ax, len(shown))
    if len(means) > 1:
        _draw_means(ax, means[:, shown], outputs)
    else:
        categorical, ranks = model.categories, np.full((len(shown), len(values)), np.nan)
        for row, feature in enumerate(shown):
            if blocks and names[feature] not in categorical:
                name = names[feature] if model.feature_names else None
                ranks[row] = _ranks(np.concatenate([_numbers(b, feature, name) for b in blocks]))
        _draw_dots(ax, values[:, 0, shown].T, ranks)
    _label_rows(ax, [names[feature] for feature in shown])
    return ax


def _draw_means(ax: Any, means: NDArray[Any], outputs: Sequence[str]) -> None:
    starts = np.cumsum(means, axis=0) - means
    rows = range(means.shape[1])
    bars = [ax.barh(rows, widths, left=left) for widths, left in zip(means, starts, strict=True)]
    ax.set_xlim(0, 1.05 * means.sum(axis=0).max() or 1)
    _add_legend(ax, bars, outputs)
    ax.set_xlabel("mean absolute SHAP value")


def _draw_dots(ax: Any, values: NDArray[Any], ranks: NDArray[Any]) -> None:
    """Both arrays have the shape (features, rows). A dot whose rank is NaN is grey."""
    heights = np.array([row + _swarm(each) for row, each in enumerate(values)])
    colours = import_optional("matplotlib", "plotting").colormaps["plasma"].with_extremes(bad=_GREY)
    ax.axvline(0, color=_GREY, linewidth=0.8, zorder=0)
    style = {"s": 9, "linewidths": 0, "cmap": colours, "vmin": 0, "vmax": 1, "plotnonfinite": True}
    dots = ax.scatter(values.ravel(), heights.ravel(), c=ranks.ravel(), **style)
    if not np.isnan(ranks).all():
        bar = ax.figure.colorbar(dots, ax=ax, aspect=40)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("feature value", labelpad=-12)
    ax.set_xlabel("SHAP value (change in the margin)")
