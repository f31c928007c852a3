"""Squared log error learns labels of any size, and never mixes margins of two units."""

import json
from pathlib import Path

import numpy as np
import pytest
import xgboost
from program import write_table

JOB = "train.csv --label y --objective reg:squaredlogerror"


def draw(kind):
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 2)).round(1).astype(np.float32)
    amounts = np.exp(x[:, 0] + 0.3 * random.normal(size=len(x)))
    labels = {"small": amounts, "large": 2e5 * amounts, "mostly 0": 300 * amounts * (x[:, 1] > 0.3)}
    return x, labels[kind].astype(np.float32)


def objective_of(model):
    return json.loads(model)["learner"]["objective"]


@pytest.mark.parametrize("kind", ["small", "large", "mostly 0"])
@pytest.mark.parametrize("sampling", ["", "--subsample 0.2"])
def test_labels_of_any_size_are_learned(pageboost, device, kind, sampling):
    x, y = draw(kind)
    write_table("train.csv", x, y, names="a,b,y")
    model = pageboost.train(f"{JOB} --rounds 20 {sampling} --device {device}")
    errors = np.log1p(pageboost.predict("train.csv")) - np.log1p(y)
    assert np.sqrt(np.mean(errors**2)) < 0.35 * np.log1p(y).std()
    assert model == pageboost.train(f"{JOB} --rounds 20 {sampling}")


def test_the_same_command_continues_its_model(pageboost):
    write_table("train.csv", *draw("large"), names="a,b,y")
    whole = pageboost.train(f"{JOB} --rounds 6")
    Path("first.json").write_bytes(pageboost.train(f"{JOB} --rounds 3"))
    assert pageboost.train(f"{JOB} --rounds 3 --xgb-model first.json") == whole


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_model_with_margins_in_the_labels_unit_is_continued_in_it(pageboost):
    x, y = draw("small")
    parameters = {"objective": "reg:squaredlogerror", "max_depth": 2, "nthread": 1}
    matrix = xgboost.DMatrix(x, y, feature_names=["a", "b"])
    first = xgboost.train(parameters, matrix, 2)
    first.save_model("first.json")
    write_table("train.csv", x, y, names="a,b,y")
    model = pageboost.train(f"{JOB} --max-depth 2 --rounds 3 --xgb-model first.json")
    wanted = xgboost.train(parameters, matrix, 5).predict(matrix)
    np.testing.assert_allclose(pageboost.predict("train.csv"), wanted, rtol=1e-4)
    # XGBoost 2.1 needs this block even where it has no use.
    assert objective_of(model).keys() == {"name", "reg_loss_param"}


def test_base_margins_need_the_name_that_gives_their_unit(pageboost):
    x, y = draw("large")
    write_table("train.csv", x, y, names="a,b,y")
    pageboost.train(f"{JOB} --rounds 6")
    wanted = pageboost.predict("train.csv")
    pageboost.train(f"{JOB} --rounds 3")
    write_table("train.csv", x, pageboost.predict("train.csv --output margin"), y, names="a,b,m,y")
    job = "train.csv --label y --base-margin m --rounds 3 --objective"
    pageboost.refuses(f"train {job} reg:squaredlogerror -o out", "reg:squaredlog1perror", status=2)
    pageboost.train(f"{job} reg:squaredlog1perror")
    np.testing.assert_allclose(pageboost.predict("train.csv"), wanted, rtol=1e-4)


def test_a_base_score_of_minus_one_is_refused(pageboost):
    write_table("train.csv", *draw("small"), names="a,b,y")
    pageboost.refuses(
        f"train {JOB} --base-score -1 -o model.json", "--base-score above -1", status=2
    )
