"""UBJSON models hold what JSON ones do, and XGBoost and pageboost read each other's."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from program import sample_rows, text_of, write


def make_frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": random.normal(size=400).round(2),
            "town": pd.Categorical(random.choice(["Århus", "Bern", "Cork", "Dijon"], 400)),
            "shop": pd.Categorical(random.choice([-3, 7, 2**40], 400)),
        }
    )
    frame.loc[::7, "x"] = np.nan
    y = np.digitize(frame.x.fillna(3) + frame.town.cat.codes % 2 + frame.shop.cat.codes, [1, 2])
    frame.assign(y=y).to_csv("data.csv", index=False)
    return xgboost.DMatrix(frame, y, enable_categorical=True)


def test_xgboost_reads_ours_as_it_reads_the_json(pageboost):
    matrix = make_frame()
    job = "data.csv --label y --categorical shop --objective multi:softprob --rounds 3"
    pageboost.train(job)
    pageboost(f"train {job} -o model.ubj")
    assert Path("model.ubj").read_bytes().startswith(b"{L")
    binary, text = (xgboost.Booster(model_file=f"model.{end}") for end in ("ubj", "json"))
    assert json.loads(binary.save_raw("json")) == json.loads(text.save_raw("json"))
    np.testing.assert_allclose(pageboost.predict("data.csv"), binary.predict(matrix), atol=1e-6)
    more = [pageboost.train(f"{job} --xgb-model model.{end}") for end in ("json", "ubj")]
    assert more[0] == more[1]


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "multi:softprob", "num_class": 3, "max_cat_to_onehot": 1},
        {"objective": "reg:squaredlog1perror", "rate_drop": 0.5},
    ],
)
def test_xgboosts_is_read_under_any_name(pageboost, settings):
    matrix = make_frame()
    booster = xgboost.train({"nthread": 1, **settings}, matrix, 4)
    Path("model.json").write_bytes(booster.save_raw("ubj"))
    np.testing.assert_allclose(pageboost.predict("data.csv"), booster.predict(matrix), atol=1e-5)
    booster.save_model("text.json")
    assert pageboost("info model.json").stdout == pageboost("info text.json").stdout


KEY = b"{i\x01a"


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda model: model[:-1], "cut short"),
        (lambda model: model[: len(model) // 2], "cut short"),
        (lambda model: model + b"}", "not valid UBJSON"),
        (lambda model: model.replace(b"[$d#", b"[$?#"), "not valid UBJSON"),
        (lambda model: model.replace(b"squarederror", b"squaredother"), "does not support"),
        (lambda _: b"{L\x7f" + b"\xff" * 7, "cut short"),
        (lambda _: b"{i\xff", "not valid UBJSON"),
        (lambda _: KEY + b"[$Z#L\x7f" + b"\xff" * 7, "not valid UBJSON"),
        (lambda _: KEY + b"[" * 1000, "not valid UBJSON"),
        (lambda _: KEY + b"[#U\x03TCxD" + bytes(8) + b"}", "names no booster"),
    ],
)
def test_damage_is_named(pageboost, damage, phrase):
    write("data.csv", text_of(sample_rows(20)))
    pageboost("train data.csv --label y --rounds 2 -o model.ubj")
    Path("model.ubj").write_bytes(damage(Path("model.ubj").read_bytes()))
    pageboost.refuses("predict model.ubj data.csv", "model.ubj", phrase)


@pytest.mark.parametrize(
    ("kind", "added", "saved"),
    [("int32", -7, "int32"), ("uint8", 255, "uint8"), ("int8", 128, "int64")],
)
def test_integer_categories_keep_their_type_if_they_fit_it(pageboost, kind, added, saved):
    def matrix_of(values, kind):
        frame = pd.DataFrame({"size": pd.Categorical(np.array(values, kind))})
        return xgboost.DMatrix(frame, np.array(values) % 7, enable_categorical=True)

    xgboost.train({"nthread": 1}, matrix_of([3, 20, 100] * 5, kind), 2).save_model("first.ubj")
    values = [3, 20, 100, added] * 5
    pd.DataFrame({"size": values, "y": np.array(values) % 7}).to_csv("data.csv", index=False)
    for name in ("model.ubj", "model.json"):
        pageboost(f"train data.csv --label y --xgb-model first.ubj --rounds 1 -o {name}")
        theirs = xgboost.Booster(model_file=name).predict(matrix_of(values, saved))
        ours = pageboost(f"predict {name} data.csv").stdout.split()[1:]
        np.testing.assert_allclose(np.float32(ours), theirs, atol=1e-6)
