"""A sweep resumes and extends its own output folder, and refuses any other."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from program import write
from sweeps import SWEEP, Page, columns_of, rows_of, write_data


@pytest.fixture(autouse=True)
def data(pageboost):
    write_data(pageboost)


def test_a_killed_sweep_carries_on(pageboost):
    sweep = f"{SWEEP} --subsample 0.3,0.6 --seeds 3"
    pageboost(f"{sweep} --seeds 1")
    # Block the sweep at its fifth run, by making that run's model file a pipe that nobody reads.
    pipe = Path("out", rows_of()[1]["model"].replace("-0.", "-1."))
    os.mkfifo(pipe)
    process = pageboost.start(sweep)
    try:
        assert any(line.startswith("run 4/9") for line in process.stderr)
        assert "another sweep is running" in pageboost(sweep, status=1).stderr
    finally:
        process.kill()
    pageboost.finish(process, status=-signal.SIGKILL)
    pipe.unlink()
    finished = {path: path.read_bytes() for path in Path("out/runs").glob("*.txt")}
    assert all(row["model"] for row in rows_of())
    assert Page().find("plot")

    assert re.findall(r"(?m)^run (\d)/9", pageboost(sweep).stderr) == list("56789")
    assert all(path.read_bytes() == record for path, record in finished.items())
    names = ["curves.csv", "report.html", "runs", "runs.csv", "sweep.txt"]
    assert sorted(path.name for path in Path("out").iterdir()) == names
    resumed = columns_of("subsample", "seed", "valid-logloss", "model")
    shutil.rmtree("out")
    pageboost(sweep)
    assert columns_of("subsample", "seed", "valid-logloss", "model") == resumed


def test_a_finished_sweep_is_shown_again_without_packing(pageboost):
    first = pageboost(f"{SWEEP} --subsample 0.5")
    files = pageboost.files()
    again = pageboost(f"{SWEEP} --subsample 0.50")
    assert again.stdout == first.stdout
    assert "reading" not in again.stderr
    assert pageboost.files() == files


@pytest.mark.parametrize("length", [0, 30, -30, -1])
def test_a_damaged_record_is_run_again(pageboost, length):
    pageboost(SWEEP)
    before = columns_of("valid-logloss")
    (record,) = Path("out/runs").glob("*.txt")
    record.write_bytes(record.read_bytes()[:length])
    assert "damaged" in pageboost(SWEEP).stderr
    assert columns_of("valid-logloss") == before


def test_more_values_and_seeds_extend_a_sweep(pageboost):
    def extend(options, runs_made, runs):
        before = set(columns_of("model", "seconds")) if Path("out").exists() else set()
        assert f"{runs_made} run" in pageboost(f"{SWEEP} {options}").stderr
        assert len(rows_of()) == runs
        assert before < set(columns_of("model", "seconds"))

    extend("--subsample 0.5", 2, 2)
    extend("--subsample 0.2,0.5", 1, 3)
    extend("--subsample 0.7", 1, 4)
    extend("--subsample 0.5 --seeds 2", 2, 6)
    extend("--subsample 0.5 --eta 0.3,0.1", 2, 8)
    assert columns_of("eta", "subsample", "seed")[:2] == [("0.1", "1", "0"), ("0.1", "0.5", "0")]


def test_another_sweeps_folder_is_refused(pageboost):
    sweep = f"{SWEEP} --eta 0.1 --drop f3"
    pageboost(sweep)
    shutil.copy("train.csv", "copy.csv")
    assert "0 runs to make" in pageboost(sweep.replace("train.csv", "copy.csv")).stderr
    for old, new, phrase in [
        ("--eta 0.1", "--eta 0.2,0.3", "its --eta is 0.1, and this call's is 0.2,0.3"),
        ("--eta 0.1", "", "its --eta is 0.1, and this call's is 0.3"),
        ("--drop f3", "--drop f3,f2", "its --drop is f3, and this call's is f3,f2"),
        ("-o ", "--max-bin 16 -o ", "its --max-bin is unset"),
        ("train.csv", "test.csv", "training data was copy.csv, and test.csv is different"),
        ("test.csv", "train.csv", "validation set was test.csv"),
        ("-o ", "--valid train.csv -o ", "no validation set 2"),
    ]:
        pageboost.refuses(sweep.replace(old, new), "out holds another sweep", phrase, status=2)
    manifest = Path("out/sweep.txt").read_text()
    write("out/sweep.txt", re.sub("version: .*", "version: 0.0.1", manifest))
    pageboost.refuses(sweep, "version 0.0.1 of pageboost ran it", status=2)
    write("out/sweep.txt", manifest)
    # Keep the file's size, so that only a checksum can detect the change.
    write("test.csv", Path("test.csv").read_text().replace(",1\n", ",0\n", 1))
    pageboost.refuses(sweep, "test.csv, has changed", status=2)


def test_runs_from_before_the_refit_are_not_mixed_with_new_ones(pageboost):
    sweep = f"{SWEEP} --subsample 0.5"
    pageboost(sweep)
    # Such a folder has the same version, options and names of runs. Only its format tells.
    _, rest = Path("out/sweep.txt").read_text().split("\n", 1)
    write("out/sweep.txt", f"pageboost sweep, format 1\n{rest}")
    files = pageboost.files()
    for options in ["", "--seeds 2", "--refit none --trees-per-pass 1"]:
        pageboost.refuses(
            f"{sweep} {options}", "other defaults", "--refit", "another folder", status=2
        )
    assert pageboost.files() == files
    shutil.rmtree("out/runs")
    assert "2 runs to make" in pageboost(sweep).stderr
    assert "0 runs to make" in pageboost(sweep).stderr


def test_a_changed_part_of_a_folder_is_noticed(pageboost):
    Path("parts").mkdir()
    Path("train.csv").rename("parts/1.csv")
    sweep = SWEEP.replace("train.csv", "parts")
    pageboost(sweep)
    write("parts/_SUCCESS", "")
    assert "0 runs to make" in pageboost(sweep).stderr
    shutil.copy("test.csv", "parts/2.csv")
    pageboost.refuses(sweep, "parts, has changed", status=2)


def test_runs_on_the_cpu_do_not_join_runs_on_a_gpu(pageboost):
    pageboost.environment["CUDA_VISIBLE_DEVICES"] = ""
    sweep = SWEEP.replace("--device cpu", "")
    pageboost(sweep)
    (record,) = Path("out/runs").glob("*.txt")
    record.write_text(record.read_text().replace("gpu_bytes 0", "gpu_bytes 4096"))
    assert "had a GPU and this one has none" in pageboost(f"{sweep} --seeds 2", status=1).stderr


@pytest.mark.parametrize("name", ["runs", "runs.csv", "curves.csv", "report.html", "sweep.txt"])
def test_the_users_own_files_are_kept(pageboost, name):
    Path("out").mkdir()
    write(f"out/{name}", "mine")
    pageboost.refuses(SWEEP, f"out/{name} is not from a sweep", status=2)
    Path("out", name).rename("out/notes.txt")
    pageboost(SWEEP)
    assert Path("out/notes.txt").read_text() == "mine"
