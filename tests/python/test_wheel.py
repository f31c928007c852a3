"""A wheel that is built from a git URL, installed in a clean environment, and used there."""

import os
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from program import REPOSITORY, launch, read_table, write_table
from pyarrow import feather
from samples import matrix

SYSTEM_LIBRARIES = (
    "libc.",
    "libm.",
    "libgcc_s.",
    "libstdc++.",
    "libz.",
    "libpthread.",
    "libdl.",
    "librt.",
    "ld-",
)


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
    options = [*quick, "-Csetup-args=-Drequire_notices=true", "--no-cache-dir"]
    arrow = {path: path.stat().st_mtime_ns for path in Path(pa.__file__).parent.glob("lib*")}
    run(*pip, *options, "-w", folder / "built", f"git+file://{folder}/source")
    assert all(path.stat().st_mtime_ns == time for path, time in arrow.items())
    shutil.rmtree(folder / "source")
    repair = ["auditwheel", "repair", "--exclude", "libmpi*", "--zip-compression-level", "0"]
    run(*repair, "-w", folder, *folder.glob("built/*.whl"))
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
    assert sum(name.startswith("libarrow") for name in files) == 1
    assert files["pageboost"] < files["libpageboost.so.0"] / 2


def test_it_needs_only_the_libraries_that_every_system_has(scripts):
    home = scripts.parent
    (folder,) = home.glob("lib/*/site-packages/.pageboost.mesonpy.libs")
    for line in run("ldd", folder / "pageboost", *folder.glob("parquet-*")).splitlines():
        name, found, place = line.strip().partition(" => ")
        assert not found or name.startswith(SYSTEM_LIBRARIES) or place.startswith(str(home)), line


def test_it_looks_for_no_library_in_the_builds_pyarrow_even_unrepaired(wheel):
    zipfile.ZipFile(next(wheel.parent.glob("built/*.whl"))).extractall()
    headers = run("objdump", "-p", *Path(".pageboost.mesonpy.libs").iterdir())
    folders = ":".join(re.findall(r"R(?:UN)?PATH +(.*)", headers)).split(":")
    assert "$ORIGIN" in folders
    assert [folder for folder in folders if "pyarrow" in folder] == []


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


def test_it_has_the_notices_of_all_that_it_bundles(wheel):
    archive = zipfile.ZipFile(wheel)
    (path,) = [name for name in archive.namelist() if name.endswith("/THIRD_PARTY_NOTICES.txt")]
    _, *parts = re.split(r"^={80}\n(\w+)\..*\n={80}$", archive.read(path).decode(), flags=re.M)
    notices = dict(zip(parts[::2], parts[1::2], strict=True))
    bundled = set(re.findall(r"libs/(lib\w+)", " ".join(archive.namelist()))) - {"libpageboost"}
    assert {"libarrow", "libyajl"} <= bundled
    assert set(notices) == bundled | {"fast_float"}
    assert all(re.search("Copyright|As under lib", text) for text in notices.values())
    assert "Apache Arrow\nCopyright" in notices["libparquet"]


def test_parquet_and_arrow_files_need_no_pyarrow(scripts):
    table = pa.table({"id": range(100), "x": ["a", "b"] * 50, "y": [0, 10] * 50})
    pq.write_table(table, "data.parquet")
    feather.write_feather(table, "data.arrow")
    train = [scripts / "pageboost", "train", "data.parquet", "--label", "y", "--drop", "id"]
    run(*train, "--rounds", "30", "-o", "model.json")
    predict = [scripts / "pageboost", "predict", "model.json", "data.arrow", "--id", "id"]
    run(*predict, "-o", "scores.parquet")
    scores = pq.read_table("scores.parquet")
    assert scores["id"] == table["id"]
    assert scores["prediction"].to_pylist() == pytest.approx(table["y"].to_pylist(), abs=0.01)
    script = """
import numpy, pageboost
numpy.save("package.npy", pageboost.Booster("model.json").predict("data.parquet"))
"""
    run(scripts / "python", "-c", script)
    assert np.array_equal(np.load("package.npy"), scores["prediction"])


@pytest.mark.parametrize(("version", "cause"), [(None, "it is not"), ("16.1.0", "16.1.0 is")])
def test_a_table_says_which_pyarrow_it_needs(scripts, version, cause):
    if version:
        Path("pyarrow.py").write_text(f"__version__ = '{version}'")
    script = """
import pageboost
try:
    pageboost.train({}, {"x": [1, 2], "y": [1, 2]}, label="y")
except ImportError as error:
    print(error)
"""
    assert f"{cause} installed; pip install 'pyarrow>=17'" in run(scripts / "python", "-c", script)


def test_the_command_trains_under_mpirun(scripts, pageboost):
    pageboost("synth --rows 100 -o data.pgb")
    job = "train data.pgb --rounds 1 --device cpu --mpi -o together.json"
    pageboost.finish(launch(["-n", "2", scripts / "pageboost", *job.split()]))
    assert Path("together.json").read_bytes() == pageboost.train("data.pgb --rounds 1")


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
