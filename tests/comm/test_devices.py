"""Runs the program on several devices. tests/train/test_devices.c covers more kinds of job."""

import json
import re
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
        assert "no cuda:4096" in pageboost("doctor --device cuda:0,4096", status=1).stdout
    elif why_no_gpu:
        pageboost.refuses("train data.pgb --device cuda:all -o out", "no GPU")
        pageboost.refuses("plan data.pgb --device cuda:all", "list those to plan for", status=2)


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


def test_a_plans_smallest_budget_suits_the_device_with_most_rows(pageboost):
    pageboost("synth --rows 7000 --features 60 --page-size 128K -o data.pgb")
    job = "data.pgb --rounds 1 --subsample 0.5 --device cpu,cpu,cpu"
    rows = [share["rows"] for share in pageboost.report(job)["shares"]]
    assert rows[0] < max(rows)
    least = pageboost.plan(job)["smallest_host_bytes"]
    pageboost(f"train {job} -o out --host-memory {least}")
    pageboost.refuses(f"train {job} -o none --host-memory {least - 3}", "is too small")


def suggested_budget(pageboost, job, budget="1M"):
    refusal = pageboost(f"{job} --host-memory {budget}", status=1).stderr
    return re.search(r"--host-memory ([\d.]+M)", refusal)[1]


def test_devices_that_predict_pay_for_the_model_once(pageboost):
    pageboost("synth --rows 4000 --features 4 -o data.csv")
    deep = "--max-depth 30 --min-child-weight 0 --lambda 0 --eta 0.01"
    pageboost.train(f"data.csv --label f0 --rounds 15 {deep}")
    job = f"predict model.json data.csv --device {named('cpu', 8)}"
    pageboost(f"{job} --host-memory {suggested_budget(pageboost, job)}")


def test_a_page_to_predict_may_take_what_all_devices_have_spare(pageboost):
    pageboost("synth --rows 100000 --features 100 -o data.pgb")
    pageboost.train("data.pgb --rounds 1 --max-depth 1 --subsample 0.01")
    job = f"predict model.json data.pgb --device {named('cpu', 8)}"
    for_the_plan = suggested_budget(pageboost, job)
    pageboost(f"{job} --host-memory {suggested_budget(pageboost, job, for_the_plan)}")


@pytest.mark.usefixtures("data")
def test_each_run_of_a_sweep_has_all_the_devices(pageboost, device):
    job = f"sweep data.pgb {JOB} --holdout 0.2 --subsample 0.5 -o out --device"
    devices = named(device, 2)
    assert f"--device {devices} " in pageboost(f"{job} {devices}").stdout
    pageboost(f"{job} {devices} --seeds 2")
    pageboost.refuses(f"{job} cpu", f"its --device is {devices}", status=2)
