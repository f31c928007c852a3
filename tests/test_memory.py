"""The host budget is a wall, as the kernel measures it, on data several times its size."""

import sys

import pytest
from program import Program

pytestmark = pytest.mark.unsanitized

MIB = 2**20
BUDGET = 24 * MIB
SLACK = 32 * MIB
PAGED_ROWS = 500_000  # few and wide, because row state stays within the host budget
PARTS = 25
PART_ROWS = 5_000

# A child's peak starts from its parent's size, so a parent far smaller than pytest measures it.
METER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def peak_bytes(program, command):
    process = program.start(command, wrapper=[sys.executable, "-S", "-c", METER])
    return int(program.finish(process).stdout.split()[-1])


def check_peak(program, command):
    start_up = peak_bytes(program, "--version")
    peak = peak_bytes(program, f"{command} --host-memory {BUDGET // MIB}M --threads 2")
    assert peak <= BUDGET + start_up + SLACK


@pytest.fixture(scope="module")
def large(executable, tmp_path_factory):
    """The program, in a folder with 122M of pages, parts that are 122M as floats, and a model."""
    program = Program(executable, tmp_path_factory.mktemp("large"))
    program(f"synth --features 256 --rows {PAGED_ROWS} --page-size 1M -o large.pgb")
    program(f"synth --features 256 --rows {PART_ROWS} -o part.csv")
    program("synth --features 256 --rows 1000 -o small.pgb")
    program.train("small.pgb --rounds 2")
    yield program
    for path in program.folder.iterdir():
        path.unlink()


def test_pack(large):
    check_peak(large, f"pack {'part.csv ' * PARTS} --label y -o packed.pgb")
    assert f"rows      {PARTS * PART_ROWS}\n" in large("info packed.pgb").stdout


@pytest.mark.parametrize("subsample", [1, 0.02])
def test_train(large, subsample):
    job = f"large.pgb --rounds 2 --max-depth 3 --subsample {subsample}"
    check_peak(large, f"train {job} -o tight.json")
    large(f"train {job} -o roomy.json")
    assert (large.folder / "tight.json").read_bytes() == (large.folder / "roomy.json").read_bytes()


@pytest.mark.parametrize(
    ("data", "rows"),
    [("large.pgb", PAGED_ROWS), ("part.csv " * PARTS, PARTS * PART_ROWS)],
    ids=["pages", "text"],
)
def test_predict(large, data, rows):
    check_peak(large, f"predict model.json {data} -o out.csv")
    assert (large.folder / "out.csv").read_bytes().count(b"\n") == 1 + rows
