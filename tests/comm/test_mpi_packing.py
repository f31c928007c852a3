"""pack --mpi: the shards are the page file that one process makes of all the rows."""

import math
import random
import re
import shutil
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from page_reader import PageFile
from program import METER, MIB, launch, sample_rows, text_of, write

# MPI keeps memory until the process ends, which a sanitizer calls a leak.
pytestmark = pytest.mark.unsanitized

JOB = "--rounds 3 --max-depth 4 --subsample 0.5"


def header_of(path):
    """Returns the bytes that hold the columns, categories, classes, cuts and row layout."""
    content = Path(path).read_bytes()
    return content[72 : 72 + int.from_bytes(content[24:32], "little")]


def check_shards(pageboost, shards, job=JOB):
    """Compares the shards with whole.pgb, and returns its model."""
    assert {header_of(path) for path in shards} == {header_of("whole.pgb")}
    digests = zip(*(PageFile(path).digests for path in shards), strict=True)
    assert [sum(parts) % 2**64 for parts in digests] == PageFile("whole.pgb").digests
    wanted = pageboost.train(f"whole.pgb {job}")
    assert pageboost.train(f"{' '.join(map(str, shards))} {job}") == wanted
    return wanted


def pack_both_ways(pageboost, processes, arguments, job=JOB):
    alone = pageboost(f"pack {arguments} -o whole.pgb").stderr
    together = pageboost.mpirun(*[f"pack {arguments} -o shards"] * processes).stderr
    shards = sorted(Path("shards").iterdir())
    assert len(shards) == processes
    return alone, together, check_shards(pageboost, shards, job)


def write_partitions():
    """Part 1 has no rows. Only part 3 has the town Ely, the class rare, and any note or date."""
    Path("table").mkdir()
    draw = random.Random(0)
    for part, rows in enumerate([700, 0, 500, 300, 600]):
        lines = [["x", "town", "note", "day", "w", "y"]]
        for _ in range(rows):
            x = draw.gauss(part, 1)
            town = draw.choice(["Ely", "York"] if part == 3 else ["York", "Bath", "NA"])
            note = draw.choice(["late", "early"]) if part == 3 else draw.choice(["", "NA"])
            day = f"2024-03-{draw.randint(10, 28)}" if part == 3 else ""
            label = "rare" if town == "Ely" else "high" if x > 2 else "low"
            lines.append([f"{x:.5f}", town, note, day, f"{draw.random():.4f}", label])
        write(f"table/{part}.csv", text_of(lines))
    return "table --label y --weight w --keep town --page-size 4K"


def test_any_number_of_processes_pack_and_train_as_one_does(pageboost, device):
    arguments = write_partitions()
    job = f"{JOB} --objective multi:softprob"
    for processes in [5, 2, 1]:  # each removes the shards that the one before had in addition
        alone, together, wanted = pack_both_ways(pageboost, processes, arguments, job)
        table = [line for line in alone.splitlines() if re.match(r" +\d+  (feature|label)", line)]
        assert len(table) == 5
        assert all(together.count(line) == 1 for line in table)
        assert f"packed 2100 rows x 4 features into {processes} shard" in together
        pageboost.mpirun(*[f"train shards {job} --device {device} -o team.json"] * processes)
        assert Path("team.json").read_bytes() == wanted
        devices = ",".join(["cpu" if device == "cpu" else "cuda:0"] * processes)
        for data in ["shards", arguments.replace(" --keep town", "")]:
            assert pageboost.train(f"{data} {job} --device {devices}") == wanted
        if processes == 5:
            empty = PageFile("shards/part-00001.pgb")
            assert (empty.pages, empty.features["town"].levels) == (
                [],
                ["Bath", "Ely", "NA", "York"],
            )
            assert "shard     1 of 5" in pageboost("info shards/part-00001.pgb").stdout
            assert pageboost("verify shards/*.pgb").stdout.count("is sound") == 5
            predict = "predict model.json {} --id town".format
            assert pageboost(predict("shards")).stdout == pageboost(predict("table")).stdout
            for command in ["plan {}", "train {} -o out", "eval model.json {}"]:
                pageboost.refuses(command.format("shards/part-00001.pgb"), "a shard without rows")


def test_a_checkpoint_resumes_on_any_division_of_the_rows(pageboost):
    arguments = write_partitions()
    job = "--objective multi:softprob --subsample 0.5 --checkpoint run.pgc --resume -o team.json"
    pageboost(f"pack {arguments} -o whole.pgb")
    wanted = pageboost.train("whole.pgb --objective multi:softprob --subsample 0.5 --rounds 6")
    for rounds, processes in [(2, 5), (4, 3)]:
        pageboost.mpirun(*[f"pack {arguments} -o shards"] * processes)
        line = f"train shards --valid shards {job} --rounds {rounds}"
        log = pageboost.mpirun(*[line] * processes).stderr
    assert "resuming after round 2," in log
    log = pageboost(f"train whole.pgb --valid whole.pgb {job} --rounds 6").stderr
    assert "resuming after round 4," in log
    assert Path("team.json").read_bytes() == wanted


def test_sums_of_labels_and_weights_are_exact_in_any_division(pageboost):
    draw = np.random.default_rng(0)
    labels = (draw.normal(size=300) * 10.0 ** draw.integers(-30, 30, 300)).astype(np.float32)
    labels[150:] = -labels[:150] * (np.arange(150) > 0)
    weights = np.tile(draw.random(150, np.float32), 2)
    for name, rows in {"whole": slice(300), "0": slice(70), "1": slice(70, 300)}.items():
        table = pa.table({"x": np.arange(300)[rows], "y": labels[rows], "w": weights[rows]})
        pq.write_table(table, f"{name}.parquet")
        like = "" if name == "whole" else "--like whole.pgb"
        pageboost(f"pack {name}.parquet --label y --weight w {like} -o {name}.pgb")
        file = PageFile(f"{name}.pgb")
        terms = (labels[rows].astype(float) * weights[rows]).tolist()
        assert file.weighted_sum == math.fsum(terms)
        stored = [file.weighted_sum, *file.remainders[0]]
        assert sum(map(Fraction, stored)) == sum(map(Fraction, terms))
    assert pageboost.train("0.pgb 1.pgb --rounds 1") == pageboost.train("whole.pgb --rounds 1")


# For each kind of column, the cells that a part draws from. A part chooses one list.
COLUMNS = {
    "number": [["1.5", "-2", "7", "NA", ""], ["", "NA"], ["3", "1e3", "0.25"], [""]],
    "word": [["b", "d", "NA"], ["", "NA", "null"], ["a", "B", "b."], ["True", "false"], [""]],
    "flag": [["True", "False"], ["true", ""], ["NA"], ["FALSE"]],
    "day": [["2024-01-05", "2023-12-31", ""], ["", "NA"], ["2024-02-29T12:00:00"]],
    "code": [["1", "01", "2.0", "NA"], ["10", "2", ""], ["", "NA"], ["3"]],
    "mixed": [["1", "01", "NA"], ["x", "1.0"], [""], ["None"]],
    "hollow": [[""], ["NA", ""], ["NA"], ["null", ""]],
}


def write_random_parts(draw, parts):
    """Writes CSV files whose types show late, or in one part only. Returns options."""
    Path("table").mkdir()
    classes = draw.choice([None, ["no", "yes", "maybe"]])
    for part in range(parts):
        is_last = part == parts - 1
        pools = {name: draw.choice(lists) for name, lists in COLUMNS.items()}
        pools |= {name: COLUMNS[name][0] for name in ["code", "mixed"] if is_last}
        pools["x"] = [f"{draw.gauss(part, 2):.3f}" for _ in range(50)]
        pools["w"] = ["1", "0.3"] if is_last else draw.choice([["0"], ["0", "0.7", "2"]])
        pools["y"] = draw.sample(classes, 2) if classes else ["0", "1", draw.choice(["2.5", "300"])]
        names = draw.sample(list(pools), len(pools))
        rows = 60 if is_last else draw.choice([0, 1, 3, 200])
        cells = [[draw.choice(pools[name]) for name in names] for _ in range(rows)]
        write(f"table/{part}.csv", text_of([names, *cells]))
    options = "table --label y --weight w --categorical code,mixed --page-size 4K"
    options += draw.choice(["", " --max-bin 8"]) + draw.choice(["", " --spelling loose"])
    return options, f"{JOB} --objective {'multi:softprob' if classes else 'reg:squarederror'}"


@pytest.mark.parametrize("seed", range(8))
def test_random_tables_in_random_divisions(pageboost, seed):
    draw = random.Random(seed)
    pack_both_ways(pageboost, draw.randint(2, 5), *write_random_parts(draw, draw.randint(1, 8)))


def test_typed_files_take_their_types_and_keys_from_the_whole_table(pageboost):
    """Alone, the last file would have numbers for codes, and no column for its folder's key."""
    columns = [["a7", "b", "7"], [None] * 3, [7, 8, 9]]
    for part, codes in enumerate(columns):
        Path(f"table/site={part}").mkdir(parents=True)
        table = pa.table({"code": codes, "late": [None, None, "u"][part:] + [None] * part})
        pq.write_table(table.append_column("y", [[1, 3, part]]), f"table/site={part}/0.parquet")
    pack_both_ways(pageboost, 3, "table/*/0.parquet --label y --keep code")
    assert list(PageFile("whole.pgb").features) == ["code", "late", "site"]
    wanted = pageboost("predict model.json whole.pgb --id code").stdout
    assert pageboost("predict model.json shards --id code").stdout == wanted


def test_the_commonest_categories_are_those_of_all_the_rows(pageboost):
    """No part has too many categories, or shows by itself which are the common ones."""
    Path("table").mkdir()
    for part in range(3):
        ids = [*range(part * 25000, part * 25000 + 45000), *range(part, 90000, 40)]
        lines = [f"id{number},{number % 7}\n" for number in ids]
        write(f"table/{part}.csv", "".join(["id,y\n", "NA,1\n" * (part == 0), *lines, "NA,2\n"]))
    alone, together, _ = pack_both_ways(pageboost, 4, "table --label y", "--rounds 1 --max-depth 1")
    (warning,) = (line for line in alone.splitlines() if "has 95001 categories" in line)
    assert warning in together


def test_shards_with_too_many_categories_between_them_are_refused_by_name(pageboost):
    for part in range(2):
        write(
            f"{part}.csv", "x,shop,y\n" + "".join(f"1,s{part}_{i},{i % 2}\n" for i in range(33000))
        )
    write("first.csv", "x,shop,y\n1,s,0\n")
    pageboost("pack first.csv --label y -o first.pgb")
    for part in range(2):
        pageboost(f"pack {part}.csv --like first.pgb -o {part}.pgb")
    pageboost.refuses("train 0.pgb 1.pgb -o out", "column 'shop' has more than 65535 categories")


@pytest.mark.parametrize(("step", "options"), [(1, ""), (1, "--absent zero"), (100000, "")])
def test_libsvm_files_have_the_features_of_all(pageboost, step, options):
    draw = random.Random(step)
    for part, rows in enumerate([300, 0, 200, 5]):
        lines = []
        for row in range(rows):
            columns = sorted(draw.sample(range(3 - part, 20 + 30 * part), 3))
            cells = " ".join(f"{column * step}:{draw.random():.3f}" for column in columns)
            lines.append(f"{row % 3}:{row // 5 % 3} qid:{1000 * part + row // 5} {cells}\n")
        write(f"{part}.svm", "".join(lines))
    job = f"{JOB} --objective rank:ndcg"
    pack_both_ways(pageboost, 5, f"?.svm {options}", job)
    shutil.copy("whole.pgb", "first.pgb")
    pack_both_ways(pageboost, 5, "2.svm 3.svm --like first.pgb", job)


def test_each_host_packs_its_own_files_and_keeps_their_shards(pageboost):
    """Host b has two processes, and a file with the name and size of one on host a."""
    header, *rows = sample_rows(900)
    rows = [[f"{float(cell or 0):+.3e}" for cell in row] for row in rows]
    files = ["a/table/0.csv", "b/table/0.csv", "b/table/1.csv"]
    for number, path in enumerate(files):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write(path, text_of([header, *rows[300 * number : 300 * number + 300]]))
    Path("c").mkdir()
    pageboost(f"pack {' '.join(files)} --label y -o whole.pgb")
    job = "pack table --label y -o shards"
    log = pageboost.mpirun(*[(host, job) for host in "abbc"], status=1).stderr
    assert re.search("process 3: host .* finds no file at table", log)

    log = pageboost.mpirun(*[(host, f"{job} --allow-empty-hosts") for host in "abbc"]).stderr
    assert "table/0.csv leads to other rows on one host" in log
    shards = [f"{host}/shards/part-0000{rank}.pgb" for rank, host in enumerate("abbc")]
    assert sorted(map(str, Path().glob("?/shards/*"))) == shards
    wanted = check_shards(pageboost, shards)
    pageboost.mpirun(*[(host, f"train shards {JOB} -o team.json") for host in "cba"])
    assert Path("c/team.json").read_bytes() == wanted
    pageboost.refuses("train b/shards -o out", "2 of the shards", "are missing")

    # Host b is left out of the next pack, and keeps the shards of this one.
    pageboost.mpirun(("a", job))
    log = pageboost.mpirun(*[(host, "train shards -o out") for host in "ab"], status=1).stderr
    assert "the page files are from different packs" in log


def test_standard_input_is_read_by_the_process_that_has_it(pageboost):
    text = text_of(sample_rows(300))
    pageboost("pack - --label y -o whole.pgb", stdin=text)
    pageboost.mpirun(*["pack - --label y -o shards"] * 3, stdin=text)
    check_shards(pageboost, sorted(Path("shards").iterdir()))


@pytest.mark.parametrize(
    ("last", "words"),
    [
        ("x,late,y\n1,2,oops\n", "process 2: 2.csv, line 2, column 3"),
        ("x,late,y\nword,2,1\n", "process 2: 2.csv, line 2, column 1"),
        ("x,late,y\n1,word,1\n", "column 'late' has text or categories in the rows of process 2"),
        ("x,y\n1,1\n", "process 2: 2.csv, line 1: no column"),
    ],
)
def test_an_error_in_one_process_ends_all_and_changes_no_shard(pageboost, last, words):
    write("0.csv", "x,late,y\n1,,0\n")
    write("1.csv", "x,late,y\n2,5,1\n")
    pageboost.mpirun(*["pack 0.csv 1.csv --label y -o shards"] * 2)
    write("2.csv", last)
    before = pageboost.files()
    log = pageboost.mpirun(*["pack 0.csv 1.csv 2.csv --label y -o shards"] * 3, status=1).stderr
    assert log.count("pageboost: ") == 1
    assert words in log
    assert pageboost.files() == before


def test_a_folder_with_other_files_is_not_used_for_shards(pageboost):
    write("0.csv", "x,y\n1,0\n")
    Path("shards").mkdir()
    write("shards/notes.txt", "mine")
    for output, words in [("shards", "notes.txt is not from"), ("shards/notes.txt", "is a file")]:
        log = pageboost.mpirun(*[f"pack 0.csv --label y -o {output}"] * 2, status=2).stderr
        assert words in log
    assert list(Path("shards").iterdir()) == [Path("shards/notes.txt")]


def test_training_on_tables_packs_each_file_in_one_process(pageboost):
    header, *rows = sample_rows(1500)
    Path("table").mkdir()
    for part in range(3):
        write(f"table/{part}.csv", text_of([header, *rows[500 * part : 500 * part + 500]]))
    job = f"table --label y --valid table {JOB}"
    log = pageboost.mpirun(*[f"train {job} -o team.json"] * 3).stderr
    assert "with 500 to 500 rows each" in log
    assert Path("team.json").read_bytes() == pageboost.train(job)


def peaks_of(pageboost, command):
    """Runs the command in two processes, and returns each one's peak resident memory."""
    words = [sys.executable, "-S", "-c", METER, pageboost.executable, *command.split(), "--mpi"]
    apart = ["sh", "-c", '"$@" >peak$OMPI_COMM_WORLD_RANK', "sh"]
    pageboost.finish(launch(["-n", "2", *apart, *words], env=pageboost.environment))
    return [int(Path(f"peak{rank}").read_text()) for rank in range(2)]


@pytest.mark.parametrize("budget", [24 * MIB, 200 * MIB], ids=["spooled", "read-again"])
def test_each_process_keeps_to_its_budget(pageboost, budget):
    """Each file is 96M as floats, and the features' samples are 63M."""
    draw = np.random.default_rng(0)
    for part in range(2):
        columns = {f"x{i}": draw.random(200_000, np.float32) + part for i in range(120)}
        columns["y"] = draw.choice(["no", "yes", f"only{part}"], 200_000)
        table = pa.table(columns)
        pq.write_table(table, f"{part}.parquet", 10_000, use_dictionary=False, compression="none")
        pq.write_table(table[:2], f"small{part}.parquet")
    job = f"--label y --host-memory {budget} --threads 2 -o shards"
    start_up = max(peaks_of(pageboost, f"pack small0.parquet small1.parquet {job}"))
    peaks = peaks_of(pageboost, f"pack 0.parquet 1.parquet {job}")
    assert max(peaks) <= start_up + budget
    pageboost("pack 0.parquet 1.parquet --label y -o whole.pgb")
    assert {header_of(path) for path in Path("shards").iterdir()} == {header_of("whole.pgb")}
    job = "--objective multi:softprob --rounds 1 --max-depth 2 --subsample 0.1"
    assert pageboost.train(f"shards {job}") == pageboost.train(f"whole.pgb {job}")
