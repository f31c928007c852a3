"""The estimators among scikit-learn's tools, and on each kind of data."""

import multiprocessing
import pickle

import duckdb
import numpy as np
import pandas as pd
import pytest
import xgboost
from samples import NAMES, frame, matrix, run_python, trees
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

import pageboost as pgb
from pageboost import PageBoostClassifier, PageBoostRanker, PageBoostRegressor

X, Y = matrix()
GRADES = np.digitize(Y, [-2, 2])
QUICK = {"n_estimators": 5, "device": "cpu", "n_jobs": 1}
GPU_BUDGET = 32 << 20


def budgeted(device):
    def check(progress):
        assert progress.gpu_bytes <= GPU_BUDGET
        assert (progress.gpu_bytes > 0) == (device == "cuda")

    return PageBoostClassifier(
        n_estimators=10, device=device, gpu_memory=GPU_BUDGET, n_jobs=1, callbacks=[check]
    )


def test_grid_search_under_a_gpu_budget(device):
    """With a GPU, the search runs two worker processes that share it."""
    workers = 2 if device == "cuda" else 1
    grid = {"max_depth": [1, 4], "subsample": [0.5, 1]}
    search = GridSearchCV(budgeted(device), grid, cv=2, n_jobs=workers, error_score="raise")
    search.fit(X, GRADES)
    for params, score in zip(
        *map(search.cv_results_.get, ["params", "mean_test_score"]), strict=True
    ):
        alone = budgeted("cpu").set_params(**params)
        assert score == cross_val_score(alone, X, GRADES, cv=2).mean()
    assert search.best_params_["max_depth"] == 4


def test_one_against_the_rest_under_a_gpu_budget(device):
    model = OneVsRestClassifier(budgeted(device)).fit(X, GRADES)
    margins = [budgeted("cpu").fit(X, grade == GRADES).decision_function(X) for grade in range(3)]
    assert np.array_equal(model.predict(X), np.argmax(margins, axis=0))
    assert model.score(X, GRADES) > 0.9


def test_a_model_from_a_gpu_predicts_where_there_is_none(device, monkeypatch):
    x = np.tile(X, (50, 1))
    model = PageBoostRegressor(n_estimators=5, device=device).fit(X, Y)
    expected = model.predict(x)
    model.booster_.resources["device"] = model.device = "cuda"
    with open("model.pickle", "wb") as file:
        pickle.dump((model, x, expected), file)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = """
        import pickle, warnings
        warnings.showwarning = lambda message, kind, *place: print(kind.__name__, message)
        model, x, expected = pickle.load(open("model.pickle", "rb"))
        assert (model.predict(x) == expected).all()
        assert (model.booster_.predict(x) == expected).all()
    """
    assert "Warning predicting on the CPU" in run_python(script)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_fits_and_predicts():
    model = PageBoostRegressor(n_estimators=5, device="cpu", n_jobs=2).fit(X, Y)
    inputs = [X[:1], np.tile(X, (50, 1))]
    expected = [model.predict(x) for x in inputs]

    def child():
        for fitted in (model, clone(model).fit(X, Y)):
            assert all(map(np.array_equal, map(fitted.predict, inputs), expected))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_the_keywords_are_the_librarys_parameters():
    kinds = (PageBoostClassifier, PageBoostRanker, PageBoostRegressor)
    keywords = {name for kind in kinds for name in kind().get_params()}
    known = {name: item for item in pgb.parameters() for name in (item.name, item.alias)}
    assert keywords - known.keys() == {"callbacks", "importance_type", "maximize", "n_jobs"}
    offered = {known[name].name for name in keywords & known.keys()}
    # The estimators omit these. fit sets num_class and xgb_model itself, survival needs two labels
    # per row, and the clones in a grid search would all share one checkpoint file.
    assert {item.name for item in pgb.parameters() if "pack" not in item.jobs} - offered == {
        *("num_class", "xgb_model", "aft_loss_distribution", "aft_loss_distribution_scale"),
        *("output", "iteration_range", "quantiles", "folds"),
        *("checkpoint", "checkpoint_interval", "resume"),
    }


@pytest.mark.parametrize(
    "names",
    [["b", "a"], [True, False], [7.0, -1.0, 3.0], [2**40 + 1, 2**40], ["", " a", "a"], ["10", "9"]],
)
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_classes_keep_their_type_and_order(names, form):
    places = np.arange(60) % len(names)
    x, y = form(places[:, None]), np.array(names)[places]
    model = PageBoostClassifier(**QUICK).fit(x, y, eval_set=[(x[1:2], y[1:2])])
    assert model.classes_.tolist() == sorted(names)
    assert (model.predict(x).dtype, model.predict(x).tolist()) == (y.dtype, y.tolist())
    chance = model.predict_proba(x)[1, sorted(names).index(names[1])]
    (losses,) = model.evals_result_["validation_0"].values()
    assert losses[-1] == pytest.approx(-np.log(chance), 1e-5)


@pytest.mark.parametrize("names", [["no", "yes"], [2, 5, 9], [0, 1], ["1", "2"]])
def test_classes_are_found_in_a_querys_column(names):
    table = frame().assign(y=np.array(names)[GRADES % len(names)])
    streamed = PageBoostClassifier(**QUICK).fit(duckdb.from_df(table), "y")
    in_memory = PageBoostClassifier(**QUICK).fit(table[NAMES], table["y"])
    assert streamed.classes_.tolist() == names
    assert list(map(str, streamed.booster_.classes)) == list(map(str, names))
    assert streamed.feature_names_in_.tolist() == NAMES
    assert np.array_equal(streamed.predict_proba(table), in_memory.predict_proba(X))
    assert np.array_equal(streamed.predict(table[NAMES[::-1]]), in_memory.predict(X))


def test_a_classifier_is_continued_on_rows_that_lack_a_class():
    labels = np.array(["x", "y", "z"])[GRADES]
    first = PageBoostClassifier(**QUICK).fit(X, labels)
    for earlier in (first, first.booster_):
        second = PageBoostClassifier(**QUICK).fit(
            X[GRADES > 0], labels[GRADES > 0], xgb_model=earlier
        )
        assert (second.classes_.tolist(), second.booster_.rounds) == (["x", "y", "z"], 10)


def test_a_saved_classifier_is_loaded_with_its_classes():
    labels = np.array(["x", "y", "z"])[GRADES]
    model = PageBoostClassifier(**QUICK).fit(X, labels)
    model.save_model("model.json")
    loaded = PageBoostClassifier().load_model("model.json")
    assert (loaded.n_classes_, loaded.predict(X).tolist()) == (3, model.predict(X).tolist())
    regressor = PageBoostRegressor(**QUICK).fit(X, Y)
    for call in (loaded.load_model, lambda other: loaded.fit(X, Y > 0, xgb_model=other)):
        with pytest.raises(pgb.UsageError, match="give a classifier's"):
            call(regressor)
    assert loaded.booster_.objective == "multi:softprob"


def test_xgboosts_estimator_keeps_its_best_round_and_its_missing_value():
    x, noise = np.nan_to_num(X), np.random.default_rng(0).normal(0, 9, len(Y))
    theirs = xgboost.XGBRegressor(missing=0, early_stopping_rounds=3, n_jobs=1)
    theirs.fit(x, Y + noise, eval_set=[(x, Y)], verbose=False)
    theirs.get_booster().save_model("booster.json")
    for ours in (pgb.Booster(theirs), PageBoostRegressor(missing=0).load_model("booster.json")):
        assert ours.best_iteration == theirs.best_iteration
        np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-5)


def test_two_classes_have_one_margin_whatever_the_objective():
    model = PageBoostClassifier(objective="multi:softprob", **QUICK).fit(X, Y > 0)
    no, yes = model.predict_proba(X).T
    np.testing.assert_allclose(model.decision_function(X), np.log(yes / no), atol=1e-5)


def test_masked_values_are_missing():
    masked = np.ma.array(np.nan_to_num(X), mask=np.isnan(X))
    models = [PageBoostRegressor(**QUICK).fit(x, Y) for x in (masked, X)]
    assert trees(models[0].booster_) == trees(models[1].booster_)
    with pytest.raises(pgb.DataError, match="masked"):
        models[0].fit(X, np.ma.masked_less(Y, 0))


def test_a_validation_set_is_given_as_fits_own_arguments_are():
    frame().to_csv("data.csv", index=False)
    weights = np.arange(len(Y))
    sets = [(X, Y), [X, Y], ("data.csv", "y"), "data.csv", (X, Y, weights)]
    model = PageBoostRegressor(**QUICK).fit("data.csv", "y", eval_set=sets)
    squares = (model.predict(X) - Y) ** 2
    means = [squares.mean()] * 4 + [np.average(squares, weights=weights)]
    last = [scores["rmse"][-1] for scores in model.evals_result().values()]
    assert last == pytest.approx(np.sqrt(means), 1e-5)
    with pytest.raises(pgb.UsageError, match=r"give \[\(X, y\)\]"):
        model.fit(X, Y, eval_set=(X, Y))


@pytest.mark.parametrize(("n_jobs", "threads"), [(None, 3), (2, 2), (-1, None)])
def test_a_searchs_worker_keeps_to_its_share_of_the_cores(n_jobs, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    model = PageBoostRegressor(n_estimators=1, device="cpu", n_jobs=n_jobs).fit(X, Y)
    assert model.booster_.resources.get("threads") == threads


def test_a_function_as_objective_takes_the_labels_first():
    model = PageBoostRegressor(objective=lambda y, margins: (margins - y, 1), **QUICK).fit(X, Y)
    assert trees(model.booster_) == trees(PageBoostRegressor(**QUICK).fit(X, Y).booster_)


def test_a_ranker_scores_as_the_library_does_and_follows_its_queries():
    queries = np.arange(len(X)) // 20
    model = PageBoostRanker(eval_metric="ndcg", **QUICK)
    model.fit(X, GRADES, qid=queries, eval_set=[(X, GRADES)], eval_qid=[queries])
    last = model.evals_result_["validation_0"]["ndcg"][-1]
    assert model.score(X, GRADES, queries) == pytest.approx(last, 1e-6)

    table, ranker = frame()[NAMES].assign(qid=queries), PageBoostRanker(**QUICK)
    assert trees(ranker.fit(table, GRADES).booster_) == trees(model.booster_)
    assert cross_val_score(ranker, table, GRADES, groups=queries, cv=GroupKFold(2)).min() > 0.9
