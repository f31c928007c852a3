"""Decimal marks, titles, comments and spellings.

Each file gives the same result as its clean form, or is refused with the option that reads it.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from program import PUBLIC_DATA, cells_of, needs_public_data, sample_rows, text_of, trees_of, write

ROWS = sample_rows()
HEADER, *BODY = ROWS
CLEAN = text_of(ROWS)
JOB = "--label y --rounds 3"
ADULT = PUBLIC_DATA / "adult"


@pytest.fixture
def clean_model(pageboost):
    write("clean.csv", CLEAN)
    return pageboost.train(f"clean.csv {JOB}")


def labels_read(pageboost, cells, delimiter, options=""):
    """Packs `cells` as labels, and returns the least and the greatest label that were read."""
    write("data.csv", text_of([["a", "y"], *(["1", cell] for cell in cells)], delimiter))
    pageboost(f"pack data.csv --label y {options} -o data.pgb")
    found = re.search(r"y, from (\S+) to (\S+),", pageboost("info data.pgb").stdout)
    return [float(found[1]), float(found[2])]


@pytest.mark.parametrize(
    ("cells", "delimiter", "options", "expected"),
    [
        (["1,234", "0,5"], ";", "", [0.5, 1.234]),
        (["1,234", "0,125"], ";", "", [0.125, 1.234]),
        (["1.234", "2.5"], ";", "", [1.234, 2.5]),
        (["1.234", "2.345"], "\t", "", [1.234, 2.345]),
        (["-1,5e2", "7"], "|", "", [-150, 7]),
        (["1,234", "2,345"], ";", "--decimal comma", [1.234, 2.345]),
        (["1,234", "2,345"], ";", "--decimal point", [1234, 2345]),
        (["1.234", "12.345,5"], ";", "--decimal comma", [1234, 12345.5]),
        (["-1 234,5", "2\u202f345"], ";", "--decimal comma", [-1234.5, 2345]),
        (['"1,234.5"', "2'345"], ",", "--decimal point", [1234.5, 2345]),
        (['"1,5"', "2"], ",", "--decimal comma", [1.5, 2]),
    ],
)
def test_decimal_marks(pageboost, cells, delimiter, options, expected):
    assert labels_read(pageboost, cells, delimiter, options) == expected


@pytest.mark.parametrize(
    ("cells", "delimiter", "options", "phrases"),
    [
        (["7", "1,234", "2,345"], ";", "", ["line 3", "'1,234'", "--decimal comma for decimals"]),
        (["7", "1,234"], "\t", "", ["line 3", "'1,234'", "--decimal point for thousands"]),
        (["7", "1.234"], ";", "", ["line 3", "'1.234'", "--decimal point for decimals"]),
        (["0,5", "1.234"], ";", "", ["line 3", "'1.234'", "--decimal comma"]),
        (["1.234", "0,5"], ";", "", ["line 3", "'0,5'", "--decimal comma"]),
        (["1,234", "0.5"], "\t", "", ["line 3", "'0.5'", "--decimal point"]),
        (["7", '"1,234.5"'], ",", "", ["line 3", "'1,234.5'", "--decimal point"]),
        (["7", "12,34"], ";", "--decimal point", ["line 3", "'12,34'", "--decimal comma"]),
        (["7", "0.125"], ";", "--decimal comma", ["line 3", "'0.125'", "decimal comma"]),
    ],
)
def test_a_doubtful_mark_is_not_guessed(pageboost, cells, delimiter, options, phrases):
    write("data.csv", text_of([["a", "y"], *([cell, "1"] for cell in cells)], delimiter))
    pageboost.refuses(f"pack data.csv --label y {options} -o out", "column 1 (a)", *phrases)


def test_a_part_follows_the_mark_of_the_one_before(pageboost):
    write("1.csv", "a;y\n1;0,5\n")
    write("2.csv", "a;y\n1;1,250\n")
    pageboost("pack 1.csv 2.csv --label y -o data.pgb")
    assert "from 0.5 to 1.25," in pageboost("info data.pgb").stdout


def test_decimal_commas_are_no_header(pageboost, clean_model):
    write("data.csv", text_of(BODY, ";").replace(".", ","))
    assert trees_of(pageboost.train("data.csv --label 3 --rounds 3")) == trees_of(clean_model)


def test_one_note_tells_how_the_text_was_read(pageboost):
    write("1.csv", text_of(ROWS, ";").replace(".", ","))
    write("2.csv", text_of(BODY, "\t"))
    notes = pageboost("pack 1.csv 2.csv --label y -o out").stderr
    assert notes.count("is read as") == 1
    assert "1.csv is read as text: semicolons between cells, a header, decimal commas" in notes
    notes = pageboost("pack 2.csv --label 3 --skip-lines 2 -o out").stderr
    assert "tabs between cells, no header, decimal points, from line 3" in notes


def test_columns_aligned_by_spaces(pageboost, clean_model):
    write("data.txt", "".join("".join(f"{c or 'NA':>16}" for c in row) + " \n" for row in ROWS))
    assert pageboost.train(f"data.txt {JOB} --delimiter space") == clean_model


@pytest.mark.parametrize(
    ("title", "options"),
    [
        ("Sales report\n\n", ["--skip-lines 2"]),
        ("Sales,,,\nExported,2024,,\n,,,\n", ["--skip-lines 3"]),
        ("# made by: hand; in May\n# units: kg\n", ["--skip-lines 2", "--comment '#'"]),
        ("|1x3 Cross validator\r\n", ["--skip-lines 1", "--comment '|'"]),
    ],
)
def test_a_title_is_refused_with_the_option_that_skips_it(pageboost, clean_model, title, options):
    write("data.csv", title + CLEAN)
    pageboost.refuses(f"train data.csv {JOB} -o out", "data.csv, line 1", *options)
    pageboost.refuses("predict model.json data.csv", "data.csv, line 1", *options)
    for option in options:
        assert pageboost.train(f"data.csv {JOB} {option}") == clean_model


def test_skipped_lines_are_still_counted(pageboost):
    write("data.csv", 'An "open quote\n' * 5000 + '// ,"\na,y\n1,0\n // ,"\nx,0\n')
    command = "pack data.csv --label y --skip-lines 5000 --comment // -o out"
    pageboost.refuses(command, "line 5005, column 1")


@pytest.mark.parametrize(
    ("word", "option"),
    [("-", "-"), ("#DIV/0!", "x,#DIV/0!"), ("-999.0", "-999"), ("inf", "inf"), (".", ".")],
)
def test_more_spellings_of_missing_are_remembered(pageboost, clean_model, word, option):
    expected = pageboost.predict("clean.csv")
    write("data.csv", text_of([[cell or word for cell in row] for row in ROWS]))
    pageboost(f"pack data.csv --label y --missing '{option}' -o data.pgb")
    job = "data.pgb --valid data.csv --valid clean.csv --rounds 3"
    metrics = pageboost.report(job)["rounds"][-1]["metrics"]
    assert metrics["valid-rmse"] == metrics["valid2-rmse"]
    assert trees_of(Path("model.json").read_bytes()) == trees_of(clean_model)
    assert_array_equal(pageboost.predict("data.csv"), expected)
    write("other.csv", text_of([[cell or "void" for cell in row] for row in ROWS]))
    pageboost.refuses("predict model.json other.csv", "'void'", "--missing")
    assert_array_equal(pageboost.predict("other.csv --missing void"), expected)


def test_missing_spares_labels_and_reaches_categories(pageboost):
    write("data.csv", "a,c,y\n0,unknown,0\n1,red,1\n2,0,0\n3,blue,1\n")
    notes = pageboost("pack data.csv --label y --missing 0,unknown -o data.pgb").stderr
    assert "read as categories: c (2)" in notes
    assert "y, from 0 to 1, mean 0.5" in pageboost("info data.pgb").stdout


def test_empty_cells_are_missing_as_nan_in_an_array(pageboost):
    random = np.random.default_rng(0)
    x = random.integers(-3, 4, (300, 3)).astype(np.float32)
    x[random.random(x.shape) < 0.2] = np.nan
    x[:3] = [[1, np.nan, 3], [0, 0, 3], [1, 2, np.nan]]
    y = np.nan_to_num(x, nan=9).sum(axis=1)
    write("data.csv", text_of(cells_of(np.column_stack([x, y]))))
    pageboost.train("data.csv --label 3 --rounds 40")
    write("rows.csv", "1,,3\n0,0,3\n1,2,\n")
    predictions = pageboost.predict("rows.csv")
    assert_allclose(predictions, [13, 3, 12], atol=0.5)
    booster = xgboost.Booster(model_file="model.json")
    assert_allclose(predictions, booster.predict(xgboost.DMatrix(x[:3])), rtol=1e-5)


def test_loose_spelling_merges_lookalikes_and_is_remembered(pageboost):
    job = "--label y --objective binary:logistic --rounds 2 --min-child-weight 0"
    write("clean.csv", "c,n,y\nNew York,1,yes\nOslo,1,no\nNew York,1,yes\nOslo,1,no\n")
    write("data.csv", "c,n,y\nNew York,1,yes\nOslo,1,no\nnew\u00a0york,1,Yes\nOSLO.,1,no.\n")
    clean = pageboost.train(f"clean.csv {job}")
    expected = pageboost.predict("clean.csv")
    assert "--spelling loose" in pageboost("predict model.json data.csv").stderr
    pageboost.refuses(f"train clean.csv --valid data.csv {job} -o out", "'Yes'", "--spelling loose")
    assert trees_of(pageboost.train(f"data.csv {job} --spelling loose")) == trees_of(clean)
    assert_array_equal(pageboost.predict("data.csv"), expected)


def test_loose_spelling_prefers_the_exact_category(pageboost):
    write("data.csv", "c,n,y\na,1,0\nA,1,10\nb,1,20\n")
    pageboost.train("data.csv --label y --rounds 2 --min-child-weight 0")
    expected = pageboost.predict("data.csv")
    assert len(set(expected)) == 3
    assert_array_equal(pageboost.predict("data.csv --spelling loose"), expected)


@needs_public_data
def test_the_census_is_read_with_the_options_that_refusals_name(pageboost):
    job = f"{ADULT}/adult.data --valid {ADULT}/adult.test --label 14 --rounds 5"
    job += " --objective binary:logistic --eval-metric error"
    for option in ["--comment '|'", "--spelling loose"]:
        pageboost.refuses(f"train {job} -o out", "adult.test, line", option)
        job += f" {option}"
    error = pageboost.report(job)["rounds"][-1]["metrics"]["valid-error"]
    lines = (ADULT / "adult.test").read_text().split("\n")[1:]
    rich = np.array([line.endswith(">50K.") for line in lines if line])
    predictions = pageboost.predict(f"{ADULT}/adult.test --comment '|'")
    assert error == pytest.approx(np.mean((predictions > 0.5) != rich))
    assert error < 0.16
    assert json.loads(Path("model.json").read_text())["learner"]["feature_types"].count("c") == 8
