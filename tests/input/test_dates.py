"""Dates and durations in CSV are read as numbers, or refused with a message that gives remedies."""

import datetime as dt

import numpy as np
import pytest
from numpy.testing import assert_allclose
from page_reader import PageFile
from program import text_of, trees_of, write

EXACT = "--label y --rounds 1 --eta 1 --lambda 0 --min-child-weight 0"
PACK = "pack data.csv --label y -o data.pgb"


def write_column(path, cells):
    """Writes a CSV with the cells in a column `a`, whose labels are 0, 1, 2 and so on."""
    write(path, text_of([["a", "y"], *([f'"{cell}"', str(i)] for i, cell in enumerate(cells))]))


def value_of(pageboost, cell, options=""):
    """Returns the number that a cell is read as. It is packed as a label, which is not binned."""
    write("data.csv", f'x,y\n0,"{cell}"\n1,"{cell}"\n')
    pageboost(f"{PACK} {options}")
    return PageFile("data.pgb").least[0]


def days(*parts):
    return (dt.datetime(*parts) - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1)


@pytest.mark.parametrize(
    ("cell", "pattern", "expected"),
    [
        ("2024-02-29", "", days(2024, 2, 29)),
        ("1900-03-01", "", days(1900, 3, 1)),
        ("9999-12-31", "", days(9999, 12, 31)),
        ("2024-02-29T06:00", "", days(2024, 2, 29, 6)),
        ("1970-01-01 00:00:01.25Z", "", 1.25 / 86400),
        ("1970-01-01T05:30:00+05:30", "", 0),
        ("1969-12-31 22:00:00-08", "", 0.25),
        ("1970-01-02 00:00:00 UTC", "", 1),
        ("19700101T120000Z", "", 0.5),
        ("09:30:00.5", "", 34200.5),
        ("-26:00:00", "", -93600),
        ("3 days", "", 259200),
        ("-1 days +23:00:00", "", -3600),
        ("1 day, 0:00:01", "", 86401),
        ("P1DT2H0M0.5S", "", 93600.5),
        ("-PT90S", "", -90),
        ("01/02/2024", "%d/%m/%Y", days(2024, 2, 1)),
        ("1/2/2024 6:00 PM", "%m/%d/%Y", days(2024, 1, 2, 18)),
        ("Dec 31, 2024", "%b %d, %Y", days(2024, 12, 31)),
        ("01.01.70 01:00:00.5 +0100", "%d.%m.%y %H:%M:%S.%f %z", 0.5 / 86400),
        ("2024-060", "%Y-%j", days(2024, 2, 29)),
        ("2024-03", "%Y-%m", days(2024, 3, 1)),
        ("2024-02-29", "%d/%m/%Y", days(2024, 2, 29)),
    ],
)
def test_a_time_has_its_number(pageboost, cell, pattern, expected):
    options = f"--date-format '{pattern}'" if pattern else ""
    assert value_of(pageboost, cell, options) == np.float32(expected)


@pytest.mark.parametrize(
    "cell",
    ["31/12/2024", "12/31/24", "31.12.2024 10:00", "Dec 31, 2024", "31-DEC-24", "2024/12/31"],
)
def test_other_dates_are_refused_with_the_remedies(pageboost, cell):
    write_column("data.csv", [cell, cell])
    pageboost.refuses(PACK, "line 2, column 1 (a)", "--date-format", "--categorical", "--drop")
    assert "1 category" in pageboost(f"{PACK} --categorical a").stderr


@pytest.mark.parametrize(
    ("cells", "options", "phrase"),
    [
        (["2024-02-28", "2024-02-30"], "", "line 3, column 1 (a): '2024-02-30'"),
        (["2024-02-28", "45000"], "", "'45000' is not a date or time"),
        (["45000", "2024-02-28"], "", "the column began with a number"),
        (["soon", "2024-02-28"], "", "is a date, but the column began with the word 'soon'"),
        (["01/02/2024", "01/13/2024"], "--date-format %d/%m/%Y", "'01/13/2024' is not a date in"),
        (["01/02/24"], "--date-format %d/%m/%Y", "'01/02/24' is not a date in"),
    ],
)
def test_a_stray_cell_among_dates_is_refused(pageboost, cells, options, phrase):
    write_column("data.csv", cells)
    pageboost.refuses(f"{PACK} {options}", phrase)


@pytest.mark.parametrize(
    ("pattern", "phrase"),
    [("dd/mm/yyyy", "not a date pattern"), ("%Y %Z", "'%Z'"), ("%Y%m%d", "read as a number")],
)
def test_a_pattern_that_cannot_work_is_refused(pageboost, pattern, phrase):
    write_column("data.csv", ["1", "2"])
    pageboost.refuses(f"{PACK} --date-format '{pattern}'", phrase, status=2)


def test_versions_seasons_and_splits_are_not_dates(pageboost):
    write("data.csv", "a,b,c,y\nv1.2.3,2011-12,60:40,0\nv1.10.20,2012-13,70:30,1\n")
    assert "categories: a (2), b (2), c (2)" in pageboost(PACK).stderr


def test_every_unusable_column_is_named_at_once(pageboost):
    write("data.csv", "sold,price,y,paid\n31/12/2024,$3,5%,\n30/12/2024,$4,6%,1 May 2024\n")
    pageboost.refuses(PACK, "column 1 (sold)", "price (such as '$3'), y (", "paid (such as '1 May")


def test_a_format_is_remembered(pageboost):
    write_column("data.csv", ["01/02/2024", "02/01/2024", "03/03/2024"])
    write_column("later.csv", ["15/02/2024", "2023-01-01", "01/01/2030"])
    pageboost(f"{PACK} --date-format %d/%m/%Y")
    pageboost("pack later.csv --like data.pgb -o later.pgb")
    pageboost.train(f"data.pgb {EXACT} --valid later.csv")
    for path in ("later.csv", "later.pgb"):
        assert_allclose(pageboost.predict(path), [0, 1, 2], atol=1e-6)
    write_column("other.csv", ["02/15/2024"])
    assert_allclose(pageboost.predict("other.csv --date-format %m/%d/%Y"), 0, atol=1e-6)


def test_a_model_that_has_dates_as_categories_keeps_them_so(pageboost):
    write_column("data.csv", ["2024-01-01", "2024-01-02T10:00:00Z", "2024-01-03", ""])
    pageboost.train(f"data.csv {EXACT} --categorical a")
    write_column("later.csv", ["2024-01-03", "2024-01-02 10:00", "2024-01-04"])
    predictions = pageboost.predict("later.csv")
    assert_allclose(predictions[:2], [2, 1], atol=1e-6)
    assert "did not see" in pageboost("predict model.json later.csv").stderr


def test_dates_without_a_header_are_a_row(pageboost):
    write("data.csv", "2024-01-01,no\n2024-01-02,yes\n")
    assert "packed 2 rows" in pageboost("pack data.csv --label 1 -o data.pgb").stderr


def test_a_long_file_of_dates_gives_the_trees_of_their_numbers(pageboost):
    seconds = np.random.default_rng(0).integers(-(10**9), 2 * 10**9, 30_000)
    labels = (seconds // 10**8 % 3).astype(str)
    texts = np.char.add(seconds.astype("M8[s]").astype(str), ".000Z")
    models = []
    for cells, stray in [(texts, "1900-01-01T00:00"), ((seconds / 86400).astype(str), "NA")]:
        rows = [["a", "y"], *zip(cells, labels, strict=True), [stray, "1"], ["NA", "0"]]
        write("data.csv", text_of(rows, ";"))
        models.append(pageboost.train("data.csv --label y --rounds 2 --missing 1900-01-01"))
    assert trees_of(models[0]) == trees_of(models[1])


def test_times_are_classes_only_when_named(pageboost):
    write("data.csv", "x,y\n" + "1,9:15\n2,12:30\n" * 10)
    job = "data.csv --label y --objective binary:logistic"
    pageboost.refuses(f"train {job} -o model.json", "dates or durations", "--categorical")
    pageboost.train(f"{job} --categorical y")
    labels = pageboost("predict model.json data.csv --output label").stdout.split()
    assert labels[1:3] == ["9:15", "12:30"]
