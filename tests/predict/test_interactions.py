"""SHAP interaction values, beside XGBoost's."""

import numpy as np
import pytest
import xgboost
from program import write_table


@pytest.mark.parametrize(
    ("options", "first", "last"),
    [
        ("--max-depth 12 --min-child-weight 0", "a & a,a & (bias),", ",bias & bias"),
        ("--objective multi:softprob", "class_0:a & a,", ",class_2:bias & bias"),
    ],
)
def test_interactions_are_xgboosts(pageboost, device, options, first, last):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 4)).astype(np.float32)
    y = np.digitize(x[:, 0] * x[:, 1] + x[:, 2] * (x[:, 3] > 0), [-0.3, 0.3])
    x[random.random(x.shape) < 0.1] = np.nan
    write_table("data.csv", x, y, names="a,bias,c,d,y")
    pageboost.train(f"data.csv --label y --rounds 4 {options}")
    matrix = xgboost.DMatrix(x, feature_names=["a", "bias", "c", "d"])
    theirs = xgboost.Booster(model_file="model.json").predict(matrix, pred_interactions=True)
    assert abs(theirs[..., 0, 1]).max() > 0.1
    text = pageboost(f"predict model.json data.csv --output interactions --device {device}").stdout
    header, *lines = text.splitlines()
    assert header.startswith(first)
    assert header.endswith(last)
    assert len({*header.split(",")}) == theirs[0].size
    ours = np.loadtxt(lines, delimiter=",")
    np.testing.assert_allclose(ours, theirs.reshape(len(x), -1), atol=1e-5)
