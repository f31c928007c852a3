"""A model that is continued on new rows keeps its margins, whatever those rows hold."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from program import fixture_made_once, trees_of

JOB = "--label y --max-depth 4"


def sales(path, seed, shops, seasons, rows=1500, gaps=0.0):
    """Every shop and season has its own level. A share `gaps` of the shops are missing."""
    random = np.random.default_rng(seed)
    shop = random.choice(shops, rows).astype(object)
    shop[random.random(rows) < gaps] = None
    frame = pd.DataFrame({"shop": shop, "season": random.uniform(*seasons, rows).round(3)})
    level = [-30 if name is None else 3 * (ord(name[0]) - ord("a")) for name in shop]
    frame["y"] = level + 5 * frame["season"] + random.normal(0, 0.1, rows)
    frame.to_csv(path, index=False)
    return frame["y"].to_numpy()


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@fixture_made_once
def first(pageboost):
    """Missing shops go right at some splits, and so must the shops that come later."""
    sales("old.csv", 0, ["b", "d", "f", "h"], (0, 4), gaps=0.2)
    pageboost(f"train old.csv {JOB} --rounds 15 -o first.json")
    splits = [
        left for tree in trees_of(Path("first.json").read_text())
        for left, kind in zip(tree["default_left"], tree["split_type"], strict=True) if kind
    ]  # fmt: skip
    assert set(splits) == {0, 1}


@pytest.mark.usefixtures("first")
@pytest.mark.parametrize("data", ["new.csv", "new.pgb"])
@pytest.mark.parametrize("options", ["", "--subsample 0.5", "--max-cat-to-onehot 2"])
def test_new_rows_keep_the_old_margins_and_are_learned(pageboost, device, data, options):
    shops = ["a", "d", "e", "z"]
    sales("new.csv", 1, shops, (3.5, 6))
    truth = sales("test.csv", 2, shops, (3.5, 6))
    sales("any.csv", 3, [*shops, "b", "h", "q"], (-1, 7), gaps=0.1)
    pageboost("pack new.csv --label y --like first.json -o new.pgb")
    job = f"{data} {JOB} {options} --xgb-model first.json --device {device}"
    report = pageboost.report(f"{job} --rounds 25 --valid test.csv --valid any.csv")

    before = pageboost("predict first.json any.csv").stdout
    assert pageboost("predict model.json any.csv --iteration-range 0,15").stdout == before
    scores = report["rounds"][-1]["metrics"]
    assert rmse(pageboost.predict("test.csv"), truth) < 0.6
    for name, path in [("valid-rmse", "test.csv"), ("valid2-rmse", "any.csv")]:
        measured = rmse(pageboost.predict(path), pd.read_csv(path)["y"])
        assert scores[name] == pytest.approx(measured, rel=1e-5)


@pytest.mark.usefixtures("first")
def test_a_page_file_whose_bins_cut_the_old_splits_is_refused(pageboost):
    sales("new.csv", 1, ["b"], (3.5, 6))
    pageboost("pack new.csv --label y -o new.pgb")
    command = "train new.pgb --xgb-model first.json -o model.json"
    pageboost.refuses(command, "inside bins", "--like the model")


def test_a_page_files_own_categories_are_matched_by_their_texts(pageboost):
    Path("old.csv").write_text("shop,y\n" + "b,1\nd,2\nf,3\n" * 50)
    Path("new.csv").write_text("shop,y\n" + "a,7\nf,9\n" * 50)
    pageboost("train old.csv --label y --eta 1 --lambda 0 --rounds 1 -o first.json")
    pageboost("pack new.csv --label y -o new.pgb")
    packed = pageboost.train("new.pgb --xgb-model first.json --eta 1 --lambda 0 --rounds 1")
    assert pageboost.predict("new.pgb")[:2] == pytest.approx([7, 9])
    job = "new.csv --label y --xgb-model first.json --eta 1 --lambda 0 --rounds 1"
    assert trees_of(pageboost.train(job)) == trees_of(packed)


@pytest.mark.parametrize(("max_bin", "fits"), [(256, True), (4, False)])
def test_old_thresholds_displace_cuts_before_they_add_bins(pageboost, max_bin, fits):
    sales("old.csv", 0, ["a"], (0, 4))
    sales("new.csv", 1, ["a"], (0, 4))
    pageboost(f"train old.csv {JOB} --rounds 10 -o first.json")
    pageboost(f"pack new.csv --label y --like first.json --max-bin {max_bin} -o new.pgb")
    found = int(re.search(r"at most (\d+) bins", pageboost("info new.pgb").stdout)[1])
    assert (found == max_bin) == fits
    assert pageboost("predict first.json new.pgb").stdout == (
        pageboost("predict first.json new.csv").stdout
    )


def grades(path, names, which):
    x = np.repeat(which, 100)
    pd.DataFrame({"x": x, "y": np.array(names)[x]}).to_csv(path, index=False)


@pytest.mark.parametrize(
    ("names", "old", "options"),
    [
        ([0, 1, 2, 3], [0, 1, 2], ""),
        ([0, 1, 2, 7], [0, 1, 2], ""),
        ([-5, 9, 10, 11], [0, 2, 3], ""),
        (["ant", "bee", "cat", "dog"], [1, 2, 3], ""),
        ([9, 30000001, 30000002, 100000000], [0, 2, 3], "--categorical y"),
    ],
)
def test_classes_are_matched_by_value_and_may_grow(pageboost, names, old, options):
    grades("old.csv", names, old)
    grades("new.csv", names, sorted({0, 1, 2, 3} - {old[0]}))
    grades("all.csv", names, [0, 1, 2, 3])
    job = f"--label y --objective multi:softprob --num-parallel-tree 2 {options}"
    pageboost(f"train old.csv {job} --rounds 3 -o first.json")
    before = pageboost("predict first.json all.csv --output margin").stdout.splitlines()[1:]
    pageboost.train(f"new.csv {job} --xgb-model first.json --rounds 10")
    after = pageboost.predict("all.csv --output margin --iteration-range 0,3")
    assert np.array_equal(after[:, old], np.loadtxt(before, delimiter=",", dtype=np.float32))
    predicted = pageboost("predict model.json new.csv --output label").stdout.split()[1:]
    assert predicted == list(pd.read_csv("new.csv", dtype=str)["y"])


def test_a_binary_model_cannot_gain_a_class(pageboost):
    grades("old.csv", ["no", "yes"], [0, 1])
    grades("new.csv", ["no", "maybe"], [0, 1])
    pageboost("train old.csv --label y --objective binary:logistic -o first.json")
    pageboost.refuses("train new.csv --label y --xgb-model first.json -o out", "maybe", "2 classes")


@pytest.mark.usefixtures("first")
def test_a_run_on_new_rows_resumes_to_the_same_bytes(pageboost):
    sales("new.csv", 1, ["a", "d"], (0, 6))
    job = f"new.csv {JOB} --xgb-model first.json --valid old.csv"
    whole = pageboost.train(f"{job} --rounds 8")
    pageboost.train(f"{job} --rounds 4 --checkpoint run.pgc")
    assert pageboost.train(f"{job} --rounds 8 --checkpoint run.pgc --resume") == whole
    assert len(json.loads(whole)["learner"]["gradient_booster"]["model"]["trees"]) == 23


def test_a_word_cannot_join_categories_that_are_numbers(pageboost):
    Path("old.csv").write_text("zip,y\n" + "02134,1\n00501,2\n" * 5)
    Path("new.csv").write_text("zip,y\n" + "02134,1\nA4110,3\n" * 5)
    pageboost("train old.csv --label y --categorical zip -o first.json")
    pageboost.refuses("train new.csv --label y --xgb-model first.json -o out", "'A4110'", "numbers")


def test_the_new_model_reads_dates_as_its_last_rows_were_read(pageboost):
    Path("old.csv").write_text("day,y\n" + "01/02/2024,1\n01/03/2024,2\n" * 5)
    Path("new.csv").write_text("day,y\n" + "02/01/2024,5\n03/01/2024,7\n" * 5)
    pageboost("train old.csv --label y --date-format %d/%m/%Y -o first.json")
    pageboost.train("new.csv --label y --date-format %m/%d/%Y --xgb-model first.json")
    assert pageboost.predict("new.csv")[:2] == pytest.approx([5, 7], abs=0.01)
