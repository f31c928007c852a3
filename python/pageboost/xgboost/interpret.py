"""XGBoost's `interpret.shap_values`."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from ._errors import lacks
from ._features import Borrowed
from ._matrix import DMatrix


def shap_values(
    model: Any,
    X: Any,
    *,
    X_background: Any = None,
    output_margin: bool = False,
    iteration_range: Sequence[int] | None = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns each feature's share of the margins of a Booster or an estimator, and the bias."""
    if X_background is not None:
        raise lacks("SHAP values against background data", "leave out X_background")
    if hasattr(model, "get_booster"):
        missing = model.missing if missing is None else missing
        iteration_range, model = model._rounds(iteration_range), model.get_booster()
    values = model.predict(
        X if isinstance(X, DMatrix) else DMatrix(Borrowed(X), missing=missing),
        pred_contribs=True,
        iteration_range=iteration_range,
        validate_features=validate_features,
    )
    return values[..., :-1], values[..., -1]
