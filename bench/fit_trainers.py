"""How each trainer bins, boosts and predicts in fit.py, and the timing of one case."""

import functools
import gc
import importlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import fit_cases
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from fit_cases import (
    CUPY,
    NUMPY,
    PANDAS,
    PARQUET,
    PARQUET_LABEL,
    SPARSE,
    Case,
    Rows,
    Setup,
    to_host,
)
from workloads import xp

ETA = 0.1
WARM_UP_ROUNDS = 2
# The ways in: the rows go to the trainer as they are, or the user first copies them to the GPU.
AS_GIVEN, THROUGH_CUPY = "as given", "through CuPy"
T = TypeVar("T")


@dataclass
class Timing:
    version: str = ""
    bin_seconds: dict[str, float] = field(default_factory=dict)  # for each way in
    boost_seconds: float | None = None  # after the fastest way in
    predict_seconds: float | None = None
    loss: float | None = None
    failed_ways: dict[str, str] = field(default_factory=dict)
    failure: str = ""  # of the whole case

    @property
    def way(self) -> str:
        return min(self.bin_seconds, key=self.bin_seconds.__getitem__)

    @property
    def seconds(self) -> float:
        if self.predict_seconds is not None:
            return self.predict_seconds
        return self.bin_seconds[self.way] + (self.boost_seconds or 0)


class Trainer(ABC):
    """With `is_tuned` false, a peer keeps its default options and takes the rows as given."""

    package: str

    def __init__(self, case: Case, device: str, is_tuned: bool) -> None:
        self.case, self.device, self.is_tuned = case, device, is_tuned
        self.module = importlib.import_module(self.package)

    def ways(self) -> list[str]:
        return [AS_GIVEN]

    def params(self) -> dict[str, Any]:
        case = self.case
        params = {"objective": case.objective, "max_depth": case.depth, "eta": ETA}
        params |= {"device": self.device, "colsample_bytree": case.colsample}
        params |= {"max_bin": case.max_bin}
        params |= {"multi_strategy": "multi_output_tree"} if case.has_vector_leaves else {}
        return params | ({"num_class": case.classes} if case.classes else {})

    @abstractmethod
    def bin(self, rows: Rows) -> Any: ...

    def boost(self, binned: Any, rounds: int) -> Any:
        return self.module.train(self.params(), binned, rounds)

    def predict(self, model: Any, x: Any) -> Any:
        return model.predict(x)


class PageBoost(Trainer):
    package = "pageboost"

    def bin(self, rows: Rows) -> Any:
        known = {item.name for item in self.module.parameters() if "pack" in item.jobs}
        params = {name: value for name, value in self.params().items() if name in known}
        return self.module.Dataset(rows.x, PARQUET_LABEL if rows.y is None else rows.y, **params)


class XGBoost(Trainer):
    package = "xgboost"

    def __init__(self, case: Case, device: str, is_tuned: bool) -> None:
        super().__init__(case, device, is_tuned)
        if is_tuned and device == "cuda" and "use_cuda_async_pool" in self.module.get_config():
            self.module.set_config(use_cuda_async_pool=True)

    def ways(self) -> list[str]:
        if self.case.form in (CUPY, SPARSE) or not self.is_tuned:
            return [AS_GIVEN]
        # XGBoost bins host data on the CPU, which for the large arrays is too slow to try each run.
        is_generated = self.case.public is None
        return [THROUGH_CUPY] if is_generated else [AS_GIVEN, THROUGH_CUPY]

    def bin(self, rows: Rows) -> Any:
        rows = read_parquet(rows)
        types = ["c" if is_code else "q" for is_code in rows.is_categorical] or None
        return self.module.QuantileDMatrix(
            rows.x,
            rows.y,
            max_bin=self.case.max_bin,
            feature_types=types,
            enable_categorical=self.case.form == PANDAS,
        )

    def predict(self, model: Any, x: Any) -> Any:
        if not hasattr(x, "__cuda_array_interface__"):
            model.set_param({"device": "cpu"})
        return model.inplace_predict(x, validate_features=False)


class Falcata(Trainer):
    package = "falcata"
    OBJECTIVES = {
        fit_cases.BINARY: "binary",
        fit_cases.SQUARED: "regression",
        fit_cases.SOFTMAX: "multiclass",
    }

    def ways(self) -> list[str]:
        if self.case.form in (CUPY, SPARSE) or not self.is_tuned:
            return [AS_GIVEN]
        return [AS_GIVEN, THROUGH_CUPY] if self.case.form in (NUMPY, PANDAS) else [THROUGH_CUPY]

    def params(self) -> dict[str, Any]:
        """Asks for the others' trees. Falcata's bins do not count the one for missing values."""
        case = self.case
        params = {
            "objective": self.OBJECTIVES[case.objective],
            "num_class": case.classes or 1,
            "device_type": self.device,
            "learning_rate": ETA,
            "max_depth": case.depth,
            "num_leaves": 2**case.depth,
            "max_bin": case.max_bin - 1,
            "lambda_l2": 1,
            "min_data_in_leaf": 1,
            "feature_fraction": case.colsample,
            "verbosity": -1,
        }
        if self.is_tuned and self.device == "cuda":
            # It refuses to quantize gradients if a feature has hundreds of categories.
            params["quant_mode"] = "none" if case.form == PANDAS else "stochastic"
            params["cuda_precision"] = "fp32"
        return params

    def bin(self, rows: Rows) -> Any:
        rows = read_parquet(rows)
        codes = [number for number, is_code in enumerate(rows.is_categorical) if is_code]
        return self.module.Dataset(
            rows.x, to_host(rows.y), categorical_feature=codes or "auto", params=self.params()
        ).construct()

    def boost(self, binned: Any, rounds: int) -> Any:
        # By default, training ends by writing the model out and parsing it again.
        return self.module.train(self.params(), binned, rounds, keep_training_booster=self.is_tuned)


class PyArrow(Trainer):
    """Only reads the Parquet files, on all cores: a floor for the trainers' time to bin them."""

    package = "pyarrow"

    def bin(self, rows: Rows) -> Any:
        return pq.read_table(rows.x)


TRAINERS: dict[str, type[Trainer]] = {
    trainer.package: trainer for trainer in (PageBoost, XGBoost, Falcata, PyArrow)
}


def takes_part(name: str, case: Case) -> bool:
    if name == "pyarrow":
        return case.form == PARQUET
    # Falcata predicts on the GPU only through cuML, and has no vector leaves.
    return not (name == "falcata" and (case.predicted_rows or case.has_vector_leaves))


def read_parquet(rows: Rows) -> Rows:
    """Reads `rows` into an Arrow table if they are in Parquet files, which no peer opens."""
    if not isinstance(rows.x, Path):
        return rows
    table = pq.read_table(rows.x)
    return Rows(table.drop_columns([PARQUET_LABEL]), table[PARQUET_LABEL].to_numpy())


def copy_into(target: Any, values: Any) -> Any:
    """Unlike cupy.asarray, `set` does not first copy the values to newly pinned memory."""
    if isinstance(target, np.ndarray):
        target[...] = values
    else:
        target.set(values)
    return target


def as_numbers(column: Any) -> Any:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.to_numpy(np.float32)
    codes = column.array.codes
    return np.where(codes < 0, np.float32("nan"), codes.astype(np.float32))


def upload(rows: Rows, device: str) -> Rows:
    """Copies `rows` to arrays on `device`. A table stays in column order, categories as codes."""
    empty = xp.empty if device == "cuda" else np.empty
    rows = read_parquet(rows)
    x, y = rows.x, copy_into(empty(rows.y.shape, rows.y.dtype), rows.y)
    if isinstance(x, np.ndarray):
        return Rows(copy_into(empty(x.shape, x.dtype), x), y)
    by_column = empty(x.shape[::-1], np.float32)
    if isinstance(x, pd.DataFrame):
        for number, name in enumerate(x.columns):
            copy_into(by_column[number], as_numbers(x[name]))
        return Rows(by_column.T, y, tuple(isinstance(t, pd.CategoricalDtype) for t in x.dtypes))
    for number, column in enumerate(x.columns):
        first = 0
        for chunk in column.chunks:
            copy_into(by_column[number, first : first + len(chunk)], chunk.to_numpy())
            first += len(chunk)
    return Rows(by_column.T, y)


def timed(device: str, work: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    """Times `work` up to the end of its GPU work. It starts with CuPy's memory pool empty."""
    gc.collect()
    if device == "cuda":
        xp.get_default_memory_pool().free_all_blocks()
        xp.cuda.runtime.deviceSynchronize()
    start = time.perf_counter()
    result = work(*arguments)
    if device == "cuda":
        xp.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start, result


def bin_rows(trainer: Trainer, way: str, rows: Rows) -> tuple[Any, Rows]:
    """Also returns the rows that the trainer was given, which it may still refer to."""
    given = upload(rows, trainer.device) if way == THROUGH_CUPY else rows
    return trainer.bin(given), given


def warm_up(trainer: Trainer, way: str, rows: Rows, boosts: bool) -> None:
    """Loads the libraries and compiles the kernels that the timed fit will use."""
    binned, _given = bin_rows(trainer, way, rows)
    if boosts:
        trainer.boost(binned, WARM_UP_ROUNDS)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def time_prediction(trainer: Trainer, model: Any, setup: Setup, timing: Timing) -> None:
    case = trainer.case
    rows = fit_cases.generate(case, setup.scaled(case.predicted_rows), setup.device, is_test=True)
    predict = functools.partial(trainer.predict, model)
    predict(rows.x[: fit_cases.MIN_ROWS])
    timing.predict_seconds, predictions = timed(setup.device, predict, rows.x)
    timing.loss = fit_cases.loss(case, rows.y, predictions)


def measure(name: str, is_tuned: bool, case: Case, setup: Setup) -> Timing:
    """Bins the case by each of the trainer's ways in, and boosts on the fastest one's result."""
    trainer = TRAINERS[name](case, setup.device, is_tuned)
    splits = fit_cases.load(case, setup)
    boosts = not setup.bin_only and name != "pyarrow"
    timing, binned = Timing(trainer.module.__version__), {}
    for way in trainer.ways():
        try:
            warm_up(trainer, way, splits.warm_up, boosts)
            timing.bin_seconds[way], binned[way] = timed(
                setup.device, bin_rows, trainer, way, splits.train
            )
        except Exception as error:
            if not binned and way == trainer.ways()[-1]:
                raise
            timing.failed_ways[way] = describe(error)
    if not boosts:
        return timing
    fastest = binned.pop(timing.way)
    binned.clear()
    rounds = setup.rounds or case.rounds
    timing.boost_seconds, model = timed(setup.device, trainer.boost, fastest[0], rounds)
    if case.predicted_rows:
        time_prediction(trainer, model, setup, timing)
    else:
        test = upload(splits.test, "cpu") if timing.way == THROUGH_CUPY else splits.test
        timing.loss = fit_cases.loss(case, test.y, trainer.predict(model, test.x))
    return timing
