"""CSV in the forms that people save gives the clean file's result, and columns get their roles."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from program import fixture_made_once, pick, sample_rows, text_of, trees_of, write

ROWS = sample_rows()
HEADER, *BODY = ROWS
CLEAN = text_of(ROWS)


def respell(spell):
    return text_of([HEADER] + [[spell(cell) for cell in row] for row in BODY])


SAVED = {
    "tabs": text_of(ROWS, "\t"),
    "semicolons": text_of(ROWS, ";"),
    "pipes": text_of(ROWS, "|"),
    "stated delimiter": "sep=;\r\n" + text_of(ROWS, ";"),
    "decimal commas": text_of(ROWS, ";").replace(".", ","),
    "decimal commas and tabs": text_of(ROWS, "\t").replace(".", ","),
    "bom": "\ufeff" + CLEAN,
    "crlf": text_of(ROWS, line_end="\r\n"),
    "cr": text_of(ROWS, line_end="\r"),
    "no last line end": CLEAN.rstrip(),
    "quotes": text_of([[f'"{cell}"' for cell in row] for row in ROWS]),
    "padding": text_of([[f"  {cell} " for cell in row] for row in ROWS]),
    "blank lines": " \n" + text_of(ROWS, ";", "\n\n"),
    "exponents": respell(lambda cell: cell and f"{float(cell):+.10E}"),
    "spreadsheet": "\ufeff" + text_of([[f'"{c}"' for c in row] for row in ROWS], ";", "\r\n"),
} | {
    f"missing as {word}": respell(lambda cell, word=word: cell or word)
    for word in ["NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "?", "\\N"]
}


@fixture_made_once
def clean_model(pageboost):
    write("clean.csv", CLEAN)
    return pageboost.train("clean.csv --label y --rounds 3")


@pytest.fixture
def expected(pageboost, clean_model):
    predictions = pageboost.predict("clean.csv")
    assert predictions.shape == (len(BODY),)
    return predictions


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_clean_result(pageboost, clean_model, expected, form):
    write("saved.txt", SAVED[form])
    assert pageboost.train("saved.txt --label y --rounds 3") == clean_model
    assert_array_equal(pageboost.predict("saved.txt"), expected)


def test_standard_input(pageboost, clean_model, expected):
    assert pageboost.train("- --label y --rounds 3", stdin=CLEAN) == clean_model
    assert_array_equal(pageboost.predict("-", stdin=CLEAN), expected)


def test_parts_are_one_table(pageboost, clean_model, expected):
    parts = {
        "0.csv": text_of([HEADER]),
        "1.csv": text_of(ROWS[:51]),
        "2.csv": "",
        "3.tsv": text_of(pick([HEADER, *BODY[50:120]], 3, 2, 1, 0), "\t"),
        "4.csv": text_of(BODY[120:]),
        "5.csv": text_of([HEADER]),
    }
    for name, text in parts.items():
        write(name, text)
    notes = pageboost(f"train {' '.join(parts)} --label y --rounds 3 -o parts.json").stderr
    assert Path("parts.json").read_bytes() == clean_model
    assert "2.csv has no rows" in notes
    assert "4.csv is matched by position" in notes
    assert_array_equal(pageboost.predict(" ".join(parts)), expected)


def test_a_label_by_index(pageboost, clean_model):
    assert pageboost.train("clean.csv --label 3 --rounds 3") == clean_model


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (BODY, "--label 3"),
        (pick(BODY, 3, 0, 1, 2), "--label 0"),
        ([[*row, ""] for row in ROWS], "--label y"),
        ([[str(i - 1) if i else "", *row] for i, row in enumerate(ROWS)], "--label y --drop 0"),
        ([[f'"note, {i}\n""x"""', *row] for i, row in enumerate(ROWS)], "--label y --drop 0"),
        ([['a 5" nail', *row] for row in ROWS], "--label y --drop 0"),
        ([["1", "2", "3", "target"], *BODY], "--label target"),
        ([["2019", "2020", "2021", "2022"], *BODY], "--label 2022 --header yes"),
        ([["größe", "年齢", "net income", "y"], *BODY], "--label y"),
    ],
    ids=[
        "no header",
        "label first",
        "trailing comma",
        "index",
        "notes",
        "inches",
        "numbered",
        "years",
        "utf8",
    ],
)
def test_another_layout_gives_the_same_trees(pageboost, clean_model, expected, rows, options):
    write("other.csv", text_of(rows))
    assert trees_of(pageboost.train(f"other.csv {options} --rounds 3")) == trees_of(clean_model)
    header = "--header yes" if "--header" in options else ""
    assert_array_equal(pageboost.predict(f"other.csv {header}"), expected)


def test_numbers_that_could_be_the_models_names_are_not_guessed(pageboost):
    write("years.csv", text_of([["2019", "2020", "2021", "2022"], *BODY]))
    pageboost.train("years.csv --label 2022 --header yes --rounds 1")
    pageboost.refuses("predict model.json years.csv", "years.csv, line 1", "--header yes or no")


def test_a_delimiter_can_be_named(pageboost, clean_model):
    write("other.csv", text_of([["a;1", "b", "c", "y", "x"], *([*r, ";"] for r in BODY)]))
    model = pageboost.train("other.csv --label y --drop x --delimiter comma --rounds 3")
    assert trees_of(model) == trees_of(clean_model)
    assert json.loads(model)["learner"]["feature_names"] == ["a;1", "b", "c"]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (pick(ROWS, 2, 3, 0, 1), ""),
        (pick(ROWS, 0, 1, 2), ""),
        ([["some text", *row, "more"] for row in ROWS], ""),
        ([HEADER] + [[*row[:3], "unknown"] for row in BODY], ""),
        (BODY, ""),
        (pick(BODY, 0, 1, 2), ""),
        ([["17", *row[:3]] for row in BODY], "--drop 0"),
    ],
    ids=["reordered", "no label", "extra", "text label", "no header", "features only", "dropped"],
)
def test_predict_finds_the_features(pageboost, expected, rows, options):
    write("other.csv", text_of(rows))
    assert_array_equal(pageboost.predict(f"other.csv {options}"), expected)


def test_a_row_of_empty_cells_is_predicted_but_not_learned(pageboost, clean_model, expected):
    write("gaps.csv", text_of([*ROWS[:6], [""] * 4, *ROWS[6:]]))
    write("missing.csv", "a,b,c\nNA,NA,NA\n")
    assert pageboost.train("gaps.csv --label y --rounds 3") == clean_model
    all_missing = pageboost.predict("missing.csv")
    assert_array_equal(pageboost.predict("gaps.csv"), np.insert(expected, 5, all_missing))
    assert "gaps.csv, line 7: a row of empty" in pageboost("predict model.json gaps.csv").stderr


@pytest.mark.usefixtures("clean_model")
def test_no_rows_give_no_predictions_and_a_note(pageboost):
    write("none.csv", text_of([HEADER]))
    result = pageboost("predict model.json none.csv")
    assert result.stdout == "prediction\n"
    assert "none.csv has no rows" in result.stderr


def test_new_rows_score_the_same_as_text_and_packed_like_the_training_data(pageboost, device):
    rows = sample_rows(seed=1)
    rows[1][0] = ""  # a has no missing value in training
    rows[2][2] = "1e6"
    write("train.csv", text_of(sample_rows(1000)))
    write("test.csv", text_of(pick(rows, 3, 2, 0, 1)))
    pageboost("pack train.csv --label y -o train.pgb")
    pageboost("pack test.csv --like train.pgb --page-size 4K -o test.pgb")
    report = pageboost.report(
        f"train.pgb --valid test.csv --valid test.pgb --rounds 5 --device {device}"
    )
    predictions = pageboost.predict(f"test.csv --device {device}")
    assert_array_equal(pageboost.predict(f"test.pgb --device {device}"), predictions)
    assert_array_equal(pageboost.predict("train.pgb"), pageboost.predict("train.csv"))
    errors = predictions - np.array([float(row[3]) for row in rows[1:]])
    metrics = report["rounds"][-1]["metrics"]
    assert metrics["valid-rmse"] == metrics["valid2-rmse"]
    assert metrics["valid-rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)


def test_like_takes_the_label_that_is_asked_for(pageboost):
    write("data.csv", "a,y,z\n1,0,10\n2,1,30\n")
    pageboost("pack data.csv --label y --drop z -o y.pgb")
    pageboost("pack data.csv --like y.pgb --label z -o z.pgb")
    assert "z, from 10 to 30, mean 20" in pageboost("info z.pgb").stdout


def test_validation_rows_are_weighted_if_they_have_the_column(pageboost):
    write("weighted.csv", "a,w,y\n1,3,0\n2,1,4\n")
    write("plain.csv", "a,y\n1,0\n2,4\n")
    job = "weighted.csv --label y --weight w --valid weighted.csv --valid plain.csv --eta 0"
    metrics = pageboost.report(job)["rounds"][0]["metrics"]
    # Every prediction is the weighted mean, 1.
    assert metrics == pytest.approx({"valid-rmse": 3**0.5, "valid2-rmse": 5**0.5})
    assert "plain.csv has no column 'w'" in pageboost(f"train {job} -o model.json").stderr


RANKING = "--label y --group q --objective rank:pairwise --rounds 2 --min-child-weight 0"


def queries(ids):
    """Makes three rows for each query id."""
    random = np.random.default_rng(0)
    rows = [[id, f"{random.normal():.3f}", str(grade)] for id in ids for grade in range(3)]
    return [["q", "a", "y"], *rows]


@pytest.mark.parametrize(
    "ids",
    [["1", "4294967297", str(2**53), str(2**53 + 1)], ["7", "07", "7.0", "seven"]],
    ids=["beyond int32 and double", "text"],
)
def test_query_ids_are_compared_exactly(pageboost, ids):
    write("four.csv", text_of(queries("0123")))
    write("two.csv", text_of(queries("0011")))
    write("ids.csv", text_of(queries(ids)))
    model = pageboost.train(f"ids.csv {RANKING}")
    assert model == pageboost.train(f"four.csv {RANKING}")
    assert model != pageboost.train(f"two.csv {RANKING}")


def test_a_query_goes_on_across_batches_and_parts(pageboost):
    header, *body = queries(str(i) for i in range(15_000))
    write("whole.csv", text_of([header, *body]))
    write("0.csv", text_of([header, *body[:4]]))
    write("1.csv", text_of(pick([header, *body[4:8]], 2, 1, 0)))
    write("2.csv", text_of(body[8:]))
    model = pageboost.train(f"whole.csv {RANKING}")
    assert pageboost.train(f"0.csv 1.csv 2.csv {RANKING}") == model


def test_an_upper_bound_that_is_empty_or_infinite_is_none(pageboost):
    def train(bound):
        write("times.csv", f"u,a,y\n2,0,2\n{bound},1,3\n9,2,4\n")
        job = "--label y --label-upper-bound u --objective survival:aft --min-child-weight 0"
        return pageboost.train(f"times.csv {job} --rounds 2")

    assert train("") == train("inf") == train("NA") != train("3")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("m2,a,m0,m1\n3,0,1,2\n", ""),
        ("a,p,q,r\n0,1,2,3\n", "--base-margin p,q,r"),
        ("0,2,1,3,unknown\n", ""),
        ("3,2,1,0\n", "--base-margin 2,1,0"),
    ],
    ids=["by name", "renamed", "as in training", "by index"],
)
def test_predict_finds_the_base_margins(pageboost, text, options):
    write("data.csv", "a,m1,m0,m2,y\n0,0,0,0,0\n1,0,0,0,1\n2,0,0,0,2\n")
    job = "--label y --base-margin m0,m1,m2 --objective multi:softprob --rounds 1 --eta 0"
    pageboost.train(f"data.csv {job}")
    write("new.csv", text)
    assert_array_equal(pageboost.predict(f"new.csv {options} --output margin"), [1, 2, 3])


def test_predict_ignores_the_other_roles(pageboost, expected):
    write("other.csv", text_of([["", "junk", *row[:3], "-1"] for row in BODY]))
    options = "--group 0 --label-upper-bound 1 --weight 5"
    assert_array_equal(pageboost.predict(f"other.csv {options}"), expected)
