"""The programs in the manual of release 0.1.0 run unchanged. They are taken from git's history."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xgboost
from installation import call_versions, run
from program import REPOSITORY, launch, read_table

RELEASE = "06cae2f"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the release's manual, headers, examples and list of calls."""
    folder = tmp_path_factory.mktemp("release")
    parts = ["README.md", "docs", "examples", "include", "tests/stored"]
    command = ["git", "archive", "-o", folder / "release.tar", RELEASE, *parts]
    if subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=False).returncode:
        pytest.skip(f"this checkout lacks commit {RELEASE}")
    run("tar", "-xf", "release.tar", cwd=folder)
    return folder


def code_in(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    return "\n".join(blocks)


def released_calls(release):
    return (release / "tests/stored/symbols.txt").read_text().split()


@pytest.fixture(params=["old binary", "rebuilt"])
def run_c(request, release, executable):
    """Builds a C program, as it was built against the release or anew, and runs it with today's
    library. The linker takes only the soname and the unversioned names from the old library."""
    today = executable.parent / "lib"
    headers, library = REPOSITORY / "include", today / "libpageboost.so"
    if request.param == "old binary":
        headers, library = release / "include", Path("released.so").resolve()
        names = "".join(f"void {name}(void) {{}}\n" for name in released_calls(release))
        run(
            "cc", "-shared", "-Wl,-soname,libpageboost.so.0", "-o", library, "-xc", "-", input=names
        )

    def build_and_run(source, *arguments):
        run("cc", "-Werror", "-I", headers, source, library, "-lm", "-o", "program")
        return run("./program", *arguments, env={**os.environ, "LD_LIBRARY_PATH": str(today)})

    return build_and_run


def test_the_released_calls_and_no_others_have_the_first_version(release, executable):
    versions = call_versions(executable.parent / "lib/libpageboost.so")
    first = [name for name, version in versions.items() if version == "PAGEBOOST_0.1"]
    assert sorted(first) == released_calls(release)


def test_the_released_files_are_stored_unchanged(release):
    paths = list(release.glob("tests/stored/1/*"))
    assert paths
    for path in paths:
        assert path.read_bytes() == (REPOSITORY / path.relative_to(release)).read_bytes()


def test_the_memory_example(release, run_c):
    assert run_c(release / "examples/memory.c") == "10.0 30.0\n"


def test_the_files_example(release, run_c, pageboost):
    pageboost("synth --rows 2000 --features 8 -o train.csv")
    pageboost("synth --rows 500 --features 8 --seed 1 -o valid.csv")
    run_c(release / "examples/files.c", "train.csv", "valid.csv", "y", "example.json")
    assert Path("example.json").read_bytes() == pageboost.train(
        "train.csv --valid valid.csv --label y --objective binary:logistic --rounds 1000 "
        "--early-stopping-rounds 5"
    )


def test_the_objective_example(release, run_c, pageboost):
    # Of labels that are 0 and 1 equally often, weights of 1 and 4 make 0.8 the best guess.
    Path("data.csv").write_text("x,y\n" + "0,0\n0,1\n" * 500)
    pageboost("pack data.csv --label y -o data.pgb")
    Path("model.json").write_text(run_c(release / "examples/objective.c", "data.pgb"))
    assert pageboost.predict("data.csv") == pytest.approx(0.8, abs=1e-3)


def test_the_prediction_of_sparse_rows(release, run_c, pageboost):
    Path("rows.svm").write_text("1 4:0.5 900000:2\n5 17:1\n" * 20)
    pageboost.train("rows.svm --rounds 30")
    Path("sparse.c").write_text(f"""\
        #include <pageboost/pageboost.h>
        #include <stdio.h>
        int main(void) {{
            pgb_error error;
            pgb_params *params;
            pgb_model *model;
            pgb_predictor *predictor;
            float predictions[2];
            if (pgb_params_create(&params, &error) ||
                pgb_model_load(params, "model.json", &model, &error) ||
                pgb_predictor_create(params, model, &predictor, &error))
                return 1;
            {code_in(release / "docs/prediction.md", "c")}
            printf("%.1f %.1f", predictions[0], predictions[1]);
            return status;
        }}""")
    assert run_c("sparse.c") == "1.0 5.0"


def test_the_python_page(release):
    exec(code_in(release / "docs/python.md", "python"), {})


def test_python_under_mpirun(release, pageboost):
    Path("job.py").write_text(f"""\
import numpy, pageboost
from mpi4py import MPI
rank = MPI.COMM_WORLD.rank
X, X_test = numpy.random.default_rng(rank).random((2, 200, 3))
y, y_test, params = X[:, 0], X_test[:, 0], {{"device": "cpu", "rounds": 10}}
if rank == 0:
    pageboost.pack(X, "sample.pgb", label=y)
MPI.COMM_WORLD.barrier()
{code_in(release / "docs/processes.md", "python")}
assert booster.history["test"]["rmse"][-1] < 0.05
booster.save_model(f"{{rank}}.json")
""")
    pageboost.finish(launch(["-n", "2", sys.executable, "job.py"]))
    assert Path("0.json").read_bytes() == Path("1.json").read_bytes()


def test_the_commands_in_the_readme_and_xgboost_on_their_model(release, pageboost):
    pageboost("synth --rows 2000 --features 8 -o data.csv")
    pageboost("synth --rows 500 --features 8 --seed 1 -o test.csv")
    readme = (release / "README.md").read_text().replace("\\\n", "")
    pack, train, predict = re.findall(r"^    pageboost (.*)", readme, re.MULTILINE)
    pageboost(pack)
    pageboost(train)
    predictions = read_table(pageboost(predict).stdout.splitlines())
    names = {"xgboost": xgboost}
    exec(code_in(release / "docs/model.md", "python"), names)
    rows = np.genfromtxt("test.csv", delimiter=",", names=True)
    features = np.column_stack([rows[name] for name in names["booster"].feature_names])
    assert names["booster"].inplace_predict(features) == pytest.approx(predictions, abs=1e-5)
