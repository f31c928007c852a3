"""Test losses, computed here from predictions so that every trainer is measured alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Frame = Any  # a pandas DataFrame

# Optional non-feature columns, and the option that names each. The label is the column "y".
ROLES = {"upper": "--label-upper-bound", "query": "--group"}
QUANTILES = [0.1, 0.5, 0.9]
TWEEDIE_POWER = 1.5
TOP = 10


def labels(frame: Frame) -> Array:
    """Returns the labels as an array, with classes numbered in sorted order."""
    y = frame["y"]
    return np.asarray(y.cat.codes if y.dtype == "category" else y)


def rmse(predictions: Array, frame: Frame) -> float:
    return math.sqrt(np.mean((predictions - labels(frame)) ** 2))


def rmsle(predictions: Array, frame: Frame) -> float:
    """Root mean squared log error. Predictions are clamped to just above -1 to keep logs finite."""
    logs = np.log1p(np.maximum(predictions, 1e-6 - 1))
    return math.sqrt(np.mean((logs - np.log1p(labels(frame))) ** 2))


def mae(predictions: Array, frame: Frame) -> float:
    return float(np.mean(np.abs(predictions - labels(frame))))


def pseudo_huber(predictions: Array, frame: Frame) -> float:
    return float(np.mean(np.hypot(1, predictions - labels(frame)) - 1))


def pinball(predictions: Array, frame: Frame) -> float:
    above = labels(frame)[:, None] - predictions
    return float(np.mean(above * (np.array(QUANTILES) - (above < 0))))


def log_loss(predictions: Array, frame: Frame) -> float:
    y = labels(frame)
    if predictions.ndim == 2:
        return float(-np.mean(np.log(predictions[np.arange(len(y)), y])))
    return float(-np.mean(y * np.log(predictions) + (1 - y) * np.log1p(-predictions)))


def log_loss_of_margins(predictions: Array, frame: Frame) -> float:
    return log_loss(1 / (1 + np.exp(-predictions)), frame)


def error_rate(predictions: Array, frame: Frame) -> float:
    return float(np.mean(predictions != labels(frame)))


def poisson_deviance(predictions: Array, frame: Frame) -> float:
    y = labels(frame)
    return float(2 * np.mean(y * np.log(np.maximum(y, 1) / predictions) - y + predictions))


def gamma_deviance(predictions: Array, frame: Frame) -> float:
    ratio = labels(frame) / predictions
    return float(2 * np.mean(ratio - np.log(ratio) - 1))


def tweedie_deviance(predictions: Array, frame: Frame) -> float:
    y, one, two = labels(frame), 1 - TWEEDIE_POWER, 2 - TWEEDIE_POWER
    halves = y**two / (one * two) - y * predictions**one / one + predictions**two / two
    return float(2 * np.mean(halves))


def survival_log_loss(predictions: Array, frame: Frame) -> float:
    """Negative log-likelihood of log-time under a normal with deviation 1.

    Each row is either observed exactly or right-censored.
    """
    z = np.log(labels(frame) / predictions)
    survives = np.vectorize(math.erfc)(z / math.sqrt(2)) / 2
    density = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    return float(-np.mean(np.log(np.where(np.isinf(frame["upper"]), survives, density))))


def ranked_labels(predictions: Array, frame: Frame) -> Array:
    """Returns one row of labels per query, by descending prediction. Queries have equal sizes."""
    queries = frame["query"].nunique()
    order = np.argsort(-predictions.reshape(queries, -1), axis=1, kind="stable")
    return np.take_along_axis(labels(frame).reshape(queries, -1), order, axis=1)


def ndcg_shortfall(predictions: Array, frame: Frame) -> float:
    gains = 2.0 ** ranked_labels(predictions, frame) - 1
    discounts = 1 / np.log2(np.arange(TOP) + 2)
    best = -np.sort(-gains, axis=1)[:, :TOP] @ discounts
    return float(1 - np.mean((gains[:, :TOP] @ discounts)[best > 0] / best[best > 0]))


def map_shortfall(predictions: Array, frame: Frame) -> float:
    hits = ranked_labels(predictions, frame)
    hits = hits[hits.any(axis=1)]
    precisions = hits.cumsum(axis=1) / (np.arange(hits.shape[1]) + 1)
    return float(1 - np.mean((precisions * hits).sum(axis=1) / hits.sum(axis=1)))


LOSSES: dict[str, Callable[[Array, Frame], float]] = {
    "RMSE": rmse,
    "RMSLE": rmsle,
    "MAE": mae,
    "pseudo-Huber": pseudo_huber,
    "pinball": pinball,
    "log loss": log_loss,
    "log loss of margins": log_loss_of_margins,
    "error rate": error_rate,
    "Poisson deviance": poisson_deviance,
    "gamma deviance": gamma_deviance,
    "Tweedie deviance": tweedie_deviance,
    "survival log loss": survival_log_loss,
    f"1 - NDCG@{TOP}": ndcg_shortfall,
    "1 - MAP": map_shortfall,
}
