"""Training and predicting from Python on several devices."""

import numpy as np
import pytest

import pageboost
import pageboost.xgboost as xgb


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(6000, 12)).astype(np.float32)
    return x, x[:, 0] * x[:, 1] + random.normal(size=len(x))


@pytest.fixture
def three(device):
    return "cpu,cpu,cpu" if device == "cpu" else "cuda:0,0,0"


def squared_error(margins, labels):
    return margins - labels, np.ones_like(margins)


@pytest.mark.parametrize("objective", [None, squared_error])
def test_several_devices_give_the_model_and_predictions_of_one(rows, three, objective):
    x, y = rows
    data = pageboost.Dataset(x, y, page_size="8K")
    one, several = (
        pageboost.train({"device": on}, data, 4, obj=objective) for on in ["cpu", three]
    )
    assert several.save_raw() == one.save_raw()
    assert np.array_equal(several.predict(x, device=three), one.predict(x, device="cpu"))


def test_an_objective_that_raises_on_another_thread_raises_in_the_caller(rows, three):
    x, y = rows
    y[-1] = 1000

    def fail_on_the_last_row(margins, labels):
        if labels[-1] == 1000:
            raise ZeroDivisionError
        return squared_error(margins, labels)

    data = pageboost.Dataset(x, y, page_size="8K")
    with pytest.raises(ZeroDivisionError):
        pageboost.train({"device": three}, data, 2, obj=fail_on_the_last_row)


def test_an_xgboost_script_takes_several_devices(rows, three):
    x, y = rows

    def objective(margins, matrix):
        return squared_error(margins, matrix.get_label())

    one, several = (
        xgb.train({"device": device, "page_size": "8K"}, xgb.DMatrix(x, y), 3, obj=objective)
        for device in ["cpu", three]
    )
    assert np.array_equal(several.inplace_predict(x), one.inplace_predict(x))
