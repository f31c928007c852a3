"""A run that is stopped or killed loses nothing, and resumes only with the same job."""

import collections
import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from program import trees_of

JOB = "data.pgb --objective binary:logistic --max-depth 3 --subsample 0.3 --trees-per-pass 3"
ENDLESS = f"train {JOB} --rounds 1000000 -o stopped.json"


@pytest.fixture
def data(pageboost):
    pageboost("synth --rows 5000 --features 6 --page-size 16K -o data.pgb")


def after_round(process, number):
    assert any(line.startswith(f"round {number}/") for line in process.stderr)
    return process


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_a_model_and_a_checkpoint(pageboost, device, number):
    Path("stopped.json").write_text("the last whole model")
    process = pageboost.start(f"{ENDLESS} --device {device} --checkpoint run.pgc --report so.json")
    after_round(process, 2).send_signal(number)
    told = pageboost.finish(process, -number).stderr
    rounds = int(
        re.search(r"stopped after round (\d+) of 1000000; stopped.partial.json .*--resume", told)[1]
    )
    assert len(json.loads(Path("so.json").read_text())["rounds"]) == rounds
    assert Path("stopped.json").read_text() == "the last whole model"
    assert Path("stopped.partial.json").read_bytes() == pageboost.train(f"{JOB} --rounds {rounds}")

    longer = f"{JOB} --rounds {rounds + 4}"
    assert pageboost.report(f"{longer} --checkpoint run.pgc --resume")["resumed_rounds"] == rounds
    assert Path("model.json").read_bytes() == pageboost.train(longer)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(
    ("output", "partial"),
    [("v1.2/m", "v1.2/m.partial"), (".m", ".m.partial"), ("a.b.model", "a.b.partial.model")],
)
def test_a_stopped_model_is_named_after_the_output(pageboost, output, partial):
    os.mkdir("v1.2")
    process = pageboost.start(f"train {JOB} --rounds 1000000 -o {output}")
    after_round(process, 2).terminate()
    assert f"; {partial} has the model" in pageboost.finish(process, -signal.SIGTERM).stderr
    assert len(trees_of(Path(partial).read_bytes())) >= 2
    assert not Path(output).exists()


@pytest.mark.usefixtures("data")
def test_a_stopped_model_goes_to_standard_output_all_the_same(pageboost):
    with open("out", "w") as out:
        process = pageboost.start(f"train {JOB} --rounds 1000000 -o /dev/stdout", stdout=out)
    after_round(process, 2).terminate()
    assert "; /dev/stdout has the model" in pageboost.finish(process, -signal.SIGTERM).stderr
    assert len(trees_of(Path("out").read_bytes())) >= 2


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("option", ["--valid", "--report", "--checkpoint"])
def test_a_stopped_model_may_not_replace_another_file_of_the_job(pageboost, option):
    Path("m.partial.json").write_bytes(Path("data.pgb").read_bytes())
    command = f"train {JOB} {option} m.partial.json -o m.json"
    pageboost.refuses(command, "partial model", "would overwrite m.partial.json", status=2)


@pytest.mark.usefixtures("data")
def test_ctrl_c_saves_the_model_although_the_log_has_closed(pageboost):
    process = after_round(pageboost.start(ENDLESS), 2)
    process.stderr.close()
    process.send_signal(signal.SIGINT)
    assert process.wait(300) == -signal.SIGINT
    assert len(trees_of(Path("stopped.partial.json").read_bytes())) >= 2


@pytest.mark.usefixtures("data")
def test_a_run_under_nohup_outlives_its_terminal(pageboost):
    process = after_round(pageboost.start(ENDLESS, wrapper=["nohup"]), 1)
    process.send_signal(signal.SIGHUP)
    after_round(process, 2000).terminate()  # which is more lines than a pipe holds
    pageboost.finish(process, -signal.SIGTERM)


@pytest.mark.usefixtures("data")
def test_a_signal_ends_the_wait_for_a_pipe_that_nobody_reads(pageboost):
    os.mkfifo("pipe")
    process = after_round(pageboost.start(f"train {JOB} --rounds 2 -o pipe"), 2)
    for _ in range(3000):
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
            break
    pageboost.finish(process, -signal.SIGTERM)


@pytest.mark.parametrize("command", ["pack", "train"])
def test_a_signal_during_reading_leaves_nothing(pageboost, command):
    process = pageboost.start(f"{command} - --label y -o out")
    # Far more than a pipe holds, so the run is well under way when this returns.
    process.stdin.write("a,y\n" + "1,0\n" * 500_000)
    process.stdin.flush()
    process.terminate()
    pageboost.finish(process, -signal.SIGTERM)
    assert pageboost.files() == {}


@pytest.mark.parametrize("start", ["", "trap '' PIPE;"], ids=["shell", "service"])
def test_a_closed_pipe_ends_predict_quietly(pageboost, start):
    pageboost("synth --rows 50000 --features 4 -o data.pgb")
    pageboost.train("data.pgb --rounds 1")
    wrapper = ["sh", "-c", f'{start} exec "$@"', "sh"]
    process = pageboost.start("predict model.json data.pgb --quiet", wrapper)
    assert process.stdout.readline() == "prediction\n"
    process.stdout.close()
    assert process.stderr.read() == ""
    assert process.wait(300) == -signal.SIGPIPE


class Killer:
    """Kills runs at random moments, and checks what they leave."""

    def __init__(self, pageboost, seed):
        self.pageboost = pageboost
        self.random = random.Random(seed)
        self.counts = collections.Counter()

    def kills(self, command, seconds):
        """Whether the command was still running after a random part of `seconds`."""
        process = self.pageboost.start(command, stderr=subprocess.DEVNULL)
        time.sleep(self.random.uniform(0, seconds))
        process.kill()
        status = self.pageboost.finish(process, status=None).returncode
        assert status in (0, -signal.SIGKILL)
        self.counts[command.split()[0]] += status != 0
        return status != 0

    def check(self, output, old, new, others):
        assert Path(output).read_bytes() in (old, new)
        left = {path.name for path in Path().iterdir()} - {output, *others}
        # Linux cannot link over a file, so a finished output has a second name for an instant.
        self.counts["second names"] += len(left)
        for name in left:
            assert name.startswith(".pageboost-")
            assert Path(name).read_bytes() == new or Path(name).read_bytes().startswith(b"\x89PGC")


def seconds_of(pageboost, command):
    start = time.monotonic()
    pageboost(command)
    return time.monotonic() - start


@pytest.mark.unsanitized
def test_a_killed_pack_leaves_the_old_file_or_the_new(pageboost, pytestconfig):
    pageboost("synth --rows 100000 --features 12 -o data.csv")
    command = "pack data.csv --label y --host-memory 24M --page-size 64K -o data.pgb"
    seconds = seconds_of(pageboost, command)
    wanted = Path("data.pgb").read_bytes()
    killer = Killer(pageboost, seed=1)
    while killer.counts["pack"] < pytestconfig.getoption("--kills"):
        Path("data.pgb").write_bytes(b"old")
        killer.kills(command, seconds)
        killer.check("data.pgb", b"old", wanted, ["data.csv"])
    pageboost(command)
    assert {path.name for path in Path().iterdir()} == {"data.csv", "data.pgb"}
    print(dict(killer.counts))


@pytest.mark.unsanitized
def test_killed_runs_resume_to_the_unbroken_model_anywhere(pageboost, device, pytestconfig):
    pageboost("synth --rows 150000 --features 32 --page-size 128K -o data.pgb")
    pageboost("synth --rows 2000 --features 32 --seed 1 -o valid.csv")
    pageboost("pack valid.csv --like data.pgb -o valid.pgb")
    inputs = [path.name for path in Path().iterdir()]
    job = f"train {JOB} --valid valid.pgb --rounds 18 -o model.json"
    pageboost(job)
    wanted = Path("model.json").read_bytes()
    job += " --checkpoint run.pgc --checkpoint-interval 0.02 --resume"
    places = [
        "--threads 1",
        f"--device {device} --threads 2 --host-memory 6M --gpu-memory 6M",
        f"--device {device} --threads 3",
    ]
    seconds = {}
    for place in places:
        seconds[place] = seconds_of(pageboost, f"{job} {place}")
        Path("run.pgc").unlink()
    killer = Killer(pageboost, seed=2)
    while killer.counts["train"] < pytestconfig.getoption("--kills"):
        Path("model.json").write_bytes(b"old")
        first, second = killer.random.sample(places, 2)
        killer.kills(f"{job} {first}", seconds[first])
        killer.check("model.json", b"old", wanted, [*inputs, "run.pgc"])
        told = pageboost(f"{job} {second}").stderr
        killer.counts["resumed"] += "resuming after round" in told
        assert Path("model.json").read_bytes() == wanted
        Path("run.pgc").unlink()
        assert {path.name for path in Path().iterdir()} == {*inputs, "model.json"}
    assert killer.counts["resumed"] > 0
    print(dict(killer.counts))
