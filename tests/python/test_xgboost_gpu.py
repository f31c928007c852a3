"""pageboost.xgboost gives the same models and predictions on a GPU, and from arrays on one."""

import numpy as np
import pytest
from both_modules import BINARY, X, Y

import pageboost.xgboost as xgb

pytestmark = pytest.mark.parametrize("device", ["cuda"], indirect=True)
ON_GPU = {"device": "cuda", "fail_on_invalid_gpu_id": True, "max_depth": 3}
ON_CPU = {"max_depth": 3}
TARGETS = np.column_stack([Y, -2 * Y + BINARY]).astype(np.float32)


@pytest.fixture(params=["numpy", "cupy"])
def send(request, device):
    return pytest.importorskip(request.param).asarray


def fetch(array):
    return array.get() if hasattr(array, "get") else array


def batches(send):
    class Batches(xgb.DataIter):
        first = 0

        def next(self, input_data):
            rows = slice(self.first, self.first + 100)
            self.first += 100
            if rows.start < len(X):
                input_data(data=send(X[rows]), label=send(Y[rows]))
            return rows.start < len(X)

        def reset(self):
            self.first = 0

    return Batches()


@pytest.mark.parametrize("kind", ["DMatrix", "QuantileDMatrix", "ExtMemQuantileDMatrix"])
def test_each_matrix_trains_scores_and_predicts(send, kind):
    def run(params, send):
        rows = (batches(send),) if kind.startswith("Ext") else (send(X), send(Y))
        data, history = getattr(xgb, kind)(*rows), {}
        options = {"evals": [(data, "train")], "evals_result": history, "verbose_eval": False}
        booster = xgb.train(params, data, 4, **options)
        return history, booster.predict(data), booster.inplace_predict(send(X))

    wanted, got = run(ON_CPU, np.asarray), run(ON_GPU, send)
    assert got[0] == wanted[0]
    np.testing.assert_array_equal(got[1], wanted[1], strict=True)
    assert type(got[2]) is type(send(X))
    np.testing.assert_array_equal(fetch(got[2]), wanted[2], strict=True)


def test_custom_objectives_contributions_and_cv(send):
    def run(params, send):
        data = xgb.DMatrix(send(X), send(Y))
        booster = xgb.train(params, data, 3, obj=lambda p, d: (p - d.get_label(), np.ones_like(p)))
        scores = xgb.cv(params, data, 2, nfold=2)
        return booster.predict(data, pred_contribs=True), scores.to_numpy()

    for got, wanted in zip(run(ON_GPU, send), run(ON_CPU, np.asarray), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    ("name", "labels", "params"),
    [
        ("XGBClassifier", BINARY, {}),
        ("XGBRegressor", TARGETS, {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_estimators(send, name, labels, params):
    def run(where, send):
        model = getattr(xgb, name)(n_estimators=3, **where, **params)
        model.fit(send(X), send(labels), eval_set=[(send(X), send(labels))], verbose=False)
        return model.evals_result(), fetch(model.predict(send(X)))

    wanted, got = run(ON_CPU, np.asarray), run(ON_GPU, send)
    assert got[0] == wanted[0]
    np.testing.assert_array_equal(got[1], wanted[1])
