"""Runs one body of code under XGBoost and under pageboost.xgboost, and compares the results."""

import contextlib
import functools
import inspect
import io
from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.sparse
import xgboost

import pageboost.xgboost

# Each feature has so few values that both libraries make the same bins, and so the same trees.
_random = np.random.default_rng(7)
X = _random.integers(0, 12, (600, 4)).astype(np.float32)
Y = X[:, 0] - X[:, 1] ** 2 / 8 + X[:, 2] * (X[:, 3] > 5) + _random.normal(size=600)
X[_random.random(600) < 0.1, 1] = np.nan
BINARY = (Y + _random.normal(size=600) * 3 > 3).astype(int)
CLASSES = np.digitize(Y + _random.normal(size=600) * 2, [0, 6])
WEIGHTS = _random.uniform(0.5, 2, 600)
TRAIN, TEST = slice(400), slice(400, None)
SMALL = {"max_depth": 2, "nthread": 1}


def frame():
    """Returns a frame of every type of column, with categories out of order, and its labels."""
    town = pd.Categorical.from_codes(X[:, 2].astype(int) % 3, ["Zürich", "Oslo", "Bern"])
    size = pd.Categorical(np.int32([30, -2, 7])[X[:, 3].astype(int) % 3])
    table = pd.DataFrame(
        {"count": X[:, 0].astype(int), "rate": X[:, 1], "town": town, "size": size}
    )
    return table, Y + 9 * (town == "Oslo") - 7 * (size == 7)


def assert_same(ours, theirs, place="the result"):
    """Compares types, shapes and keys exactly, and numbers to about four digits."""
    if isinstance(theirs, Mapping):
        assert isinstance(ours, Mapping), place
        assert list(ours) == list(theirs), place
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{place}[{key!r}]")
        return
    assert type(ours) is type(theirs), place
    if isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), place
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{place}[{index}]")
    elif isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, rtol=2e-4, atol=2e-4, obj=place)
    elif scipy.sparse.issparse(theirs):
        assert_same(*([m.indptr.tolist(), m.toarray()] for m in (ours, theirs)), place)
    elif np.asarray(theirs).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-4, err_msg=place, strict=True)
    else:
        np.testing.assert_array_equal(ours, theirs, err_msg=place, strict=True)


def alike(body):
    """Makes a test of `body(xgb, ...)`, which yields the values that must be the same."""

    @functools.wraps(body)
    def test(**arguments):
        theirs, ours = (list(body(xgb, **arguments)) for xgb in (xgboost, pageboost.xgboost))
        assert theirs
        assert_same(ours, theirs)

    test.__signature__ = inspect.Signature(list(inspect.signature(body).parameters.values())[1:])
    return test


def failure(action):
    """Returns the built-in class of the exception that `action` must raise."""
    try:
        action()
    except Exception as error:
        kinds = ValueError, TypeError, IndexError, AttributeError, NotImplementedError
        return next(kind.__name__ for kind in kinds if isinstance(error, kind))
    raise AssertionError("nothing was raised")


def printed(action):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        action()
    return output.getvalue()
