"""Parquet, .npy and folders give what the same table gives as CSV, or a refusal that says why."""

import gzip
import io
import json
import re
import shutil
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost as xgb
from installation import Installation
from program import MIB, Program, peak_bytes, trees_of, write, write_table

ROWS = 600
JOB = "--rounds 3 --max-depth 4"


def numbers(rows=ROWS):
    """Three features, the second with missing values, and a label."""
    random = np.random.default_rng(0)
    table = random.integers(-40, 40, (rows, 4)) / 4
    table[:, 3] += table[:, :3] @ [1, -2, 3]
    table[random.random(rows) < 0.1, 1] = np.nan
    return table


def frame():
    table = pd.DataFrame(numbers(), columns=["a", "b", "c", "y"])
    table["c"] = (4 * table.c).astype("int64")
    town = np.random.default_rng(1).choice(["east", "the far north-west", "süd", None], ROWS)
    table.insert(3, "town", town)
    table["y"] += 20 * (town == "east")
    return table


def csv_model(program, table, options=""):
    table.to_csv("table.csv", index=False)
    return program.train(f"table.csv --label y {JOB} {options}")


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.parametrize(
    ("dtype", "order", "version"),
    [("<f4", "C", 1), (">f8", "F", 2), ("<f2", "F", 3), (">i2", "C", 1), ("u1", "F", 1)]
    + [("<i8", "C", 3), ("?", "C", 1)],
)
def test_npy_gives_the_model_of_its_csv(pageboost, dtype, order, version):
    # Enough rows that an array of doubles is read in more than one block.
    table = numbers(17_000 if dtype[-1] == "8" else ROWS)
    if "f" not in dtype:
        table = np.nan_to_num(table).astype(int)
    table = table.astype(dtype, order=order)
    Path("table.npy").write_bytes(npy_bytes(table, (version, 0)))
    write_table("table.csv", table)
    assert pageboost.train(f"table.npy --label 3 {JOB}") == pageboost.train(
        f"table.csv --label 3 {JOB}"
    )


def test_an_empty_cell_is_nan_and_not_zero(pageboost):
    write("table.csv", "1,,3\n0,0,3\n1,2,\n-5,-1,-1\n" * 10)
    np.save("table.npy", [[1, np.nan, 3], [0, 0, 3], [1, 2, np.nan], [-5, -1, -1]] * 10)
    pageboost.train("table.csv --label 0 --rounds 1 --eta 1 --lambda 0")
    for name in ["table.csv", "table.npy"]:
        assert pageboost.predict(name)[:4] == pytest.approx([1, 0, 1, -5], abs=1e-5)


@pytest.mark.parametrize("order", "CF")
def test_npy_may_be_compressed_and_piped(pageboost, order):
    Path("table.npy.gz").write_bytes(gzip.compress(npy_bytes(np.asarray(numbers(), order=order))))
    write_table("table.csv", numbers())
    with open("table.npy.gz") as file:
        pageboost.finish(pageboost.start(f"train - --label 3 {JOB} -o piped.json", stdin=file))
    assert Path("piped.json").read_bytes() == pageboost.train(f"table.csv --label 3 {JOB}")


BY_ROW = npy_bytes(np.ones((5, 3)))
BY_COLUMN = npy_bytes(np.ones((5, 3), order="F"))
BAD_NPY = {
    "holds less than the 5 rows of 3": BY_ROW[:-1],
    "holds less than the 9 rows": BY_COLUMN.replace(b"(5,", b"(9,"),
    "holds more than the 5 rows": BY_ROW + BY_ROW,
    "holds more than the 4 rows": BY_COLUMN.replace(b"(5,", b"(4,"),
    "cut short": BY_ROW[:60],
    "damaged": BY_ROW.replace(b"(5,", b"(-5"),
    "version 4": BY_ROW.replace(b"NUMPY\1", b"NUMPY\4"),
    "has 0 columns": npy_bytes(np.ones((5, 0))),
    "has no rows": npy_bytes(np.ones((0, 3))),
    "has 1 dimension;": npy_bytes(np.ones(5)),
    "pickled objects": npy_bytes(np.ones((5, 3), object)),
    "dtype 'c16'": npy_bytes(np.ones((5, 3), complex)),
    "holds records": npy_bytes(np.ones(5, [("shape", "f4")])),
    "row 2, column 3: 'inf'": npy_bytes(np.array([[1, 2, 3], [1, 2, np.inf]])),
}


@pytest.mark.parametrize("phrase", BAD_NPY)
def test_a_bad_npy_is_refused(pageboost, phrase):
    Path("bad.npy").write_bytes(BAD_NPY[phrase])
    pageboost.refuses("pack bad.npy --label 0 -o data.pgb", "bad.npy", phrase)


@pytest.mark.parametrize("option", ["--delimiter tab", "--skip-lines 1", "--header yes"])
def test_an_option_for_text_is_refused_for_npy(pageboost, option):
    np.save("table.npy", numbers())
    command = f"pack table.npy --label 3 {option} -o data.pgb"
    pageboost.refuses(command, option.split()[0], "cannot take effect", status=2)


def test_a_label_error_names_its_row(pageboost):
    np.save("table.npy", [[0, 1], [1, 2], [-3, 3]])
    command = "train table.npy --label 0 --objective count:poisson -o model.json"
    pageboost.refuses(command, "table.npy, row 3, column 1")


def test_a_header_that_starts_like_parquet_is_text(pageboost):
    write("table.csv", "PAR1,PARENT\n1,2\n3,4\n")
    assert b'"PARENT"' in pageboost.train("table.csv --label PAR1 --rounds 1")


def test_a_folder_is_its_files_in_order(pageboost):
    table = frame()
    Path("parts/later/_temporary").mkdir(parents=True)
    for number, name in enumerate(["10.csv", "2.csv", "later/1.csv"]):
        table[200 * number : 200 * (number + 1)].to_csv(f"parts/{name}", index=False)
    for name in ["_SUCCESS", ".hidden", "2.csv.crc", "later/_temporary/0.csv"]:
        write(f"parts/{name}", "junk")
    sampled = "--subsample 0.5"
    expected = csv_model(pageboost, table, sampled)
    assert pageboost.train(f"parts --label y {JOB} {sampled}") == expected
    assert np.array_equal(pageboost.predict("parts/"), pageboost.predict("table.csv"))


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("_SUCCESS", "the folder parts has no files"),
        ("year=2024/0.csv", "'year' here"),
        ("_delta_log/0.json", "Delta Lake"),
    ],
)
def test_a_folder_that_would_mislead_is_refused(pageboost, name, phrase):
    Path("parts", name).parent.mkdir(parents=True)
    write(f"parts/{name}", "x,y\n1,2\n")
    pageboost.refuses("pack parts --label y -o data.pgb", phrase)


def test_a_build_without_parquet_says_how_to_get_it(pageboost, why_no_parquet):
    frame().to_parquet("table.parquet")
    result = pageboost("pack table.parquet --label y -o data.pgb", 2 if why_no_parquet else 0)
    assert ("-Dparquet=enabled" in result.stderr) == bool(why_no_parquet)


def by_duckdb(table, path):
    columns = "a::decimal(9, 2) as a, b::decimal(30, 18) as b, c::short as c, town, y"
    duckdb.from_df(table).select(columns).write_parquet(path)


WRITERS = {
    "pandas": lambda table, path: table.set_axis(table.index.to_numpy() ** 2).to_parquet(path),
    "uneven groups": lambda table, path: table.astype({"town": "category"}).to_parquet(
        path, row_group_size=77, compression="zstd"
    ),
    "polars": lambda table, path: pl.from_pandas(table).write_parquet(path),
    "duckdb": by_duckdb,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_parquet_gives_the_trees_of_its_csv(parquet, writer):
    WRITERS[writer](frame(), "table.parquet")
    expected = trees_of(csv_model(parquet, frame()))
    assert trees_of(parquet.train(f"table.parquet --label y {JOB}")) == expected
    assert np.array_equal(parquet.predict("table.parquet"), parquet.predict("table.csv"))


@pytest.mark.parametrize(
    "roles",
    [
        "--weight w --base-margin m --drop top,q --categorical c",
        "--label-upper-bound top --objective survival:aft --drop w,m,q",
        "--group q --objective rank:pairwise --drop w,m,top",
    ],
)
def test_each_role_reads_as_in_csv(parquet, roles):
    table = frame().assign(y=lambda table: table.y.abs().round() % 9 + 1)
    table.insert(0, "top", (table.y + 1).where(table.a > 0))
    table = table.assign(w=table.a.abs(), m=table.a / 8, q=2**53 + table.index // 20)
    table.to_parquet("table.parquet")
    expected = csv_model(parquet, table, roles)
    assert parquet.train(f"table.parquet --label y {JOB} {roles}") == expected


def test_xgboost_predicts_the_same_from_the_frame(parquet):
    table = frame().assign(flag=lambda table: table.a > 0, y=lambda table: table.y * (table.a > 0))
    table["code"] = table.c.map(lambda number: ["01", "1", "10", "NA"][number % 4])
    table["town"] = table.town.replace("süd", "south")  # XGBoost 3.2 needs ASCII
    table = table.drop(columns=["a", "c"]).astype({"town": "category", "code": "category"})
    table.to_parquet("table.parquet")
    parquet.train(f"table.parquet --label y {JOB}")
    rows = xgb.DMatrix(table.drop(columns="y"), enable_categorical=True)
    theirs = xgb.Booster(model_file="model.json").predict(rows)
    assert parquet.predict("table.parquet") == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("words", [["False", "True"], ["false", "true"], ["0", "1"]])
def test_a_bool_matches_the_training_datas_spelling(parquet, words):
    write("train.csv", "flag,y\n" + f"{words[0]},0\n{words[1]},8\n" * 5)
    parquet.train("train.csv --label y --categorical flag --rounds 1 --eta 1 --lambda 0")
    pq.write_table(pa.table({"flag": [True, False]}), "new.parquet")
    assert parquet.predict("new.parquet").tolist() == [8, 0]


@pytest.mark.parametrize("words", [["False", "True"], ["FALSE", "true"]])
def test_booleans_give_one_model_in_any_format(parquet, words):
    # Enough rows that the first False falls in a chunk that a worker thread parses.
    flags = [True, None] * 4000 + [False, True] * 100
    table = pd.DataFrame({"flag": flags, "y": [{True: 8, False: 0, None: 2}[f] for f in flags]})
    table.to_parquet("table.parquet")
    expected = parquet.train("table.parquet --label y --rounds 1 --eta 1 --lambda 0")
    table["flag"] = table.flag.map(dict(enumerate(words)))
    table.to_csv("table.csv", index=False)
    assert parquet.train("table.csv --label y --rounds 1 --eta 1 --lambda 0") == expected
    assert parquet.predict("table.csv") == pytest.approx(table.y, abs=1e-5)


@pytest.mark.parametrize(
    "words",
    [["True", "Maybe\t"], ["false", "Maybe"], ["True", "Maybe", "False"]],
)
def test_booleans_among_other_words_are_categories(parquet, words):
    table = pd.DataFrame({"answer": words * 3, "y": [0, 8, 3][: len(words)] * 3})
    table.to_parquet("table.parquet")
    table.to_csv("table.csv", index=False)
    notes = parquet("pack table.csv --label y -o data.pgb").stderr
    assert f"answer ({len(words)})" in notes
    assert "has both" not in notes
    job = "--label y --rounds 1 --eta 1 --lambda 0"
    assert parquet.train(f"table.csv {job}") == parquet.train(f"table.parquet {job}")
    shouted = parquet.predict("-", stdin=f"answer\n{words[0].upper()}\nMaybe\n")
    assert shouted == pytest.approx([0, 8], abs=1e-5)


@pytest.mark.parametrize("training", ["table.parquet", "table.csv"])
def test_a_boolean_is_one_label_in_any_format(parquet, training):
    table = pd.DataFrame({"x": range(20), "y": np.arange(20) > 7})
    table.to_parquet("table.parquet")
    table.to_csv("table.csv", index=False)
    pl.from_pandas(table).write_csv("lower.csv")
    losses = set()
    parquet(f"pack {training} --label y -o data.pgb")
    for name in ["table.parquet", "table.csv", "lower.csv"]:
        job = f"data.pgb --valid {name} --objective binary:logistic --rounds 1 -o model.json"
        losses.add(re.search(r"valid\S*logloss\W+([\d.]+)", parquet(f"train {job}").stderr)[1])
    assert len(losses) == 1


@pytest.mark.parametrize("cells", [[0, 1], [False, True]])
def test_codes_are_not_taken_for_unseen_words(parquet, cells):
    parquet.train("- --label y --rounds 1", stdin="loan,y\nno,0\nyes,8\n")
    pq.write_table(pa.table({"loan": cells}), "new.parquet")
    parquet.refuses("predict model.json new.parquet -o new.csv", "row 1, column 1 (loan)", "'no'")


def test_a_number_among_booleans_is_refused(pageboost):
    write("table.csv", "x,y\nTrue,1\nFalse,0\n2,1\n")
    pageboost.refuses("pack table.csv --label y -o data.pgb", "line 4", "'True' (table.csv, line 2")


def test_none_may_be_a_class(pageboost):
    write("table.csv", "x,y\n" + "0,None\n1,Apnea\n" * 10)
    job = "table.csv --label y --objective binary:logistic --rounds 1"
    pageboost.train(f"{job} --valid table.csv")
    labels = pageboost("predict model.json table.csv --output label").stdout
    assert labels.split()[:3] == ["label", "None", "Apnea"]


def test_na_is_a_class_only_among_words_and_if_asked_for(pageboost):
    write("table.csv", "x,y\n" + "0,NA\n1,EU\n" * 10)
    job = "table.csv --label y --objective binary:logistic --rounds 1"
    pageboost.refuses(f"train {job} -o model.json", "'NA' is a missing label", "--categorical")
    pageboost.train(f"{job} --categorical y --valid table.csv")
    labels = pageboost("predict model.json table.csv --output label").stdout
    assert labels.split()[:3] == ["label", "NA", "EU"]
    write("table.csv", "x,y\n" + "0,NA\n1,7\n" * 10)
    pageboost.refuses(f"train {job} --categorical y -o out.json", "'NA' among numbers")


def test_a_lone_columns_blank_lines_are_its_nulls(pageboost):
    pageboost.train("- --label y --rounds 1 --eta 1 --lambda 0", stdin="x,y\n1,0\n,8\n")
    pl.DataFrame({"x": [None, 1, 1, None] * 10_000}).write_csv("new.csv")
    assert pageboost.predict("new.csv").tolist() == [8, 0, 0, 8] * 10_000


def test_a_uuid_is_an_id(parquet):
    parquet.train("- --label y --rounds 1", stdin="x,y\n1,0\n2,8\n")
    key = "00f1e2d3-04b5-0697-0879-0a5b4c3d2e1f"
    duckdb.sql(f"select 1 as x, '{key}'::uuid as id").write_parquet("new.parquet")
    assert f"\n{key}," in parquet("predict model.json new.parquet --id id").stdout


def test_libsvm_rounds_as_a_table_does(pageboost):
    # This text is just above the midpoint of 1 and the next float, but its double is the midpoint.
    write("table.svm", f"0 0:1\n8 0:{1 + 2**-24}\n4 0:20180131\n")
    np.save("table.npy", [[0, 1], [8, 1 + 2**-24], [4, 20180131]])
    job = "--label 0 --rounds 1"
    expected = trees_of(pageboost.train(f"table.npy {job}"))
    assert trees_of(pageboost.train(f"table.svm {job}")) == expected
    assert "line 3: numbers beyond" in pageboost("pack table.svm -o data.pgb").stderr
    pageboost.refuses("train table.svm --valid table.npy -o model.json", "--label and --like")


def test_only_the_columns_in_use_are_read(parquet):
    table = frame()
    expected = trees_of(csv_model(parquet, table))
    table.insert(0, "point", [{"u": 1, "v": [2]}] * ROWS)
    table.insert(2, "when", pd.Timestamp("2024-02-29 12:00"))
    table["price"] = Decimal("1.50")
    table.to_parquet("table.parquet")
    pack = "pack table.parquet --label y -o data.pgb"
    parquet.refuses(pack, "column 1 (point): it holds structs", "--drop")
    model = parquet.train(f"table.parquet --label y --drop point,when,price {JOB}")
    assert trees_of(model) == expected
    lines = parquet("predict model.json table.parquet --id when").stdout.splitlines()
    assert lines[1].startswith("2024-02-29 12:00:00,")


def test_partition_folders_are_columns(parquet):
    table = frame().assign(year=lambda table: 2023 + (table.y > 0))
    table = table[["a", "b", "c", "y", "year", "town"]]
    # Rows come in the order of the folders, and the one for nulls sorts first.
    table = table.sort_values(["year", "town"], na_position="first").reset_index(drop=True)
    table.to_parquet("parts", partition_cols=["year", "town"])
    expected = trees_of(csv_model(parquet, table))
    model = parquet.train(f"parts --label y {JOB}")
    assert trees_of(model) == expected
    assert json.loads(model)["learner"]["feature_types"][3:] == ["float", "c"]
    assert parquet.train(f"parts/year=2023 parts/year=2024/ --label y {JOB}") == model


def test_a_part_of_nulls_or_of_no_rows_decides_no_type(parquet):
    table = frame().sort_values("town", na_position="first")
    nulls = table.town.isna().sum()
    table[:nulls].assign(town=np.nan).to_parquet("0.parquet", index=False)
    table[:0].to_parquet("1.parquet", index=False)
    table[nulls:].iloc[:, ::-1].to_parquet("2.parquet", index=False)
    expected = csv_model(parquet, table)
    assert parquet.train(f"0.parquet 1.parquet 2.parquet --label y {JOB}") == expected


@pytest.mark.parametrize("fault", ["cut", "flipped"])
def test_damaged_parquet_is_refused(parquet, fault):
    frame().to_parquet("bad.parquet", compression=None, write_page_checksum=True)
    content = bytearray(Path("bad.parquet").read_bytes())
    content[100] ^= 1
    Path("bad.parquet").write_bytes(content[:-1] if fault == "cut" else content)
    parquet.refuses("pack bad.parquet --label y -o data.pgb", "cannot read bad.parquet as Parquet")


@pytest.mark.unsanitized
def test_the_installed_program_finds_its_module(parquet, tmp_path_factory):
    build = parquet.executable.parent
    if not (build / "meson-private").is_dir():
        pytest.skip("the program is not in a build folder")
    root = tmp_path_factory.mktemp("installed")
    installed = Program(Installation(build, root).find("bin/pageboost"), parquet.folder)
    frame().to_parquet("table.parquet")
    assert installed.train(f"table.parquet --label y {JOB}") == csv_model(parquet, frame())
    shutil.rmtree(root)


def test_a_footer_that_would_pass_the_budget_is_refused(parquet):
    pq.write_table(pa.table(frame()).replace_schema_metadata({"note": "x" * MIB}), "table.parquet")
    parquet.refuses("pack table.parquet --label y --host-memory 16M -o data.pgb", "the footer")


@pytest.mark.unsanitized
def test_parquet_and_npy_stay_in_the_budget(parquet):
    table = np.random.default_rng(0).random((750_000, 12))
    np.save("large.npy", np.asfortranarray(table))
    duckdb.from_df(pd.DataFrame(table).add_prefix("x")).write_parquet("large.parquet")
    frame().to_parquet("small.parquet")
    start_up = peak_bytes(parquet, "pack small.parquet --label y -o data.pgb")
    pack = "--label 0 --threads 2 -o data.pgb --host-memory"
    message = parquet(f"pack large.parquet {pack} 20M", status=1).stderr
    assert "a page of each column" in message
    parquet(f"pack large.parquet {pack} {re.search(r'--host-memory (.*)', message)[1]}")
    assert peak_bytes(parquet, f"pack large.parquet {pack} 40M") <= start_up + 40 * MIB
    start_up = peak_bytes(parquet, "--version")
    assert peak_bytes(parquet, f"pack large.npy {pack} 24M") <= start_up + 24 * MIB
    for path in parquet.folder.iterdir():
        path.unlink()


@pytest.mark.unsanitized
@pytest.mark.parametrize(("shape", "kind"), [((384, 45_000), "f4"), ((200, 65_000), "f8")])
def test_the_pages_and_batches_of_a_wide_file_leave_no_holes_in_the_heap(parquet, shape, kind):
    columns = np.random.default_rng(0).random(shape, kind)
    table = pa.table({f"x{i}": column for i, column in enumerate(columns)})
    pq.write_table(table[:10].select([0, 1]), "small.parquet")
    pq.write_table(table, "wide.parquet", use_dictionary=False, row_group_size=30_000)
    pack = "--label 0 --threads 2 --host-memory 60M -o data.pgb"
    start_up = peak_bytes(parquet, f"pack small.parquet {pack}")
    assert peak_bytes(parquet, f"pack wide.parquet {pack}") <= start_up + 60 * MIB
    for path in parquet.folder.iterdir():
        path.unlink()


@pytest.mark.unsanitized
def test_large_parquet_pages_get_the_budget_before_larger_blocks_do(parquet):
    """The decoder takes over 100M here, which is nearly all of the budget."""
    columns = np.random.default_rng(0).random((26, 600_000), np.float32)
    table = pa.table({f"x{i}": column for i, column in enumerate(columns)})
    pq.write_table(table, "large.parquet", data_page_size=8 * MIB, max_rows_per_page=len(table))
    parquet("pack large.parquet --label 0 --page-size 1M --host-memory 120M -o data.pgb")
    for path in parquet.folder.iterdir():
        path.unlink()
