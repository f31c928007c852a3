"""What pageboost.xgboost adds to XGBoost's API, what it lacks, and how it uses the library."""

import gc
import logging
import os
import re
import sys
import warnings
import weakref

import numpy as np
import pytest
import xgboost
from both_modules import BINARY, CLASSES, SMALL, X, Y
from program import REPOSITORY
from samples import run_python

import pageboost
import pageboost.xgboost as xgb

NOISY = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
NOISY_Y = NOISY @ np.float32([1, -2, 3, 2])


class Batches(xgb.DataIter):
    """Fills one buffer again and again."""

    def __init__(self, count=3):
        super().__init__()
        self.count, self.buffer = count, np.empty((1000, 4), np.float32)

    def reset(self):
        self.numbers = iter(range(self.count))

    def next(self, input_data):
        for number in self.numbers:
            rows = slice(1000 * number, 1000 * number + 1000)
            self.buffer[:] = NOISY[rows]
            input_data(data=self.buffer, label=NOISY_Y[rows])
            return True
        return False


def test_the_manuals_examples_run():
    manual = (REPOSITORY / "docs/xgboost.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL)
    assert examples[0] == "import pageboost.xgboost as xgb\n"
    exec("\n".join(examples), {})


def test_it_needs_neither_xgboost_nor_scikit_learn():
    script = """
        import sys
        sys.modules.update(xgboost=None, sklearn=None, pandas=None, scipy=None)
        import pageboost.xgboost as xgb
        data = xgb.DMatrix([[row] for row in range(30)], range(30))
        xgb.train({}, data, 2).save_model("model.ubj")
        print(xgb.Booster(model_file="model.ubj").predict(data).shape, type(xgb.cv({}, data, 1)))
    """
    assert run_python(script) == "(30,) <class 'dict'>\n"


def test_batches_under_a_budget_give_the_packages_own_model():
    expected = pageboost.train(SMALL, (NOISY, NOISY_Y), 4).predict(NOISY)
    data = xgb.ExtMemQuantileDMatrix(Batches())
    booster = xgb.train(SMALL | {"host_memory": "64M"}, data, 4)
    assert np.array_equal(booster.predict(data), expected)
    with pytest.raises(pageboost.BudgetError, match="host_memory"):
        xgb.train({"host_memory": "64K"}, data, 1)
    with pytest.raises(pageboost.BudgetError, match="host_memory"):
        xgb.XGBRegressor(host_memory="64K").fit(X, Y)


def test_the_folds_share_the_budget():
    class Budgets(xgb.callback.TrainingCallback):
        def before_training(self, model):
            configs.extend(fold.bst.save_config() for fold in model.cvfolds)
            return model

    configs = []
    xgb.cv({"host_memory": "1.5G"}, xgb.DMatrix(X, Y), 1, nfold=3, callbacks=[Budgets()])
    assert [f'"host_memory": "{512 << 20}"' in config for config in configs] == [True] * 3


def test_an_iterator_that_changes_is_refused():
    source = Batches()
    data = xgb.QuantileDMatrix(source)
    source.count = 2
    with pytest.raises(pageboost.DataError, match="no longer gives its 3000 rows"):
        xgb.train({}, data, 1)


def test_a_schedule_and_a_custom_metric_need_only_one_trainer(caplog):
    def count_trainers(**keywords):
        caplog.clear()
        with caplog.at_level(logging.INFO, "pageboost"):
            xgb.train(SMALL, data, 6, [(data, "train")], verbose_eval=False, **keywords)
        return len(caplog.records)

    data = xgb.DMatrix(X, Y)
    count_trainers()  # packs
    plain, schedule = count_trainers(), xgb.callback.LearningRateScheduler(lambda n: 0.9**n)
    assert plain > 0
    assert count_trainers(callbacks=[schedule], custom_metric=lambda *_: ("zero", 0)) == plain


def test_predictions_during_training_are_those_of_the_model():
    def record(predictions, data):
        seen.append(predictions)
        return "zero", 0

    seen, data = [], xgb.DMatrix(X, CLASSES)
    params = SMALL | {"objective": "multi:softprob", "num_class": 3, "subsample": 0.7}
    booster = xgb.train(params, data, 4, [(data, "a")], custom_metric=record, verbose_eval=False)
    assert np.array_equal(seen, [booster[: end + 1].predict(data) for end in range(4)])


def test_a_model_continues_on_data_with_other_bins():
    first = xgb.train(SMALL, xgb.DMatrix(NOISY[:500], NOISY_Y[:500]), 3)
    data, scores = xgb.DMatrix(NOISY, NOISY_Y), {}
    xgb.train(SMALL, data, 1)  # leaves bins that lack the first model's thresholds
    keywords = {"xgb_model": first, "evals_result": scores, "verbose_eval": False}
    errors = xgb.train(SMALL, data, 2, [(data, "all")], **keywords).predict(data) - NOISY_Y
    assert scores["all"]["rmse"][-1] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)


def test_training_lets_go_of_the_data_and_the_hook():
    def interrupt(margins, data):
        raise KeyboardInterrupt

    hook, data = sys.unraisablehook, xgb.DMatrix(X, Y)
    with pytest.raises(KeyboardInterrupt):
        xgb.cv(SMALL, data, obj=interrupt)
    booster, reference = xgb.train(SMALL, data, 2, [(data, "a")], verbose_eval=0), weakref.ref(data)
    del data
    gc.collect()
    assert (reference(), sys.unraisablehook, booster.num_boosted_rounds()) == (None, hook, 2)


def test_a_callback_may_derive_from_xgboosts_class():
    """Optuna's does, tells `cv` by the model's class, and ends a trial with an exception."""

    class Prune(xgboost.callback.TrainingCallback):
        def before_training(self, model):
            self._is_cv = not isinstance(model, xgboost.Booster)
            return model

        def after_iteration(self, model, epoch, evals_log):
            if epoch == 2 and not self._is_cv:
                raise TimeoutError(len(evals_log["validation_0"]["logloss"]))

    with pytest.raises(TimeoutError, match="3"):
        xgb.XGBClassifier(callbacks=[Prune()]).fit(X, BINARY, eval_set=[(X, BINARY)], verbose=False)


@pytest.mark.parametrize(
    "action",
    [
        lambda data: xgb.train({"booster": "gblinear", "top_k": 1}, data),
        lambda data: xgb.train({"process_type": "update", "updater": "refresh"}, data),
        lambda data: xgb.Booster(
            model_file=xgboost.train({"booster": "gblinear"}, xgboost.DMatrix(X, Y), 1)
        ),
        lambda data: xgb.ExtMemQuantileDMatrix(Batches()).slice([0]),
        lambda data: xgb.Booster(
            {"objective": "reg:gamma"}, model_file=xgb.train({}, data, 1)
        ).predict(data),
        lambda data: xgb.train({"one_drop": True}, data, obj=lambda margins, _: (margins, margins)),
        lambda data: data.get_quantile_cut(),
        lambda data: xgb.dask,
    ],
)
def test_what_is_lacking_says_so(action):
    with pytest.raises((pageboost.UsageError, AttributeError), match="pageboost does not support"):
        action(xgb.DMatrix(X, Y))


def test_unknown_parameters_are_errors_and_retired_ones_are_warnings():
    data = xgb.DMatrix(X, Y)
    with pytest.raises(xgb.core.XGBoostError, match="did you mean 'max_depth'"):
        xgb.train({"max_dept": 3}, data)
    with pytest.raises(xgb.core.XGBoostError, match="holdout .* pageboost.train"):
        xgb.train({"holdout": 0.2}, data)
    with pytest.warns(UserWarning, match="not used: silent, n_estimators") as caught:
        assert xgb.train({"silent": 1, "n_estimators": 5}, data, 1).num_boosted_rounds() == 1
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(), xgb.config_context(verbosity=0):
        warnings.simplefilter("error")
        xgb.train({"silent": 1, "tree_method": "exact"}, data, 1)


def test_an_absent_gpu_is_a_warning():
    data = xgb.DMatrix(X, Y)
    with pytest.warns(UserWarning, match="training on the CPU"):
        booster = xgb.train({"device": "cuda:99"}, data, 2)
    assert booster.save_raw() == xgb.train({}, data, 2).save_raw()


def test_bad_files_are_refused_and_a_failed_write_loses_nothing(folder, monkeypatch):
    booster = xgb.train(SMALL, xgb.DMatrix(X, Y), 2)
    booster.save_model("model.ubj")
    whole = (folder / "model.ubj").read_bytes()
    for content in (
        b"",
        b"[1]",
        b'{"learner": {}}',
        *(whole[:end] for end in range(1, len(whole), 97)),
    ):
        with pytest.raises(pageboost.DataError, match="is not a model"):
            booster.load_model(content)

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(pageboost.FileError, match="No space"):
        booster[:1].save_model("model.ubj")
    assert [file.read_bytes() for file in folder.iterdir()] == [whole] == [booster.save_raw()]


@pytest.mark.parametrize(
    ("text", "words"), [("y,a\n1,2\n", "no header.*'y'"), ("1,inf\n", "`inf`")]
)
def test_bad_text_is_refused_with_its_cause(folder, text, words):
    (folder / "a.csv").write_text(text)
    with pytest.raises(pageboost.DataError, match=words):
        xgb.DMatrix("a.csv?format=csv&label_column=0")


def test_the_packages_booster_writes_ubjson():
    booster = pageboost.train(SMALL, (X, Y), 2)
    booster.save_model("memory://model.ubj")
    assert pageboost.Booster("memory://model.ubj").save_raw() == booster.save_raw()
    theirs = xgboost.Booster(model_file=bytearray(booster.save_raw("ubj")))
    assert booster.save_raw("ubj")[:2] != b'{"'
    np.testing.assert_allclose(theirs.inplace_predict(X), booster.predict(X), rtol=1e-6)
