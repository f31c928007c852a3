"""A page file serves with only some of its features: after --drop, or under column sampling."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_reader import PageFile
from program import fixture_made_once

JOB = "--rounds 4 --max-depth 4"


def write_rows(path, seed, rows=3000, header=True):
    """Writes a table with bit fields, a wide category and sparse features. `leak` is the label."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": random.integers(0, 100, rows),
            "leak": 0.0,
            "shop": [f"s{number}" for number in random.integers(0, 300, rows) + 20 * seed],
            "day": np.arange(rows) // 50,
        }
        | {
            f"rare{i}": np.where(random.random(rows) < 0.02, random.integers(0, 99, rows), np.nan)
            for i in range(30)
        }
    )
    table["y"] = table["leak"] = (table["size"] + table["day"]) // 9 + 20 * table["rare3"].notna()
    table.to_csv(path, index=False, header=header)


@fixture_made_once
def tables(pageboost):
    write_rows("a.csv", 0)
    write_rows("b.csv", 1)
    pageboost("pack a.csv --label y --page-size 16K -o a.pgb")
    pageboost("pack b.csv --like a.pgb --page-size 16K -o b.pgb")
    features = PageFile("a.pgb").features
    assert (features["shop"].width, features["rare3"].width) == (9, 0)


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize("drop", ["leak", "1", "leak,shop,rare0", "rare1,leak,size,leak"])
@pytest.mark.parametrize("job", ["", "--subsample 0.3", "--colsample-bytree 0.4"])
def test_dropping_from_a_page_file_is_like_dropping_from_its_table(pageboost, device, drop, job):
    once = ",".join(dict.fromkeys(drop.split(",")))
    options = f"{JOB} {job} --device {device}"
    wanted = pageboost.report(f"a.csv --label y --drop {once} --valid b.csv {options}")
    model = Path("model.json").read_bytes()
    got = pageboost.report(f"a.pgb --drop {drop} --valid b.pgb {options}")
    assert Path("model.json").read_bytes() == model
    assert got["rounds"][-1]["metrics"] == wanted["rounds"][-1]["metrics"]
    assert np.array_equal(pageboost.predict("b.pgb"), pageboost.predict("b.csv"))


@pytest.mark.usefixtures("tables")
def test_dropping_from_shards(pageboost):
    pageboost("pack a.csv --label y --drop leak,rare0 -o a2.pgb")
    pageboost("pack b.csv --like a2.pgb --drop leak,rare0 -o b2.pgb")
    wanted = pageboost.train(f"a2.pgb b2.pgb {JOB}")
    assert pageboost.train(f"a.pgb b.pgb --drop leak,rare0 {JOB}") == wanted


def test_dropping_by_position_from_a_table_without_names(pageboost):
    write_rows("a.csv", 0, header=False)
    pageboost("pack a.csv --label 34 --header no -o a.pgb")
    wanted = pageboost.train(f"a.csv --label 34 --header no --drop 1 {JOB}")
    assert pageboost.train(f"a.pgb --drop 1 {JOB}") == wanted
    assert np.array_equal(pageboost.predict("a.pgb"), pageboost.predict("a.csv --header no"))


@pytest.mark.usefixtures("tables")
def test_a_run_resumes_and_continues_only_with_its_own_drops(pageboost):
    wanted = pageboost.train("a.pgb --drop leak --rounds 4")
    Path("first.json").write_bytes(pageboost.train("a.pgb --drop leak --rounds 2 --checkpoint run"))
    pageboost.refuses("train a.pgb --drop day --rounds 4 --checkpoint run --resume -o out", "run")
    assert pageboost.train("a.pgb --drop leak --rounds 4 --checkpoint run --resume") == wanted
    pageboost.refuses("train a.pgb --xgb-model first.json -o out", "--drop")
    assert pageboost.train("a.pgb --drop leak --rounds 2 --xgb-model first.json") == wanted


@pytest.mark.usefixtures("tables")
def test_what_cannot_be_dropped_is_refused(pageboost):
    for name in ["nothing", "y", "34", "99"]:
        pageboost.refuses(
            f"train a.pgb --drop {name} -o out", f"'{name}'", "not a feature of a.pgb", status=2
        )
    pageboost.refuses("train a.pgb --id leak -o out", "--id names a feature", "--drop", status=2)
    everything = ",".join(PageFile("a.pgb").features)
    pageboost.refuses(f"train a.pgb --drop {everything} -o out", "every feature", status=2)
    Path("rows.svm").write_text("1 1:2 2:3\n0 1:1\n")
    pageboost("pack rows.svm -o rows.pgb")
    pageboost.refuses("train rows.pgb --drop 1 -o out", "LIBSVM", status=2)


@pytest.mark.usefixtures("tables")
def test_a_page_file_that_lacks_a_feature_of_the_model_is_refused(pageboost):
    pageboost.train("a.pgb --drop rare0,rare1 --rounds 1")
    pageboost("pack a.csv --label y --drop size -o other.pgb")
    pageboost.refuses("predict model.json other.pgb", "other features")


@pytest.mark.unsanitized
@pytest.mark.parametrize("option", ["--colsample-bytree 0.1", "--drop"])
def test_a_pass_reads_only_the_columns_in_use(pageboost, device, option):
    pageboost("synth --rows 200000 --features 240 --page-size 6M -o data.pgb")
    if option == "--drop":
        option += " " + ",".join(f"f{i}" for i in range(240) if i % 10)
    job = f"data.pgb {option} --rounds 3 --max-depth 4 --device {device}"
    wanted = pageboost.train(job)
    # Most pages do not fit these budgets.
    budgets = "--host-memory 10M --gpu-memory 5M" if device == "cuda" else "--host-memory 14M"
    report = pageboost.report(f"{job} {budgets}")
    assert Path("model.json").read_bytes() == wanted
    share = report["disk_bytes"] / report["passes"] / Path("data.pgb").stat().st_size
    assert 0.02 < share < 0.2
