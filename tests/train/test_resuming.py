"""Which changes `--resume` accepts as the same run, and which it refuses."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from program import fixture_made_once, trees_of, write_table

JOB = "--label y --weight w --base-margin m --max-depth 2"
RESUME = "--checkpoint run.pgc --resume"


def write_rows(path, rows=300, names="a,b,w,m,y", changed=None):
    table = np.random.default_rng(0).integers(1, 40, (rows, 5))
    if changed:
        table[rows // 2, names.split(",").index(changed)] += 1
    write_table(path, table, names=names)


@fixture_made_once
def begun(pageboost):
    write_rows("data.csv")
    pageboost.train(f"data.csv {JOB} --rounds 3 --checkpoint run.pgc")


@pytest.mark.usefixtures("begun")
@pytest.mark.parametrize(
    ("table", "options", "phrase"),
    [
        ({"rows": 301}, "", "its number of rows is 300, and this run's is 301"),
        ({}, "--drop b", "its number of features is 2, and this run's is 1"),
        ({"names": "a,c,w,m,y"}, "", "the features have other names"),
        ({"changed": "a"}, "", "the features have other values"),
        ({"changed": "y"}, "", "other labels"),
        ({"changed": "w"}, "", "other weights"),
        ({"changed": "m"}, "", "other base margins"),
        ({}, "--categorical a", "other values, categories or cuts"),
        ({}, "--max-bin 100", "its --max-bin is 256, and this run's is 100"),
        ({}, "--valid data.csv", "its number of validation sets is 0, and this run's is 1"),
        ({}, "--xgb-model model.json", "only one of the two has an --xgb-model"),
        ({}, "--missing XX", "it read its data with another --missing"),
    ],
)
def test_other_data_is_refused_by_its_difference(pageboost, table, options, phrase):
    write_rows("other.csv", **table)
    pageboost.refuses(f"train other.csv {JOB} {options} {RESUME} -o out", "run.pgc", phrase)


@pytest.mark.usefixtures("begun")
@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--eta 0.1", "its --eta is 0.3, and this run's is 0.1"),
        ("--seed 1", "its --seed is 0, and this run's is 1"),
        ("--subsample 0.5", "its --subsample is 1, and this run's is 0.5"),
        ("--objective count:poisson", "its --objective is"),
        ("--monotone-constraints a:1", "its --monotone-constraints is unset"),
        ("--rounds 2", "has 3 rounds already"),
    ],
)
def test_other_parameters_are_refused_by_name(pageboost, options, phrase):
    pageboost.refuses(
        f"train data.csv {JOB} {options} {RESUME} -o out", "run.pgc", phrase, status=2
    )


@pytest.mark.usefixtures("begun")
def test_the_same_run_may_be_spelled_and_packed_otherwise(pageboost):
    wanted = pageboost.train(f"data.csv {JOB} --rounds 5")
    pageboost("pack data.csv --label y --weight w --base-margin m --page-size 4K -o moved.pgb")
    same = "moved.pgb --max_depth=2 --learning-rate 3e-1 --threads 1 --rounds 5"
    assert pageboost.report(f"{same} {RESUME}")["resumed_rounds"] == 3
    assert Path("model.json").read_bytes() == wanted
    assert pageboost.report(f"{same} {RESUME}")["resumed_rounds"] == 5
    assert Path("model.json").read_bytes() == wanted


def test_a_validation_set_is_part_of_the_run(pageboost):
    write_rows("data.csv")
    write_rows("other.csv", changed="y")
    pageboost.train(f"data.csv {JOB} --valid data.csv --rounds 2 {RESUME}")
    command = f"train data.csv {JOB} --valid other.csv {RESUME} -o out"
    pageboost.refuses(command, "a validation set has other rows")


def test_a_run_that_replaces_the_model_it_continues_can_be_resumed(pageboost):
    write_rows("data.csv")
    wanted = pageboost.train(f"data.csv {JOB} --rounds 7")
    pageboost.train(f"data.csv {JOB} --rounds 2")
    job = f"data.csv {JOB} --xgb-model model.json {RESUME}"
    assert len(trees_of(pageboost.train(f"{job} --rounds 3"))) == 5
    assert pageboost.train(f"{job} --rounds 5") == wanted


def with_other(field):
    def change(pageboost):
        model = json.loads(Path("first.json").read_bytes())["learner"]
        if field == "base score":
            model["learner_model_param"]["base_score"] = "9"
        else:
            model["gradient_booster"]["model"]["trees"][1]["split_conditions"][0] += 1
        Path("model.json").write_text(json.dumps({"learner": model}))

    return change


def trained(options):
    return lambda pageboost: pageboost.train(f"data.csv {JOB} {options}")


OTHER_MODELS = {
    "shorter": trained("--rounds 1"),
    "with other trees after": trained("--xgb-model first.json --rounds 1 --eta 0.01"),
    "longer than the run": trained("--rounds 9"),
    "base score": with_other("base score"),
    "threshold": with_other("threshold"),
}


@pytest.mark.parametrize("other", OTHER_MODELS)
def test_another_model_to_continue_is_refused_and_spared(pageboost, other):
    write_rows("data.csv")
    Path("first.json").write_bytes(pageboost.train(f"data.csv {JOB} --rounds 2"))
    pageboost.train(f"data.csv {JOB} --xgb-model first.json --rounds 3 {RESUME}")
    OTHER_MODELS[other](pageboost)
    command = f"train data.csv {JOB} --xgb-model model.json {RESUME} -o model.json"
    pageboost.refuses(command, "it continues another --xgb-model")


@pytest.mark.parametrize(
    "parameters", [{"tree_method": "exact", "gamma": 300}, {"max_cat_to_onehot": 1}], ids=str
)
def test_a_run_that_continues_xgboosts_model_can_be_resumed(pageboost, parameters):
    table = np.random.default_rng(0).integers(0, 40, (300, 3))
    write_table("data.csv", table, names="a,b,y")
    frame = pd.DataFrame(table[:, :2], columns=["a", "b"])
    job = "data.csv --label y --xgb-model model.json"
    if "max_cat_to_onehot" in parameters:
        frame["a"] = frame["a"].astype("category")
        job += " --categorical a"
    matrix = xgboost.DMatrix(frame, table[:, 2], enable_categorical=True)
    xgboost.train(parameters, matrix, 3).save_model("model.json")
    pageboost(f"train {job} --rounds 3 -o wanted.json")
    pageboost(f"train {job} --rounds 1 {RESUME} -o out")
    pageboost.train(f"{job} --rounds 2 {RESUME}")
    assert pageboost.train(f"{job} --rounds 3 {RESUME}") == Path("wanted.json").read_bytes()


def test_only_a_finished_checkpoint_is_replaced_unasked(pageboost):
    write_rows("data.csv")
    job = f"data.csv {JOB} --checkpoint run.pgc"
    pageboost.train(f"{job} --rounds 2 --eta 1")
    process = pageboost.start(f"train {job} --rounds 1000000 -o out")
    assert any(line.startswith("round 1/") for line in process.stderr)
    process.terminate()
    pageboost.finish(process, status=None)
    told = pageboost.refuses(f"train {job} -o out", "has not finished", "--resume", status=2)
    pageboost.train(f"{job} --resume --rounds {re.search(r'holds (.+?) rounds', told)[1]}")
    pageboost.train(f"{job} --rounds 1")


@pytest.mark.usefixtures("begun")
@pytest.mark.parametrize(
    ("options", "phrase", "status"),
    [
        ("--resume", "--checkpoint", 2),
        ("--checkpoint ./out", "overwrite out", 2),
        ("--checkpoint data.csv", "overwrite data.csv", 2),
        ("--checkpoint /dev/null", "no regular file", 2),
        ("--checkpoint model.json", "model.json is not a checkpoint", 1),
        ("--checkpoint absent/run.pgc", "create absent/run.pgc", 1),
    ],
)
def test_a_checkpoint_needs_a_place_of_its_own(pageboost, options, phrase, status):
    pageboost.refuses(f"train data.csv {JOB} {options} -o out", phrase, status=status)
