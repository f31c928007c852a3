"""Runs pageboost, and writes and reads the files that it works on."""

import contextlib
import io
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
PUBLIC_DATA = REPOSITORY.parent / "shared/data"
MIB = 1 << 20
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")

needs_public_data = pytest.mark.skipif(
    not PUBLIC_DATA.is_dir(), reason=f"the public data sets are not in {PUBLIC_DATA}"
)


class Program:
    """Commands are written as in a shell. Jobs use the CPU unless told otherwise."""

    def __init__(self, executable, folder):
        self.executable = executable
        self.folder = folder
        self.environment = {**os.environ, "TMPDIR": str(folder), "TERM": "xterm"}

    def start(self, command, wrapper=(), **streams):
        words = shlex.split(command)
        if (
            words[:1] in (["train"], ["cv"], ["eval"], ["predict"], ["plan"])
            and "--device" not in words
        ):
            words[1:1] = ["--device", "cpu"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(
            [*wrapper, self.executable, *words],
            cwd=self.folder,
            env=self.environment,
            encoding="utf-8",
            **pipes | streams,
        )

    def finish(self, process, status=0, stdin=None):
        """Waits for the process, and checks its exit status unless `status` is None."""
        try:
            stdout, stderr = process.communicate(stdin, timeout=300)
        finally:
            process.kill()
        # A sanitizer report also exits with 1, so the status alone would not reveal it.
        assert not SANITIZER_REPORT.search(stderr or ""), stderr
        assert status in (None, process.returncode), f"exit status {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def __call__(self, command, status=0, stdin=None):
        return self.finish(self.start(command), status, stdin)

    def start_mpirun(self, *commands):
        """Starts one MPI process per command, which is a line or a (folder, line) pair."""
        words = []
        for command in commands:
            folder, line = command if isinstance(command, tuple) else (".", command)
            line += "" if "--device" in line else " --device cpu"
            words += [":", "-n", "1", "--wdir", self.folder / folder, self.executable]
            words += [*shlex.split(line), "--mpi"]
        return launch(words[1:], cwd=self.folder, env=self.environment)

    def mpirun(self, *commands, status=0, stdin=None):
        return self.finish(self.start_mpirun(*commands), status, stdin)

    def refuses(self, command, *phrases, status=1):
        """Checks that the command fails with every phrase in its message, and changes no file."""
        before = self.files()
        result = self(command, status)
        _, found, message = result.stderr.partition("pageboost: ")
        assert found, result.stderr
        for phrase in phrases:
            assert phrase in message, f"{phrase!r} is not in {message!r}"
        assert result.stdout == ""
        assert self.files() == before
        return message

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}

    def train(self, arguments, stdin=None):
        """Writes model.json, and returns its bytes."""
        self(f"train {arguments} -o model.json", stdin=stdin)
        return (self.folder / "model.json").read_bytes()

    def report(self, arguments):
        self.train(f"{arguments} --report report.json")
        return json.loads((self.folder / "report.json").read_text())

    def plan(self, arguments, status=0):
        return json.loads(self(f"plan {arguments} --json", status).stdout)

    def predict(self, arguments, stdin=None):
        output = self(f"predict model.json {arguments}", stdin=stdin).stdout
        return read_table(io.StringIO(output))


def fixture_made_once(make):
    """Makes a fixture of `make(pageboost)`. It runs once, and each test copies its files."""
    folder = value = None

    @pytest.fixture(name=make.__name__)
    def copy(pageboost, tmp_path_factory):
        nonlocal folder, value
        if folder is None:
            program = Program(pageboost.executable, tmp_path_factory.mktemp(make.__name__))
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(program.folder)
                folder, value = program.folder, make(program)
        shutil.copytree(folder, pageboost.folder, dirs_exist_ok=True)
        return value

    return copy


def launch(words, env=os.environ, **options):
    """Starts Open MPI on this host alone, as any user and with any number of processes."""
    local = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "TMPDIR": "/tmp"}
    flags = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        ["mpirun", *flags, *words], env={**env, **local}, encoding="utf-8", **pipes | options
    )


def read_table(source, delimiter=","):
    return np.loadtxt(source, delimiter=delimiter, skiprows=1, dtype=np.float32)


def cells_of(table):
    """Text that reads back as the same floats, with NaN as an empty cell."""
    rows = np.asarray(table, np.float32).tolist()
    return [["" if value != value else f"{value:.9g}" for value in row] for row in rows]


def text_of(rows, delimiter=",", line_end="\n"):
    return "".join(delimiter.join(row) + line_end for row in rows)


def write(path, text):
    Path(path).write_bytes(text.encode())


def write_table(path, *columns, names=None):
    """Each of `columns` is a vector or a matrix. `names` is the header line, if there is one."""
    header = f"{names}\n" if names else ""
    write(path, header + text_of(cells_of(np.column_stack(columns))))


def sample_rows(count=200, seed=0):
    """The header a, b, c, y and rows of cells. Every feature matters, and b has missing values."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3)).round(3)
    y = x @ [1, -2, 3]
    x[random.random(count) < 0.1, 1] = np.nan
    return [["a", "b", "c", "y"], *cells_of(np.column_stack([x, y]))]


def pick(rows, *columns):
    return [[row[column] for column in columns] for row in rows]


def trees_of(model):
    return json.loads(model)["learner"]["gradient_booster"]["model"]["trees"]


# A child's peak RSS starts at its parent's size, so measure it from this small launcher.
METER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def peak_bytes(program, command):
    process = program.start(command, wrapper=[sys.executable, "-S", "-c", METER])
    return int(program.finish(process).stdout.split()[-1])


def show_on_terminal(pageboost, job, status=0):
    screen, terminal = pty.openpty()
    process = pageboost.start(job, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # how a terminal says that its other end has closed
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    pageboost.finish(process, status)
    return shown
