"""Packs, trains and predicts on a Dask cluster, from Dask frames and arrays.

Each worker keeps a shard of the rows on its own disk, and the model is that of one process.
"""

from .._errors import import_optional

import_optional("distributed", "pageboost.dask")

from ._dataset import Dataset, pack  # noqa: E402
from ._predict import predict  # noqa: E402
from ._train import train  # noqa: E402

__all__ = ["Dataset", "pack", "predict", "train"]
