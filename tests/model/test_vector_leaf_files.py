"""Model files with vector leaves: XGBoost's are read here, and ours are read there."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from program import trees_of

VECTOR = {"multi_strategy": "multi_output_tree", "max_depth": 3, "nthread": 1}
CLASSES = {"objective": "multi:softprob", "num_class": 3}


def draw(rows=400, seed=0):
    """Writes data.csv, with categories and missing values. Returns it, and three scores a row."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)).astype(np.float32), columns=["a", "b"])
    table["town"] = pd.Categorical(random.choice(["Bern", "Oslo", "Rome"], rows))
    scores = np.column_stack([table.a, table.a * table.b, 2.0 * (table.town == "Oslo")])
    scores += random.normal(size=scores.shape) / 2
    table.loc[random.random(rows) < 0.1, "b"] = np.nan
    table.assign(y=scores.argmax(axis=1)).to_csv("data.csv", index=False)
    return table, scores


def matrix_of(table, labels=None):
    return xgboost.DMatrix(table, labels, enable_categorical=True)


@pytest.mark.parametrize(("settings", "form"), [({}, "json"), (CLASSES, "ubj")])
def test_xgboosts_predict_and_are_described_the_same(pageboost, device, settings, form):
    table, scores = draw()
    matrix = matrix_of(table, scores.argmax(axis=1) if settings else scores)
    theirs = xgboost.train(VECTOR | settings, matrix, 4)
    Path("model.json").write_bytes(theirs.save_raw(form))
    for output, asked in [
        ("value", {}),
        ("leaf", {"pred_leaf": 1}),
        ("shap", {"pred_contribs": 1}),
    ]:
        expected = theirs.predict(matrix, **asked).reshape(len(table), -1)
        actual = pageboost.predict(f"data.csv --output {output} --device {device}")
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    later = pageboost("predict model.json data.csv --output leaf --iteration-range 2,4").stdout
    assert later.startswith("tree_2,tree_3\n")

    described = pageboost("info model.json").stdout
    assert "trees        4, with vector leaves" in described
    rows = {line.split()[-1]: line.split()[1:4] for line in described.splitlines()[-3:]}
    for index, kind in enumerate(["weight", "gain", "cover"]):
        ours = {name: float(row[index]) for name, row in rows.items()}
        assert ours == pytest.approx(theirs.get_score(importance_type=kind), rel=1e-4)


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_xgboost_reads_its_own_trees_after_ours_are_added(pageboost, form):
    table, scores = draw()
    matrix = matrix_of(table, scores.argmax(axis=1))
    theirs = xgboost.train(VECTOR | CLASSES, matrix, 3)
    theirs.save_model("first.json")
    pageboost(f"train data.csv --label y --xgb-model first.json --rounds 2 -o both.{form}")
    both = xgboost.Booster({"nthread": 1}, model_file=f"both.{form}")
    assert len(both.get_dump()) == 5
    np.testing.assert_array_equal(both[:3].predict(matrix), theirs.predict(matrix))
    assert both[:3].get_dump(with_stats=True) == theirs.get_dump(with_stats=True)
    Path(f"both.{form}").rename("model.json")
    np.testing.assert_allclose(pageboost.predict("data.csv"), both.predict(matrix), atol=1e-6)


@pytest.mark.unsanitized
def test_classes_are_learned_within_a_hundredth_of_xgboosts_loss(pageboost):
    table, scores = draw(4000, 1)
    test = matrix_of(table, scores.argmax(axis=1))
    table, scores = draw(4000, 2)
    theirs = xgboost.train(VECTOR | CLASSES, matrix_of(table, scores.argmax(axis=1)), 20)
    job = "data.csv --label y --objective multi:softprob --multi-strategy multi_output_tree"
    pageboost.train(f"{job} --max-depth 3 --rounds 20")
    ours = xgboost.Booster({"nthread": 1}, model_file="model.json")
    losses = [float(model.eval(test).split(":")[1]) for model in (ours, theirs)]
    print(f"{losses[0]:.5f} against XGBoost's {losses[1]:.5f}")
    assert losses[0] < 1.01 * losses[1]


def test_splits_by_sets_of_categories_are_warned_of(pageboost):
    draw(50)
    job = "data.csv --label a,y --multi-strategy multi_output_tree --max-cat-to-onehot 2 --rounds 1"
    assert "warning: --max-cat-to-onehot has no effect" in pageboost(f"train {job} -o m").stderr


def test_a_sampled_run_resumes_to_the_same_bytes(pageboost):
    draw()
    job = "data.csv --label a,y --objective reg:pseudohubererror --multi-strategy multi_output_tree"
    job += " --subsample 0.5 --trees-per-pass 1"
    whole = pageboost.train(f"{job} --rounds 4")
    pageboost.train(f"{job} --rounds 2 --checkpoint state")
    assert pageboost.train(f"{job} --rounds 4 --checkpoint state --resume") == whole
    assert [tree["tree_param"]["size_leaf_vector"] for tree in trees_of(whole)] == ["2"] * 4


def test_a_new_class_joins_the_earlier_trees_with_leaves_of_zero(pageboost):
    table, _ = draw()
    job = "--label y --objective multi:softprob --multi-strategy multi_output_tree --rounds 1"
    Path("first.json").write_bytes(pageboost.train(f"data.csv {job}"))
    margins = pageboost.predict("data.csv --output margin")
    table.assign(y=np.arange(len(table)) % 4 - 1).to_csv("more.csv", index=False)
    pageboost.train(f"more.csv {job} --xgb-model first.json")
    first = xgboost.Booster(model_file="model.json")[:1].predict(
        matrix_of(table), output_margin=True
    )
    np.testing.assert_allclose(first[:, 1:], margins, atol=1e-6)
    assert np.ptp(first[:, 0]) == 0


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda trees: trees[0]["leaf_weights"].pop(), "not linked in order"),
        (lambda trees: trees[1]["base_weights"].pop(), "differ in length"),
        (lambda trees: trees[0].pop("leaf_weights"), "an older XGBoost"),
        (lambda trees: trees[1]["tree_param"].update(size_leaf_vector="1"), "only some"),
    ],
)
def test_damaged_vector_leaves_are_refused(pageboost, damage, phrase):
    table, scores = draw(50)
    document = json.loads(xgboost.train(VECTOR, matrix_of(table, scores), 2).save_raw("json"))
    damage(document["learner"]["gradient_booster"]["model"]["trees"])
    Path("model.json").write_text(json.dumps(document))
    pageboost.refuses("predict model.json data.csv", phrase)
