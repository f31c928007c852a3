"""The names that scripts import from `xgboost.core`."""

from ._booster import Booster
from ._errors import XGBoostError
from ._matrix import DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from ._rows import DataIter

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBoostError",
]
