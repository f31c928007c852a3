"""Gradient-boosted trees for data larger than GPU memory.

`train` fits a `Booster`, and `cv` cross-validates. `pack` and `Dataset` bin data once for many
runs, and `parameters` lists the parameters. PageBoostClassifier, PageBoostRegressor and
PageBoostRanker are scikit-learn estimators.
"""

import importlib.util
from typing import TYPE_CHECKING

from . import _api
from ._booster import Booster
from ._cv import CVResult, cv
from ._dataset import Dataset, pack
from ._errors import BudgetError, DataError, DeviceError, Error, FileError, UsageError, Warning
from ._inputs import Batch
from ._params import Parameter, parameters
from ._plots import plot_importance, plot_learning_curve, plot_shap
from ._progress import set_progress
from ._train import Progress, train

__all__ = [
    "Batch",
    "Booster",
    "BudgetError",
    "CVResult",
    "DataError",
    "Dataset",
    "DeviceError",
    "Error",
    "FileError",
    "Parameter",
    "Progress",
    "UsageError",
    "Warning",
    "cv",
    "pack",
    "parameters",
    "plot_importance",
    "plot_learning_curve",
    "plot_shap",
    "set_progress",
    "train",
]

# Make tracebacks and pickles show `pageboost.Booster` and so on, not the private modules' names.
for _kind in (Booster, CVResult, Dataset, Warning, Error, *Error.__subclasses__()):
    _kind.__module__ = __name__

if TYPE_CHECKING:
    from .sklearn import PageBoostClassifier as PageBoostClassifier
    from .sklearn import PageBoostRanker as PageBoostRanker
    from .sklearn import PageBoostRegressor as PageBoostRegressor

    __version__: str
else:

    def __getattr__(name: str) -> object:
        """Defers loading the C library and scikit-learn until an attribute needs them."""
        if name == "__version__":
            return _api.library().pgb_version().decode()
        if name in ("PageBoostClassifier", "PageBoostRanker", "PageBoostRegressor"):
            if not importlib.util.find_spec("sklearn"):
                raise ImportError(f"{name} needs scikit-learn; pip install scikit-learn")
            from . import sklearn

            return getattr(sklearn, name)
        raise AttributeError(f"module 'pageboost' has no attribute {name!r}")
