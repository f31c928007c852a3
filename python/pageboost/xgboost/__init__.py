"""XGBoost's Python API on pageboost: `import pageboost.xgboost as xgb`.

It has the names, defaults and conventions of XGBoost 3.5, and does not need XGBoost. The parameters
`gpu_memory` and `host_memory` are added.
"""

import importlib
from typing import TYPE_CHECKING

from .._errors import import_optional
from . import callback, collective, config, core, interpret, plotting, training
from ._errors import lacks, lacks_distributed
from .config import config_context, get_config, set_config
from .core import Booster, DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from .plotting import plot_importance, plot_tree, to_graphviz
from .training import cv, train

# The version of XGBoost whose API this is, for scripts that check it.
__version__ = "3.5.0"

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "collective",
    "config",
    "config_context",
    "core",
    "cv",
    "get_config",
    "interpret",
    "plot_importance",
    "plot_tree",
    "plotting",
    "set_config",
    "to_graphviz",
    "train",
    "training",
]

_DISTRIBUTED = ("RabitTracker", "dask", "federated", "spark", "tracker")

if TYPE_CHECKING:
    from .sklearn import (
        XGBClassifier,
        XGBModel,
        XGBRanker,
        XGBRegressor,
        XGBRFClassifier,
        XGBRFRegressor,
    )
else:

    def __getattr__(name: str) -> object:
        """Defers loading scikit-learn until an estimator needs it."""
        if name == "sklearn" or (name in __all__ and name.startswith("XGB")):
            import_optional("sklearn", name)
            estimators = importlib.import_module(".sklearn", __name__)
            return estimators if name == "sklearn" else getattr(estimators, name)
        if name in _DISTRIBUTED:
            raise lacks_distributed(name)
        if name == "build_info":
            raise AttributeError(lacks(name, "the command `pageboost doctor` describes the build"))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
