"""The program's progress bar on a terminal."""

import re
import subprocess
from pathlib import Path

import pytest
from program import REPOSITORY, Program, show_on_terminal
from progress_bars import LINES, REPORTS, left_on_screen

PACK = "pack data.csv --label y -o data.pgb"
TRAIN = "train data.csv --label y --valid data.csv --rounds 3 -o model.json"
SWEEP = "sweep data.csv --label y --valid data.csv --rounds 3 --device cpu --eta 0.1,0.2 -o runs"
PACKING_BAR = re.compile(rb"\rreading [^\r]*rows[^\r]*\x1b\[K")


@pytest.fixture(autouse=True)
def data(pageboost):
    pageboost("synth --rows 500 --features 4 -o data.csv")
    pageboost.environment["PAGEBOOST_PROGRESS_DELAY"] = "0"


def test_the_bar_shows_each_steps_rate_and_time_left(tmp_path):
    sources = [Path(__file__).with_name("packing_reports.c"), REPOSITORY / "cli/progress.c"]
    subprocess.run(["cc", f"-I{REPOSITORY}/include", *sources, "-lm", "-o", "reports"], check=True)
    program = Program(tmp_path / "reports", tmp_path)
    shown = show_on_terminal(program, " ".join(str(x) for report, _ in REPORTS for x in report))
    assert shown.decode() == "".join(f"\r{line}\x1b[K" for line in LINES)


@pytest.mark.parametrize("job", [PACK, TRAIN, SWEEP], ids=["pack", "train", "sweep"])
def test_packing_shows_a_bar_and_erases_it(pageboost, job):
    shown = show_on_terminal(pageboost, job)
    assert PACKING_BAR.search(shown)
    assert not any(re.match(r"(reading|binning) .*rows", line) for line in left_on_screen(shown))


def test_the_bar_leaves_the_screen_as_a_log_would_be(pageboost):
    assert left_on_screen(show_on_terminal(pageboost, PACK)) == pageboost(PACK).stderr.split("\n")


def test_a_short_run_shows_only_its_last_line(pageboost):
    pageboost.environment["PAGEBOOST_PROGRESS_DELAY"] = "1000"
    shown = show_on_terminal(pageboost, TRAIN)
    assert not PACKING_BAR.search(shown)
    assert re.findall(rb"\] (\d)/3", shown) == [b"3"]


def test_there_is_no_bar_when_quiet_or_off_a_terminal(pageboost):
    assert show_on_terminal(pageboost, f"{PACK} --quiet") == b""
    assert "\x1b" not in pageboost(PACK).stderr
    pageboost.environment["TERM"] = "dumb"
    assert b"\x1b" not in show_on_terminal(pageboost, PACK)


def test_an_error_replaces_the_bar(pageboost):
    Path("bad.csv").write_text(Path("data.csv").read_text() + "1,2\n")
    job = "pack data.csv bad.csv --label y --threads 1 -o data.pgb"
    shown = show_on_terminal(pageboost, job, status=1)
    assert left_on_screen(shown) == pageboost(job, status=1).stderr.split("\n")
