"""Options and fixtures of the black-box suite, which sees only the pageboost executable."""

import signal
import tempfile
from pathlib import Path

import pytest
from program import Program


def pytest_addoption(parser):
    parser.addoption("--program", default="build/pageboost", help="the executable to test")
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")
    parser.addoption("--kills", type=int, default=8, help="runs of pack and of train to kill")
    parser.addoption("--fuzzer", help="the fuzz targets, built with libFuzzer")
    parser.addoption("--fuzz-seconds", type=int, help="fuzz each for so long, and keep the corpus")
    parser.addoption("--corpus", default="build-fuzz/corpus", help="where that is kept")


def pytest_configure():
    """Lets the tests send signals that a background job or nohup starts with ignored.

    A child process inherits an ignored signal, but gets the default action for a handled one.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def executable(request):
    path = (request.config.invocation_params.dir / request.config.getoption("--program")).resolve()
    if not path.is_file():
        pytest.exit(f"{path} does not exist; run ./dev build, or pass --program", returncode=2)
    return path


@pytest.fixture
def pageboost(executable, tmp_path, monkeypatch):
    """The program, with an empty folder as both the test's working and its scratch folder."""
    monkeypatch.chdir(tmp_path)
    return Program(executable, tmp_path)


@pytest.fixture(scope="session")
def why_no_gpu(executable):
    with tempfile.TemporaryDirectory() as folder:
        program = Program(executable, Path(folder))
        program("synth --rows 10 -o data.pgb")
        result = program("train data.pgb --rounds 1 --device cuda -o model.json", status=None)
    # Only a missing GPU is a reason to skip; any other failure should fail the tests.
    return result.stderr.strip() if "no GPU" in result.stderr else None


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and (why := request.getfixturevalue("why_no_gpu")):
        (pytest.fail if request.config.getoption("--require-gpu") else pytest.skip)(why)
    return request.param
