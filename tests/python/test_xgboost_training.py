"""`train`, `cv` and the callbacks of pageboost.xgboost, against XGBoost's own."""

import os
import re

import numpy as np
import pytest
import scipy.sparse
from both_modules import BINARY, CLASSES, SMALL, TEST, TRAIN, WEIGHTS, X, Y, alike, failure, printed
from sklearn.model_selection import KFold


def matrices(xgb, labels=Y, **arrays):
    return [
        xgb.DMatrix(X[rows], labels[rows], **{name: each[rows] for name, each in arrays.items()})
        for rows in (TRAIN, TEST)
    ]


def fit(xgb, params, sets, rounds=4, **keywords):
    """Returns the Booster, and a list of its scores and its predictions for the last set."""
    scores, evals = {}, list(zip(sets, ("train", "test"), strict=False))
    keywords |= {"evals": evals, "evals_result": scores, "verbose_eval": False}
    booster = xgb.train(SMALL | params, sets[0], rounds, **keywords)
    return booster, [scores, booster.predict(sets[-1])]


def split_numbers(text):
    number = r"-?\d+\.\d+"
    return re.sub(number, "#", text), [float(each) for each in re.findall(number, text)]


@pytest.mark.parametrize(
    ("params", "labels"),
    [
        ({"learning_rate": 0.5, "reg_lambda": 3, "tree_method": "hist", "booster": "gbtree"}, Y),
        ({"objective": "binary:logistic", "eval_metric": ["error", "logloss"]}, BINARY),
        ({"objective": "multi:softprob", "num_class": 3}, CLASSES),
        ({"num_class": 3, "eval_metric": "merror"}, CLASSES),
        ({"objective": "multi:softprob", "num_class": 3, "base_score": [0.1, 0.5, -1]}, CLASSES),
        ({"objective": "count:poisson", "max_delta_step": 0.7}, CLASSES),
        ({"objective": "reg:expectileerror", "expectile_alpha": np.array([0.2, 0.8])}, Y),
        ({"objective": "reg:normal"}, Y / 8),
        ({"rate_drop": 1, "normalize_type": "forest"}, Y),
        ({"monotone_constraints": "(1,-1)", "interaction_constraints": "[[0,1],[2,3]]"}, Y),
        ({"base_score": 1, "disable_default_eval_metric": True}, Y),
    ],
)
@alike
def test_objectives_and_parameters(xgb, params, labels):
    yield fit(xgb, params, matrices(xgb, labels, weight=WEIGHTS))[1]


@alike
def test_defaults_and_printing(xgb):
    train, test = matrices(xgb)
    yield xgb.train(SMALL, train).num_boosted_rounds()
    yield xgb.train(SMALL, train, 0).predict(test)
    for period in (True, 2):
        run = lambda: xgb.train(SMALL, train, 4, evals=[(test, "a")], verbose_eval=period)  # noqa: B023, E731
        yield split_numbers(printed(run))


@alike
def test_base_margins(xgb):
    train, test = matrices(xgb, base_margin=WEIGHTS)
    yield fit(xgb, {}, [train, test])[1]
    yield fit(xgb, {"base_score": 2}, [train, matrices(xgb)[1]])[1]


@alike
def test_a_sparse_validation_set_may_lack_the_last_features(xgb):
    sets = [xgb.DMatrix(scipy.sparse.csr_matrix(X[:, :end] + 1), Y) for end in (4, 3)]
    scores, _ = fit(xgb, {"max_depth": 1}, sets, 2)[1]
    yield scores


@alike
def test_ranking_with_weights_by_query(xgb):
    sets = matrices(xgb, CLASSES)
    sets[0].set_info(group=[20] * 20, weight=WEIGHTS[:20])
    sets[1].set_info(qid=np.arange(200) // 20)
    scores, predictions = fit(xgb, {"objective": "rank:pairwise"}, sets, 1)[1]
    yield {name: list(metrics) for name, metrics in scores.items()}, predictions


@alike
def test_position_bias(xgb):
    data, params = xgb.DMatrix(X, BINARY, group=[20] * 30), {"lambdarank_unbiased": True}
    yield fit(xgb, params | {"objective": "rank:ndcg", "lambdarank_bias_norm": 2}, [data], 2)[1][1]


@alike
def test_censored_labels(xgb):
    times = np.exp(Y / 10)
    lower, upper = np.where(WEIGHTS < 0.7, -np.inf, times), np.where(WEIGHTS > 1.6, np.inf, times)
    data = xgb.DMatrix(X, label_lower_bound=lower, label_upper_bound=upper)
    yield fit(xgb, {"objective": "survival:aft"}, [data])[1]
    signed = xgb.DMatrix(X, np.where(WEIGHTS > 1.6, -times, times))
    yield fit(xgb, {"objective": "survival:cox"}, [signed])[1]


def centred_loss(margins, data):
    """Needs all the rows at once, and applies their weights itself."""
    residuals = margins - data.get_label()
    return (residuals - residuals.mean() / 2) * data.get_weight(), data.get_weight()


def softmax_loss(margins, data):
    chances = np.exp(margins) / np.exp(margins).sum(axis=1, keepdims=True)
    return chances - np.eye(3)[data.get_label().astype(int)], 2 * chances * (1 - chances)


def extremes(predictions, data):
    return [("least", predictions.min()), ("shape", predictions.ndim + data.num_row())]


@pytest.mark.parametrize(
    ("params", "labels", "obj"),
    [
        ({}, Y, centred_loss),
        ({"rate_drop": 1}, Y, None),
        ({"objective": "binary:logistic"}, BINARY, None),
        ({"objective": "binary:logistic"}, BINARY, centred_loss),
        ({"num_class": 3, "disable_default_eval_metric": 1}, CLASSES, softmax_loss),
    ],
)
@alike
def test_custom_objectives_and_metrics(xgb, params, labels, obj):
    sets = matrices(xgb, labels, weight=WEIGHTS)
    yield fit(xgb, params, sets, obj=obj, custom_metric=extremes)[1]


@alike
def test_a_loop_that_changes_parameters_and_data(xgb):
    train, test = matrices(xgb)
    booster = xgb.Booster(SMALL, [train, test])
    changes = {
        2: lambda: booster.set_param("max_depth", 1),
        3: lambda: train.set_weight(WEIGHTS[TRAIN]),
        4: lambda: booster.set_param({"eval_metric": "rmse", "eta": 0.1}),
        5: lambda: test.set_label(-Y[TEST]),
    }
    for number in range(7):
        booster.update(train, number)
        changes.get(number, list)()
        yield split_numbers(booster.eval_set([(train, "a"), (test, "b")], number))
        yield booster.predict(test)
    booster.boost(train, 7, grad=-Y[TRAIN], hess=np.ones(400))
    booster.update(test, 8)
    yield booster.num_boosted_rounds(), booster.predict(train), split_numbers(booster.eval(test))


@alike
def test_continuing_leaves_the_first_model_alone(xgb):
    sets = matrices(xgb, CLASSES)
    params = {"objective": "multi:softprob", "num_class": 3}
    first, _ = fit(xgb, params, sets, 2)
    first.save_model("first.ubj")
    for model in (first, "first.ubj", first.save_raw("json")):
        booster, results = fit(xgb, params, sets, 2, xgb_model=model)
        yield booster.num_boosted_rounds(), first.num_boosted_rounds(), results


@pytest.mark.parametrize(
    "options",
    [{}, {"save_best": True}, {"min_delta": 0.3, "data_name": "train"}, {"metric_name": "mae"}],
)
@alike
def test_early_stopping(xgb, options):
    sets = xgb.DMatrix(X, Y), xgb.DMatrix(X[TEST], Y[TEST] / 2)
    callbacks = [xgb.callback.EarlyStopping(rounds=2, **options)]
    booster, results = fit(xgb, {"eval_metric": ["mae", "rmse"]}, sets, 30, callbacks=callbacks)
    yield results, booster.num_boosted_rounds(), booster.best_iteration, booster.best_score


@alike
def test_early_stopping_knows_which_way_is_better(xgb):
    params = {"objective": "binary:logistic", "eval_metric": "auc"}
    yield fit(xgb, params, matrices(xgb, BINARY), 3, early_stopping_rounds=1)[0].best_iteration
    yield failure(lambda: xgb.train(SMALL, matrices(xgb)[0], early_stopping_rounds=1))
    yield failure(lambda: xgb.train(SMALL, matrices(xgb)[0], 1).best_iteration)


@alike
def test_schedules_checkpoints_and_a_users_callback(xgb):
    class Stop(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            seen.append((epoch, model.num_boosted_rounds(), evals_log["test"]["rmse"][-1]))
            return epoch == 4

    os.mkdir(xgb.__name__)
    for rates in ([0.9, 0.1, 0.5, 0.2, 0.7], lambda epoch: 0.5**epoch):
        seen = []
        callbacks = [
            xgb.callback.LearningRateScheduler(rates),
            xgb.callback.TrainingCheckPoint(xgb.__name__, interval=2),
            Stop(),
        ]
        yield fit(xgb, {}, matrices(xgb), 9, callbacks=callbacks)[1], seen
    yield sorted(os.listdir(xgb.__name__))
    yield xgb.Booster(model_file=f"{xgb.__name__}/model_2.ubj").inplace_predict(X)


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 3, "metrics": ["error", "logloss"]},
        {"stratified": True, "nfold": 2, "as_pandas": False},
        {"folds": KFold(2), "custom_metric": extremes, "obj": centred_loss},
        {"shuffle": False, "early_stopping_rounds": 1, "maximize": True},
        {"fpreproc": lambda train, test, params: (train, test, params | {"eta": 1})},
    ],
)
@alike
def test_cross_validation(xgb, options):
    data, params = xgb.DMatrix(X, BINARY, weight=WEIGHTS), SMALL | {"objective": "binary:logistic"}
    result = xgb.cv(params, data, 3, **options)
    yield result if options.get("as_pandas", True) else {k: np.array(v) for k, v in result.items()}


@alike
def test_cross_validation_keeps_queries_whole_and_prints(xgb):
    class Sizes(xgb.callback.TrainingCallback):
        def before_training(self, model):
            sizes.extend(fold.dtest.get_group() for fold in model.cvfolds)
            return model

    sizes, data = [], xgb.DMatrix(X, Y, group=[10, 50, 90, 110, 140, 200])
    yield split_numbers(
        printed(lambda: xgb.cv(SMALL, data, 2, verbose_eval=1, callbacks=[Sizes()]))
    )
    yield sizes


@alike
def test_bad_calls(xgb):
    train, _ = matrices(xgb, CLASSES)
    for params in (
        {"objective": "binary:logistic"},
        {"objective": "multi:softprob"},
        {"num_class": 2},
    ):
        yield failure(lambda: xgb.train(params, train, 1))  # noqa: B023
    yield failure(lambda: xgb.train({}, X, 1))
    yield failure(lambda: xgb.train({}, xgb.DMatrix(X), 1))
    yield failure(lambda: xgb.train({}, train, 1, callbacks=[print]))
    yield failure(
        lambda: xgb.train({}, train, 1, obj=lambda margins, _: (margins[1:], margins[1:]))
    )


@alike
def test_global_settings(xgb):
    with xgb.config_context(verbosity=0, nthread=1):
        yield xgb.get_config()
    yield xgb.get_config()["verbosity"], failure(lambda: xgb.set_config(verbose=1))
