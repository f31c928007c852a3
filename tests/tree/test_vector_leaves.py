"""Trees with vector leaves, against XGBoost's on data that both bin alike."""

import numpy as np
import pytest
import xgboost
from program import write_table

CLASSES = 4


def make_data(rows=2000):
    random = np.random.default_rng(0)
    x = random.integers([12, 2, 40, 4, 12, 12], size=(rows, 6)).astype(np.float32)
    signals = np.sin(x @ random.normal(size=(6, CLASSES)) / 8) * 3
    y = (signals + random.gumbel(size=signals.shape)).argmax(1)
    x[:, 2:5][random.random((rows, 3)) < 0.2] = np.nan
    write_table("data.csv", x, y, names="a,b,c,d,e,f,y")
    return x, y


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 4, "min_child_weight": 6},
        {"max_depth": 4, "min_child_weight": 6, "gamma": 9, "alpha": 0.5, "lambda": 3},
        {"max_depth": 0, "min_child_weight": 6, "grow_policy": "lossguide", "max_leaves": 13},
    ],
)
def test_the_trees_are_those_of_xgboost(pageboost, device, settings):
    x, y = make_data()
    settings |= {"objective": "multi:softprob", "multi_strategy": "multi_output_tree"}
    settings |= {"num_class": CLASSES, "base_score": 0.5}
    options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in settings.items())
    pageboost.train(f"data.csv --label y --rounds 4 --device {device} {options}")
    wanted = xgboost.train(settings, xgboost.DMatrix(x, y), 4).inplace_predict(x)
    assert wanted.std(0).min() > 0.03
    np.testing.assert_allclose(pageboost.predict("data.csv"), wanted, atol=1e-5)
