"""What `meson install` gives, used outside the checkout as the manual says to use it."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from installation import Installation, call_versions, run
from program import REPOSITORY, launch, trees_of, write_table

pytestmark = pytest.mark.unsanitized

MANUAL = (REPOSITORY / "docs/c-api.md").read_text()
EXAMPLES = sorted((REPOSITORY / "examples").glob("*.c"))
LINKINGS = ["shared", "static"]


@pytest.fixture(scope="module")
def installed(executable, tmp_path_factory):
    if not (executable.parent / "meson-private").is_dir():
        pytest.skip("the program is not in a build folder")
    root = tmp_path_factory.mktemp("installed")
    yield Installation(executable.parent, root)
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def examples(installed):
    """The folder of every example, built in each of the manual's ways."""
    commands = re.findall(r"^    (cc .*)", MANUAL, re.MULTILINE)
    for linking, command in zip(LINKINGS, commands, strict=True):
        folder = installed.root / linking
        folder.mkdir()
        for example in EXAMPLES:
            shutil.copy(example, folder)
            installed.run("sh", "-c", command.replace("memory", example.stem), cwd=folder)
    return installed.root


@pytest.fixture(params=LINKINGS)
def programs(request, examples):
    return examples / request.param


def test_the_manual_quotes_the_examples():
    code = " ".join(word for path in EXAMPLES for word in path.read_text().split())
    snippets = re.findall(r"```c\n(.*?)```", MANUAL, re.DOTALL)
    assert snippets
    for snippet in snippets:
        assert " ".join(snippet.split()) in code
    assert all(f"(../examples/{path.name})" in MANUAL for path in EXAMPLES)


def test_only_the_shared_build_needs_the_library_and_by_its_soname(programs):
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", programs / "memory"))
    ours = [name for name in needed if "pageboost" in name or "cuda" in name]
    assert ours == (["libpageboost.so.0"] if programs.name == "shared" else [])


def test_the_memory_example_prints_what_the_manual_says(installed, programs):
    assert installed.run(programs / "memory") == "10.0 30.0\n"
    assert "prints `10.0 30.0`" in MANUAL


def test_the_files_example_trains_as_the_program_does(installed, programs, pageboost):
    pageboost("synth --rows 2000 --features 8 -o train.csv")
    pageboost("synth --rows 500 --features 8 --seed 1 -o valid.csv")
    installed.run(programs / "files", "train.csv", "valid.csv", "y", "example.json")
    assert Path("example.json").read_bytes() == pageboost.train(
        "train.csv --valid valid.csv --label y --objective binary:logistic --rounds 1000 "
        "--early-stopping-rounds 5"
    )


def test_the_files_example_keeps_its_rounds_after_ctrl_c(installed, examples, pageboost):
    # The score on the training rows goes on improving, so that nothing else stops the run.
    pageboost("synth --rows 50000 --features 8 -o data.pgb")
    words = [examples / "shared/files", "data.pgb", "data.pgb", "y", "example.json"]
    with subprocess.Popen(words, env=installed.environment, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline().startswith(b"round 1: valid-logloss")
        process.send_signal(signal.SIGINT)
        rounds = 1 + len(process.stderr.readlines())
    assert process.returncode == 0
    assert rounds < 1000
    shorter = pageboost.train(f"data.pgb --objective binary:logistic --rounds {rounds}")
    assert trees_of(Path("example.json").read_bytes()) == trees_of(shorter)


def test_the_program_and_the_shared_library_find_the_parquet_reader(installed, examples, pageboost):
    pq.write_table(pa.table({"x": range(100), "y": [0] * 50 + [1] * 50}), "data.parquet")
    if "has no reader" in pageboost("pack data.parquet --label y -o built.pgb", status=None).stderr:
        pytest.skip("this build has no Parquet reader")
    pack = ["pack", "data.parquet", "--label", "y", "-o", "installed.pgb"]
    installed.run(installed.find("bin/pageboost"), *pack)
    assert Path("installed.pgb").read_bytes() == Path("built.pgb").read_bytes()
    installed.run(examples / "shared/files", "data.parquet", "data.parquet", "y", "model.json")
    assert list(pageboost.predict("data.parquet") > 0.5) == [False] * 50 + [True] * 50


def test_the_program_finds_its_mpi_module(installed, pageboost):
    pageboost("synth --rows 100 -o data.pgb")
    job = "train data.pgb --rounds 1 --device cpu --mpi -o model.json"
    program = installed.find("bin/pageboost")
    pageboost.finish(launch(["-n", "2", program, *job.split()], env=installed.environment))
    assert Path("model.json").read_bytes() == pageboost.train("data.pgb --rounds 1")


def test_the_objective_example_finds_the_expectile(installed, programs, pageboost):
    # Of labels that are 0 and 1 equally often, weights of 1 and 4 make 0.8 the best guess.
    write_table("data.csv", np.zeros(1000), np.arange(1000) % 2, names="x,y")
    pageboost("pack data.csv --label y -o data.pgb")
    Path("model.json").write_text(installed.run(programs / "objective", "data.pgb"))
    assert pageboost.predict("data.csv") == pytest.approx(0.8, abs=1e-3)


@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_each_header_compiles_alone(installed, compiler):
    strict = "-fsyntax-only -pedantic -Wall -Wextra -Wundef -Werror"
    run(*compiler.split(), *strict.split(), *installed.headers())


def test_one_header_gives_cpp_every_call(installed, tmp_path):
    uses = "".join(f"    keep(&{name});\n" for name in declared_calls(installed))
    source = f"""\
        #include <pageboost/pageboost.h>
        template <class Call> void keep(Call *call) {{ Call *volatile kept = call; }}
        int main() {{\n{uses}}}"""
    (tmp_path / "all.cpp").write_text(source)
    installed.run("sh", "-c", "c++ all.cpp $(pkg-config --cflags --libs pageboost)", cwd=tmp_path)


def declared_calls(installed):
    text = "".join(header.read_text() for header in installed.headers())
    return sorted(re.findall(r"^PGB_API [^(]*?(pgb_\w+)\(", text, re.MULTILINE))


def test_the_shared_library_exports_the_declared_calls_and_no_more(installed):
    assert sorted(call_versions(installed.libraries / "libpageboost.so")) == declared_calls(
        installed
    )


def test_no_exported_call_has_vanished(installed):
    """A new call is added to the list. None is ever taken from it."""
    listed = (REPOSITORY / "tests/stored/symbols.txt").read_text().split()
    assert sorted(call_versions(installed.libraries / "libpageboost.so")) == listed


def test_the_static_library_takes_no_name_that_a_program_might_use(installed):
    names = run(
        "nm", "--defined-only", "--extern-only", "-j", installed.libraries / "libpageboost.a"
    ).split()
    assert "pgb_train" in names
    # NVTX's header defines weak symbols, which a program that uses NVTX too is meant to share.
    names = [name for name in names if "nvtx" not in name.lower()]
    assert [name for name in names if re.fullmatch(r"(?!pgb_)[a-zA-Z]\w*", name)] == []


def test_the_program_and_the_package_have_one_version(installed):
    version = installed.run("pkg-config", "--modversion", "pageboost").strip()
    assert installed.run(installed.find("bin/pageboost"), "--version") == f"pageboost {version}\n"
    assert (installed.libraries / "libpageboost.so").resolve().name == f"libpageboost.so.{version}"


def test_the_man_page_is_sound_and_has_every_command_and_option(installed, pageboost):
    result = subprocess.run(
        ["man", "--warnings", "-M", installed.find("man1").parent, "pageboost"],
        env={**installed.environment, "MANWIDTH": "1000", "LC_ALL": "C"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr == ""
    entries = set(re.findall(r"^ {7}([\w-]+)", result.stdout, re.MULTILINE))
    commands = re.findall(r"^  pageboost (\w+)", pageboost("help").stdout, re.MULTILINE)
    helps = "".join(pageboost(f"help {command}").stdout for command in commands)
    options = re.findall(r"^  (-[\w-]+)", helps, re.MULTILINE)
    assert {"train", "-o", "--max-depth"} <= {*commands, *options} <= entries
