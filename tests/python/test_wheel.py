"""A wheel that is built from a git URL, installed in a clean environment, and used there."""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from program import REPOSITORY, read_table, write_table
from samples import matrix

SYSTEM_LIBRARIES = ("libc.", "libm.", "libgcc_s.", "libstdc++.", "libz.", "libpthread.", "libdl.")


def run(*command, status=0, **options):
    """Runs a command without the variables that point to the checkout, but with pip's settings."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PAGEBOOST_LIBRARY", "PYTHONPATH") and not name.startswith("GIT_")
    }
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


def commit_working_tree(folder):
    """Commits a copy of the working tree in `folder`, so that uncommitted changes are tested."""
    listing = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY)
    for name in listing.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", *author, "commit", "-qm", "Test", "--no-gpg-sign", cwd=folder)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not (REPOSITORY / ".git").exists():
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("wheel")
    commit_working_tree(folder / "source")
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index"]
    quick = ["-Csetup-args=-Dcuda=disabled", "-Csetup-args=-Doptimization=0"]
    run(*pip, *quick, "--no-cache-dir", "-w", folder / "built", f"git+file://{folder}/source")
    shutil.rmtree(folder / "source")
    run("auditwheel", "repair", "-w", folder, *folder.glob("built/*.whl"))
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def scripts(wheel):
    """The bin folder of an environment that has only the wheel and NumPy."""
    home = wheel.parent / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    run(*pip, "install", "--no-deps", "--no-index", wheel)
    (packages,) = home.glob("lib/*/site-packages")
    for part in Path(np.__file__).parent.parent.glob("numpy*"):
        (packages / part.name).symlink_to(part)
    return home / "bin"


def test_one_wheel_suits_every_python_and_has_the_library_once(wheel):
    assert "-py3-none-manylinux" in wheel.name
    files = {Path(item.filename).name: item.file_size for item in zipfile.ZipFile(wheel).filelist}
    assert "py.typed" in files
    assert [name for name in files if name.startswith("libpageboost")] == ["libpageboost.so.0"]
    assert files["pageboost"] < files["libpageboost.so.0"] / 2


def test_it_needs_only_the_libraries_that_every_system_has(scripts):
    home = scripts.parent
    (program,) = home.glob("lib/*/site-packages/.pageboost.mesonpy.libs/pageboost")
    for line in run("ldd", program).splitlines():
        name, found, place = line.strip().partition(" => ")
        assert not found or name.startswith(SYSTEM_LIBRARIES) or place.startswith(str(home)), line


def test_the_package_and_the_command_train_and_predict_alike(scripts):
    x, y = matrix()
    write_table("data.csv", x, y, names="a,b,c,d,y")
    np.savez("data.npz", x=x, y=y)
    script = """
import numpy, pageboost
data = numpy.load("data.npz")
booster = pageboost.train({}, data["x"], 10, label=data["y"])
numpy.save("package.npy", booster.predict(data["x"]))
"""
    run(scripts / "python", "-c", script)
    run(
        scripts / "pageboost",
        *["train", "data.csv", "--label", "y", "--rounds", "10", "-o", "model.json"],
    )
    run(scripts / "pageboost", *["predict", "model.json", "data.csv", "-o", "command.csv"])
    predictions = np.load("package.npy")
    assert np.array_equal(predictions, read_table("command.csv"))
    assert np.std(predictions - y) < np.std(y) / 3


def test_the_estimators_say_what_they_need(scripts):
    script = """
import pageboost
try:
    pageboost.PageBoostRegressor
except ImportError as error:
    print(error)
"""
    assert "pip install scikit-learn" in run(scripts / "python", "-c", script)


def test_the_command_keeps_its_exit_codes(scripts):
    run(scripts / "pageboost", "nonsense", status=2)
    run(scripts / "pageboost", "info", "absent.pgb", status=1)


def test_the_command_ends_quietly_when_its_reader_has(scripts):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([scripts / "pageboost", "help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")
