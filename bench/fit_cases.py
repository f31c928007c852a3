"""The cases of fit.py, and their rows in the form that a user would have them in."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import CountVectorizer
from workloads import Workload, xp

BINARY, SQUARED, SOFTMAX = "binary:logistic", "reg:squarederror", "multi:softprob"
CUPY, NUMPY, PANDAS, PARQUET, SPARSE = "CuPy", "NumPy", "pandas", "Parquet", "SciPy"
PARQUET_FILES = 16
PARQUET_LABEL = "y"
MIN_ROWS = 2000  # of a warm-up, and of a case at any scale
TEST_ROWS = 50_000


@dataclass(frozen=True)
class PublicTable:
    path: str  # within the folder of public data
    label: str  # a column, or the path of a file of labels
    dropped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    name: str
    form: str
    rows: int
    features: int
    depth: int = 8
    rounds: int = 100
    objective: str = BINARY
    classes: int = 0
    targets: int = 1
    has_vector_leaves: bool = False
    colsample: float = 1
    max_bin: int = 256
    has_five_levels: bool = False
    public: PublicTable | None = None  # if None, the rows are generated
    predicted_rows: int = 0  # if set, the case times a prediction for this many rows, not the fit


CRICKET = PublicTable("cricket/cricket.parquet", "boundary")
FLIGHTS = PublicTable("flights/flights.parquet", "arr_delay", ("date", "time_hour"))
COVERTYPE = PublicTable("covertype/test.csv.gz", "Cover_Type")
FASHION = PublicTable(
    "fashion-mnist/train-images-idx3-ubyte.gz", "fashion-mnist/train-labels-idx1-ubyte.gz"
)
REVIEWS = PublicTable("movie-reviews/combined_movie_reviews.csv", "label")

CASES = {
    case.name: case
    for case in [
        Case("small", CUPY, 500_000, 28),
        Case("tall", CUPY, 32_000_000, 32),
        Case("wide", CUPY, 2_000_000, 512),
        Case("deep", CUPY, 4_000_000, 128, depth=12, rounds=50),
        Case("very-wide", CUPY, 400_000, 2000),
        Case("long", CUPY, 10_500_000, 28, depth=10, rounds=500),
        Case("tall-numpy", NUMPY, 32_000_000, 32),
        Case("wide-numpy", NUMPY, 2_000_000, 512),
        Case(
            "five-level",
            NUMPY,
            1_000_000,
            2400,
            rounds=500,
            objective=SQUARED,
            colsample=0.1,
            has_five_levels=True,
        ),
        Case("parquet", PARQUET, 32_000_000, 32),
        Case("cricket", PANDAS, 3_686_317, 24, rounds=200, public=CRICKET),
        Case("flights", PANDAS, 261_877, 25, rounds=200, objective=SQUARED, public=FLIGHTS),
        Case(
            "covertype",
            NUMPY,
            74_370,
            54,
            rounds=200,
            objective=SOFTMAX,
            classes=7,
            public=COVERTYPE,
        ),
        Case("fashion", NUMPY, 48_000, 784, objective=SOFTMAX, classes=10, public=FASHION),
        Case("reviews", SPARSE, 20_000, 74_849, public=REVIEWS),
        Case("1024-bins", CUPY, 4_000_000, 32, max_bin=1024),
        Case(
            "fashion-vector",
            NUMPY,
            48_000,
            784,
            objective=SOFTMAX,
            classes=10,
            has_vector_leaves=True,
            public=FASHION,
        ),
        Case(
            "targets-vector",
            CUPY,
            2_000_000,
            64,
            objective=SQUARED,
            targets=10,
            has_vector_leaves=True,
        ),
        Case("predict", CUPY, 1_000_000, 32, rounds=500, predicted_rows=16_000_000),
    ]
}


@dataclass(frozen=True)
class Setup:
    """What all the cases of a run share."""

    device: str
    scale: float
    rounds: int | None  # if set, replaces each case's
    bin_only: bool
    public_folder: Path | None
    parquet_folder: Path  # as write_parquet leaves it

    def scaled(self, rows: int) -> int:
        return max(round(rows * self.scale), MIN_ROWS)


@dataclass(frozen=True)
class Rows:
    x: Any  # an array, a frame, or the Path of a folder of Parquet files
    y: Any = None  # None for Parquet, where it is a column
    is_categorical: tuple[bool, ...] = ()  # for each column of an array of codes


@dataclass(frozen=True)
class Splits:
    warm_up: Rows
    train: Rows
    test: Rows  # in host memory


def to_host(values: Any) -> Any:
    return values.get() if hasattr(values, "__cuda_array_interface__") else values


def generate(case: Case, rows: int, device: str, is_test: bool = False) -> Rows:
    workload = Workload(case.name, rows, case.features)
    values, labels = [], []
    for x, y in [workload.draw(0, rows)] if is_test else workload.batches():
        values.append(xp.clip(xp.rint(x + 2), 0, 4).astype(xp.int8) if case.has_five_levels else x)
        if case.targets > 1:  # each target adds its own feature's term to the shared label
            y = y[:, None] + xp.sin(x[:, -case.targets :]) / 4
        labels.append(y)
    x, y = xp.concatenate(values), xp.concatenate(labels)
    return Rows(x, y) if device == "cuda" else Rows(to_host(x), to_host(y))


def write_parquet(setup: Setup) -> None:
    """Writes the Parquet case's rows with PyArrow's defaults, in folders `train` and `warm-up`."""

    def write(path: Path, x: Any, y: Any) -> None:
        columns = {f"f{number}": column for number, column in enumerate(x)}
        pq.write_table(pa.table(columns | {PARQUET_LABEL: y}), path)

    case = CASES["parquet"]
    for name, count in ("train", setup.scaled(case.rows)), ("warm-up", MIN_ROWS):
        folder = setup.parquet_folder / name
        folder.mkdir(parents=True)
        rows = generate(case, count, setup.device)
        by_column = to_host(rows.x.T.copy(order="C"))
        paths = [folder / f"part-{number:02}.parquet" for number in range(PARQUET_FILES)]
        values = np.array_split(by_column, PARQUET_FILES, axis=1)
        labels = np.array_split(to_host(rows.y), PARQUET_FILES)
        with ThreadPoolExecutor(PARQUET_FILES) as threads:
            list(threads.map(write, paths, values, labels))


def read_frame(path: Path, dropped: tuple[str, ...]) -> Any:
    """Reads a table with its text as categories, and its dates as days, which the peers need."""
    if path.suffix != ".parquet":
        return pd.read_csv(path)
    table = pq.read_table(path).drop_columns(list(dropped))
    for number, field in enumerate(table.schema):
        if pa.types.is_date32(field.type):
            table = table.set_column(number, field.name, table[number].cast(pa.int32()))
        elif pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
            table = table.set_column(number, field.name, table[number].dictionary_encode())
    return table.to_pandas(ignore_metadata=True)


def read_public(case: Case, table: PublicTable, folder: Path) -> tuple[Any, Any]:
    """Returns a table's features, in the case's form, and its labels."""
    path = folder / table.path
    if table == FASHION:
        pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
        labels = gzip.decompress((folder / table.label).read_bytes())
        return pixels.reshape(-1, case.features), np.frombuffer(labels, np.uint8, offset=8)
    frame = read_frame(path, table.dropped)
    if table == REVIEWS:
        frame = frame[frame["source"] == "imdb"]
        return CountVectorizer(dtype=np.float32).fit_transform(frame["text"]), frame[table.label]
    labels = frame.pop(table.label)
    return frame if case.form == PANDAS else np.array(frame, "f4", order="C"), labels


def split_public(case: Case, table: PublicTable, setup: Setup) -> Splits:
    """Trains on a random four fifths of the table, in the file's order, and tests on the rest."""
    assert setup.public_folder
    x, labels = read_public(case, table, setup.public_folder)
    labels = np.asarray(labels, np.float32)
    if case.classes:
        labels = labels - labels.min()

    def take(chosen: Any) -> Rows:
        chosen = np.sort(chosen)
        rows = x.iloc[chosen].reset_index(drop=True) if case.form == PANDAS else x[chosen]
        return Rows(rows, labels[chosen])

    order = np.random.default_rng(0).permutation(len(labels))
    train, test = order[: case.rows], order[case.rows :]
    return Splits(
        take(train[:MIN_ROWS]),
        take(train[: setup.scaled(len(train))]),
        take(test[: setup.scaled(len(test))]),
    )


def load(case: Case, setup: Setup) -> Splits:
    if case.public:
        return split_public(case, case.public, setup)
    test = generate(case, setup.scaled(TEST_ROWS), "cpu", is_test=True)
    if case.form == PARQUET:
        folder = setup.parquet_folder
        return Splits(Rows(folder / "warm-up"), Rows(folder / "train"), test)
    device = setup.device if case.form == CUPY else "cpu"
    warm_up = generate(case, MIN_ROWS, device)
    return Splits(warm_up, generate(case, setup.scaled(case.rows), device), test)


def loss(case: Case, labels: Any, predictions: Any) -> float:
    """Returns the RMSE for squared error, and otherwise the log loss."""
    labels, predictions = to_host(labels), np.asarray(to_host(predictions), np.float64)
    if case.objective == SQUARED:
        return float(np.sqrt(np.mean((predictions - labels) ** 2)))
    if case.objective == SOFTMAX:
        chances = predictions[np.arange(len(labels)), labels.astype(int)]
    else:
        chances = np.where(labels == 1, predictions, 1 - predictions)
    return float(-np.log(np.maximum(chances, 1e-15)).mean())
