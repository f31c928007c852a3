"""Converts a model to XGBoost's classes, for the tools that take those."""

import contextlib
import math
import urllib.parse
from typing import Any

from ._errors import import_optional, warn
from ._model import Model
from ._params import format_value


def _convert(model: Model) -> Any:
    booster = import_optional("xgboost", "to_xgboost").Booster()
    booster.load_model(bytearray(model.to_bytes()))
    # A model from one of XGBoost's estimators predicts with the rounds up to its best.
    if booster.attr("scikit_learn") is not None and 0 < model.info.best_rounds < model.info.rounds:
        attributes = booster.attributes()
        booster = booster[: model.info.best_rounds]
        booster.set_attr(**attributes)
    return booster


def _missing_numbers(booster: Any) -> list[float]:
    """Returns the numbers that the model takes as missing. XGBoost ignores that attribute."""
    numbers = []
    for text in urllib.parse.unquote(booster.attr("pageboost_missing") or "").split(","):
        with contextlib.suppress(ValueError):
            numbers.append(float(text))
    return [number for number in numbers if not math.isnan(number)]


def _warn_of_missing(numbers: list[float]) -> None:
    if numbers:
        listed = ", ".join(f"{number:g}" for number in numbers)
        warn(f"the model takes {listed} as missing, and XGBoost will not; give it NaN there")


def to_booster(model: Model) -> Any:
    booster = _convert(model)
    _warn_of_missing(_missing_numbers(booster))
    return booster


def to_estimator(model: Model, class_name: str, missing: Any) -> Any:
    """Returns a fitted estimator of XGBoost's class `class_name`.

    `missing` has any missing values that the model does not store.
    """
    booster = _convert(model)
    if missing is not None:
        listed = [booster.attr("pageboost_missing") or "", format_value(missing)]
        booster.set_attr(pageboost_missing=",".join(filter(None, listed)))
    estimator = getattr(import_optional("xgboost", "to_xgboost"), class_name)()
    estimator.load_model(booster.save_raw())
    estimator.enable_categorical = model.has_named_categories or model.info.unnamed_categoricals > 0
    numbers = sorted(set(_missing_numbers(booster)))
    # XGBoost's `missing` is one number, and would also match a category's code.
    if len(numbers) == 1 and (numbers[0] < 0 or not model.has_named_categories):
        estimator.missing = numbers.pop()
    _warn_of_missing(numbers)
    return estimator
