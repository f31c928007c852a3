"""Checks that need all rows: whether NA is a category, a row of totals, and repeated query ids."""

import numpy as np
import pytest
from page_reader import PageFile
from program import MIB, peak_bytes, text_of, write

PACK = "pack data.csv --label y -o data.pgb"


def cells_of_a(pageboost, cells, options=""):
    """Packs a column, and gives back each row's category, None if missing, or else its bin."""
    write("data.csv", "a,y\n" + "".join(f"{cell},0\n" for cell in cells))
    pageboost(f"{PACK} {options}")
    file = PageFile("data.pgb")
    levels = file.features["a"].levels
    return [None if code < 0 else levels[code] if levels else code for code in file.codes["a"]]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["NA", "", '""', "None", "US", "nan"], "", ["NA", None, "", "None", "US", "nan"]),
        (["US", "NA", "", '""'], "", ["US", "NA", None, ""]),
        (["NA", "None", ""], "", ["NA", "None", None]),
        (["NA", "True", "maybe", "NA"], "", ["NA", "True", "maybe", "NA"]),
        (["NA", "1", "3+"], "--categorical a", ["NA", "1", "3+"]),
        (["NA", "None", "US"], "--missing NA", [None, "None", "US"]),
        (["NA", '""', "None", "1", "2", "?"], "", [None, None, None, 0, 1, None]),
        (["NA", "True", "False"], "", [None, 1, 0]),
        (["NA", "1.0", "1"], "--categorical a", [None, "1", "1"]),
        (["99999999", "99999998"], "--categorical a --missing 99999999", [None, "99999998"]),
        (["NA", "NA", ""], "", [None, None, None]),
    ],
)
def test_spellings_of_missing_are_words_among_words(pageboost, cells, options, expected):
    assert cells_of_a(pageboost, cells, options) == expected


@pytest.mark.parametrize("threads", [1, 2])
def test_the_first_word_may_come_after_many_rows(pageboost, threads):
    cells = ["None", "", "NA"] * 100_000 + ["US", "None"]
    assert cells_of_a(pageboost, cells, f"--threads {threads}") == [c or None for c in cells]


def test_a_file_that_quotes_its_numbers_quotes_its_nulls(pageboost):
    write("data.csv", '"a","y"\n"US","0"\n"","1"\n')
    pageboost(PACK)
    assert PageFile("data.pgb").codes["a"].tolist() == [0, -1]


def write_labels(path, labels):
    write(path, text_of([["x", "y"], *([str(i % 3), str(y)] for i, y in enumerate(labels))]))


PRICES = [12.5, 30.25, 8, 19.99, 41, 27.1]


@pytest.mark.parametrize(
    "labels", [PRICES, [0, 1] * 50, [-3.5, 1, -8, -2, -6, -7], [1] * 200 + [900]]
)
def test_a_total_row_is_refused_by_its_line(pageboost, labels):
    write_labels("data.csv", [*labels, round(sum(labels), 2)])
    place = f"data.csv, line {len(labels) + 2}"
    pageboost.refuses(PACK, place, "looks like a total", "remove it", "move it up")
    write_labels("more.csv", PRICES)
    pageboost.refuses("pack more.csv data.csv more.csv --label y -o data.pgb", place)
    pageboost.refuses("train more.csv --label y --valid data.csv -o model.json", place)
    write_labels("data.csv", [sum(labels), *labels])
    pageboost(PACK)


def test_a_total_of_rows_that_were_rounded_is_refused(pageboost):
    exact = np.random.default_rng(0).uniform(0, 20, 300)
    write_labels("data.csv", [*exact.round(), round(exact.sum()) + 3])
    pageboost.refuses(PACK, "line 302", "looks like a total")


@pytest.mark.parametrize(
    "labels",
    [[1, 2, 3], [0] * 20, [0] * 20 + [1, 1], [1, -1] * 100 + [1, 1], [2**k for k in range(40)]],
)
def test_ordinary_labels_are_no_total(pageboost, labels):
    write_labels("data.csv", labels)
    assert f"packed {len(labels)} rows" in pageboost(PACK).stderr


def write_queries(path, ids):
    write(path, "q,x,y\n" + "".join(f"{query},1,0\n" for query in ids))


def test_one_repeated_query_is_found_at_any_distance(pageboost):
    ids = np.random.default_rng(0).permutation(150_000).tolist()
    write_queries("data.csv", ids)
    pageboost(f"{PACK} --group q")
    assert PageFile("data.pgb").groups == len(ids)
    write_queries("more.csv", ["new", ids[70_000]])
    pageboost.refuses(
        "pack data.csv more.csv --label y --group q -o out.pgb",
        "more.csv, line 3: the row has the id of an earlier query",
        "starts at data.csv, line 70002",
    )
    write("data.svm", "".join(f"0 qid:{query} 1:1\n" for query in [*range(20_000), 0]))
    pageboost.refuses("pack data.svm -o out.pgb", "line 20001", "earlier query")


@pytest.mark.unsanitized
def test_checking_queries_takes_no_memory_for_each(pageboost):
    peaks = []
    for count in (300_000, 700_000):
        write_queries("data.csv", range(count, 0, -1))
        peaks.append(peak_bytes(pageboost, f"{PACK} --group q --host-memory 32M --page-size 64K"))
    assert peaks[1] < peaks[0] + 2 * MIB


def test_a_page_file_knows_its_first_and_last_query(pageboost):
    write_queries("data.csv", [0, 2**63, 2**63 + 1])
    write("data.svm", f"0 qid:{2**63 + 1} 1:1\n0 qid:{2**63} 1:2\n")
    pageboost(f"{PACK} --group q")
    pageboost("pack data.svm -o next.pgb")
    one, other = PageFile("data.pgb"), PageFile("next.pgb")
    assert one.groups == 3
    assert one.last_group_id == other.first_group_id
    assert len({0, one.first_group_id, one.last_group_id, other.last_group_id}) == 4
