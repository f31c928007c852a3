"""Blocked system calls and lower limits may slow a job, but do not change its output."""

import sys
from pathlib import Path

import confine
import pytest

JOB = "data.pgb --subsample 0.5 --max-depth 3 --rounds 2 --threads 2"


@pytest.mark.unsanitized
@pytest.mark.parametrize("how", confine.CONFINEMENTS)
def test_a_confined_run_gives_the_same_bytes(pageboost, device, how):
    def confined(command):
        return pageboost.finish(pageboost.start(command, [sys.executable, confine.__file__, how]))

    pageboost.folder.chmod(0o777)
    pack = "synth --rows 1e6 --features 4 --page-size 256K -o"
    pageboost(f"{pack} data.pgb")
    model = pageboost.train(JOB)
    confined(f"{pack} confined.pgb")
    assert Path("confined.pgb").read_bytes() == Path("data.pgb").read_bytes()

    cramped = f"{JOB} --device {device} --host-memory 6M --gpu-memory 6M --scratch ."
    assert pageboost.plan(cramped)["scratch_bytes"] > 0
    confined(f"train {cramped} --checkpoint run.pgc --checkpoint-interval 0 -o confined.json")
    assert Path("confined.json").read_bytes() == model
    assert len(pageboost.files()) == 5
