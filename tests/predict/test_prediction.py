"""predict and info on models that XGBoost trained, and each kind of output."""

import csv
import io
import json
import re
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
import xgboost
from program import trees_of, write, write_table

COMMON = {"nthread": 1, "max_depth": 4}
CLASSES = {"objective": "multi:softprob", "num_class": 3}


def make_rows(rows=400, features=5):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, features)).astype(np.float32)
    x[:, 1] = random.integers(0, 12, rows)
    y = x[:, 0] * (x[:, 1] % 3) + np.sin(2 * x[:, 2]) + random.normal(size=rows) / 3
    x[random.random(x.shape) < 0.1] = np.nan
    return x, y


def train(parameters, x, y, rounds=5, **matrix_options):
    """Trains with XGBoost, and writes model.json and data.csv."""
    if "num_class" in parameters:
        y = np.digitize(y, [-1, 0.3])
    matrix = xgboost.DMatrix(x, y, enable_categorical=True, nthread=1, **matrix_options)
    booster = xgboost.train(COMMON | parameters, matrix, rounds)
    booster.save_model("model.json")
    if isinstance(x, pd.DataFrame):
        x.to_csv("data.csv", index=False)
    else:
        write_table("data.csv", x)
    return booster, matrix


def assert_close(ours, theirs, tolerance=1e-5):
    np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, rtol=tolerance, atol=tolerance)


def assert_same_outputs(pageboost, booster, matrix, options="", **range_of_rounds):
    def ours(output):
        return pageboost.predict(f"data.csv --output {output} {options}")

    def theirs(**kind):
        return booster.predict(matrix, **kind, **range_of_rounds)

    assert_close(ours("value"), theirs())
    assert_close(ours("margin"), theirs(output_margin=True))
    assert_close(ours("leaf"), theirs(pred_leaf=True), 0)
    assert_close(ours("shap"), theirs(pred_contribs=True), 1e-4)


def edit_model(change):
    model = json.loads(Path("model.json").read_text())
    change(model["learner"])
    write("model.json", json.dumps(model))


def heading(pageboost, options):
    return pageboost(f"predict model.json data.csv {options}").stdout.splitlines()[0]


KINDS = {
    "hist": {},
    "pruned": {"tree_method": "exact", "gamma": 8},
    "lossguide": {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40},
    "forest": {"num_parallel_tree": 3, "subsample": 0.7, **CLASSES},
    "softmax": CLASSES | {"objective": "multi:softmax"},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]},
    "dart": {"booster": "dart", "rate_drop": 0.5},
    "stumps": {"gamma": 1e9},
}


@pytest.mark.parametrize("kind", KINDS)
def test_models_that_xgboost_trained(pageboost, device, kind):
    booster, matrix = train(KINDS[kind], *make_rows())
    if kind == "pruned":
        assert re.search('"num_deleted":"[1-9]', Path("model.json").read_text())
    assert_same_outputs(pageboost, booster, matrix, f"--device {device}")


def test_categories_without_names(pageboost, device):
    x, y = make_rows()
    booster, _ = train({"max_cat_to_onehot": 1}, x, y, feature_types=list("qcqqq"))
    assert max(max(t["categories_sizes"]) for t in trees_of(booster.save_raw("json"))) > 1
    x[:20, 1] = np.arange(20) * 3
    write_table("data.csv", x)
    matrix = xgboost.DMatrix(x, feature_types=list("qcqqq"), enable_categorical=True)
    assert_same_outputs(pageboost, booster, matrix, f"--device {device}")


def test_the_bare_nan_of_xgboost_2_1(pageboost):
    x, y = make_rows()
    names = ["NaN", 'N"NaN\\', "c", "d", "e"]
    booster, matrix = train({}, x, y, 20, feature_types=list("qcqqq"), feature_names=names)
    text = Path("model.json").read_text().replace("1E-45", "NaN")
    first = re.search(r"[,\[]NaN", text).start() + 1
    # The file is read in chunks of 16 KiB, which may end inside a NaN.
    for letters in range(3):
        write("model.json", " " * (2**14 - first - letters) + text)
        assert_close(pageboost.predict("data.csv"), booster.predict(matrix))
    assert heading(pageboost, "--output shap").startswith('NaN,"N""NaN\\",c')

    for key, word in [("split_conditions", "NaN"), ("sum_hessian", "NaN"), ("parents", "Na")]:
        write("model.json", re.sub(rf'("{key}":\[[^]]*,)[^]]*', rf"\1{word}", text))
        pageboost.refuses("predict model.json data.csv", "model.json is not a model")


def test_quantiles_that_an_older_xgboost_learned_out_of_order(pageboost, device):
    booster, matrix = train(KINDS["quantiles"], *make_rows())
    alphas = {"quantile_alpha": "[0.9,0.1,0.5]"}
    edit_model(lambda learner: learner["objective"].update(quantile_loss_param=alphas))
    assert heading(pageboost, "") == "quantile_0.9,quantile_0.1,quantile_0.5"
    ours = pageboost.predict(f"data.csv --device {device}")
    assert_close(ours, booster.predict(matrix)[:, [2, 0, 1]])


def test_categories_with_names_in_any_order(pageboost, device):
    x, y = make_rows()
    codes = np.nan_to_num(x[:, 1], nan=-1).astype(int)
    names = ["z", "a,b", 'say "x"', "B", "10", "9", *"cdefgh"]
    frame = pd.DataFrame(
        {
            "x": x[:, 0],
            "text": pd.Categorical.from_codes(codes, names),
            "id": pd.Categorical.from_codes((x[:, 2] > 0) + 2 * (y > 1), [10**6, -3, 2**60 + 1, 0]),
        }
    )
    booster, matrix = train({}, frame, y)
    assert set(booster.get_score()) == {"x", "text", "id"}
    assert_same_outputs(pageboost, booster, matrix, f"--device {device}")


@pytest.mark.parametrize("spell", [str, str.upper, str.lower])
def test_a_frames_truth_values_are_numbers(pageboost, spell):
    x, y = make_rows()
    booster, matrix = train({}, pd.DataFrame({"_1": y > 0, "_2": x[:, 0] > 0}), y)
    write("data.csv", spell(Path("data.csv").read_text()))
    assert_close(pageboost.predict("data.csv"), booster.predict(matrix))


def test_a_model_that_uses_few_of_its_features(pageboost, device):
    x, y = make_rows()
    wide = np.zeros((len(x), 60), np.float32)
    wide[:, 3::13] = x
    assert_same_outputs(pageboost, *train(CLASSES, wide, y), f"--device {device}")


def test_a_range_of_rounds(pageboost, device):
    booster, matrix = train(KINDS["forest"], *make_rows())
    options = f"--device {device} --iteration-range"
    assert_same_outputs(pageboost, booster, matrix, f"{options} 0,2", iteration_range=(0, 2))
    assert_same_outputs(pageboost, booster[1:3], matrix, f"{options} 1,3")
    assert_same_outputs(pageboost, booster[4:], matrix, f"{options} 4,0")
    assert heading(pageboost, "--output leaf --iteration-range 1,3").startswith("tree_9,tree_10,")


def test_the_best_round_counts_as_it_does_in_python(pageboost):
    booster, matrix = train({}, *make_rows())
    booster.best_iteration = 1
    booster.save_model("model.json")
    assert_close(pageboost.predict("data.csv"), booster.predict(matrix))
    assert "--iteration-range 0,2" in pageboost("predict model.json data.csv").stderr

    booster.set_attr(scikit_learn='{"_estimator_type": "regressor"}')
    booster.save_model("model.json")
    assert_close(pageboost.predict("data.csv"), booster.predict(matrix, iteration_range=(0, 2)))
    assert_close(pageboost.predict("data.csv --iteration-range 0,0"), booster.predict(matrix))


def test_base_margins_replace_the_base_score(pageboost, device):
    x, y = make_rows()
    margins = np.random.default_rng(1).normal(size=(len(x), 3)).astype(np.float32)
    booster, matrix = train(CLASSES, x, y, base_margin=margins)
    write_table("data.csv", margins, x)
    options = f"data.csv --base-margin 0,1,2 --device {device}"
    assert_close(pageboost.predict(options), booster.predict(matrix))
    contributions = booster.predict(matrix, pred_contribs=True)
    assert_close(pageboost.predict(f"{options} --output shap"), contributions, 1e-4)
    job = "predict model.json data.csv --base-margin 0 --drop 1,2"
    pageboost.refuses(job, "1 base margins per row", "needs 3")


def test_labels_are_the_likeliest_classes(pageboost, device):
    x, y = make_rows()
    booster, matrix = train(CLASSES, x, y)
    options = f"data.csv --output label --device {device}"
    assert_close(pageboost.predict(options), booster.predict(matrix).argmax(axis=1), 0)
    booster, matrix = train({"objective": "binary:logistic"}, x, y > 0)
    assert_close(pageboost.predict(options), booster.predict(matrix) > 0.5, 0)


def test_text_stays_text_in_a_spreadsheet(pageboost):
    names = ["=A1", "-1", 'a,"b"', "line\nbreak", " @f()", "é;", "\t+f()", "\r-f()", "+x"]
    shown = ["'=A1", "-1", 'a,"b"', "line\nbreak", "' @f()", "é;", "'\t+f()", "'\n-f()", "+x"]
    y = np.arange(90) % len(names)
    matrix = xgboost.DMatrix(y[:, None], y, feature_names=["=f()"])
    booster = xgboost.train(COMMON | CLASSES | {"num_class": len(names)}, matrix, 3)
    booster.set_attr(pageboost_classes=",".join(name.replace(",", "%2C") for name in names))
    booster.save_model("model.json")
    write_table("data.csv", y, names="=f()")

    def table(output):
        text = pageboost(f"predict model.json data.csv --output {output}").stdout
        return list(csv.reader(io.StringIO(text)))

    assert table("label") == [["label"], *([shown[label]] for label in y)]
    assert (
        "40 labels were escaped" in pageboost("predict model.json data.csv --output label").stderr
    )
    assert table("value")[0] == [f"class_{name}".replace("\r", "\n") for name in names]
    assert table("shap")[0][:3] == ["class_=A1:=f()", "class_=A1:bias", "class_-1:=f()"]
    xgboost.train(COMMON, matrix, 1).save_model("model.json")
    assert table("shap")[0] == ["'=f()", "bias"]


def test_headings_name_quantiles_and_features(pageboost):
    train(KINDS["quantiles"], *make_rows(features=3))
    assert heading(pageboost, "") == "quantile_0.1,quantile_0.5,quantile_0.9"
    assert heading(pageboost, "--output margin") == "margin_0.1,margin_0.5,margin_0.9"
    assert heading(pageboost, "--output shap").startswith("quantile_0.1:f0,quantile_0.1:f1,")


@pytest.mark.parametrize(("options", "rho"), [("", 0.05), ("--tree-correlation -0.3", -0.3)])
def test_a_distribution_follows_pgbms_formula(pageboost, device, options, rho):
    booster, matrix = train({}, *make_rows(), rounds=20)
    random = np.random.default_rng(0)

    def add_variances(learner):
        learner["attributes"]["pageboost_tree_correlation"] = "0.05"
        for tree in learner["gradient_booster"]["model"]["trees"]:
            tree["loss_changes"] = random.exponential(0.01, len(tree["parents"])).tolist()

    edit_model(add_variances)
    variance = 0
    leaves = booster.predict(matrix, pred_leaf=True).astype(int).T
    for tree, leaf in zip(trees_of(Path("model.json").read_text()), leaves, strict=True):
        added = np.array(tree["loss_changes"])[leaf]
        variance = variance + added - 2 * rho * np.sqrt(variance * added)
    mean, deviation = booster.predict(matrix), np.sqrt(variance)
    quantiles = [mean + deviation * NormalDist().inv_cdf(q) for q in [1e-9, 0.5, 0.975]]

    options += " --output distribution --quantiles 1e-9,0.5,0.975"
    assert heading(pageboost, options) == "mean,std,quantile_1e-09,quantile_0.5,quantile_0.975"
    ours = pageboost.predict(f"data.csv {options} --device {device}")
    assert_close(ours, np.column_stack([mean, deviation, *quantiles]))


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ("--output label", ["reg:squarederror has none", "--output value"]),
        ("--output distribution", ["variance", "--uncertainty"]),
        ("--quantiles 0.5", ["--quantiles cannot take effect", "--output distribution"]),
        ("--tree-correlation 0", ["--tree-correlation cannot take effect"]),
        ("--iteration-range 3", ["two whole numbers"]),
        ("--iteration-range 0,1.5", ["two whole numbers"]),
        ("--iteration-range 0,6", ["model's 5 rounds"]),
        ("--iteration-range 2,2", ["FIRST below END"]),
        ("--iteration-range 5,0", ["model's 5 rounds"]),
        ("--output leaf --base-margin 0", ["cannot change a row's leaves"]),
    ],
)
def test_an_option_that_cannot_take_effect(pageboost, options, phrases):
    train({}, *make_rows(rows=50))
    pageboost.refuses(f"predict model.json data.csv {options}", *phrases, status=2)


@pytest.mark.parametrize(
    ("parameters", "targets", "phrases"),
    [
        ({"booster": "gblinear", "max_depth": None}, 1, ["gblinear", "booster=gbtree"]),
        ({"multi_strategy": "multi_output_tree", "num_parallel_tree": 2}, 2, ["vector leaves"]),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(pageboost, parameters, targets, phrases):
    x, y = make_rows(rows=50)
    train(parameters, x, np.column_stack([y] * targets))
    pageboost.refuses("predict model.json data.csv", *phrases)


def test_categories_that_xgboost_cut_apart_wrongly_are_refused(pageboost):
    frame = pd.DataFrame({"city": pd.Categorical(["a", "b", "c"] * 10)})
    train({}, frame, frame.city.cat.codes)
    # As XGBoost 3.2 saves them: the offsets count characters, and the bytes stop short.
    values = np.frombuffer("BernZürichÅre".encode(), np.int8)[:13].tolist()
    cats = {"enc": [{"offsets": [0, 4, 10, 13], "values": values}]}
    edit_model(lambda learner: learner["gradient_booster"]["model"].update(cats=cats))
    pageboost.refuses("predict model.json data.csv", "not ASCII", "train it again")


@pytest.mark.parametrize(
    ("array", "elements", "phrase"),
    [
        ("left_children", [1, 1, 5, -1, -1, -1, -1], "linked in order"),
        ("children", [1, 3, 3, -1, -1, -1, -1], "linked in order"),
        ("children", [1, 3, 4, -1, -1, -1, -1], "linked in order"),
        ("children", [1, 3, 6, -1, -1, -1, -1], "linked in order"),
        ("children", [3, 5, 1, -1, -1, -1, -1], "linked in order"),
        ("children", [3, 5, -1, -1, -1, -1, -1], "no row can reach"),
        ("split_indices", [1] * 7, "a feature that it does not have"),
        ("sum_hessian", [1.0], "differ in length"),
        ("split_type", [0] * 7, "differ in length"),
        ("categories", [2, 1, 0, 0], "do not match"),
        ("categories", [0], "do not match"),
        ("categories", [0, 70000, 0, 0], "above 65535"),
        ("categories_nodes", [0, 1, 7], "do not match"),
        ("categories_nodes", [0, 1, 3], "do not match"),
        ("categories_segments", [0, 0, 0], "do not match"),
        ("categories_sizes", [2, 2, 0], "do not match"),
    ],
)
def test_a_damaged_tree(pageboost, array, elements, phrase):
    x = np.arange(40.0)[:, None] % 4
    train({"max_depth": 2, "max_cat_to_onehot": 1}, x, 9 * x, rounds=1, feature_types=["c"])

    def damage(learner):
        tree = learner["gradient_booster"]["model"]["trees"][0]
        assert tree["categories_nodes"] == [0, 1, 2]
        tree.update(
            categories=[0, 1, 2, 0], categories_segments=[0, 2, 3], categories_sizes=[2, 1, 1]
        )
        if array == "children":
            tree["left_children"] = elements
            tree["right_children"] = [left + (left > 0) for left in elements]
        else:
            tree[array] = elements

    edit_model(damage)
    pageboost.refuses("predict model.json data.csv", "model.json is not a model", phrase)


@pytest.mark.parametrize("kind", ["pruned", "forest"])
def test_info_has_xgboosts_importances(pageboost, kind):
    x, y = make_rows()
    x[:, 4] = 0
    booster, _ = train(KINDS[kind], x, y, feature_names=list("abcde"))
    summary, table = pageboost("info model.json").stdout.split("\n\n")
    facts = dict(line.split(maxsplit=1) for line in summary.splitlines())
    wanted = {"objective": "reg:squarederror", "features": "5", "rounds": "5", "trees": "5"}
    if kind == "forest":
        wanted |= {"objective": "multi:softprob", "classes": "3", "trees": "45, 3 side by side"}
    assert facts.items() >= wanted.items()
    ours = pd.read_csv(io.StringIO(table), sep=r"\s+", index_col="name")
    assert ours.total_gain.is_monotonic_decreasing
    for kind_of_score in ["weight", "gain", "cover", "total_gain", "total_cover"]:
        theirs = booster.get_score(importance_type=kind_of_score)
        assert ours[kind_of_score].to_dict() == pytest.approx(theirs, rel=1e-5)


def test_info_prints_a_tree(pageboost):
    frame = pd.DataFrame({"side": pd.Categorical(["east", 'we"st'] * 8), "age": [1, 1, 5, 5] * 4})
    y = np.where(frame.side == "east", 0, 4 + frame.age)
    train({"lambda": 0, "eta": 1, "base_score": 0}, frame, y, rounds=1)
    assert trees_of(Path("model.json").read_text())[0]["default_left"][:2] == [1, 0]
    assert pageboost("info model.json --tree 0").stdout == (
        "tree 0, round 0\n"
        '[0] side not in {"east"}  missing=yes gain=196 cover=16\n'
        "  yes [1] age < 5  missing=no gain=32 cover=8\n"
        "    yes [3] leaf 5  cover=4\n"
        "    no [4] leaf 9  cover=4\n"
        "  no [2] leaf -0  cover=8\n"
    )
    pageboost.refuses("info model.json --tree 1", "no tree 1", "below the model's 1", status=2)
    pageboost.refuses("info model.json --tree=-1", "a whole number", status=2)
    pageboost.refuses("info data.csv --tree 0", "--tree needs a model", status=2)


IDS = ["007", "18446744073709551615", "-5", "1.50", 'a "b", c', "two\nlines", "Zoë 東京", "NA", ""]


@pytest.fixture
def identified(pageboost):
    """Trains a model on the columns a and b, and writes ids.csv."""
    x, y = make_rows(features=3)
    write_table("data.csv", x[:, :2], y > 0, names="a,b,y")
    pageboost.train("data.csv --label y --objective binary:logistic --rounds 2")
    rows = [["b", "key", "a"], *([n, id, n - 4] for n, id in enumerate([*IDS, "=A1"]))]
    with open("ids.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.mark.usefixtures("identified")
@pytest.mark.parametrize(("column", "output"), [("key", "value"), (1, "shap"), ("key", "label")])
def test_ids_lead_the_rows_as_they_were_written(pageboost, column, output):
    job = f"predict model.json ids.csv --output {output}"
    plain = list(csv.reader(io.StringIO(pageboost(job).stdout)))
    rows = list(csv.reader(io.StringIO(pageboost(f"{job} --id {column}").stdout)))
    assert [row[0] for row in rows] == ["key", *IDS, "'=A1"]
    assert [row[1:] for row in rows] == plain


HARMLESS = [
    "-x7Gq_2",
    "+1 (555) 010-0199",
    "@handle",
    "=",
    "-",
    "=1+1",
    "-1.e5",
    "-abcd12",
    "f(A1)",
]
ACTIVE = [
    '=HYPERLINK("x")',
    "@SUM (1)",
    "-2+3+LOG10(1)",
    "+СУММ(1)",
    "=cmd|' /c x'!a",
    "-1+dde|x",
    "=Sheet!name",
    "=[book]name",
    "='file'#name",
    "+b2",
    "-1*$XFD$1048576",
    "=A:A",
    "\n=f()",
]


@pytest.mark.usefixtures("identified")
def test_only_ids_that_could_call_something_are_escaped(pageboost):
    def predict(ids):
        with open("ids.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["a", "b", "key"], *([1, 2, id] for id in ids)])
        done = pageboost("predict model.json ids.csv --id key")
        return [row[0] for row in csv.reader(io.StringIO(done.stdout))][1:], done.stderr

    ids, log = predict(HARMLESS)
    assert ids == HARMLESS
    assert "warning" not in log
    ids, log = predict(HARMLESS + ACTIVE)
    assert ids == HARMLESS + [f"'{id}" for id in ACTIVE]
    assert f"warning: {len(ACTIVE)} ids were escaped" in log


@pytest.mark.usefixtures("identified")
def test_ids_stay_with_their_rows_across_batches_and_files(pageboost):
    count = 70_000
    write("many.csv", "key,a,b\n" + "".join(f"{n},{n % 7 - 3},{n % 12}\n" for n in range(count)))
    rows = pageboost.predict("many.csv many.csv --id key --host-memory 8M")
    np.testing.assert_array_equal(rows[:, 0], np.tile(np.arange(count), 2))
    np.testing.assert_array_equal(rows[:count, 1], pageboost.predict("many.csv"))


@pytest.mark.usefixtures("identified")
def test_an_id_that_cannot_be_copied_is_refused(pageboost):
    pageboost("pack data.csv --label y -o data.pgb")
    write("data.svm", "0 0:1 1:2\n")
    for source in ["data.pgb", "data.svm"]:
        pageboost.refuses(f"predict model.json {source} --id 0", "--id cannot take", status=2)
    assert "no column 'name'" in pageboost("predict model.json ids.csv --id name", None).stderr
