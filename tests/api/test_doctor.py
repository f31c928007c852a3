"""`pageboost doctor`, and the build's own check of its compilers."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from program import REPOSITORY


def test_a_working_machine(pageboost, device):
    text = pageboost(f"doctor --device {device}").stdout
    for topic in ["CPU", "io_uring", "locked memory", "scratch", "O_DIRECT"]:
        assert f" {topic}  " in text
    assert f"ok       self-test      {device}" in text
    assert not any(pageboost.folder.iterdir())


def test_no_gpu_is_a_problem_only_when_one_is_asked_for(pageboost):
    pageboost.environment["CUDA_VISIBLE_DEVICES"] = ""
    assert "note     GPU " in pageboost("doctor").stdout
    assert "PROBLEM  GPU " in pageboost("doctor --device cuda", status=1).stdout


def test_scratch_that_is_absent(pageboost):
    text = pageboost("doctor --device cpu --scratch absent", status=1).stdout
    assert "PROBLEM  scratch        cannot create a scratch file in absent" in text


def test_a_small_locked_memory_limit(pageboost):
    limited = ["sh", "-c", 'ulimit -l 64; exec "$@"', "sh"]
    text = pageboost.finish(pageboost.start("doctor --device cpu", wrapper=limited)).stdout
    assert "note     locked memory  up to 64K" in text
    assert "remedy: raise it with 'ulimit -l" in text


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("version", "code", "cause", "remedy"),
    [
        (10020, 0, "driver is too old: it is for CUDA 10.2", "upgrade the driver"),
        (99000, 803, "does not match the NVIDIA kernel module (error 803)", "reboot"),
    ],
)
def test_a_bad_driver_is_named_by_every_command(pageboost, version, code, cause, remedy):
    if "CPU only" in pageboost("doctor").stdout:
        pytest.skip("built without CUDA")
    source = REPOSITORY / "tests/api/fake_driver.c"
    flags = ["-shared", "-fPIC", f"-DVERSION={version}", f"-DCODE={code}"]
    subprocess.run(["cc", *flags, source, "-o", "libcuda.so.1"], check=True)
    inherited = os.environ.get("LD_LIBRARY_PATH", "")
    pageboost.environment["LD_LIBRARY_PATH"] = f"{pageboost.folder}:{inherited}"
    text = pageboost("doctor", status=1).stdout
    assert cause in text
    assert f"remedy: {remedy}" in text
    pageboost("synth --rows 100 -o data.pgb")
    pageboost.refuses("train data.pgb --device cuda -o model.json", cause, remedy)
    for job in ["train data.pgb -o model.json", "predict model.json data.pgb"]:
        log = pageboost(f"{job} --device auto").stderr
        assert cause in log.partition("warning: the GPU cannot be used")[2]


@pytest.mark.unsanitized
def test_setup_names_a_compiler_that_nvcc_refuses(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("no nvcc")
    compiler = Path(tmp_path, "g++")
    compiler.write_text('#!/bin/sh\nexec g++ -U__GNUC__ -D__GNUC__=99 "$@"\n')
    compiler.chmod(0o755)
    setup = subprocess.run(
        ["meson", "setup", tmp_path / "build", REPOSITORY],
        env={**os.environ, "CXX": str(compiler)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert setup.returncode != 0
    assert "does not work with gcc 99." in setup.stdout
    assert "set CXX to a compiler" in setup.stdout
