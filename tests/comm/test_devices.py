"""Runs the program on several devices. tests/train/test_devices.c covers more kinds of job."""

import json
from pathlib import Path

import pytest

JOB = "--objective binary:logistic --rounds 3 --max-depth 4"


def named(device, count):
    return ",".join(["cpu"] * count) if device == "cpu" else "cuda:" + ",".join(["0"] * count)


@pytest.fixture
def data(pageboost):
    pageboost("synth --rows 6000 --features 64 --page-size 32K -o data.pgb")


@pytest.mark.usefixtures("data")
def test_each_device_has_a_share_of_the_rows_and_of_the_features(pageboost, device):
    alone = pageboost.report(f"data.pgb {JOB} --holdout 0.2")
    job = f"train data.pgb {JOB} --holdout 0.2 --device {named(device, 4)} -o four.json"
    log = pageboost(f"{job} --report four.report").stderr
    assert Path("four.json").read_bytes() == Path("model.json").read_bytes()
    assert log.count("device: ") == 4
    report = json.loads(Path("four.report").read_text())
    assert report["rounds"][-1]["metrics"] == alone["rounds"][-1]["metrics"]
    assert [share["features"] for share in report["shares"]] == [16] * 4
    assert all(900 < share["rows"] < 1500 for share in report["shares"])


@pytest.mark.usefixtures("data")
def test_every_command_takes_several_devices(pageboost, device):
    pageboost("synth --rows 3000 -o data.csv")
    pageboost.train(f"data.csv --label y {JOB}")
    for command in [
        "predict model.json data.csv",
        "predict model.json data.csv --output shap",
        "eval model.json data.csv",
        f"cv data.pgb {JOB} --folds 3",
        f"train data.csv --label y {JOB} --page-size 16K -o /dev/stdout",
    ]:
        wanted = pageboost(f"{command} --device cpu").stdout
        assert pageboost(f"{command} --device {named(device, 2)}").stdout == wanted


def test_all_gpus_are_those_that_the_driver_shows(pageboost, device, why_no_gpu):
    pageboost("synth --rows 100 -o data.pgb")
    if device == "cuda":
        assert "device: cuda:0" in pageboost("train data.pgb --device cuda:all -o out").stderr
        pageboost.refuses("train data.pgb --device cuda:0,4096 -o none", "there is no cuda:4096")
    elif why_no_gpu:
        pageboost.refuses("train data.pgb --device cuda:all -o out", "no GPU")


@pytest.mark.parametrize(
    "given", ["cuda:0,", "cuda:0,cpu", "cpu,0", "0,1", "cuda:all,0", "cuda,cuda", named("cpu", 65)]
)
def test_a_wrong_list_is_refused(pageboost, given):
    pageboost.refuses(f"train data.pgb --device {given} -o out", "such as cuda:0,1", status=2)


def test_a_plan_divides_the_rows_and_the_host_budget(pageboost):
    job = "--rows 1e8 --features 32 --gpu-memory 2G --host-memory 8G --device"
    one, four = (pageboost.plan(f"{job} {given}") for given in ["cuda:0", "cuda:0,1,2,3"])
    assert one["pages"]["host"] > 0
    assert four["pages"]["host"] == four["pages"]["disk"] == 0
    assert four["rows"] == one["rows"]
    assert four["host_bytes"] <= 2 << 30

    least = four["smallest_host_bytes"]
    pageboost.plan(f"{job} cuda:0,1,2,3 --host-memory {least}")
    pageboost.plan(f"{job} cuda:0,1,2,3 --host-memory {least - 4}", status=1)
