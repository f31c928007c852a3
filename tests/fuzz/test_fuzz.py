"""Runs each fuzz target on seeds that the program makes, for `./dev fuzz` and `./dev test`."""

import gzip
import io
import json
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from page_reader import PageFile
from program import write

# The jobs whose checkpoints seed the target in tests/fuzz/models.c.
CHECKPOINTED = [
    "--objective multi:softprob --early-stopping-rounds 2",
    "--objective reg:quantileerror --quantile-alpha 0.2,0.7 --subsample 0.5 --trees-per-pass 3",
    "--subsample 0.5 --trees-per-pass auto --uncertainty",
]
SVM = "".join(f"{i % 3}:2 qid:{i // 4} {1 + i % 5}:{i} 9:0.5 {20 + i}:1 # é\n" for i in range(12))


def table(rows=12, classes=3):
    lines = [f"{i % classes},{i % 3 + 2},{i // 6 + 1},{i // 3}," for i in range(rows)]
    tails = [f"{'abcde'[i % 5]},{i * 7 % 11 / 4 if i % 4 else ''}\n" for i in range(rows)]
    return "y,top,w,q,kind,x\n" + "".join(map(str.__add__, lines, tails))


def seed(choice, content):
    return bytes([choice]) + (content.encode() if isinstance(content, str) else content)


def pagefile_seeds(pageboost):
    write("two.csv", table(classes=2))
    write("long.csv", "y,x\n" + "0.5,1\n2,3\n" * 700)
    write("rows.svm", SVM)
    write("runs.csv", "y,x,z\n" + "".join(f"{i % 3},{i // 9},{i % 300}\n" for i in range(400)))
    entries = [range(i, i + (90 if i == 7 else 2)) for i in range(200)]
    write(
        "long.svm",
        "".join(f"{r[0] % 3} " + " ".join(f"{j}:{r[0]}" for j in r) + "\n" for r in entries),
    )
    packings = [
        (0, "runs.csv --label y --max-bin 512 --keep x,z"),
        (0, "long.svm"),
        (0, "long.csv --label y"),
        (0, "rows.csv --label y --base-margin top"),
        (1, "two.csv --label y --weight w"),
        (2, "rows.csv --label kind"),
        (2, "rows.csv --label top"),
        (3, "rows.svm"),
        (4, "two.csv --label y --group q"),
        (5, "rows.csv --label y --weight w"),
        (6, "rows.csv --label y --label-upper-bound top"),
        (7, "rows.svm --absent zero"),
    ]
    for choice, arguments in packings:
        pageboost(f"pack {arguments} -o seed.pgb")
        content = Path("seed.pgb").read_bytes()
        header, size, _, index = struct.unpack_from("<4Q", content, 16)
        file = PageFile("seed.pgb")
        pages = b"".join(page.stored for page in file.pages) + file.kept_stored
        yield seed(choice, content[header : header + size] + content[index:] + pages)
    yield seed(0, content)
    for choice, name in [(1, "dense"), (4, "sparse")]:
        yield seed(choice, (Path(__file__).parents[1] / f"stored/1/{name}.pgb").read_bytes())


def model_seeds(pageboost):
    write("rows.svm", SVM + "1:2 qid:9 5000000:1\n")
    jobs = [
        (0, "rows.svm --objective rank:ndcg --lambdarank-unbiased"),
        (1, "rows.csv --label kind --objective multi:softmax --max-depth 1"),
        (2, "rows.pgb --objective reg:quantileerror --quantile-alpha 0.2,0.7"),
        (3, "rows.pgb --max-cat-to-onehot 1"),
        (4, "rows.pgb --uncertainty"),
        (5, "rows.pgb"),
        (0, "rows.pgb --objective reg:expectileerror --expectile-alpha 0.2,0.7"),
        (0, "rows.csv --label y --base-margin top --missing ? --spelling loose"),
    ]
    for choice, job in jobs:
        yield seed(choice, pageboost.train(f"--max-depth 2 --rounds 1 {job}"))
    for choice, job in jobs[1:4]:
        pageboost(f"train --max-depth 2 --rounds 1 {job} -o model.ubj")
        yield seed(choice, Path("model.ubj").read_bytes())
    treeless = json.loads(pageboost.train("--rounds 1 rows.pgb"))
    forest = treeless["learner"]["gradient_booster"]["model"]
    forest.update(trees=[], tree_info=[], iteration_indptr=[0])
    forest["gbtree_model_param"]["num_trees"] = "0"
    for choice in range(5):
        yield seed(choice, json.dumps(treeless))


def checkpoint_seeds(pageboost):
    for choice, job in enumerate(CHECKPOINTED):
        pageboost.train(f"rows.pgb --valid rows.pgb --max-depth 2 --rounds 2 {job} --checkpoint c")
        yield seed(choice, Path("c").read_bytes())


def csv_seeds(pageboost):
    plain = table()
    quoted = '\ufeff"y";"a ""b""";c\r\n1;"x\ny";1.234,5\r\n\r\n0; NA ;-9\r\n'
    yield from (seed(choice + 8 * choice, plain) for choice in range(8))
    yield from (seed(3, quoted), seed(4, "title\n# note\n" + plain.replace(",", " ")))
    yield from (seed(0, gzip.compress(plain.encode(), mtime=0)), seed(0, plain.encode("utf-16")))
    yield seed(0, pyarrow.compress(plain.encode(), "zstd", asbytes=True))


def libsvm_seeds(pageboost):
    yield from (seed(choice + 8 * choice, SVM) for choice in range(4))
    yield seed(0, "+1 3:1e-3 5000000:2\r\n-1\r\n")


def npy_seeds(pageboost):
    numbers = np.arange(18).reshape(6, 3) % 4
    kinds = ["<f4", ">f8", "<f2", "<i8", "u1", "?"]
    for choice, array in enumerate([*map(numbers.astype, kinds), np.asfortranarray(numbers)]):
        np.save(stream := io.BytesIO(), array)
        yield seed(choice, stream.getvalue())


SEEDS = {
    "pagefile": pagefile_seeds,
    "model": model_seeds,
    "checkpoint": checkpoint_seeds,
    "csv": csv_seeds,
    "libsvm": libsvm_seeds,
    "npy": npy_seeds,
}


@pytest.fixture(params=SEEDS)
def target(request, pageboost):
    """Writes a fuzz target's seeds to the folder `seeds`, and returns the target's name."""
    write("rows.csv", table())
    pageboost("pack rows.csv --label y -o rows.pgb")
    Path("seeds").mkdir()
    for number, content in enumerate(SEEDS[request.param](pageboost)):
        Path(f"seeds/{number}").write_bytes(content)
    return request.param


def corpus_of(config, target):
    return config.invocation_params.dir / config.getoption("--corpus") / target


@pytest.mark.unsanitized
def test_fuzzing_finds_nothing(target, pytestconfig):
    fuzzer, seconds = map(pytestconfig.getoption, ["--fuzzer", "--fuzz-seconds"])
    if not fuzzer:
        pytest.skip("needs --fuzzer, which ./dev fuzz builds")
    corpus = corpus_of(pytestconfig, target) if seconds else Path("corpus")
    corpus.mkdir(parents=True, exist_ok=True)
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=1000"]
    limits = ["-max_len=32768", "-len_control=50", "-timeout=30", "-malloc_limit_mb=128"]
    command = [pytestconfig.invocation_params.dir / fuzzer, f"--target={target}", *length, *limits]
    command += [f"-artifact_prefix={corpus}-", corpus, "seeds"]
    result = subprocess.run(command, stderr=subprocess.PIPE, errors="replace")
    assert result.returncode == 0, result.stderr[-6000:]
    summary = re.search(r"#\d+\s+DONE +cov: (\d+)", result.stderr)
    print(target, summary[0])
    # If every seed were rejected at once, coverage would be only a few hundred edges.
    assert int(summary[1]) > 1500


@pytest.mark.unsanitized
def test_the_corpus_replays(target, executable, device, pytestconfig):
    replayer = executable.parent / "tests/fuzz/pageboost-fuzz"
    if not replayer.exists():
        pytest.skip("this build has no tests")
    inputs = [*Path("seeds").iterdir(), *corpus_of(pytestconfig, target).glob("*")]
    command = [replayer, f"--target={target}", f"--device={device}", *inputs]
    result = subprocess.run(command, capture_output=True, errors="replace")
    assert result.stdout == f"replayed {len(inputs)} inputs\n", result.stderr
