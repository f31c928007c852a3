"""Outputs reach the right file, and a failed write leaves the old file intact."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def trained(pageboost):
    pageboost("synth --rows 5000 --features 6 -o data.pgb")
    pageboost.train("data.pgb --rounds 1")


def in_shell(pageboost, command, redirection, status=0):
    wrapper = ["sh", "-c", f'"$@" {redirection}', "sh"]
    return pageboost.finish(pageboost.start(command, wrapper), status)


@pytest.mark.parametrize(
    "command",
    [
        "synth --rows 5000 -o data.pgb",
        "train data.pgb --rounds 3 -o out",
        "train data.pgb --rounds 3 --checkpoint run.pgc --resume -o out",
        "predict model.json data.pgb -o out",
    ],
)
def test_a_write_that_fails_spares_the_old_file(pageboost, command):
    pageboost.train("data.pgb --rounds 1 --checkpoint run.pgc")
    Path("out").write_text("what was here before")
    before = pageboost.files()
    process = pageboost.start(command, wrapper=["prlimit", "--fsize=4096"])
    assert "File too large" in pageboost.finish(process, status=1).stderr
    assert pageboost.files() == before


@pytest.mark.parametrize(
    "command",
    [
        "pack - --label y -o data.csv",
        "train - --label y -o data.csv",
        "train - --label y -o out --report data.csv",
        "train data.pgb --valid - -o data.csv",
        "predict model.json - -o data.csv",
    ],
)
def test_standard_input_is_an_input(pageboost, command):
    pageboost("synth --rows 100 --features 6 -o data.csv")
    before = pageboost.files()
    assert "would overwrite" in in_shell(pageboost, command, "<data.csv", status=2).stderr
    assert pageboost.files() == before


@pytest.mark.parametrize(("name", "number"), [("stdout", 1), ("stderr", 2), ("fd/7", 7)])
def test_a_named_descriptor_is_added_to(pageboost, name, number):
    command = "predict model.json data.pgb --quiet"
    Path("log").write_text("before\n")
    in_shell(pageboost, f"{command} -o /dev/{name}", f"{number}>>log")
    assert Path("log").read_text() == "before\n" + pageboost(command).stdout


def test_links_are_followed_to_a_file_that_is_yet_to_be_made(pageboost):
    Path("far").mkdir()
    Path("link").symlink_to(Path("far/next").absolute())
    Path("far/next").symlink_to("model.json")
    for rounds in (1, 2):
        pageboost(f"train data.pgb --rounds {rounds} -o link")
        assert Path("far/model.json").read_bytes() == pageboost.train(f"data.pgb --rounds {rounds}")
    assert Path("link").is_symlink()
    assert Path("far/next").is_symlink()
