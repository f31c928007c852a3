"""LIBSVM text, against the same table as CSV and against XGBoost's reading of the same file."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import xgboost
from page_reader import PageFile
from program import MIB, PUBLIC_DATA, needs_public_data, peak_bytes, trees_of, write, write_table

pytestmark = pytest.mark.filterwarnings("ignore:.*Text file input has been deprecated")

AGARICUS = PUBLIC_DATA / "agaricus"
SHORT = "--rounds 3 --max-depth 4"


def make_rows(rows=300, features=4, seed=0):
    """Values on both sides of zero, with NaN for absent. The first row has no entries."""
    random = np.random.default_rng(seed)
    x = random.choice([-3, -1.5, -0.25, 0.5, 2, 4], size=(rows, features))
    x[random.random(x.shape) < 0.4] = np.nan
    x[0] = np.nan
    return x, np.nan_to_num(x[:, :4], nan=1) @ [1, -2, 3, 2]


def lines_of(x, labels, base=1):
    return [
        " ".join([f"{label}", *(f"{at + base}:{row[at]:g}" for at in np.flatnonzero(row == row))])
        for row, label in zip(x, labels, strict=True)
    ]


def write_lines(path, lines):
    write(path, "".join(f"{line}\n" for line in lines))


def assert_xgboost_agrees(pageboost, path, query=""):
    matrix = xgboost.DMatrix(f"{path}?format=libsvm{query}", nthread=1)
    theirs = xgboost.Booster({"nthread": 1}, model_file="model.json").predict(matrix)
    np.testing.assert_allclose(pageboost.predict(path), theirs, rtol=1e-5, atol=1e-5)


@pytest.fixture
def table(pageboost):
    """Leaves data.svm with indices 1 to 4, and its features as empty.csv and zeros.csv."""
    x, y = make_rows()
    write_lines("data.svm", lines_of(x, y))
    write_table("empty.csv", x)
    write_table("zeros.csv", np.nan_to_num(x))
    return x, y


def backwards(line):
    label, *entries = line.split()
    return " ".join([label, *entries[::-1]])


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "padded": lambda text: text.replace(" ", "  ").replace("\n", " \n\n "),
    "bom": lambda text: "\ufeff" + text.rstrip(),
    "comments": lambda text: "# made, by: me\n" + text.replace("\n", "#doc 7:1\n"),
    "unsorted": lambda text: "\n".join(map(backwards, text.splitlines())),
    "signs": lambda text: text.replace(":2", ":+2.0e0").replace("\n4", "\n+4"),
}


def test_a_file_as_people_save_it_gives_the_trees_of_its_table(pageboost, table):
    write_table("table.csv", *table)
    job = f"--index-base 1 {SHORT}"
    clean = pageboost.train(f"data.svm {job}")
    assert trees_of(clean) == trees_of(pageboost.train(f"table.csv --label 4 {SHORT}"))
    text = Path("data.svm").read_text()
    for name, save in SAVED.items():
        write(name, save(text))
        assert pageboost.train(f"{name} {job}") == clean, name
    Path("packed").write_bytes(gzip.compress(text.encode()))
    assert pageboost.train(f"packed {job}") == clean
    assert pageboost.train(f"- {job}", stdin=text) == clean


def test_parts_need_not_have_every_feature(pageboost):
    parts = ["", "1 1:1\n2 1:2\n", "", "3\n", "4 9:1\n"]
    Path("parts").mkdir()
    for number, part in enumerate(parts):
        write(f"parts/{number}.svm", part)
    write("whole.svm", "".join(parts))
    assert pageboost.train(f"parts {SHORT}") == pageboost.train(f"whole.svm {SHORT}")
    write("table.csv", "1,2\n3,4\n")
    pageboost.refuses("pack table.csv whole.svm --label 0 -o out", "whole.svm is LIBSVM, unlike")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_threads_keep_the_rows_and_their_lines(pageboost, line_end):
    rows = np.arange(60_000)
    lines = [f"{row} {row % 7}:{row % 5}" for row in rows]
    lines[30_000] += " " * 700_000
    write("data.svm", line_end.join(lines))
    pageboost("pack data.svm --threads 3 -o data.pgb")
    pages = PageFile("data.pgb")
    np.testing.assert_array_equal(pages.labels.ravel(), rows)
    np.testing.assert_array_equal(pages.codes["f3"], np.where(rows % 7 == 3, rows % 5, -1))
    write("data.svm", line_end.join([*lines[:55_000], "1 x", *lines[55_000:], "1 y"]))
    pageboost.refuses("pack data.svm --threads 3 -o out", "line 55001: 'x'")


def test_rows_longer_than_a_chunk_keep_their_entries(pageboost):
    counts = [3, 20_000, 3, 60_000, 60_000, 3]
    entries = [" ".join(f"{index}:1" for index in range(count)) for count in counts]
    lines = [f"{row} {text}" for row, text in enumerate(entries)]
    write_lines("data.svm", lines)
    pageboost("pack data.svm --threads 3 -o data.pgb")
    codes = PageFile("data.pgb").codes
    for index in [2, 19_999, 59_999]:
        assert (codes[f"f{index}"] >= 0).tolist() == [index < count for count in counts]
    write_lines("data.svm", [*lines, "1 x"])
    pageboost.refuses("pack data.svm --threads 3 -o out", "line 7: 'x'")


def test_damage_is_reported_and_not_the_bad_line_that_it_causes(pageboost):
    stored = gzip.compress(b"1 1:1\n" * 20_000 + b"0 2:2\n", compresslevel=0)
    Path("data").write_bytes(stored.replace(b"0 2:2", b"0 2;2"))
    pageboost.refuses("pack data -o out", "damaged gzip file")


def test_query_ids_are_exact(pageboost):
    ids = [1, 1, 2**32 + 1, 2**53, 2**53, 2**53 + 1, 2**64 - 1, "018446744073709551615"]
    write_lines("data.svm", [f"{row % 2} qid:{id} 1:{row}" for row, id in enumerate(ids)])
    pageboost("pack data.svm -o data.pgb")
    assert PageFile("data.pgb").members[:, 1].tolist() == [2, 2, 1, 2, 2, 1, 2, 2]


def test_weights_and_queries_are_those_of_the_table(pageboost):
    x, y = make_rows()
    queries = np.arange(len(y)) // 10
    grades, weights = np.digitize(y, [-3, 3]), 1 + queries % 3
    starts = [f"{g}:{w} qid:{q}" for g, w, q in zip(grades, weights, queries, strict=True)]
    write_lines("data.svm", lines_of(x, starts, base=0))
    write_table("table.csv", x, grades, weights, queries)
    job = f"--objective rank:ndcg {SHORT}"
    theirs = pageboost.report(f"table.csv --label 4 --weight 5 --group 6 --valid table.csv {job}")
    trees = trees_of(Path("model.json").read_text())
    ours = pageboost.report(f"data.svm --valid data.svm {job}")
    assert trees_of(Path("model.json").read_text()) == trees
    assert ours["rounds"][-1]["metrics"] == theirs["rounds"][-1]["metrics"]
    write_lines("weighted.svm", lines_of(x, [start.split()[0] for start in starts], base=0))
    assert_xgboost_agrees(pageboost, "weighted.svm")


def test_labels_of_plus_and_minus_one_are_classes(pageboost):
    write("data.svm", "+1 1:1\n-1 2:1\n" * 10)
    pageboost.train(f"data.svm --objective binary:logistic {SHORT}")
    assert pageboost.predict("data.svm --output label").tolist() == [1, -1] * 10


def test_the_index_base_is_stored_and_never_guessed(pageboost, table):
    write_lines("from0.svm", lines_of(*table, base=0))
    np.save("array.npy", table[0])
    pageboost("pack data.svm --index-base 1 -o data.pgb")
    assert PageFile("data.pgb").index_base == 1
    pageboost.train(f"data.pgb {SHORT}")
    expected = pageboost.predict("data.svm")
    for same in ["array.npy", "empty.csv", "data.pgb", "from0.svm --index-base 0"]:
        np.testing.assert_array_equal(pageboost.predict(same), expected)
    pageboost.refuses("predict model.json from0.svm -o out", "has index 0", "--index-base 0")
    assert_xgboost_agrees(pageboost, "data.svm", "&indexing_mode=1")


def test_indices_count_from_0_unless_told(pageboost, table):
    write_lines("from0.svm", lines_of(*table, base=0))
    pageboost.train(f"data.svm {SHORT}")
    assert_xgboost_agrees(pageboost, "data.svm")
    pageboost.refuses("predict model.json empty.csv", "--index-base 1")
    assert "has index 0" in pageboost("predict model.json from0.svm").stderr
    assert "has index 0" not in pageboost("predict model.json data.svm").stderr


def test_absent_is_missing_and_zeros_are_noted(pageboost, table):
    pageboost.train(f"data.svm --index-base 1 {SHORT}")
    assert (pageboost.predict("zeros.csv") != pageboost.predict("data.svm")).any()
    assert "--absent zero" in pageboost("predict model.json zeros.csv").stderr
    assert "--absent zero" not in pageboost("predict model.json empty.csv").stderr
    pageboost.refuses("predict model.json data.svm --absent zero", "--absent missing", status=2)
    pageboost.refuses("predict model.json zeros.csv --absent zero", "not LIBSVM", status=2)


def test_absent_zero_is_the_table_with_zeros_for_every_reader(pageboost, table):
    x, y = table
    write_table("table.csv", y, np.nan_to_num(x))
    write_table("holes.csv", y, x)
    pageboost.train(f"table.csv --label 0 {SHORT}")
    expected = pageboost.predict("zeros.csv")
    job = "data.svm --index-base 1 --absent zero --label 0 --valid data.svm --valid holes.csv"
    for score in pageboost.report(f"{job} {SHORT}")["rounds"][-1]["metrics"].values():
        assert score == pytest.approx(np.sqrt(np.mean((expected - y) ** 2)), rel=1e-5)
    for same in ["data.svm", "zeros.csv", "empty.csv"]:
        np.testing.assert_array_equal(pageboost.predict(same), expected)
    assert_xgboost_agrees(pageboost, "data.svm", "&indexing_mode=1")


def test_a_model_of_a_table_is_told_the_rules(pageboost, table):
    write_table("table.csv", *table)
    pageboost.train(f"table.csv --label 4 --valid table.csv {SHORT}")
    for absent, same in [("missing", "empty.csv"), ("zero", "zeros.csv")]:
        ours = pageboost.predict(f"data.svm --index-base 1 --absent {absent}")
        np.testing.assert_array_equal(ours, pageboost.predict(same))
    assert "--absent zero" in pageboost("predict model.json data.svm --index-base 1").stderr
    pageboost.refuses("predict model.json data.svm -o out", "index 4 is past", "--index-base 1")


def test_a_new_index_is_left_out_and_counted(pageboost, table):
    write_lines("wider.svm", [f"{line} 5:1 70:2" for line in lines_of(*table)])
    report = pageboost.report(f"data.svm --valid data.svm --valid wider.svm {SHORT}")
    assert len(set(report["rounds"][-1]["metrics"].values())) == 1
    np.testing.assert_array_equal(pageboost.predict("wider.svm"), pageboost.predict("data.svm"))
    assert "left out 600 entries" in pageboost("predict model.json wider.svm").stderr


def test_the_spellings_of_missing_are_stored(pageboost, table):
    x, y = table
    write_lines("coded.svm", lines_of(np.nan_to_num(x, nan=-999), y))
    expected = trees_of(pageboost.train(f"data.svm {SHORT}"))
    assert trees_of(pageboost.train(f"coded.svm --missing -999 {SHORT}")) == expected
    np.testing.assert_array_equal(pageboost.predict("coded.svm"), pageboost.predict("data.svm"))


@pytest.mark.parametrize(
    ("text", "ours", "theirs", "rule"),
    [
        ("1 1:1\n0 2:1\n", "--index-base 1", "", "--index-base"),
        ("1 0:1 1:1\n0 0:2 1:2\n", "--absent zero", "", "--absent"),
        ("1 0:1\n0 0:2\n", "--missing 7", "--missing 8", "--missing"),
    ],
)
def test_a_page_file_with_other_rules_is_refused(pageboost, text, ours, theirs, rule):
    write("data.svm", text * 5)
    pageboost(f"pack data.svm {ours} -o ours.pgb")
    pageboost(f"pack data.svm {theirs} -o theirs.pgb")
    pageboost("pack data.svm --like ours.pgb -o like.pgb")
    pageboost.train(f"ours.pgb {ours} --valid like.pgb {SHORT}")
    np.testing.assert_array_equal(pageboost.predict("like.pgb"), pageboost.predict("data.svm"))
    pageboost.refuses("predict model.json theirs.pgb", f"another {rule}", "--like")
    pageboost.refuses("train ours.pgb --valid theirs.pgb -o out", f"another {rule}", "--like")
    pageboost.refuses("train theirs.pgb --xgb-model model.json -o out", f"another {rule}")
    pageboost.refuses(f"train theirs.pgb {ours} -o out", f"{rule} cannot take effect", status=2)


def write_wide_rows():
    """1,000 rows of 20 entries, with indices up to 5,000,000. The last index is the label."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 1000)
    rows = [[*np.sort(random.choice(4_999_999, 19, False)), 4_999_999 + y] for y in labels]
    lines = [" ".join(f"{index}:1" for index in row) for row in rows]
    write_lines("wide.svm", [f"{y} {line}" for y, line in zip(labels, lines, strict=True)])
    return labels, len(np.unique(rows))


def test_only_the_indices_in_use_of_a_very_wide_file_are_features(pageboost):
    labels, used = write_wide_rows()
    pageboost("pack wide.svm -o wide.pgb")
    assert f"features  {used}," in pageboost("info wide.pgb").stdout
    model = pageboost.train(f"wide.pgb --valid wide.svm --objective binary:logistic {SHORT}")
    assert json.loads(model)["learner"]["learner_model_param"]["num_feature"] == "5000001"
    assert trees_of(model)[0]["split_indices"][0] == 4_999_999
    assert "f4999999" in pageboost("info model.json").stdout
    for source in ["wide.svm", "wide.pgb"]:
        np.testing.assert_array_equal(pageboost.predict(f"{source} --output label"), labels)
    assert_xgboost_agrees(pageboost, "wide.svm")


@pytest.mark.unsanitized
def test_memory_follows_the_features_in_use(pageboost):
    write_wide_rows()
    limit = peak_bytes(pageboost, "--version") + 32 * MIB
    for job in [f"train wide.svm {SHORT} -o model.json", "predict model.json wide.svm -o out"]:
        assert peak_bytes(pageboost, f"{job} --host-memory 32M") < limit
    write("under.svm", "1 1:1\n0 999999:1\n")
    pageboost.refuses("pack under.svm --host-memory 32M -o x", "1000000 features", "--host-memory")


@needs_public_data
def test_agaricus_as_published(pageboost):
    train, test = (AGARICUS / f"agaricus.txt.{part}" for part in ["train", "test"])
    report = pageboost.report(f"{train} --valid {test} --objective binary:logistic --rounds 20")
    assert report["rounds"][-1]["metrics"]["valid-logloss"] < 0.01
    assert_xgboost_agrees(pageboost, test)


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("1 2:1 1:1 2:3", "index 2 comes twice"),
        ("1 2:abc", "'2:abc' has a value that is not a number"),
        ("1 2:0,5", "decimal point"),
        ("1 2:", "'2:' has a value that is not a number"),
        ("1 2:inf", "beyond the range"),
        ("1 2", "'2' is not index:value"),
        ("1 -2:1", "'-2:1' is not index:value"),
        ("1 2147483647:1", "limit of 2147483647 columns"),
        ("1,2 2:1", "'1,2' is not a label"),
        ("nan 2:1", "'nan' is a missing label"),
        ("1:-2 2:1", "weight of 0 or more"),
        ("1:2 2:1", "has a label:weight, unlike the first"),
        ("1 qid:3 2:1", "has a qid, unlike the first"),
        ("1 qid:a 2:1", "'qid:a' is not a query's id"),
        ("1 2:1 qid:3", "just after the label"),
    ],
)
def test_a_bad_line(pageboost, line, phrase):
    write("bad.svm", f"0 1:1\n\n{line}\n")
    pageboost.refuses("pack bad.svm -o out", "bad.svm, line 3", phrase)


def test_files_that_cannot_be_used(pageboost, table):
    pageboost.train(f"data.svm {SHORT}")
    write("bad.svm", "1:0.5 2:1\n")
    pageboost.refuses("predict model.json bad.svm", "line 1", "plain label")
    write("bad.svm", "1 qid:1 1:1\n1 qid:2 1:1\n1 qid:1 1:1\n")
    pageboost.refuses("pack bad.svm -o out", "line 3", "earlier query")
    write("bad.svm", "1\n0\n")
    pageboost.refuses("pack bad.svm --format libsvm -o out", "nothing to learn")
    write("words.csv", "side,y\neast,1\nwest,0\n")
    pageboost.refuses("train words.csv --label y --valid data.svm -o out", "named categories")


def test_options_that_cannot_take_effect(pageboost, table):
    for option in ["--label y", "--weight 1", "--group 1", "--drop 1", "--header no"]:
        phrase = f"{option.split()[0]} cannot take effect on data.svm"
        pageboost.refuses(f"pack data.svm {option} -o out", phrase, status=2)
    for option in ["--absent zero", "--index-base 1"]:
        pageboost.refuses(f"pack zeros.csv --label 0 {option} -o out", "not LIBSVM", status=2)
