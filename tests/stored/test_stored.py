"""Files written by earlier releases still load, and files of a later format are refused."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_reader import PageFile, checksum_of
from program import REPOSITORY, trees_of

STORED = sorted((REPOSITORY / "tests/stored").glob("*/*.pgb"))


@pytest.fixture(params=STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def stored(request, pageboost):
    """Copies one stored set of files into the test folder, each named `old` plus its suffix."""
    for path in request.param.parent.glob(f"{request.param.stem}.*"):
        shutil.copy(path, f"old{path.suffix}")


@pytest.mark.usefixtures("stored")
def test_a_stored_model_and_page_file_predict_as_they_did(pageboost):
    assert pageboost("verify old.pgb").stdout == "old.pgb is sound: 100 rows in 1 page\n"
    table = "old.csv" if Path("old.csv").exists() else "old.svm"
    for rows in ["old.pgb", table]:
        assert pageboost(f"predict old.json {rows}").stdout == Path("old.predictions").read_text()


def test_a_stored_ubjson_model_predicts_as_it_did(pageboost):
    for name in "binary.ubj", "binary.predictions", "dense.csv":
        shutil.copy(REPOSITORY / "tests/stored/2" / name, name)
    assert (
        pageboost("predict binary.ubj dense.csv").stdout == Path("binary.predictions").read_text()
    )


def test_a_stored_file_has_runs_sparse_rows_and_a_kept_column(pageboost):
    for path in (REPOSITORY / "tests/stored/2").glob("columns.*"):
        shutil.copy(path, path.name)
    entries, runs = PageFile("columns.pgb").pages[0].counts[4:]
    assert entries > 400
    assert runs == 12
    ids = pageboost("predict columns.json columns.pgb --id id").stdout
    assert ids == pageboost("predict columns.json columns.csv --id id").stdout


@pytest.mark.usefixtures("stored")
def test_a_stored_checkpoint_resumes(pageboost):
    job = f"old.pgb --valid old.pgb {Path('old.job').read_text()} --max-depth 2 --rounds 5"
    assert pageboost.report(f"{job} --checkpoint old.pgc --resume")["resumed_rounds"] == 3
    trees = trees_of(Path("model.json").read_bytes())
    assert len(trees) == 5
    old = trees_of(Path("old.json").read_bytes())
    if "dart" in job:  # its later rounds scale the leaves of earlier trees
        trees, old = ([(t["split_indices"], t["sum_hessian"]) for t in ts] for ts in (trees, old))
    assert trees[:3] == old


@pytest.mark.parametrize("folder", sorted({path.parent for path in STORED}), ids=lambda f: f.name)
def test_a_stored_run_on_a_table_resumes_twice(pageboost, folder):
    for path in folder.glob("table.*"):
        shutil.copy(path, path.name)
    assert pageboost("predict table.json table.csv").stdout == Path("table.predictions").read_text()
    job = "table.csv --label y --weight w --valid table.csv --max-depth 2"
    job += " --checkpoint table.pgc --resume"
    assert pageboost.report(f"{job} --rounds 5")["resumed_rounds"] == 3
    report = pageboost.report(f"{job} --rounds 7")
    assert report["resumed_rounds"] == 5
    first = pageboost("predict model.json table.csv --iteration-range 0,3").stdout
    assert first == Path("table.predictions").read_text()
    errors = pageboost.predict("table.csv") - (table := pd.read_csv("table.csv"))["y"]
    rmse = np.sqrt(np.average(errors**2, weights=table["w"]))
    assert report["rounds"][-1]["metrics"]["valid-rmse"] == pytest.approx(rmse, rel=1e-5)


@pytest.mark.parametrize(
    ("version", "objective"), [("1", "reg:squaredlogerror"), ("2", "reg:squaredlog1perror")]
)
def test_a_stored_run_of_squared_log_error_keeps_its_link(pageboost, version, objective):
    for name in "sparse.pgb", "squared_log.pgc", "squared_log.json":
        shutil.copy(REPOSITORY / "tests/stored" / version / name, name)
    job = "sparse.pgb --objective reg:squaredlogerror --max-depth 2 --checkpoint squared_log.pgc"
    for rounds in 5, 7:
        assert pageboost.report(f"{job} --resume --rounds {rounds}")["resumed_rounds"] == rounds - 2
    model = Path("model.json").read_bytes()
    assert json.loads(model)["learner"]["objective"]["name"] == objective
    assert trees_of(model)[:3] == trees_of(Path("squared_log.json").read_bytes())


def test_a_version_1_run_on_sparse_rows_resumes_from_their_text(pageboost):
    """Version 1 stored these features as entries, and today they are columns."""
    for name in "sparse.svm", "squared_log.pgc", "squared_log.json":
        shutil.copy(REPOSITORY / "tests/stored/1" / name, name)
    job = "sparse.svm --objective reg:squaredlogerror --max-depth 2 --checkpoint squared_log.pgc"
    assert pageboost.report(f"{job} --resume --rounds 5")["resumed_rounds"] == 3
    trees = trees_of(Path("model.json").read_bytes())
    assert trees[:3] == trees_of(Path("squared_log.json").read_bytes())


@pytest.fixture
def current(pageboost):
    pageboost("synth --rows 100 --features 4 -o data.pgb")
    pageboost.train("data.pgb --rounds 1 --checkpoint run.pgc")


def version_of(path):
    if path.suffix == ".json":
        return int(json.loads(path.read_bytes())["learner"]["attributes"]["pageboost_version"])
    return struct.unpack_from("<Q", path.read_bytes(), 8)[0]


@pytest.mark.usefixtures("current")
@pytest.mark.parametrize("name", ["data.pgb", "model.json", "run.pgc"])
def test_each_current_version_has_stored_files(name):
    path = Path(name)
    assert version_of(path) in {version_of(old.with_suffix(path.suffix)) for old in STORED}


@pytest.mark.usefixtures("current")
def test_a_later_version_is_refused_by_name(pageboost):
    model = json.loads(Path("model.json").read_bytes())
    model["learner"]["attributes"]["pageboost_version"] = "99"
    Path("later.json").write_text(json.dumps(model))
    pageboost.refuses("predict later.json data.pgb", "later.json", "format 99", "upgrade")

    checkpoint = Path("run.pgc").read_bytes()
    Path("later.pgc").write_bytes(checkpoint[:8] + struct.pack("<Q", 99))
    command = "train data.pgb --checkpoint later.pgc --resume -o out"
    pageboost.refuses(command, "later.pgc has checkpoint format 99", "upgrade")

    pages = Path("data.pgb").read_bytes()
    preamble = pages[:8] + struct.pack("<Q", 99) + pages[16:64]
    Path("later.pgb").write_bytes(preamble + struct.pack("<Q", checksum_of(preamble)))
    for command in ["info later.pgb", "verify later.pgb", "train later.pgb -o out"]:
        pageboost.refuses(command, "later.pgb has page format 99", "upgrade")
