"""Runs jobs under mpirun. test_comm.c covers more objectives, budgets and layouts."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from page_reader import PageFile
from program import sample_rows, text_of, write

# MPI keeps memory until the process ends, which a sanitizer calls a leak.
pytestmark = pytest.mark.unsanitized

JOB = "--objective binary:logistic --rounds 4 --max-depth 4 --valid valid.pgb --eval-metric auc"


@pytest.fixture
def data(pageboost):
    """Packs four pages: three processes get uneven shares, and one of five gets none."""
    pageboost("synth --rows 20000 --features 20 --page-size 128K -o data.pgb")
    pageboost("synth --rows 2000 --features 20 --seed 1 -o valid.pgb")


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("sampling", ["", "--subsample 0.2"])
def test_any_number_of_processes_give_one_model(pageboost, device, sampling):
    alone = pageboost.report(f"data.pgb {JOB} {sampling}")
    assert alone["processes"] == 1
    for processes in [1, 2, 3, 5]:
        job = f"train data.pgb {JOB} {sampling} --device {device} -o team.json --report team.report"
        log = pageboost.mpirun(*[job] * processes).stderr
        assert Path("team.json").read_bytes() == Path("model.json").read_bytes()
        assert log.count("round 4/4") == 1
        report = json.loads(Path("team.report").read_text())
        assert report["processes"] == processes
        assert report["rounds"][-1]["metrics"] == alone["rounds"][-1]["metrics"]
    rows = [share["rows"] for share in report["shares"]]
    assert sum(rows) == 20000
    assert min(rows) == 0
    assert {share["on_gpu"] for share in report["shares"]} == {device == "cuda"}


def pack_shards(pageboost, *folders):
    """Packs shards with part 0's cuts. Only the last, part 10, has missing values in column a."""
    header, *rows = sample_rows(3600)
    for row in rows[2400::7]:
        row[0] = ""
    write("whole.csv", text_of([header, *rows]))
    for number, first, folder in zip([0, 2, 10], [0, 1200, 2400], folders, strict=True):
        Path(folder).mkdir(parents=True, exist_ok=True)
        write(f"{number}.csv", text_of([header, *rows[first : first + 1200]]))
        like = f"--like {folders[0]}/0.pgb" if number else "--max-bin 17"
        pageboost(f"pack {number}.csv --label y {like} --page-size 4K -o {folder}/{number}.pgb")
    pageboost(f"pack whole.csv --label y --like {folders[0]}/0.pgb -o whole.pgb")
    return pageboost.train("whole.pgb --rounds 3 --subsample 0.5")


def test_shards_are_one_data_set_in_one_process(pageboost):
    whole = pack_shards(pageboost, "parts", "parts", "parts")
    for given in ["parts", "parts/0.pgb parts/2.pgb parts/10.pgb"]:
        assert pageboost.train(f"{given} --rounds 3 --subsample 0.5 --valid parts") == whole
        assert pageboost.plan(given)["rows"] == 3600
        assert list(pageboost.predict(given)) == list(pageboost.predict("whole.pgb"))

    pageboost("pack 2.csv --label y -o apart.pgb")
    pageboost.refuses("train parts apart.pgb -o out", "apart.pgb has other", "0.pgb", "--like")
    write("other.csv", "a,b,c,z\n1,2,3,4\n")
    pageboost("pack other.csv --label z --like parts/0.pgb -o other.pgb")
    pageboost.refuses("train parts other.pgb -o out", "other.pgb differ in --label")
    pageboost.refuses("verify parts", "parts is a folder")
    assert pageboost("verify parts/0.pgb parts/2.pgb").stdout.count("is sound") == 2
    pageboost.refuses("train parts 2.csv -o out", "2.csv is not a page file")
    pageboost.refuses("train 2.csv parts --label y -o out", "is a page file already", status=2)


@pytest.mark.parametrize("given", ["parts", "parts/0.pgb parts/2.pgb parts/10.pgb"])
def test_shards_stay_on_their_own_hosts(pageboost, given):
    """Each folder stands for a host. The first has no shard, and the last has two processes."""
    whole = pack_shards(pageboost, "c/parts", "b/parts", "c/parts")
    Path("a").mkdir()
    job = f"train {given} --rounds 3 --subsample 0.5 --valid parts -o model.json"
    pageboost.mpirun(*[(host, f"{job} --allow-empty-hosts") for host in "abcc"])
    assert Path("a/model.json").read_bytes() == whole
    assert not Path("b/model.json").exists()

    job = f"predict ../model.json {given} --output shap --allow-empty-hosts"
    wanted = pageboost("predict model.json whole.pgb --output shap").stdout
    assert pageboost.mpirun(*[(host, job) for host in "abcc"]).stdout == wanted


def test_a_host_that_finds_none_of_the_paths_is_refused(pageboost):
    """Host a has an empty data folder, and host c has no such folder."""
    pack_shards(pageboost, "b/parts", "b/parts", "b/parts")
    shutil.copy("0.csv", "b")
    for folder in ["a/parts", "c"]:
        Path(folder).mkdir(parents=True)
    for host, job in [
        ("a", "train parts"),
        ("c", "train ../whole.pgb --valid parts"),
        ("c", "predict ../model.json parts/0.pgb parts/2.pgb"),
        ("a", "predict ../model.json 0.csv"),
    ]:
        log = pageboost.mpirun(("b", f"{job} -o out"), (host, f"{job} -o out"), status=1).stderr
        assert re.search("process 1: host .* finds no file at .*--allow-empty-hosts", log)
        assert not Path("b/out").exists()
    pageboost.refuses("train whole.pgb --allow-empty-hosts -o out", "without --mpi", status=2)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("name", ["PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_world_of_one_under_another_launcher_is_refused(pageboost, name):
    job = "train data.pgb --rounds 1 --mpi -o out"
    pageboost.environment |= {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_pml": "ob1"}
    pageboost.environment[name] = "4"
    assert f"but {name}=4 shows" in pageboost(job, status=2).stderr
    assert not Path("out").exists()
    pageboost.environment[name] = "1"
    pageboost(job)


@pytest.mark.usefixtures("data")
def test_a_task_of_a_slurm_step_may_launch_one_process(pageboost):
    pageboost.environment["SLURM_STEP_NUM_TASKS"] = "4"
    pageboost.mpirun("train data.pgb --rounds 1 -o out")
    assert Path("out").exists()


def test_tables_are_trained_on_and_predicted_in_order(pageboost, device):
    header, *rows = sample_rows(1500)
    named = [[f"row {number}", *row] for number, row in enumerate(rows)]
    for part in range(3):
        write(f"{part}.csv", text_of([["name", *header], *named[500 * part : 500 * part + 500]]))
    job = "0.csv 1.csv 2.csv --label y --drop name --rounds 3 --page-size 4K"
    pageboost.mpirun(*[f"train {job} --device {device} -o team.json"] * 2)
    assert Path("team.json").read_bytes() == pageboost.train(job)

    job = "predict model.json 0.csv 1.csv 2.csv --id name"
    pageboost.mpirun(*[f"{job} --device {device} -o team.csv"] * 2)
    assert Path("team.csv").read_text() == pageboost(job).stdout


def test_tables_that_differ_between_hosts_lose_and_repeat_no_rows(pageboost):
    pack_shards(pageboost, "parts", "parts", "parts")
    for host, names in {"a": ["0.csv"], "b": ["0.csv", "2.csv"]}.items():
        Path(host, "tables").mkdir(parents=True)
        for name in names:
            shutil.copy(name, Path(host, "tables"))
    for job in ["predict ../model.json tables", "train ../parts --valid tables -o out"]:
        log = pageboost.mpirun(("a", job), ("b", job), status=1).stderr
        assert "the processes find different files at tables" in log

    # The first path is on one host only, and the second is the launcher's input.
    job = "predict ../model.json tables/2.csv /dev/stdin"
    got = pageboost.mpirun(("a", job), ("b", job), stdin=Path("10.csv").read_text())
    assert got.stdout == pageboost("predict model.json 2.csv 10.csv").stdout


def test_the_log_tells_of_an_old_copy_and_of_one_that_is_paged_otherwise(pageboost):
    for host, rows, page_size in [("a", 900, "4K"), ("b", 800, "4K"), ("c", 900, "8K")]:
        Path(host).mkdir()
        pageboost(f"synth --rows {rows} --page-size {page_size} -o {host}/data.pgb")
    log = pageboost.mpirun(*[(host, "train data.pgb --rounds 1 -o out") for host in "abc"]).stderr
    assert "1700 rows" in log
    assert "if one is an old copy" in log
    assert "a copy of a file is not read" in log


def test_many_shards_cost_little_memory_and_pass_the_usual_limit_on_files(pageboost):
    pageboost("synth --rows 20 --features 2000 -o one.pgb")
    Path("parts").mkdir()
    for number in range(200):
        os.link("one.pgb", f"parts/{number}.pgb")
    two, many = (pageboost.plan(given) for given in ["one.pgb one.pgb", "parts"])
    assert many["smallest_host_bytes"] - two["smallest_host_bytes"] < 200 * 2000 * 16
    limited = ["prlimit", "--nofile=64:1024"]
    pageboost.finish(pageboost.start("train parts --rounds 1 --max-depth 1 -o out", limited))


@pytest.mark.usefixtures("data")
def test_an_error_in_one_process_ends_all_with_its_message(pageboost):
    pageboost.train("data.pgb --rounds 1")
    with Path("data.pgb").open("r+b") as file:
        file.seek(PageFile("data.pgb").pages[3].offset)
        file.write(b"damage")
    for job in ["train data.pgb -o out", "predict model.json data.pgb -o out"]:
        log = pageboost.mpirun(job, job, status=1).stderr
        assert log.count("pageboost: ") == 1
        assert "pageboost: process 1: data.pgb: page 3 is damaged" in log
        assert not Path("out").exists()


def process_of_rank(launcher, rank):
    """Open MPI may start its processes from any of its threads."""
    for children in Path(f"/proc/{launcher.pid}/task").glob("*/children"):
        for child in children.read_text().split():
            if (
                f"\0OMPI_COMM_WORLD_RANK={rank}\0"
                in "\0" + Path(f"/proc/{child}/environ").read_text()
            ):
                return int(child)
    raise AssertionError(f"there is no process {rank}")


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_to_one_process_ends_all_and_the_run_resumes(pageboost, number):
    job = "data.pgb --subsample 0.3 --checkpoint run.pgc --checkpoint-interval 0 --resume"
    launcher = pageboost.start_mpirun(*[f"train {job} --rounds 100000 -o team.json"] * 3)
    assert any(line.startswith("round 3/") for line in launcher.stderr)
    os.kill(process_of_rank(launcher, 2), number)
    ending = pageboost.finish(launcher, status=None)
    assert ending.returncode != 0
    message = "rank 2" if number == signal.SIGKILL else "pageboost: stopped after round"
    assert message in ending.stdout + ending.stderr

    done = int.from_bytes(Path("run.pgc").read_bytes()[48:56], "little")
    log = pageboost.mpirun(*[f"train {job} --rounds {done + 2} -o team.json"] * 2).stderr
    assert f"resuming after round {done}," in log
    wanted = pageboost.train(f"data.pgb --subsample 0.3 --rounds {done + 2}")
    assert Path("team.json").read_bytes() == wanted


@pytest.mark.usefixtures("data")
def test_the_program_needs_no_mpi_until_it_is_asked_for(pageboost, executable):
    assert "libmpi" not in subprocess.check_output(["ldd", executable], text=True)
    pageboost.executable = shutil.copy(executable, Path.cwd() / "elsewhere")
    pageboost.train("data.pgb --rounds 1")
    pageboost.refuses("train data.pgb --mpi -o out", "--mpi cannot load", "leave --mpi out")
