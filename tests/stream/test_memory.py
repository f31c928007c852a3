"""Peak resident memory stays within the host budget, on data several times that size."""

import gzip
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from program import MIB, Program, peak_bytes

pytestmark = pytest.mark.unsanitized

BUDGET = 24 * MIB
SLACK = 32 * MIB
PAGED_ROWS = 500_000
PARTS = 25
PART_ROWS = 5_000


def check_peak(program, command, budget=BUDGET):
    start_up = peak_bytes(program, "--version")
    peak = peak_bytes(program, f"{command} --host-memory {budget} --threads 2")
    assert peak <= budget + start_up + SLACK


def check_training(program, job, budget=BUDGET):
    check_peak(program, f"train {job} -o tight.json", budget)
    assert (program.folder / "tight.json").read_bytes() == program.train(job)


@pytest.fixture(scope="module")
def large(executable, tmp_path_factory):
    """The program, in a folder with 122M of pages, parts that are 122M as floats, and a model."""
    program = Program(executable, tmp_path_factory.mktemp("large"))
    program(f"synth --features 256 --rows {PAGED_ROWS} --page-size 1M -o large.pgb")
    program(f"synth --features 256 --rows {PART_ROWS} -o part.csv")
    program("synth --features 256 --rows 1000 -o small.pgb")
    program("train small.pgb --rounds 2 -o small.json")
    yield program
    for path in program.folder.iterdir():
        path.unlink()


def test_pack(large):
    check_peak(large, f"pack {'part.csv ' * PARTS} --label y -o packed.pgb")
    assert f"rows      {PARTS * PART_ROWS}\n" in large("info packed.pgb").stdout


@pytest.mark.parametrize("subsample", [1, 0.02])
def test_train(large, subsample):
    check_training(large, f"large.pgb --rounds 2 --max-depth 3 --subsample {subsample}")


def test_train_on_text(large):
    job = f"{'part.csv ' * PARTS} --label y --valid part.csv --rounds 1 --max-depth 3"
    check_training(large, job, 32 * MIB)


@pytest.mark.parametrize("subsample", [1, 0.1])
def test_row_state_and_samples_spill(pageboost, subsample):
    """Margins are 50M, and as much again for validation. The sample is another 51M."""
    pageboost("synth --features 4 --rows 13e6 --page-size 1M -o tall.pgb")
    job = f"tall.pgb --valid tall.pgb --rounds 2 --max-depth 2 --subsample {subsample}"
    check_training(pageboost, job, 8 * MIB)


def test_predicting_needs_room_for_one_page(pageboost):
    pageboost("synth --features 100 --rows 600000 -o paged.pgb")  # one page of 57M
    pageboost("synth --features 100 --rows 600000 --page-size 512K -o blocks.pgb")
    pageboost.train("paged.pgb --rounds 2 --subsample 0.1")
    check_peak(pageboost, "predict model.json blocks.pgb -o wanted.csv", 8 * MIB)
    command = "predict model.json paged.pgb -o out.csv"
    told = pageboost(f"{command} --host-memory 8M", status=1).stderr
    suggested = float(re.search(r"no room for a page.* give --host-memory ([\d.]+)M", told)[1])
    assert 57 < suggested < 120
    check_peak(pageboost, command, round(suggested * MIB))
    assert Path("out.csv").read_text() == Path("wanted.csv").read_text()


def test_a_model_larger_than_the_budget(pageboost):
    pageboost("synth --features 4 --max-bin 16 --rows 30000 --page-size 1M -o data.pgb")
    job = "data.pgb --rounds 64 --max-depth 100 --eta 0.01 --lambda 0"
    check_training(pageboost, job, 8 * MIB)
    assert (pageboost.folder / "model.json").stat().st_size > 64 * MIB
    pageboost("synth --features 4 --rows 2000 -o rows.csv")
    check_peak(pageboost, "predict model.json rows.csv -o tight.csv", 12 * MIB)
    wanted = pageboost("predict model.json rows.csv").stdout
    assert (pageboost.folder / "tight.csv").read_text() == wanted


def test_a_wide_table_in_256m(pageboost, device):
    pageboost("synth --rows 144396 --features 2048 -o wide.pgb")
    pageboost("synth --rows 25000 --features 2048 --seed 1 -o test.pgb")
    jobs = ["train wide.pgb --rounds 1 -o model.json", "predict model.json test.pgb -o out.csv"]
    for job in jobs:
        if device == "cpu":
            check_peak(pageboost, job, 256 * MIB)
        else:
            pageboost(f"{job} --device cuda --gpu-memory 256M")
    assert (pageboost.folder / "out.csv").read_bytes().count(b"\n") == 1 + 25000


@pytest.mark.parametrize("seed", range(8))
def test_the_peak_never_passes_the_plan(pageboost, seed):
    choose = random.Random(seed).choice
    features = choose([4, 30, 200, 1000])
    rows = choose([20_000_000, 60_000_000]) // (features + 16)
    pageboost(
        f"synth --rows {rows} --features {features} --page-size {choose([1, 8])}M -o data.pgb"
    )
    job = (
        f"data.pgb --rounds 2 --threads 2 --max-depth {choose([1, 2, 3])} "
        f"--subsample {choose([1, 0.5, 0.05])} {choose(['', '--valid data.pgb'])} "
        f"--objective {choose(['binary:logistic', 'multi:softprob'])}"
    )
    least = pageboost.plan(job)["smallest_host_bytes"]
    refusal = pageboost(f"train {job} --host-memory {least * 9 // 10} -o out", status=1).stderr
    assert "smallest that works" in refusal
    assert "round 1/" not in refusal
    start_up = peak_bytes(pageboost, "--version")
    for budget in [least, least + choose([10, 40, 400]) * MIB]:
        planned = pageboost.plan(f"{job} --host-memory {budget}")["host_bytes"]
        peak = peak_bytes(pageboost, f"train {job} --host-memory {budget} -o out")
        assert planned <= budget
        assert peak <= planned + start_up + 4 * MIB


def test_two_runs_spill_side_by_side_and_a_killed_one_leaves_nothing(pageboost):
    pageboost("synth --features 4 --rows 2e6 --page-size 1M -o tall.pgb")
    job = "tall.pgb --max-depth 2 --subsample 0.5 --threads 2 --rounds"
    wanted = pageboost.train(f"{job} 3")
    runs = {
        name: pageboost.start(f"train {job} {rounds} --host-memory 6M --scratch . -o {name}")
        for name, rounds in [("killed", 1000), ("one", 3), ("other", 3)]
    }
    assert any(line.startswith("round 1/") for line in runs["killed"].stderr)
    runs["killed"].kill()
    for name, process in runs.items():
        pageboost.finish(process, -9 if name == "killed" else 0)
    files = {path.name: content for path, content in pageboost.files().items()}
    assert files.keys() == {"tall.pgb", "model.json", "one", "other"}
    assert files["one"] == files["other"] == wanted


@pytest.mark.parametrize(
    ("data", "rows"),
    [("large.pgb", PAGED_ROWS), ("part.csv " * PARTS, PARTS * PART_ROWS)],
    ids=["pages", "text"],
)
def test_predict(large, data, rows):
    check_peak(large, f"predict small.json {data} -o out.csv")
    assert (large.folder / "out.csv").read_bytes().count(b"\n") == 1 + rows


def test_many_long_categories(pageboost):
    """The category names take 12M, and the plan must count every copy of them."""
    rows = (f"{row:0400}a,{row % 7}\n" for row in range(30_000))
    (pageboost.folder / "data.csv").write_text("id,y\n" + "".join(rows))
    pageboost("pack data.csv --label y -o data.pgb")
    start_up = peak_bytes(pageboost, "--version")
    for job in ["train data.pgb --rounds 1 -o model.json", "predict model.json data.pgb -o out"]:
        refusal = pageboost(f"{job} --host-memory 1M", status=1).stderr
        least = re.search(r"smallest that works is --host-memory ([\d.]+)M", refusal)[1]
        peak = peak_bytes(pageboost, f"{job} --host-memory {least}M")
        assert peak <= (float(least) + 4) * MIB + start_up


@pytest.fixture
def tmpfs():
    kind = subprocess.run(["stat", "-fc", "%T", "/dev/shm"], capture_output=True, text=True)
    if kind.stdout != "tmpfs\n":
        pytest.skip("/dev/shm is not a tmpfs")
    return "--scratch /dev/shm"


def test_row_state_on_a_tmpfs_counts_against_the_host_budget(pageboost, tmpfs):
    job = "--rows 1e7 --features 8 --page-size 1M --host-memory 32M"
    spilled = pageboost.plan(job)["scratch_bytes"]
    assert spilled > 64 * MIB
    refusal = pageboost(f"plan {job} {tmpfs}", status=1).stderr
    assert "if --scratch names a folder on a disk" in refusal
    least = pageboost.plan(f"{job} {tmpfs}", status=1)["smallest_host_bytes"]
    plan = pageboost.plan(f"{job} {tmpfs} --host-memory {least}")
    assert plan["scratch_bytes"] == 0
    assert spilled < plan["host_bytes"] <= least


@pytest.mark.parametrize(
    "rows",
    ["part.csv " * 6 + "--label y", "entries.svm " * 30, "matrix.npy.gz --label 0"],
    ids=["dense", "sparse", "unpacked"],
)
def test_packing_on_a_tmpfs_stays_within_the_host_budget(large, tmpfs, rows):
    line = "1 " + " ".join(f"{index}:1" for index in range(100)) + "\n"
    (large.folder / "entries.svm").write_text(line * 1000)
    with gzip.open(large.folder / "matrix.npy.gz", "wb", 1) as file:
        np.save(file, np.zeros((200_000, 10), order="F"))
    job = f"pack {rows} {tmpfs} --threads 1 -o packed.pgb --host-memory"
    refusal = large(f"{job} {BUDGET}", status=1).stderr
    assert "is in memory" in refusal
    assert "on a disk with --scratch" in refusal
    large(f"{job} 128M")


def test_a_table_that_is_packed_to_a_tmpfs_is_in_the_plan(large, tmpfs):
    job = "part.csv --label y"
    buffers = {item["name"]: item for item in large.plan(f"{job} {tmpfs}")["buffers"]}
    assert buffers["packed table"]["host_bytes"] > PART_ROWS * 100


def test_a_packed_table_is_in_the_plan_only_if_it_stays_in_memory(large):
    job = f"--label y --host-memory {BUDGET}"
    assert "packed table" in large(f"plan part.csv {job}").stdout
    assert "packed table" not in large(f"plan {'part.csv ' * 6} {job}").stdout


def test_a_model_is_not_moved_to_a_tmpfs(pageboost, tmpfs):
    pageboost("synth --rows 4000 --features 4 -o data.pgb")
    pageboost.train("data.pgb --rounds 80 --max-depth 30 --eta 0.05")
    job = "predict model.json data.pgb --host-memory 10M"
    pageboost(job)
    pageboost.refuses(f"{job} {tmpfs}", "the model has outgrown", "/dev/shm is in memory")
