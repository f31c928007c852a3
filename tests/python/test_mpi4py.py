"""Training with an mpi4py communicator."""

import sys
from pathlib import Path

from program import launch
from samples import run_python


def test_processes_train_one_model_and_fail_together():
    jobs = Path(__file__).with_name("mpi4py_jobs.py")
    launcher = launch(["-n", "3", sys.executable, "-m", "mpi4py", jobs])
    try:
        output, log = launcher.communicate(timeout=120)
    finally:
        launcher.terminate()
    assert launcher.returncode == 0, log
    assert output.count("is done") == 3


def test_a_world_of_one_under_another_launcher_is_refused(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setenv("OMPI_MCA_ess_singleton_isolated", "1")
    script = """
        import pageboost
        from mpi4py import MPI

        try:
            pageboost.train({}, ([[0], [1]], [0, 1]), comm=MPI.COMM_WORLD)
        except pageboost.UsageError as error:
            print(error)
    """
    assert "PMI_SIZE=2 shows that a launcher started several" in run_python(script)
