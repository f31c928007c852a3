"""Long files, which are parsed in chunks on many threads, and the limits on a line.

A file of less than 32K is read record by record, so small files are the reference."""

import csv
import io
import random
import re
from pathlib import Path

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from program import text_of, write, write_table

NAMES = ["note", "x", "sparse", "late", "town", "code", "time", "q", "w", "m", "y"]
ROLES = "--label y --drop note --group q --weight w --base-margin m --categorical code"
THREADS = [1, 2, 7]


def messy_rows(count, mark):
    """Yields rows in which new categories, a column's first values, the first decimal mark and the
    first rounded number all appear long after the first chunk."""
    draw = random.Random(0)
    notes = ["", "plain", 'say "hi", twice', "two\nlines", "three\r\n\r\nlines;|\t", "note"]
    for row in range(count):
        number = f"{draw.gauss(0, 9):.{4 if row > count // 4 else 0}f}".replace(".", mark)
        yield [
            draw.choice(notes),
            draw.choice([number, f" {number} ", f"{number}e-2"]),
            draw.choice(["", "NA", "nan", "-", "-999", "3", "+4"]),
            draw.choice(["", "u", "v"]) if row > count // 2 else "",
            draw.choice([f"town {draw.randrange(row // 300 + 1)}", 'the "old" one', "?"]),
            draw.choice(["1", "01", "1.0", "2"]),
            str(2**24 + row if row > count * 3 // 4 else row),
            f"query {row // 7}",
            str(row // 7 % 3),
            str(draw.randrange(3)),
            str(draw.randrange(4)),
        ]


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    ("mark", "dialect"),
    [
        (".", {"lineterminator": "\r\n"}),
        (",", {"delimiter": ";", "lineterminator": '\r\n\n# a,"b;"c\n;;\n'}),
        (".", {"delimiter": "\t", "lineterminator": "\r", "quoting": csv.QUOTE_ALL}),
    ],
    ids=["crlf", "decimal commas and comments", "cr and quotes"],
)
def test_any_number_of_threads_reads_what_small_parts_give(pageboost, mark, dialect):
    rows = list(messy_rows(20_000, mark))
    options = f"{ROLES} --missing=-,-999 --comment '#'"
    Path("parts").mkdir()
    for first in range(0, len(rows), 250):
        write(f"parts/{first:05}.csv", saved([NAMES, *rows[first : first + 250]], **dialect))
    expected = pageboost.train(f"parts {options} --rounds 4")
    write("data.csv", saved([NAMES, *rows], **dialect))
    assert pageboost.train(f"data.csv {options} --rounds 4 --threads 5") == expected

    results = set()
    for threads in THREADS:
        with Path("data.csv").open("rb") as stdin:
            command = f"pack - {options} --threads {threads} -o data.pgb"
            notes = pageboost.finish(pageboost.start(command, stdin=stdin)).stderr
        rounded = re.search(r"line \d+, column 7: 16792217 is rounded", notes)[0]
        results.add((rounded, Path("data.pgb").read_bytes()))
    assert len(results) == 1

    command = "predict model.json --comment '#' --id note --drop q --base-margin m"
    if mark == ".":
        whole = pageboost(f"{command} data.csv --threads 3").stdout
        assert whole == pageboost(f"{command} parts").stdout


def test_values_from_a_pipe_are_those_of_the_array(pageboost):
    draw = np.random.default_rng(0)
    x = (draw.normal(size=(20_000, 5)) * [1, 1e-9, 1e12, 100, 1]).astype(np.float32)
    x[draw.random(x.shape) < 0.1] = np.nan
    write_table("data.csv", x, np.nansum(x / np.nanstd(x, axis=0), axis=1))
    text = Path("data.csv").read_text()
    pageboost.train("- --label 5 --rounds 8 --threads 4", stdin=text)
    expected = xgboost.Booster(model_file="model.json").predict(xgboost.DMatrix(x))
    assert_allclose(pageboost.predict("- --threads 4", stdin=text), expected, atol=1e-5)


def test_numbers_are_rounded_as_a_double_and_then_a_float(pageboost):
    """Each distinct value becomes a cut, so a differently rounded value would be refused."""
    draw = np.random.default_rng(0)
    lows = (draw.random(60) * 10.0 ** draw.integers(-3, 6, 60)).astype(np.float32)
    ties = (lows.astype(float) + np.nextafter(lows, np.float32(np.inf))) / 2
    cells = [f"{tie:.{digits}g}" for tie in ties for digits in [7, 16, 17, 19]]
    cells += ["16777217", "-.5", "5.", "+0.25", "-0", "18446744073709551616", "0." + "0" * 30 + "1"]
    write("data.csv", "x,y\n" + "0,0\n" * 10_000 + "".join(f"{cell},1\n" for cell in cells))
    exact = [repr(float(np.float32(float(cell)))) for cell in cells]
    write("exact.csv", "x,y\n" + "".join(f"{cell},1\n" for cell in exact) + "0,0\n" * 10_000)
    pageboost("pack data.csv --label y -o data.pgb")
    pageboost("pack exact.csv --label y -o exact.pgb")
    pageboost("train data.pgb --valid exact.pgb --rounds 1 -o model.json")


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        ("oops,n,red,9,q,1,1", "column 1 (a): 'oops' is not a number"),
        ("1 2,n,red,9,q,1,1", "column 1 (a): '1 2'"),
        ("1e39,n,red,9,q,1,1", "column 1 (a): '1e39' is beyond"),
        ('1,"n"n,red,9,q,1,1', "column 2: a quote is misplaced"),
        ("1,n,7,9,q,1,1", "column 3 (c): '7' is a number"),
        ("1,n,red,0,q,1,1", "column 4 (u): '0' is below the label"),
        ("1,n,red,9,first,1,1", "column 5 (q): 'first' is the id of an earlier query"),
        ("1,n,red,9,other,-1,1", "column 6 (w): '-1' is a negative weight"),
        ("1,n,red,9,q,1,", "column 7 (y): '' is a missing label"),
        ("1,n,red,9,q,1", "column 7: the row has 6 cells"),
        ("1,n,red,9,q,1,1,1", "column 8: the row has 8 cells"),
        ("a,n,c,u,q,w,y", "like line 1, names the columns"),
    ],
)
def test_the_first_fault_is_the_one_reported(pageboost, row, phrase):
    good = '1.5,"two\r\nlines",red,,q,1,1\r\n' * 15_000
    head = "a,n,c,u,q,w,y\n1,n,red,9,first,1,1\n"
    write("bad.csv", f'{head}{good}{row}\n{good}later,"\n')
    options = "--label y --drop n --label-upper-bound u --group q --weight w"
    for threads in [1, 7]:
        command = f"pack bad.csv {options} --threads {threads} -o out"
        pageboost.refuses(command, f"bad.csv, line 30003, {phrase}")


def test_a_repeated_header_of_numbers_is_not_taken_for_a_row(pageboost):
    header = "1,2,target\n"
    write("data.csv", header + "5,6,0\n" * 20_000)
    pageboost.train("data.csv --label target --rounds 1")
    write("bad.csv", Path("data.csv").read_text() + header)
    pageboost.refuses("predict model.json bad.csv -o out", "line 20002, like line 1")


def test_decimal_commas_do_not_join_cells_that_commas_separate(pageboost):
    write("data.csv", "a,b,y\n" + '1,5,2\n"2,5",7,"4,5"\n' * 10_000)
    pageboost("pack data.csv --label y --decimal comma -o data.pgb")
    assert "from 2 to 4.5, mean 3.25" in pageboost("info data.pgb").stdout


@pytest.mark.unsanitized
def test_a_wide_table(pageboost):
    x = np.random.default_rng(0).integers(0, 3, (12, 20_001))
    write("short.csv", text_of(x.astype(str)))
    write("long.csv", text_of(np.char.add(x.astype(str), ".000000000000000000000000")))
    job = "--label 0 --max-bin 4 --rounds 1 --min-child-weight 0"
    assert pageboost.train(f"long.csv {job} --threads 3") == pageboost.train(
        f"short.csv {job} --threads 1"
    )


def test_records_longer_than_a_chunk(pageboost):
    rows = [[str(row % 5), "", str(row % 3)] for row in range(30_000)]
    write("short.csv", text_of(rows))
    rows[9000][1] = "x" * 2**20
    rows[9001][1] = '"' + "line\n" * 200_000 + '"'
    rows[-1][1] = "x" * 500_000
    write("long.csv", text_of(rows).rstrip())
    job = "--label 2 --drop 1 --rounds 2 --threads 3"
    assert pageboost.train(f"long.csv {job}") == pageboost.train(f"short.csv {job}")


@pytest.mark.parametrize(
    ("start", "repeated", "options", "phrase"),
    [
        ('1,"', "x,y\n" * 1000, "", "line 3, column 2: a cell can hold 1M bytes"),
        ("1,", "x" * 4000, "", "line 3, column 2: a cell can hold 1M bytes"),
        ("", "1," * 2000, "", "line 3, column 1048577: a line can hold"),
        ("", "x" * 4000 + ",", "", "a line can hold 32M bytes"),
        ("", "x" * 4000 + ",", "--host-memory 32M", "no room for a long line"),
    ],
    ids=["open quote", "cell", "columns", "line", "budget"],
)
def test_an_endless_line_is_refused_without_reading_it_all(
    pageboost, start, repeated, options, phrase
):
    process = pageboost.start(f"pack - --label y {options} -o out")
    with pytest.raises(BrokenPipeError):
        process.stdin.writelines([f"a,y\n1,0\n{start}", *[repeated] * 10_000])
    assert phrase in pageboost.finish(process, status=1).stderr
