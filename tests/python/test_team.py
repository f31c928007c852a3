"""Training with an mpi4py communicator."""

import sys
from pathlib import Path

from program import launch


def test_processes_train_one_model_and_fail_together():
    jobs = Path(__file__).with_name("team_jobs.py")
    launcher = launch(["-n", "3", sys.executable, "-m", "mpi4py", jobs])
    try:
        output, log = launcher.communicate(timeout=120)
    finally:
        launcher.terminate()
    assert launcher.returncode == 0, log
    assert output.count("is done") == 3
