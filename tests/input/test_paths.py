"""Patterns, and KEY=VALUE folders in the path that the user gives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from program import sample_rows, text_of, write

JOB = "--label y --rounds 2"


def features_of(model):
    return json.loads(model)["learner"]["feature_names"]


def scores(program, job):
    return [round["metrics"] for round in program.report(job)["rounds"]]


@pytest.fixture
def table(parquet):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.random(60), "year": np.repeat([2012, 2013, 2014], 20)})
    table["y"] = table.x + 5 * (table.year == 2013)
    table.to_parquet("data", partition_cols=["year"], basename_template="part-{i}.parquet")
    return table


@pytest.mark.parametrize("path", ["year=2013", "year=2013/", "year=2013/part-0.parquet"])
def test_one_partition_keeps_its_key(parquet, table, path):
    table[table.year == 2013].to_csv("2013.csv", index=False)
    wanted = scores(parquet, f"data {JOB} --valid 2013.csv")
    assert scores(parquet, f"data {JOB} --valid data/{path}") == wanted
    rows = parquet.predict(f"data/{path} --id year")
    assert rows[:, 0].tolist() == [2013] * 20
    assert rows[:, 1].tolist() == parquet.predict("2013.csv").tolist()


def test_a_key_that_never_varies_is_a_feature_only_on_request(parquet, table):
    assert "'year' in the path" in parquet(f"train data/year=2013 {JOB} -o model.json").stderr
    table[["x", "y"]].to_parquet("new.parquet")
    assert len(parquet.predict("new.parquet")) == len(table)
    assert features_of(parquet.train(f"data/year=2013 {JOB} --categorical year")) == ["x", "year"]
    assert features_of(parquet.train(f"'data/year=201[34]/*' {JOB}")) == ["x", "year"]


def test_the_nearest_column_of_a_name_is_used(parquet, table):
    parquet.train(f"data {JOB}")
    wanted = parquet.predict("data").tolist()
    Path("year=1").mkdir()
    table.to_parquet("year=1/all.parquet")
    assert parquet.predict("year=1/all.parquet").tolist() == wanted
    Path("data").rename("year=1/data")
    assert parquet.predict("year=1/data").tolist() == wanted
    table[["x", "y"]].to_parquet("new.parquet")
    parquet.refuses("predict model.json year=1/../new.parquet", "no column 'year'")


@pytest.fixture
def parts(pageboost):
    header, *rows = sample_rows(90)
    write("all.csv", text_of([header, *rows]))
    Path("parts").mkdir()
    write("parts/_SUCCESS", "done")
    for part in range(3):
        write(f"parts/test-{part}.csv", text_of([header, *rows[30 * part : 30 * part + 30]]))


@pytest.mark.usefixtures("parts")
def test_a_pattern_is_one_table(pageboost):
    wanted = scores(pageboost, f"all.csv --valid all.csv {JOB}")
    assert scores(pageboost, f"'parts/*' --valid 'parts/test-?.csv' {JOB}") == wanted
    assert pageboost.predict("'parts/*.csv'").tolist() == pageboost.predict("all.csv").tolist()
    job = f"train all.csv {JOB} --valid"
    pageboost.refuses(f"{job} 'parts/*.tsv' -o out", "no file matches parts/*.tsv")
    pageboost.refuses(f"{job} 'parts/*.csv' -o parts/test-1.csv", "would overwrite", status=2)
    pageboost(f"sweep all.csv {JOB} --valid 'parts/*.csv' --subsample 0.5 --device cpu -o sweep")


@pytest.mark.usefixtures("parts")
def test_a_name_that_exists_is_no_pattern(pageboost):
    pageboost.train(f"all.csv {JOB}")
    Path("all.csv").rename("parts/test-[01].csv")
    assert len(pageboost.predict("'parts/test-[01].csv'")) == 90
