"""Holdouts, folds and kept labels, each against a pack of just the rows and columns in question."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score

import pageboost

ROWS = 3000
KEPT = ["user", "day", "when", "amount", "other", "grade", "w", "x0", "row"]
NOT_FEATURES = ["user", "day", "when", "amount", "other", "grade", "w", "row", "query"]


@pytest.fixture(scope="module")
def frame():
    """Has every kind of column: narrow, wide, in runs, sparse and categorical."""
    random = np.random.default_rng(5)
    x = random.integers(0, 9, (ROWS, 3)).astype(float)
    table = pd.DataFrame(x, columns=["x0", "x1", "x2"])
    table["runs"] = np.arange(ROWS) // 170 % 5
    table["many"] = random.integers(0, 300, ROWS).astype(str)
    table["many"] = "m" + table["many"]
    for number in range(12):
        table[f"rare{number}"] = np.where(random.random(ROWS) < 0.015, 1.0 + x[:, 1] % 2, np.nan)
    signal = x @ [1, -0.5, 0.2] + table["runs"] + 3 * table["rare0"].notna()
    table["y"] = (signal + random.normal(size=ROWS) > 5).astype(int)
    table["amount"] = (signal * 1.7 + random.normal(size=ROWS)).round(3)
    table["other"] = table["amount"].where(random.random(ROWS) > 0.1)
    table["grade"] = np.array(["low", "NA", "high"])[np.digitize(signal, [3, 7])]
    table["w"] = random.integers(0, 8, ROWS) / 4
    table["user"] = [f"u{number}" for number in random.zipf(1.3, ROWS) % 90]
    table["day"] = random.integers(1, 61, ROWS)
    table["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) * 37, "min")
    table["query"] = np.arange(ROWS) // 7
    table["row"] = np.arange(ROWS)
    return table


def pack(frame, path, **options):
    options = {"label": "y"} | options
    roles = {options.get(role) for role in ("label", "weight", "qid")}
    drop = [name for name in [*NOT_FEATURES, "y", *options.pop("drop", [])] if name not in roles]
    return pageboost.pack(frame, path, drop=drop, page_size="8K", **options)


def trees(booster):
    learner = json.loads(booster.save_raw())["learner"]
    return learner["gradient_booster"], learner["learner_model_param"], learner["feature_names"]


def train_apart(params, frame, whole, trains, tests, **options):
    """Trains and scores on page files of their own, which have the cuts of `whole`."""
    training = pack(frame[trains], "training.pgb", like=whole, **options)
    test = pack(frame[tests], "test.pgb", like=whole, **options)
    return pageboost.train(params, training, evals={"holdout": test})


JOBS = [
    {"objective": "binary:logistic", "eval_metric": ["auc", "logloss"]},
    {"subsample": 0.4, "trees_per_pass": 3, "eval_metric": ["auc", "mae"]},
    {"colsample_bytree": 0.4, "objective": "reg:absoluteerror"},
]


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    "split",
    [
        {"holdout": 0.25},
        {"holdout": 0.3, "holdout_by": "user"},
        {"holdout_from": "day=45"},
        {"holdout_from": "when=2024-03-01"},
    ],
)
def test_a_holdout_gives_the_model_and_scores_of_two_files(frame, job, split, device):
    whole = pack(frame, "whole.pgb", keep=KEPT, weight="w")
    params = job | {"rounds": 7, "max_depth": 4, "seed": 3, "device": device}
    held = whole.held_out(**split)
    booster = pageboost.train(params | split, whole)
    expected = train_apart(params, frame, whole, ~held, held, weight="w")
    assert trees(booster) == trees(expected)
    assert booster.history == expected.history
    last = {name: scores[-1] for name, scores in booster.history["holdout"].items()}
    assert booster.evaluate(whole, eval_metric=list(last), **split) == last


def test_each_rule_holds_out_the_rows_that_it_says(frame):
    whole = pack(frame, "whole.pgb", keep=KEPT)
    assert (whole.held_out(holdout_from="day=45") == (frame.day >= 45)).all()
    moment = "2024-03-01 10:30"
    assert (whole.held_out(holdout_from=f"when={moment}") == (frame.when >= moment)).all()
    first, second = (whole.held_out(holdout=0.25, holdout_seed=seed) for seed in (1, 2))
    assert first.sum() == second.sum() == ROWS // 4
    assert 0.2 < (first & second).sum() / first.sum() < 0.3
    assert 0.2 < first[: ROWS // 2].mean() < 0.3
    held = whole.held_out(holdout=0.3, holdout_by="user")
    assert not set(frame.user[held]) & set(frame.user[~held])
    assert abs(held.mean() - 0.3) < 0.01


def test_more_groups_than_are_counted_stay_whole():
    users = np.tile(np.arange(20_000), 2)
    table = pd.DataFrame({"x": users % 7, "user": users, "y": users % 2})
    data = pageboost.Dataset(table, "y", keep="user")
    held = data.held_out(holdout=0.2, holdout_by="user")
    assert (held[:20_000] == held[20_000:]).all()
    assert abs(held.mean() - 0.2) < 0.01


def test_the_split_does_not_depend_on_pages_files_or_format(frame):
    whole = pack(frame, "whole.pgb", keep=KEPT)
    frame[:1000].to_csv("first.csv", index=False)
    pack("first.csv", "a.pgb", like=whole, keep=KEPT)
    pack(frame[1000:], "b.pgb", like=whole, keep=KEPT)
    for split in {"holdout": 0.2}, {"holdout": 0.2, "holdout_by": "user"}:
        params = {"rounds": 3} | split
        expected = trees(pageboost.train(params, whole))
        assert trees(pageboost.train(params, ["a.pgb", "b.pgb"])) == expected
        assert trees(pageboost.train(params | {"drop": NOT_FEATURES}, frame, label="y")) == expected


def test_queries_stay_whole(frame):
    whole = pack(frame, "whole.pgb", keep=KEPT, qid="query")
    params = {"objective": "rank:ndcg", "rounds": 4}
    for split in {"holdout": 0.3}, {"holdout_from": "day=45"}:
        held = whole.held_out(**split)
        assert (pd.Series(held).groupby(frame["query"]).nunique() == 1).all()
        booster = pageboost.train(params | split, whole)
        expected = train_apart(params, frame, whole, ~held, held, qid="query")
        assert (trees(booster), booster.history) == (trees(expected), expected.history)


@pytest.mark.parametrize(
    ("columns", "params"),
    [
        ({"label": "amount"}, {}),
        ({"label": "amount", "weight": "w", "drop": ["x1", "rare3"]}, {"subsample": 0.5}),
        ({"weight": "w"}, {"objective": "binary:logistic"}),
        ({"label": "grade"}, {"objective": "multi:softprob"}),
        ({"label": "x0"}, {}),
        ({"label": "when"}, {}),
        ({"label": "other", "skip_unlabelled": True}, {}),
        ({"drop": ["many", "x0"]}, {}),
    ],
)
def test_other_columns_give_the_model_of_another_pack(frame, columns, params):
    frame = frame.assign(many=frame.many.str[:2])  # so that every subset has all the categories
    whole = pack(frame, "whole.pgb", keep=KEPT)
    again = pack(frame, "again.pgb", keep=KEPT, **columns)
    params = params | {"rounds": 4, "holdout": 0.2}
    expected = pageboost.train(params, again, evals={"all": again})
    for data in whole, "whole.pgb":
        booster = pageboost.train(params | columns, data, evals={"all": data})
        assert (trees(booster), booster.history) == (trees(expected), expected.history)
        assert np.array_equal(booster.classes, expected.classes)
    skips = {"skip_unlabelled": columns.get("skip_unlabelled")}
    scores = {name: values[-1] for name, values in booster.history["all"].items()}
    assert booster.evaluate("whole.pgb", **skips) == booster.evaluate(frame, **skips) == scores
    assert np.array_equal(booster.predict(whole), expected.predict(frame))


def test_rows_without_a_label_leave_their_queries(frame):
    frame = frame.assign(other=frame.y.where(frame.other.notna()), many="m")
    whole = pack(frame, "whole.pgb", keep=KEPT, qid="query")
    again = pack(frame[frame.other.notna()], "again.pgb", label="other", qid="query")
    params = {"objective": "rank:pairwise", "rounds": 3}
    booster = pageboost.train(params | {"skip_unlabelled": True}, whole, label="other")
    assert trees(booster) == trees(pageboost.train(params, again))


def test_a_dataset_with_a_kept_label_keeps_it(frame):
    pack(frame, "whole.pgb", keep=KEPT)
    data = pageboost.Dataset("whole.pgb", "other", skip_unlabelled=True)
    assert data.rows == frame.other.count()
    with pytest.raises(pageboost.UsageError, match="cannot be pickled"):
        pickle.dumps(data)
    params = {"rounds": 2, "drop": "x1"}
    expected = pageboost.train(params | {"skip_unlabelled": True}, "whole.pgb", label="other")
    assert trees(pageboost.train(params, data)) == trees(expected)


def test_a_validation_file_without_the_new_label_is_refused(frame):
    whole = pack(frame, "whole.pgb", keep=KEPT)
    plain = pack(frame, "plain.pgb", like=whole)
    for valid in plain, "plain.pgb":
        with pytest.raises(pageboost.DataError, match="label in training is 'amount'"):
            pageboost.train({}, whole, 1, label="amount", evals={"plain": valid})
    with pytest.raises(pageboost.DataError, match="label in training is 'amount'"):
        pageboost.train({}, whole, 1, label="amount").evaluate(plain)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    "split", [{}, {"holdout_by": "user"}, {"holdout_from": "day"}, {"holdout_from": "day=31"}]
)
def test_each_fold_gives_the_model_scores_and_predictions_of_two_files(frame, job, split, device):
    whole = pack(frame, "whole.pgb", keep=KEPT)
    params = job | {"rounds": 5, "max_depth": 3, "device": device}
    result = pageboost.cv(params | split, whole, folds=3, predictions=True)
    assert np.array_equal(np.isnan(result.predictions), result.folds < 0)
    for fold, booster in enumerate(result.boosters):
        tests = result.folds == fold
        trains = result.folds < fold if "holdout_from" in split else ~tests
        expected = train_apart(params, frame, whole, trains, tests)
        assert trees(booster) == trees(expected)
        assert np.array_equal(result.predictions[tests], expected.predict(frame[tests]))
        for metric, scores in expected.history["holdout"].items():
            assert result.fold_scores[metric][:, fold].tolist() == scores
    if "holdout_by" in split:
        assert (pd.Series(result.folds).groupby(frame.user).nunique() == 1).all()
    if "holdout_from" in split:
        days = frame.day.groupby(result.folds).agg(["min", "max", "size"])
        assert (days["min"].to_numpy()[1:] > days["max"].to_numpy()[:-1]).all()
        assert days["min"][0] == 31 or "=" not in split["holdout_from"]
        assert days["size"][1:].max() < 1.3 * days["size"][1:].min()
    elif not split:
        assert np.bincount(result.folds).tolist() == [ROWS // 3] * 3


def test_folds_stop_early_by_their_mean_and_predict_with_ids(frame):
    params = {"eta": 0.5, "drop": ["y", *NOT_FEATURES[:4], "grade", "w", "query"], "id": "row"}
    params |= {"label": "other", "skip_unlabelled": True}
    full = pageboost.cv(params, frame, 40)["test-rmse-mean"]
    result = pageboost.cv(params, frame, 40, early_stopping_rounds=4, predictions=True)
    assert 1 < result.rounds == np.argmin(full) + 1 < 30
    assert result["test-rmse-mean"] == full[: result.rounds]
    assert {booster.rounds for booster in result.boosters} == {result.rounds}
    joined = result.predictions.to_pandas().merge(frame, on="row")
    assert len(joined) == frame.other.count()
    errors = ((joined.prediction - joined.other) ** 2).groupby(result.folds).mean() ** 0.5
    np.testing.assert_allclose(errors, result.fold_scores["rmse"][-1], rtol=1e-5)


def test_custom_metrics_get_the_predictions_labels_and_weights(frame, device):
    whole = pack(frame, "whole.pgb", weight="w")
    params = {"objective": "binary:logistic", "holdout": 0.3, "subsample": 0.5, "device": device}
    params["eval_metric"] = ["logloss", "mae", log_loss, mean_absolute_error]
    history = pageboost.train(params, whole, 6).history["holdout"]
    np.testing.assert_allclose(history["log_loss"], history["logloss"], rtol=1e-5)
    np.testing.assert_allclose(history["mean_absolute_error"], history["mae"], rtol=1e-5)
    del params["holdout"]
    result = pageboost.cv(params, whole, 3)
    np.testing.assert_allclose(result["test-log_loss-mean"], result["test-logloss-mean"], rtol=1e-5)
    scores = result.boosters[0].evaluate(whole, eval_metric=["auc", roc_auc_score])
    assert scores["roc_auc_score"] == pytest.approx(scores["auc"], rel=1e-4)


def test_early_stopping_goes_by_a_custom_metric_in_the_direction_given(frame):
    whole = pack(frame, "whole.pgb")
    params = {"objective": "multi:softprob", "holdout": 0.3, "early_stopping_rounds": 2}
    for maximize, best in (True, 2), (False, 0):
        values = iter([1, 2, 5, 3, 4, 9])
        metric = {"scripted": lambda y, p, values=values: next(values) + (p.shape != (900, 2))}
        booster = pageboost.train(params | {"eval_metric": metric}, whole, maximize=maximize)
        assert (booster.best_iteration, booster.best_score) == (best, [1, 2, 5][best])
    with pytest.raises(pageboost.UsageError, match="maximize=True or"):
        pageboost.train(params | {"eval_metric": log_loss}, whole)
    with pytest.raises(ZeroDivisionError):
        pageboost.cv({"eval_metric": lambda y, p: 1 / 0}, whole)
    with pytest.raises(pageboost.DataError, match="gave NaN"):
        pageboost.train({"holdout": 0.2, "eval_metric": lambda y, p: np.nan}, whole)


def test_a_schedule_gives_the_model_of_runs_with_each_rate(frame):
    whole = pack(frame, "whole.pgb")
    expected = pageboost.train({"eta": 0.5}, whole, 2)
    expected = pageboost.train({"eta": 0.125}, whole, 3, xgb_model=expected)
    for params in (
        {"eta_schedule": [0.5, 0.5, 0.125]},
        {"eta_schedule": lambda number: 0.5 if number < 2 else 0.125},
        {"eta": 0.5, "eta_schedule": {2: 0.125}},
    ):
        assert trees(pageboost.train(params, whole, 5)) == trees(expected)


def test_an_estimator_takes_a_holdout_a_metric_and_a_schedule(frame):
    x = frame[["x0", "x1", "x2", "day"]]
    settings = {"holdout_from": "day=50", "eta_schedule": [0.5, 0.1], "eval_metric": roc_auc_score}
    model = pageboost.PageBoostClassifier(n_estimators=4, **settings).fit(x, frame.y)
    late = frame.day >= 50
    expected = roc_auc_score(frame.y[late], model.predict_proba(x[late])[:, 1])
    assert model.evals_result()["holdout"]["roc_auc_score"][-1] == pytest.approx(expected)


def test_a_series_names_features_by_its_index(frame):
    rows = frame[["x0", "x1", "amount"]]

    def train(**params):
        return pageboost.train({"colsample_bytree": 0.5} | params, rows, 5, label="amount")

    for name, values in [
        ("feature_weights", {"x1": 0, "x0": 1}),
        ("monotone_constraints", {"x1": -1, "x0": 1}),
    ]:
        assert trees(train(**{name: pd.Series(values)})) == trees(train(**{name: values}))
    assert list(train(feature_weights=pd.Series({"x1": 0, "x0": 1})).get_score()) == ["x0"]
    assert list(train(feature_weights=pd.Series([1, 0]).sort_values()).get_score()) == ["x0"]


def test_continuing_asks_which_label_if_the_model_learned_a_kept_one(frame):
    whole = pack(frame, "whole.pgb", keep=KEPT)
    first = pageboost.train({}, whole, 2, label="amount")
    with pytest.raises(pageboost.UsageError, match="learned 'amount'"):
        pageboost.train({}, whole, 2, xgb_model=first)
    for label in "amount", "y":
        assert pageboost.train({}, whole, 2, label=label, xgb_model=first).rounds == 4
    with pytest.raises(pageboost.UsageError, match="takes a column's name"):
        pageboost.cv({"holdout_by": frame.user}, whole)
