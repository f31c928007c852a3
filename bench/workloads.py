"""The benchmark's data. It is drawn on the GPU from fixed seeds, so every trainer gets the same."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

# NumPy draws other rows than CuPy, but lets a script be tried without a GPU.
xp = importlib.import_module("cupy" if importlib.util.find_spec("cupy") else "numpy")

BATCH_CELLS = 256_000_000
TEST_ROWS = 200_000
ROUNDS = 15
CPU_ROUNDS = 6
LONG_ROUNDS = 200
WARM_UP_ROUNDS = 3
SETTINGS = {"objective": "binary:logistic", "max_depth": 8, "eta": 0.1}

Batch = tuple[Any, Any]  # CuPy arrays of values and labels


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    features: int

    def scaled(self, factor: float) -> "Workload":
        return replace(self, rows=round(self.rows * factor))

    def draw(self, seed: int, rows: int) -> Batch:
        """Draws features and labels by the formula of `pageboost synth`; see also `skew`."""
        random = xp.random.default_rng(seed)
        x = random.standard_normal((rows, self.features), dtype=xp.float32)
        if self.name == "skewed":
            skew(x, random)
        a, b, c, d = (xp.nan_to_num(x[:, first:24:4]) for first in range(4))
        terms = (a + 1) * (b + 1) - 1 + xp.sin(2 * c) + d / 2
        signal = (terms / xp.arange(1, 7, dtype=xp.float32)).sum(axis=1)
        luck = random.random(rows, dtype=xp.float32)
        return x, (luck * (1 + xp.exp(-signal)) < 1).astype(xp.float32)

    def batches(self) -> Iterator[Batch]:
        step = BATCH_CELLS // self.features
        for first in range(0, self.rows, step):
            yield self.draw(1 + first, min(step, self.rows - first))

    def test_batch(self) -> Batch:
        return self.draw(0, TEST_ROWS)

    def prediction_batch(self) -> Any:
        """Returns the first batch's features in pageable host memory."""
        return next(self.batches())[0].get()


def skew(x: Any, random: Any) -> None:
    """Makes normal features sparse and skewed, in place, except for the first 4.

    In each group of 16 features, 2 become amounts (95% zero), 2 counts (84% zero) and 12 flags (2%
    set). Each group is missing as a whole in a tenth of the rows.
    """
    dense = x[:, :4].copy()
    groups = x.reshape(len(x), -1, 16)
    groups[:, :, :2] = xp.maximum(groups[:, :, :2] - 1.645, 0)
    groups[:, :, 2:4] = xp.clip(xp.ceil(2 * (groups[:, :, 2:4] - 1)), 0, 6) + 0
    groups[:, :, 4:] = groups[:, :, 4:] > 2.054
    x[:, :4] = dense
    groups[random.random(groups.shape[:2], dtype=xp.float32) < 0.1] = xp.nan


def log_loss(labels: Any, predictions: Any) -> float:
    chances = xp.asarray(predictions, dtype=xp.float64)
    return float(-xp.log(xp.where(labels == 1, chances, 1 - chances)).mean())


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("tall", 128_000_000, 32),
        Workload("wide", 8_000_000, 512),
        Workload("skewed", 32_000_000, 128),
        Workload("small", 500_000, 28),
    ]
}
