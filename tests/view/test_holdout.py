"""Holdouts, kept labels, cv and eval from the shell. python/test_splits.py has every split."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from program import trees_of, write


@pytest.fixture
def table(pageboost):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 20, (900, 3)), columns=["a", "b", "day"])
    table["shop"] = random.choice(list("pqrstu"), 900)
    table["y"] = table.a - 2 * table.b + random.normal(size=900).round(2)
    table["z"] = (table.a * table.b / 8).where(random.random(900) > 0.1)
    table["key"] = np.arange(900) + 10**17
    table.to_csv("all.csv", index=False)
    pageboost("pack all.csv --label y --drop z,key --keep day,shop,z,key --page-size 4K -o all.pgb")
    return table


def csv_of(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize("job", ["", "--subsample 0.5 --trees-per-pass 2 --eval-metric mae,rmse"])
def test_a_split_by_time_with_another_label_is_that_of_two_files(pageboost, table, job, device):
    known = table[table.z.notna()].drop(columns=["y", "key", "shop"])
    known[known.day < 15].to_csv("early.csv", index=False)
    known[known.day >= 15].to_csv("late.csv", index=False)
    job += f" --rounds 5 --label z --device {device}"
    expected = pageboost(f"train early.csv --valid late.csv --drop day {job} -o apart.json").stderr
    split = "--skip-unlabelled --holdout-from day=15"
    log = pageboost(f"train all.pgb {split} --drop day,shop {job} -o model.json").stderr
    assert trees_of(Path("model.json").read_text()) == trees_of(Path("apart.json").read_text())
    scores = re.findall(r"holdout-\w+ (\S+)", log)
    assert scores == re.findall(r"valid-\w+ (\S+)", expected) != []
    for data in f"all.pgb {split}", f"all.csv {split}", "late.csv":
        result = csv_of(pageboost(f"eval model.json {data} --device {device}"))
        assert result.columns.tolist() == ["metric", "value"]
        assert dict(result.values) == {"rmse": pytest.approx(float(scores[-1]), rel=1e-5)}


def test_eval_finds_the_weights_and_queries_of_training(pageboost, table):
    table = table.assign(y=table.a // 7, query=table.index // 9, w=table.index // 9 % 3 + 1)
    table.drop(columns="z").to_csv("ranks.csv", index=False)
    job = "--label y --group query --weight w --drop key --objective rank:ndcg --max-depth 1"
    log = pageboost(f"train ranks.csv --valid ranks.csv {job} --rounds 1 -o model.json").stderr
    pageboost("eval model.json ranks.csv -o scores.csv")
    ((name, value),) = pd.read_csv("scores.csv").values
    assert value < 1
    assert f"valid-{name} {value:.6g}" in log


def test_eval_refuses_a_class_or_a_label_that_the_model_lacks(pageboost, table):
    table[table.shop != "u"].to_csv("five.csv", index=False)
    pageboost.train("five.csv --label shop --objective multi:softprob --drop key --rounds 1")
    pageboost.refuses("eval model.json all.csv", "none of the model's 5 classes")
    table.drop(columns="shop").to_csv("unlabelled.csv", index=False)
    pageboost.refuses("eval model.json unlabelled.csv", "no column 'shop'")


@pytest.mark.parametrize("data", ["all.pgb", "all.csv --label y --drop z"])
def test_cv_writes_scores_and_predictions_that_agree(pageboost, table, data, device):
    job = f"--folds 6 --holdout-by shop --rounds 3 --eval-metric mae,rmse --device {device}"
    scores = csv_of(pageboost(f"cv {data} {job} --id key --predictions out.parquet"))
    assert scores.columns.tolist() == [
        *("round", "test-mae-mean", "test-mae-std", "test-rmse-mean", "test-rmse-std")
    ]
    assert scores["round"].tolist() == [1, 2, 3]
    joined = pd.read_parquet("out.parquet").merge(table, on="key", validate="1:1")
    errors = (joined.prediction - joined.y).abs().groupby(joined.shop).mean()
    assert len(joined) == len(table)
    assert scores["test-mae-mean"][2] == pytest.approx(errors.mean(), rel=1e-5)
    assert scores["test-mae-std"][2] == pytest.approx(errors.std(ddof=0), rel=1e-4)


@pytest.mark.parametrize("job", ["--eta 0.6", "--subsample 0.5 --colsample-bytree 0.7 --eta 0.6"])
def test_cv_gives_one_answer_however_many_folds_fit_at_once(pageboost, table, job):
    job = f"cv all.pgb --max-depth 3 --rounds 90 --early-stopping-rounds 2 {job}"
    expected = pageboost(job)
    assert "5 at a time" in expected.stderr
    best = len(csv_of(expected))
    assert best < 80
    assert f"round {best} of {best + 2} was the best\n" in expected.stderr
    short = pageboost(job.replace("--rounds 90", f"--rounds {best + 1}")).stderr
    assert f"round {best} was the best, but the rounds ran out" in short
    message = pageboost.refuses(f"{job} --host-memory 1K", "too small for a fold")
    least = re.search(r"works is --host-memory (\S+)", message)[1]
    result = pageboost(f"{job} --host-memory {least}")
    assert "1 at a time" in result.stderr
    assert result.stdout == expected.stdout


@pytest.mark.unsanitized
@pytest.mark.parametrize("job", ["--rounds 4", "--rounds 12 --subsample 0.02 --trees-per-pass 3"])
def test_five_folds_read_at_most_twice_the_bytes_of_one_run(pageboost, job):
    pageboost("synth --rows 200000 --features 200 --page-size 256K -o data.pgb")
    job = f"data.pgb {job} --max-depth 2 --host-memory 32M --threads 2"
    alone = pageboost.report(f"{job} --holdout 0.2")["disk_bytes"]
    log = pageboost(f"cv {job}").stderr
    assert "5 at a time" in log
    assert 30 << 20 < float(re.search(r"the folds read (\S+)M", log)[1]) * (1 << 20) <= 2 * alone


def test_a_run_with_a_holdout_resumes_only_with_the_same_rows(pageboost, table):
    job = "all.pgb --label z --skip-unlabelled --holdout 0.2 --holdout-by shop --subsample 0.5"
    expected = pageboost.train(f"{job} --rounds 6 --trees-per-pass 2")
    job += " --trees-per-pass 2 --checkpoint run.pgc --resume"
    pageboost.train(f"{job} --rounds 4")
    assert pageboost.train(f"{job} --rounds 6") == expected
    other = job.replace("--holdout 0.2", "--holdout 0.3")
    pageboost.refuses(f"train {other} -o other.json", "another run", status=2)


def test_a_sweep_can_compare_on_a_holdout(pageboost, table):
    pageboost("sweep all.pgb --holdout-from day=15 --subsample 0.5 --rounds 2 --device cpu -o out")
    assert "on the held-out rows" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["0,5", "2,25"], "", [0.5, 2.25]),
        (["1,500", "2,250"], "--decimal comma", [1.5, 2.25]),
        (["True", "False"], "", [1, 0]),
        (["1970-01-03", "1970-01-05 12:00"], "", [2, 4.5]),
    ],
)
def test_a_kept_label_is_read_as_its_table_would_be(pageboost, cells, options, expected):
    write("in.csv", "x;y;z\n" + "".join(f"{i % 2};0;{cells[i % 2]}\n" for i in range(10)))
    pageboost("pack in.csv --label y --drop z --keep z -o in.pgb")
    pageboost.train(f"in.pgb --label z {options} --eta 1 --lambda 0 --rounds 1")
    assert pageboost.predict("in.pgb")[:2].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("job", "phrase", "status"),
    [
        ("train --label z", "missing label; pass --skip-unlabelled", 1),
        ("train --label a", "--keep", 2),
        ("train --label day --weight day", "both the --label and the --weight", 2),
        ("train --weight shop", "column 4 (shop): ", 1),
        ("train --label shop", "names a class", 1),
        ("train --holdout-by shop", "add --holdout 0.2", 2),
        ("train --holdout 0.2 --holdout-by a", "does not keep", 2),
        ("train --holdout 0.2 --holdout-from day=3", "leave --holdout out", 2),
        ("train --holdout-from day", "first value to hold out", 2),
        ("train --holdout-from day=soon", "give a number, or a date", 2),
        ("train --holdout-from day=2024-01-01", "is a number, and", 1),
        ("train --holdout-from shop=3", "is no number or date", 1),
        ("train --holdout-from day=20", "no row of 900 held out", 1),
        ("train --holdout-from day=0", "no row of 900 to train on", 1),
        ("train --holdout 0.0001", "change --holdout", 1),
        ("train --colsample-bynode 0.5 --feature-weights 1,2", "2 values for 4 features", 2),
        ("train --colsample-bynode 0.5 --feature-weights 0,0,0,0", "are all 0", 2),
        ("train --colsample-bynode 0.5 --feature-weights a:-1", "0 or more", 2),
        ("train --eta-schedule 5:0.1,3:0.2", "has '3:0.2'", 2),
        ("cv --id nope --predictions out.csv", "does not keep a column 'nope'", 2),
        ("cv --holdout 0.2", "leave --holdout out", 2),
        ("cv --folds 7 --holdout-by shop", "6 distinct values", 1),
        ("cv --folds 20 --holdout-from day", "too few distinct values", 1),
        ("cv --valid all.csv", "no effect on 'cv'", 2),
        ("cv --predictions out.xlsx", "xlsx", 2),
        ("cv --predictions all.pgb", "would overwrite", 2),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(pageboost, table, job, phrase, status):
    pageboost.refuses(f"{job} all.pgb -o out", phrase, status=status)


def test_columns_are_drawn_in_proportion_to_their_weights(pageboost, table):
    job = "--colsample-bytree 0.25 --feature-weights a:6,b:3,shop:0 --max-depth 1 --eta 0"
    trees = json.loads(pageboost.train(f"all.pgb {job} --rounds 600"))
    trees = trees["learner"]["gradient_booster"]["model"]["trees"]
    shares = np.bincount([tree["split_indices"][0] for tree in trees], minlength=4) / 600
    assert shares == pytest.approx([0.6, 0.3, 0.1, 0], abs=0.05)
    assert shares[3] == 0


def test_held_out_rows_that_fit_are_not_read_again(pageboost):
    pageboost("synth --rows 200000 --features 200 --page-size 256K -o data.pgb")
    job = "data.pgb --subsample 0.02 --max-depth 2 --host-memory 32M --threads 2 --holdout 0.1"
    log = pageboost(f"plan {job}")
    traffic = re.search(r"1 pass over the data, (\S+)M of disk", log.stdout + log.stderr)[1]
    assert 0.5 < float(traffic) * (1 << 20) / Path("data.pgb").stat().st_size <= 1


def test_a_holdout_does_not_depend_on_the_seed_of_training(pageboost, table):
    scores = []
    for split in "--holdout 0.2", "--holdout 0.2 --holdout-seed 1":
        log = pageboost(f"train all.pgb {split} --seed 7 --subsample 0.8 -o model.json").stderr
        scores.append(csv_of(pageboost(f"eval model.json all.pgb {split}")).value[0])
        assert re.findall(r"holdout-rmse (\S+)", log)[-1] == f"{scores[-1]:.6g}"
    assert scores[0] != scores[1]
    folds = [
        pageboost(f"cv all.pgb --rounds 1 --seed 1 {split}").stdout
        for split in ("--holdout-seed 0", "", "--holdout-seed 1")
    ]
    assert folds[0] != folds[1] == folds[2]


def test_a_model_of_a_kept_label_is_not_continued_on_another_unasked(pageboost, table):
    job = "all.pgb --label z --skip-unlabelled"
    expected = pageboost.train(f"{job} --rounds 4")
    pageboost(f"train {job} --rounds 2 -o half.json")
    more = "--xgb-model half.json --rounds 2"
    pageboost.refuses(f"train all.pgb {more} -o out", "learned 'z'", "--label", status=2)
    assert pageboost.train(f"{job} {more}") == expected
    assert pageboost.train(f"all.pgb --label y {more}") != expected


def test_eval_tells_of_weights_and_base_margins_that_the_data_lacks(pageboost, table):
    job = "all.csv --label y --drop z,key --rounds 1"
    table.drop(columns="day").to_csv("less.csv", index=False)
    pageboost.train(f"{job} --weight day")
    assert "every row counts" not in pageboost("eval model.json all.csv").stderr
    assert "every row counts the same" in pageboost("eval model.json less.csv").stderr
    pageboost.train(f"{job} --base-margin day")
    pageboost.refuses("eval model.json all.pgb", "trained with base margins")
    pageboost.refuses("eval model.json less.csv", "day")


def test_a_table_that_lacks_the_column_to_split_by_is_refused(pageboost, table):
    pageboost.refuses("cv all.csv --label y --holdout-by shp", "no column 'shp' for --holdout-by")


def test_loose_spellings_of_a_group_stay_together(pageboost):
    shops = ["north", "North", "north.", "south"]
    write("in.csv", "shop,y\n" + "".join(f"{shops[i % 4]},{i}\n" for i in range(40)))
    job = "cv in.csv --label y --holdout-by shop --folds 3 --rounds 1"
    pageboost(job)
    pageboost.refuses(f"{job} --spelling loose", "has 2 distinct values")


@pytest.mark.parametrize("spelling", ["exact", "loose"])
def test_kept_classes_are_those_of_the_table(pageboost, spelling):
    words = ["yes", "no", "Yes", "maybe.", "maybe"]
    write("in.csv", "x,y,z\n" + "".join(f"{i % 5},0,{words[i % 5]}\n" for i in range(50)))
    pageboost(f"pack in.csv --label y --drop z --keep z --spelling {spelling} -o in.pgb")
    job = "--label z --objective multi:softprob --rounds 2"
    expected = pageboost.train(f"in.csv {job} --drop y --spelling {spelling}")
    assert pageboost.train(f"in.pgb {job}") == expected


def test_a_fold_that_cannot_be_scored_is_named(pageboost):
    write("rare.csv", "x,y\n" + "".join(f"{i},{int(i < 2)}\n" for i in range(50)))
    job = "cv rare.csv --label y --objective binary:logistic --eval-metric auc"
    pageboost.refuses(job, "in fold ", "one class")
