"""The names that scripts import from `xgboost.training`."""

from ._cv import CVPack, cv
from ._train import train

__all__ = ["CVPack", "cv", "train"]
