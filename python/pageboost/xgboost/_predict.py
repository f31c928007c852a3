"""Prediction by XGBoost's conventions: its ranges of rounds, base margins and shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _gpu
from .._errors import DataError, UsageError
from .._predict import predict
from ._categories import Categories
from ._matrix import DMatrix
from ._packing import batches, widened
from ._params import Params
from ._trees import Trees


def check_range(iteration_range: Sequence[int] | None, rounds: int) -> tuple[int, int]:
    """Returns the first round and the end. An end of 0 stands for the model's."""
    first, end = map(int, (0, 0) if iteration_range is None else iteration_range)
    if not 0 <= first <= (end or rounds) <= rounds:
        raise UsageError(
            f"iteration_range ({first}, {end}) is out of range for a model of {rounds} rounds"
        )
    return first, end or rounds


def predict_block(
    trees: Trees, block: Any, margins: Any, output: str, rounds: tuple[int, int], options: Params
) -> NDArray[Any]:
    """Predicts one matrix, where it is. `options` are the library's resources."""
    if margins is not None and margins.size != block.shape[0] * trees.outputs:
        raise DataError(
            f"base_margin has the shape {margins.shape}; give {(block.shape[0], trees.outputs)}"
        )
    if rounds[0] == rounds[1] and trees.rounds:
        trees, rounds = trees.select(()), (0, 0)
    margins = margins if margins is None else margins.reshape(block.shape[0], trees.outputs)
    model = trees.model(has_base_margins=margins is not None)._model
    asked = {"output": output, "iteration_range": rounds if trees.rounds else None}
    result: NDArray[Any] = predict(model, widened(block, trees.features), margins, asked, options)
    return result


def predict_matrix(
    trees: Trees,
    matrix: DMatrix,
    categories: Categories,
    output: str,
    rounds: tuple[int, int],
    options: Params,
    margins: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Predicts all the rows. `margins` replace any base margins of `matrix`."""
    margins = matrix._fields.get("base_margin") if margins is None else margins
    arrays = {} if margins is None or output == "leaf" else {"base_margin": margins}
    blocks = matrix._blocks(categories)
    if output in ("shap", "interactions"):  # only vectors and matrices can be fetched from a GPU
        blocks = map(_gpu.on_host, blocks)
    parts = [
        _gpu.on_host(predict_block(trees, rows.data, rows.base_margin, output, rounds, options))
        for rows in batches(blocks, arrays)
    ]
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts))


class MarginCache:
    """A DMatrix's margins during training, so that each round applies only its own trees."""

    def __init__(self) -> None:
        self._version: object = None
        # The margins after a number of rounds: the latest two.
        self._margins: dict[int, NDArray[Any] | None] = {}

    def predict(
        self, trees: Trees, matrix: DMatrix, categories: Categories, output: str, options: Params
    ) -> NDArray[Any]:
        if self._version is not matrix._version:
            self._version, self._margins = matrix._version, {0: None}
        first = max(rounds for rounds in self._margins if rounds < trees.rounds)
        span, earlier = (first, trees.rounds), self._margins[first]
        margins = self._margins.get(trees.rounds)
        if margins is None:
            margins = predict_matrix(trees, matrix, categories, "margin", span, options, earlier)
            self._margins = {first: earlier, trees.rounds: margins}
        if output == "margin":
            return margins.copy()
        return predict_matrix(trees, matrix, categories, output, span, options, earlier)


def strict(results: NDArray[Any], trees: Trees, output: str, rounds: int) -> NDArray[Any]:
    """Gives the results the axes that `strict_shape` keeps, even those of length 1."""
    rows, columns = results.shape[0], trees.features + 1
    shape = {
        "leaf": (rounds, trees.round_trees // trees.parallel_trees, trees.parallel_trees),
        "shap": (trees.outputs, columns),
        "interactions": (trees.outputs, columns, columns),
    }.get(output, results.shape[1:] or (1,))
    return results.reshape(rows, *shape)
