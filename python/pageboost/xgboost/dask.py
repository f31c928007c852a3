"""Tells a script that imports XGBoost's Dask module what to use instead."""

from ._errors import lacks_distributed

raise ImportError(str(lacks_distributed("dask")), name=__name__)
