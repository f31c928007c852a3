"""Training and the Booster, against the command line, XGBoost and closed forms."""

import copy
import json
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from samples import NAMES, SMALL, frame, matrix, trees

import pageboost as pgb

X, Y = matrix()
CLASSES = np.array(["low", "middle", "high"])[np.digitize(Y, [-2, 2])]


@pytest.fixture
def booster():
    return pgb.train(SMALL, X, label=Y)


def in_xgboost(booster):
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(booster.save_raw()))


@pytest.mark.parametrize("objective", ["reg:squarederror", "multi:softprob"])
@pytest.mark.parametrize("rows", [0, 1, 600])
def test_outputs_have_xgboosts_shapes_and_values(objective, rows):
    labels = Y if objective == "reg:squarederror" else CLASSES
    booster = pgb.train(SMALL | {"objective": objective}, X, label=labels)
    theirs, data = in_xgboost(booster), xgboost.DMatrix(X, nthread=1)
    flags = {"margin": "output_margin", "leaf": "pred_leaf", "shap": "pred_contribs"}
    for output in ("value", *flags):
        options = {flags[output]: True} if output in flags else {}
        expected = theirs.predict(data, iteration_range=(0, 3), **options)[:rows]
        ours = booster.predict(X[:rows], output, iteration_range=(0, 3))
        assert ours.shape == expected.shape
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("names", [["a", "b"], [-1, 1], [0, 1], [3, 10, 200], ["01", "1", "NA"]])
def test_a_label_is_predicted_as_it_was_given(names):
    places = np.arange(60) % len(names)
    labels = np.array(names)[places]
    objective = "binary:logistic" if len(names) == 2 else "multi:softprob"
    booster = pgb.train(SMALL | {"objective": objective}, places[:, None], label=labels)
    assert booster.classes.tolist() == names
    assert booster.predict(places[:, None], "label").tolist() == labels.tolist()


def test_a_distribution_has_its_quantiles():
    booster = pgb.train(SMALL | {"uncertainty": True}, X, label=Y)
    mean, deviation, quantile = booster.predict(X, "distribution", quantiles=[0.975]).T
    assert np.array_equal(mean, booster.predict(X))
    np.testing.assert_allclose(quantile, mean + 1.959964 * deviation, atol=1e-5)


@pytest.mark.parametrize("kind", ["weight", "gain", "cover", "total_gain", "total_cover"])
def test_scores_are_xgboosts(kind):
    booster = pgb.train(SMALL, frame().assign(constant=1), label="y")
    assert booster.get_score(kind) == pytest.approx(in_xgboost(booster).get_score("", kind), 1e-5)
    assert booster.importances(kind)[-1] == 0


def test_it_comes_back_from_a_file_bytes_a_pickle_and_a_copy():
    booster = pgb.train(SMALL, X, label=Y, evals={"test": matrix(seed=1)})
    expected = booster.predict(X)
    booster.save_model(Path("model.json"))
    assert Path("model.json").read_bytes() == booster.save_raw()
    assert b"pageboost._" not in pickle.dumps(booster)
    copies = [pickle.loads(pickle.dumps(booster)), copy.deepcopy(booster)]
    assert all(other.history == booster.history for other in copies)
    copies += [pgb.Booster("model.json"), pgb.Booster(booster.save_raw())]
    del booster
    assert all(np.array_equal(other.predict(X), expected) for other in copies)


def test_history_has_each_sets_score_after_each_round():
    sets = {"train": (X, Y), "held-out": matrix(seed=1)}
    params = SMALL | {"eval_metric": ["mae", "rmse"]}
    booster = pgb.train(params, (X, Y), evals=[(data, name) for name, data in sets.items()])
    for name, (x, y) in sets.items():
        errors = np.array([booster.predict(x, iteration_range=(0, n + 1)) - y for n in range(4)])
        assert booster.history[name]["mae"] == pytest.approx(np.abs(errors).mean(1), 1e-5)
        assert booster.history[name]["rmse"] == pytest.approx(np.mean(errors**2, 1) ** 0.5, 1e-5)


def test_validation_sets_may_be_of_any_kind():
    test = frame(seed=1).assign(y=lambda table: np.where(table["y"] > 0, "yes", "no"))
    test.to_csv("test.csv", index=False)
    data = pgb.Dataset(frame()[NAMES], np.where(Y > 0, "yes", "no"))
    sets = {
        "arrays": (test[NAMES].to_numpy(), test["y"]),
        "frame": (test[NAMES[::-1]], test["y"]),
        "column": (test, "y"),
        "file": pgb.Batch("test.csv", "y"),
        "packed": pgb.Dataset(test, "y", like=data),
    }
    history = pgb.train(SMALL | {"objective": "binary:logistic"}, data, evals=sets).history
    assert list(history.values()) == [history["arrays"]] * len(sets)


def test_early_stopping_keeps_the_best_round():
    noise = np.random.default_rng(0).normal(0, 3, len(Y))
    params = {"device": "cpu", "threads": 1}
    options = {"label": Y + noise, "evals": {"test": matrix(seed=1)}}
    booster = pgb.train(params, X, 200, early_stopping_rounds=3, **options)
    scores = booster.history["test"]["rmse"]
    assert booster.best_iteration == np.argmin(scores) == len(scores) - 4
    assert booster.best_score == min(scores)
    assert trees(booster) == trees(pgb.train(params, X, booster.best_iteration + 1, **options))


def test_the_best_round_is_saved_as_xgboost_saves_it(booster):
    noisy = Y + np.random.default_rng(0).normal(0, 3, len(Y))
    params = {"device": "cpu", "threads": 1}
    options = {"evals": {"test": matrix(seed=1)}, "early_stopping_rounds": 3}
    for earlier in [None, booster]:
        best = pgb.train(params, (X, noisy), 200, xgb_model=earlier, **options)
        best.save_model("model.json")
        estimator = xgboost.XGBRegressor()
        estimator.load_model("model.json")
        for other in [pgb.Booster("model.json"), estimator]:
            assert other.best_iteration == best.rounds - 1
            assert other.best_score == min(best.history["test"]["rmse"])
        np.testing.assert_allclose(estimator.predict(X), best.predict(X), atol=1e-5)

    longer = pgb.train(params, (X, Y), 2, xgb_model=best)
    for other in [longer, booster, pgb.Booster(estimator.get_booster()[:2])]:
        assert (other.best_iteration, other.best_score) == (None, None)


def test_a_frames_categories_are_not_taken_for_their_codes():
    codes = np.arange(90.0)[:, None] % 3
    rows = xgboost.DMatrix(codes, codes, feature_types=["c"], enable_categorical=True)
    peer = xgboost.train({"nthread": 1}, rows, 3)
    column = pd.Series([1, 2, 7] * 30, dtype="category")
    with pytest.raises(pgb.DataError, match=r"'shop' has categories.*cat\.codes"):
        pgb.Booster(peer).predict(pd.DataFrame({"shop": column}))
    ours = pgb.Booster(peer).predict(pd.DataFrame({"shop": column.cat.codes.where(column.notna())}))
    np.testing.assert_allclose(ours, peer.predict(rows), atol=1e-6)


def test_callbacks_see_each_round_and_may_stop_or_keep_a_model(booster, capsys):
    seen = []

    def watch(progress):
        seen.append((progress, progress.booster()))
        return progress.rounds_done == 3 or "not True"

    last = pgb.train(SMALL, (X, Y), evals={"t": (X, Y)}, callbacks=[watch], verbose_eval=2)
    assert [trees(model) for _, model in seen] == [trees(booster)[:n] for n in (1, 2, 3)]
    assert [progress.metrics["t"]["rmse"] for progress, _ in seen] == last.history["t"]["rmse"]
    assert [line[:15] for line in capsys.readouterr().out.splitlines()] == [
        "round 2  t-rmse",
        "round 3  t-rmse",
    ]
    with pytest.raises(pgb.UsageError, match="has ended"):
        seen[0][0].booster()


def test_a_custom_objective_replaces_the_loss():
    custom = pgb.train(SMALL, X, label=Y, obj=lambda margins, labels: (2 * (margins - labels), 2))
    weighted = pgb.train(SMALL, X, label=Y, weight=np.full(len(Y), 2))
    np.testing.assert_allclose(custom.predict(X), weighted.predict(X), atol=1e-5)
    with pytest.raises(pgb.UsageError, match=r"shape \(1,\)"):
        pgb.train(SMALL, X, label=Y, obj=lambda margins, labels: (margins[:1], 1))


def test_a_custom_objective_has_a_column_for_each_class():
    def softmax(margins, labels):
        shares = np.exp(margins) / np.exp(margins).sum(1, keepdims=True)
        gradients = shares - (labels[:, None] == np.arange(3))
        return gradients, np.abs(gradients)

    params = SMALL | {"objective": "multi:softprob", "max_depth": 1}
    custom, own = (pgb.train(params, X, label=CLASSES, obj=obj) for obj in (softmax, None))
    np.testing.assert_allclose(custom.predict(X), own.predict(X), atol=1e-5)


def test_a_continued_run_is_one_longer_run(booster, folder):
    longer = pgb.train(SMALL, X, label=Y, xgb_model=booster)
    assert longer.save_raw() == pgb.train(SMALL | {"rounds": 8}, X, label=Y).save_raw()
    assert booster.rounds == 4
    assert not list(folder.iterdir())


def test_xgboosts_own_objects_are_models():
    theirs = xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(X, Y)
    for model in (theirs, theirs.get_booster()):
        np.testing.assert_allclose(pgb.Booster(model).predict(X), theirs.predict(X), atol=1e-5)
        assert pgb.train(SMALL, (X, Y), xgb_model=model).rounds == 7
    with pytest.raises(pgb.UsageError, match="a dict is not a model"):
        pgb.Booster({})


def test_lists_and_dicts_are_parameters():
    constraints = {
        "monotone_constraints": {"c": -1},
        "interaction_constraints": [["a", "d"], ["b"]],
    }
    spelled = {"monotone_constraints": "(0,0,-1,0)", "interaction_constraints": "[[0,3],[1]]"}
    models = [pgb.train(SMALL | more, frame(), label="y") for more in (constraints, spelled, {})]
    assert trees(models[0]) == trees(models[1]) != trees(models[2])


@pytest.mark.parametrize(
    ("params", "error", "words"),
    [
        ({"max_dept": 3}, pgb.UsageError, "did you mean 'max_depth'"),
        ({"eta": -1}, pgb.UsageError, "eta cannot be '-1'"),
        ({"n_estimators": 9}, pgb.UsageError, "rounds is given twice"),
        ({"output": "shap"}, pgb.UsageError, "not a parameter of train"),
        (
            {"early_stopping_rounds": 2},
            pgb.UsageError,
            "^early_stopping_rounds .* a validation set",
        ),
        ({"objective": "reg:gamma\0x"}, pgb.UsageError, "zero byte"),
        ({"objective": "reg:gamma"}, pgb.DataError, "label"),
        ({"host_memory": "64K"}, pgb.BudgetError, r"host_memory='[\d.]+M'"),
        ({"device": "cuda:99"}, pgb.DeviceError, "device='cpu'"),
        ({"scratch": "absent"}, pgb.FileError, "absent"),
    ],
)
def test_a_failure_has_its_class_and_names_keywords(params, error, words):
    with pytest.raises(error, match=words):
        pgb.train(SMALL | params, X, label=Y)


def test_a_dataset_refuses_what_came_too_late():
    data = pgb.Dataset(X, Y, max_bin=16)
    pgb.train(SMALL | {"max_bin": 16}, data)
    with pytest.raises(pgb.UsageError, match="max_bin cannot take effect"):
        pgb.train(SMALL | {"max_bin": 32}, data)
    with pytest.raises(pgb.UsageError, match="weight cannot take effect"):
        pgb.train(SMALL, data, weight=Y * Y)
    with pytest.raises(pgb.Error, match="like"):
        pgb.train(SMALL, data, evals={"test": pgb.Dataset(*matrix(seed=1), max_bin=16)})


def test_prediction_refuses_other_columns():
    booster = pgb.train(SMALL, frame(), label="y")
    with pytest.raises(pgb.DataError, match="5 features, and the model 4"):
        booster.predict(frame().to_numpy())
    with pytest.raises(pgb.DataError, match="'c'"):
        booster.predict(frame()[NAMES].rename(columns={"c": "e"}))
    with pytest.raises(pgb.DataError, match="inf"):
        booster.predict(frame(1)[NAMES].assign(a=np.inf))
    with pytest.raises(pgb.UsageError, match="delimiter is for files"):
        booster.predict(X, delimiter="tab")
    with pytest.raises(pgb.DataError):
        pgb.Booster(json.dumps({"learner": 1}).encode())


def test_notes_go_to_logging_and_nothing_is_printed(caplog, capfd):
    with caplog.at_level(logging.INFO, "pageboost"):
        pgb.train(SMALL, X, label=Y)
    assert any(line.startswith("device: cpu") for line in caplog.messages)
    assert capfd.readouterr() == ("", "")


def test_threads_may_train_and_share_a_model(booster):
    def work(row):
        if row % 50 == 0:
            assert trees(pgb.train(SMALL, frame(), label="y")) == trees(booster)
        return booster.predict(X[row : row + 1], ["value", "margin"][row % 2])

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(
            np.concatenate([*pool.map(work, range(200))]), booster.predict(X[:200])
        )


def test_a_custom_objective_keeps_the_link_of_squared_log_error():
    x, y = matrix()
    booster = pgb.train(
        {"objective": "reg:squaredlogerror"},
        (x, abs(y)),
        30,
        obj=lambda margins, labels: (margins - labels, np.ones_like(margins)),
    )
    assert np.mean(abs(booster.predict(x) - abs(y))) < 0.2 * abs(y).std()
