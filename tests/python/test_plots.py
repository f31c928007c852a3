"""The plots must draw the model's own numbers, and users' names as they are."""

import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from samples import NAMES, SMALL, frame, matrix

import pageboost

# As a formula, this cannot be parsed.
PRICE = r"$\nothing_$ paid"


@pytest.fixture
def ax():
    return Figure().subplots()


def row_names(ax):
    """Returns the labels from top to bottom."""
    assert ax.yaxis_inverted()
    return [label.get_text() for label in ax.get_yticklabels()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def shops():
    rows = frame().rename(columns={"c": PRICE})
    rows["shop"] = np.where(rows.index % 3, "1", "2")
    rows["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.index, "D")
    rows.loc[5, "day"] = pd.NaT
    return rows, rows.pop("y") + 4 * (rows.shop == "1") + rows.index / 100


def test_importance(ax):
    rows, y = shops()
    model = pageboost.PageBoostRegressor(n_estimators=5).fit(rows, y)
    assert pageboost.plot_importance(model, ax, importance_type="gain", max_num_features=3) is ax
    scores = model.booster_.to_xgboost().get_score(importance_type="gain")
    best = sorted(scores, key=scores.get, reverse=True)[:3]
    assert row_names(ax) == best
    assert PRICE in best
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(widths, [scores[name] for name in best], rtol=1e-5)
    ax.figure.draw_without_rendering()


def test_learning_curves_of_a_continued_model_that_stopped_early(ax):
    params = {"eval_metric": ["mae", "rmse"], "eta": 0.8, "early_stopping_rounds": 3}
    evals = {"_train": matrix(), PRICE: matrix(seed=1)}
    first = pageboost.train(SMALL, matrix())
    booster = pageboost.train(params, matrix(), 50, evals=evals, xgb_model=first)
    assert pageboost.plot_learning_curve(booster, ax) is ax
    assert (legend(ax), ax.get_ylabel()) == (["_train", PRICE, "best round"], "rmse")
    scores = booster.history[PRICE]["rmse"]
    assert ax.lines[1].get_xydata().tolist() == [[i + 1, x] for i, x in enumerate(scores)]
    assert ax.lines[2].get_xdata()[0] == np.argmin(scores) + 1
    ax.figure.draw_without_rendering()
    other = pageboost.plot_learning_curve(booster.history, Figure().subplots(), metric="mae")
    assert other.lines[0].get_ydata().tolist() == booster.history["_train"]["mae"]


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_learning_curves_of_cross_validation(ax, kind):
    result = {
        "train-aft-nloglik-mean": [4, 2],
        "train-aft-nloglik-std": [0, 0],
        "test-aft-nloglik-mean": [5, 3],
        "test-aft-nloglik-std": [1, 0.5],
    }
    pageboost.plot_learning_curve(kind(result), ax)
    assert (legend(ax), ax.get_ylabel()) == (["train", "test"], "aft-nloglik")
    assert ax.lines[1].get_ydata().tolist() == [5, 3]
    corners = {tuple(point) for point in ax.collections[1].get_paths()[0].vertices}
    assert corners == {(1, 4), (1, 6), (2, 2.5), (2, 3.5)}


def dots(ax):
    """Returns the SHAP values and the colours' ranks, each as a frame of the features shown."""
    names, drawn = row_names(ax), ax.collections[0]
    x, heights = np.asarray(drawn.get_offsets()).T.reshape(2, len(names), -1)
    assert (range(len(names)) == np.round(heights).T).all()
    ranks = np.ma.filled(drawn.get_array(), np.nan).reshape(x.shape)
    return pd.DataFrame(x.T, columns=names), pd.DataFrame(ranks.T, columns=names)


def test_shap_values_are_coloured_by_the_features_values(ax):
    rows, y = shops()
    booster = pageboost.train(SMALL | {"rounds": 10, "categorical": "shop"}, rows, label=y)
    assert pageboost.plot_shap(booster, rows[rows.columns[::-1]], ax) is ax
    expected = pd.DataFrame(booster.predict(rows, "shap")[:, :-1], columns=rows.columns)
    values, ranks = dots(ax)
    assert list(values) == list(expected.abs().mean().sort_values(ascending=False).index)
    np.testing.assert_array_equal(values, expected[list(values)])
    assert ranks.pop("shop").isna().all()
    np.testing.assert_array_equal(ranks.rank(), rows[list(ranks)].rank())
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize("kind", ["array", "sparse", "polars", "batches", "records", "file"])
def test_shap_values_of_a_sample_of_any_data(ax, kind):
    rows = frame().fillna(1)
    x, booster = rows[NAMES].to_numpy(), pageboost.train(SMALL, rows, label="y")
    rows.to_csv("rows.csv", index=False)
    data = {
        "array": x,
        "sparse": scipy.sparse.csr_array(x),
        "polars": pl.from_pandas(rows).with_columns(note=pl.lit("a note of some length")),
        "batches": (x[first : first + 30] for first in range(0, 600, 30)),
        "records": rows.to_dict("records"),
        "file": "rows.csv",
    }[kind]
    values, ranks = dots(pageboost.plot_shap(booster, data, ax, max_rows=50, max_num_features=2))
    assert values.shape == (50, 2)
    assert np.isin(values.c, booster.predict(x, "shap")[:, 2]).all()
    assert ranks.c.isna().all() if kind == "file" else ranks.c.corr(values.c) > 0.8


def test_shap_values_of_several_classes(ax):
    x, y = matrix()
    model = pageboost.PageBoostClassifier(n_estimators=3)
    model.fit(x, np.array([PRICE, "_mid", "top"])[np.digitize(y, [-2, 2])])
    expected = model.booster_.predict(x, "shap")
    assert legend(pageboost.plot_shap(model, x, ax)) == [PRICE, "_mid", "top"]
    order = [int(name[1:]) for name in row_names(ax)]
    widths = np.reshape([bar.get_width() for bar in ax.patches], (3, 4))
    np.testing.assert_allclose(widths, np.abs(expected).mean(axis=0)[:, order], atol=1e-6)
    ax.figure.draw_without_rendering()
    values, _ = dots(pageboost.plot_shap(model, x, Figure().subplots(), output="top"))
    np.testing.assert_array_equal(values.f2, expected[:, 2, 2])


def test_a_new_figure_is_the_default(monkeypatch):
    matplotlib.use("agg")
    booster = pageboost.train(SMALL, matrix())
    ax = pageboost.plot_importance(booster)
    pyplot = sys.modules["matplotlib.pyplot"]
    assert pyplot.gca() is ax
    pyplot.close(ax.figure)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="plotting needs matplotlib; pip install matplotlib"):
        pageboost.plot_importance(booster)


def test_what_cannot_be_plotted_is_explained(ax):
    x, y = matrix()
    booster = pageboost.train(SMALL, (x, y), evals={"test": (x, y)})
    for plot, words in [
        (lambda: pageboost.plot_learning_curve(booster.save_raw(), ax), "no scores.*evals"),
        (lambda: pageboost.plot_learning_curve(booster, ax, metric="auc"), "one of rmse"),
        (lambda: pageboost.plot_importance(booster, ax, max_num_features=0), "1 or more"),
        (lambda: pageboost.plot_shap(booster, x, ax, output="cat"), "output cannot be 'cat'"),
        (lambda: pageboost.plot_shap(booster, x[:0], ax), "no rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            plot()
