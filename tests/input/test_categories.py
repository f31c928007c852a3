"""Text as features and as labels: which columns are categories, and how later files map to them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from program import text_of, trees_of, write

# With these options, a single tree predicts each category's mean label.
EXACT = "--rounds 1 --eta 1 --lambda 0 --min-child-weight 0"
REGIONS = "region,y\nnorth,10\nsouth,20\neast,40\n,80\nsouth,20\n"


def column(name, *cells):
    """Writes new.csv. Its second column keeps a row with an empty cell from being a blank line."""
    write("new.csv", text_of([[name, "other"], *([cell, "0"] for cell in cells)]))
    return "new.csv"


def learn_positions(pageboost, cells, options=""):
    """Trains on a column `a` whose labels are 0, 1, 2 and so on."""
    write("data.csv", text_of([["a", "y"], *([cell, str(i)] for i, cell in enumerate(cells))]))
    return pageboost.train(f"data.csv --label y {EXACT} {options}")


def predicted_labels(pageboost, path):
    return pageboost(f"predict model.json {path} --output label").stdout.splitlines()[1:]


@pytest.fixture
def regions(pageboost):
    write("regions.csv", REGIONS)
    return pageboost.train(f"regions.csv --label y {EXACT}")


@pytest.mark.usefixtures("regions")
def test_categories_are_found_by_their_text(pageboost, device):
    for cells, expected in [(["south"], [20]), (["east", "south", "north"], [40, 20, 10])]:
        predictions = pageboost.predict(f"{column('region', *cells)} --device {device}")
        assert_allclose(predictions, expected, rtol=1e-5)


def test_the_columns_taken_for_categories_are_noted(pageboost):
    write("regions.csv", REGIONS)
    assert "categories: region (3)" in pageboost("pack regions.csv --label y -o out").stderr


@pytest.mark.usefixtures("regions")
def test_an_unseen_category_is_missing_and_counted(pageboost):
    path = column("region", "east", "zzz", "", "South", "NA")
    assert_allclose(pageboost.predict(path), [40, 80, 80, 80, 80], rtol=1e-5)
    notes = pageboost(f"predict model.json {path}").stderr
    assert notes.count("a category that training did not see, which") == 1
    assert (
        "warning: column 'region' has a category that training did not see in 2 of its 3" in notes
    )
    assert "2 rows have a category" in notes
    assert "new.csv, line 3, column 1 (region): 'zzz'" in notes


def test_a_row_with_two_unseen_categories_counts_once(pageboost):
    write("data.csv", "a,b,y\nx,x,0\nz,z,1\n")
    write("new.csv", "a,b,y\nq,q,0\nx,x,0\n")
    assert "1 row has" in pageboost("train data.csv --label y --valid new.csv -o out").stderr


@pytest.mark.usefixtures("regions")
@pytest.mark.parametrize(
    "job",
    [
        "predict model.json new.csv",
        "train regions.csv --label y --valid new.csv",
        "pack new.csv --like regions.pgb",
    ],
)
def test_an_unseen_category_can_be_an_error(pageboost, job):
    pageboost("pack regions.csv --label y -o regions.pgb")
    write("new.csv", "region,y\n,1\nsouth,1\n")
    pageboost(f"{job} --unseen-categories error -o out")
    write("new.csv", "region,y\n,1\nzzz,1\n")
    pageboost.refuses(
        f"{job} --unseen-categories error -o out", "new.csv, line 3, column 1 (region): 'zzz'"
    )


@pytest.mark.usefixtures("regions")
def test_validation_rows_map_as_predicted_rows_do(pageboost):
    write("new.csv", "y,region\n43,east\n84,zzz\n")
    pageboost("pack regions.csv --label y -o regions.pgb")
    pageboost("pack new.csv --like regions.pgb -o new.pgb")
    report = pageboost.report(f"regions.pgb --valid new.csv --valid new.pgb {EXACT}")
    assert list(report["rounds"][0]["metrics"].values()) == pytest.approx([12.5**0.5] * 2, 1e-4)


def test_the_model_does_not_depend_on_where_a_category_is_first_seen(pageboost, regions):
    write("0.csv", "region,y\n,80\n")
    write("1.csv", "y,region\n20,south\n40,east\n")
    write("2.csv", "south,20\nnorth,10\n")
    assert pageboost.train(f"0.csv 1.csv 2.csv --label y {EXACT}") == regions


@pytest.mark.parametrize("form", [" {} ", '"{}"', '" {}  "'])
def test_padding_is_no_part_of_a_category(pageboost, form):
    words = ["NEAR BAY", "größe", "<1H"]
    clean = learn_positions(pageboost, words)
    assert learn_positions(pageboost, [form.format(word) for word in words]) == clean


@pytest.mark.parametrize("typo", ["Near bay", "near bay.", "near\u00a0bay", "nearbay"])
def test_a_likely_typo_stays_apart_but_is_noted(pageboost, typo):
    words = ["near bay", "near bays", "inland", "near.bay"]
    learn_positions(pageboost, words)
    assert "has both" not in pageboost("pack data.csv --label y -o out").stderr
    learn_positions(pageboost, [*words, typo])
    note = pageboost("pack data.csv --label y -o out").stderr.partition("column a has both")[2]
    assert "'near bay'" in note
    assert f"'{typo}'" in note
    assert_allclose(pageboost.predict("data.csv"), range(5), atol=1e-4)


def test_any_text_survives_the_model(pageboost):
    cells = ['"a,b"', '"say ""x"""', '"two\nlines"', "年齢", "back\\slash", "10-20", "x" * 5000]
    learn_positions(pageboost, cells)
    assert_allclose(pageboost.predict("data.csv"), range(len(cells)), atol=1e-4)


def train_xgboost(values, **more):
    matrix = xgboost.DMatrix(values, [1, 5, 9], enable_categorical=True, nthread=1, **more)
    booster = xgboost.train({"nthread": 1}, matrix, 3)
    booster.save_model("model.json")
    return booster.predict(matrix)


def test_xgboosts_categories_may_be_padded_or_spelled_as_missing(pageboost):
    cells = [" Private", "None", " ?"]
    expected = train_xgboost(pd.DataFrame({"a": pd.Categorical(cells, cells)}))
    assert_allclose(pageboost.predict(column("a", *cells)), expected, rtol=1e-5)


def test_categories_without_names_are_their_numbers(pageboost):
    expected = train_xgboost(np.array([[4], [0], [2]]), feature_names=["a"], feature_types=["c"])
    assert_allclose(pageboost.predict(column("a", "4", "0", "2")), expected, rtol=1e-5)
    pageboost.refuses(f"predict model.json {column('a', 'x')} -o out", "give their numbers")


def test_a_late_category_in_a_column_that_began_empty(pageboost):
    write("data.csv", "a,y\n" + ",0\n" * 100_000 + "x,5\nz,9\n")
    pageboost.train(f"data.csv --label y {EXACT}")
    assert_allclose(pageboost.predict(column("a", "z", "", "x")), [9, 0, 5], atol=1e-3)


@pytest.mark.parametrize(
    ("cells", "phrases"),
    [
        (["1", "2", "oops"], ["line 4, column 1 (a): 'oops' is not a number"]),
        (["oops", "", "2"], ["line 4, column 1 (a): '2'", "'oops' (data.csv, line 2)"]),
        (["", "oops", "inf"], ["line 4, column 1 (a): 'inf'", "'oops' (data.csv, line 3)"]),
        (["oops", '"1,5"'], ["line 3, column 1 (a): '1,5'", "'oops'"]),
        *(
            ([f'"{cell}"'] * 2, [f"line 2, column 1 (a): '{cell}'", "decimal point"])
            for cell in ["1,5", "1,234.5", "1 200", "$3", "4 €", "12%", "(7)", "7-", "\u22122"]
        ),
    ],
)
def test_numbers_never_silently_become_categories(pageboost, cells, phrases):
    write("data.csv", text_of([["a", "y"], *([cell, "1"] for cell in cells)]))
    pageboost.refuses("pack data.csv --label y -o out", *phrases, "--categorical")
    pageboost("pack data.csv --label y --categorical a -o out")


def test_a_column_keeps_its_kind_from_part_to_part(pageboost):
    write("one.csv", "a,y\nx,1\n")
    write("two.csv", "a,y\n7,1\n")
    pageboost.refuses("pack one.csv two.csv --label y -o out", "two.csv, line 2", "(one.csv, line")


def test_a_number_is_one_category_however_it_is_spelled(pageboost):
    plain = learn_positions(pageboost, ["1", "10", "1", "2", "100000", "0"], "--categorical a")
    assert json.loads(plain)["learner"]["feature_types"] == ["c"]
    spelled = ["1.0", "+10", "01", "2.", "1e5", "-0"]
    assert learn_positions(pageboost, spelled, "--categorical 0") == plain
    predictions = pageboost.predict(column("a", "1", "1e1", "2.00", "100000", "0.0"))
    assert_allclose(predictions, [1, 1, 3, 4, 5], atol=1e-4)


@pytest.mark.parametrize(
    "cells",
    [["7", "007", "7.0", "7+"], ["16777216", "16777217", str(2**53), str(2**53 + 1)]],
    ids=["among words", "long ids"],
)
def test_numbers_that_are_separate_categories(pageboost, cells):
    learn_positions(pageboost, cells, "--categorical a")
    assert_allclose(pageboost.predict("data.csv"), range(len(cells)), atol=1e-4)


@pytest.mark.parametrize(
    ("job", "phrase", "status"),
    [
        ("pack data.csv --label y --categorical z", "'z', which is neither", 2),
        ("pack data.csv --label y --categorical a --drop a", "'a', which is neither", 2),
        ("pack data.csv --label y --categorical a,b", "'b', which has no values", 1),
        ("predict model.json data.csv --categorical a", "cannot take effect on 'a'", 2),
        ("predict model.json data.csv --unseen-categories error", "cannot take effect", 2),
    ],
)
def test_an_option_that_cannot_take_effect(pageboost, job, phrase, status):
    write("data.csv", "a,b,y\n1,,0\n2,,1\n")
    pageboost.train("data.csv --label y --rounds 1")
    pageboost.refuses(f"{job} -o out", phrase, status=status)


def test_the_limit_on_categories(pageboost):
    rows = [f"id{i},{int(i == 65534)}\n" for i in range(65536)]
    write("data.csv", "a,y\n" + "".join(rows))
    assert "over the limit of 65535" in pageboost("pack data.csv --label y -o out").stderr
    pageboost.refuses("pack data.csv --label a -o out", "line 65537", "65535 classes", "--label")
    write("data.csv", "a,y\n" + "".join(rows[:-1]))
    pageboost.train(f"data.csv --label y {EXACT} --max-depth 1")
    assert_allclose(pageboost.predict(column("a", "id65534", "id9999")), [1, 0], atol=1e-3)


def test_categories_count_against_the_host_budget(pageboost):
    write("data.csv", "a,y\n" + "".join(f"{'x' * 4000}{i},1\n" for i in range(1000)))
    pageboost.refuses("pack data.csv --label y --host-memory 16M -o out", "raise --host-memory")
    pageboost("pack data.csv --label y --host-memory 64M -o out")


@pytest.mark.usefixtures("regions")
@pytest.mark.parametrize("job", ["pack bad.csv --label y", "predict model.json bad.csv"])
def test_a_category_that_is_not_utf8(pageboost, job):
    Path("bad.csv").write_bytes("region,y\nsüd,1\n".encode("latin-1"))
    pageboost.refuses(f"{job} -o out", "line 2, column 1", "save the file as UTF-8")


WORDS = "red,round,yes\ngreen,long,no\nred,long,yes\n"
BINARY = "--objective binary:logistic --rounds 10 --min-child-weight 0"


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (WORDS, "pass --header yes or no"),
        ("colour,shape,ripe\n" + WORDS, "pass --header yes or no"),
        ("red,?,yes\ngreen,3,no\n", "pass --header yes or no"),
        ("x,x,yes\nz,x,no\n", "pass --header no"),
        ("red,,yes\ngreen,3,no\n", "pass --header yes or no"),
    ],
)
def test_a_line_of_words_is_not_guessed_to_be_a_header(pageboost, text, remedy):
    write("data.csv", text)
    pageboost.refuses("pack data.csv --label 2 -o out", "data.csv, line 1", remedy)


@pytest.mark.parametrize("training", ["named.csv --label ripe", "bare.csv --label 2 --header no"])
def test_a_line_of_known_categories_is_a_row(pageboost, training):
    write("named.csv", "colour,shape,ripe\n" + WORDS)
    write("bare.csv", WORDS)
    pageboost.train(f"{training} {BINARY}")
    assert predicted_labels(pageboost, "bare.csv") == ["yes", "no", "yes"]
    write("new.csv", "blue,round,yes\n" + WORDS)
    pageboost.refuses("predict model.json new.csv", "new.csv, line 1", "--header")


def test_a_repeated_header_is_not_a_row_of_categories(pageboost):
    write("data.csv", ("colour,shape,ripe\n" + WORDS) * 2)
    pageboost.refuses("pack data.csv --label ripe -o out", "line 5", "repeated header")


@pytest.mark.parametrize(
    ("classes", "objective"),
    [
        (["no", "yes"], "binary:logistic"),
        (["-1", "+1"], "binary:logistic"),
        (["Zebra", "ant", "bee"], "multi:softprob"),
        (["1", "2", "3"], "multi:softprob"),
        (["1", "2", "3+"], "multi:softprob --categorical y"),
    ],
)
def test_classes_are_numbered_in_sorted_order_and_given_back(pageboost, classes, objective):
    numbers = np.arange(30)[::-1] % len(classes)
    write("named.csv", "a,y\n" + "".join(f"{n},{classes[n]}\n" for n in numbers))
    write("numbered.csv", "a,y\n" + "".join(f"{n},{n}\n" for n in numbers))
    job = "--label y --rounds 3 --objective"
    numbered = pageboost.train(f"numbered.csv {job} {objective.split()[0]}")
    expected = pageboost.predict("numbered.csv")
    assert trees_of(pageboost.train(f"named.csv {job} {objective}")) == trees_of(numbered)
    assert_array_equal(pageboost.predict("named.csv"), expected)
    assert predicted_labels(pageboost, "named.csv") == [classes[n].lstrip("+") for n in numbers]


def test_validation_labels_are_found_by_their_text(pageboost):
    write("data.csv", "a,y\n0,no\n1,yes\n")
    write("new.csv", "a,y\n1,yes\n1,yes\n0,yes\n1,yes\n")
    report = pageboost.report(f"data.csv --label y --valid new.csv {BINARY} --eval-metric error")
    assert report["rounds"][-1]["metrics"] == {"valid-error": 0.25}


@pytest.mark.parametrize("label", ["yes.", "1"])
def test_an_unseen_label_is_always_an_error(pageboost, label):
    write("data.csv", "a,y\nx,no\nz,yes\n")
    write("new.csv", f"a,y\nx,no\nz,{label}\n")
    pageboost.refuses(
        f"train data.csv --label y --valid new.csv --unseen-categories missing {BINARY} -o out",
        f"new.csv, line 3, column 2 (y): '{label}' is not a class",
    )


@pytest.mark.parametrize("pair", ["1,no\n2,yes\n", "1,0\n2,1\n"])
def test_an_empty_label_in_the_last_batch(pageboost, pair):
    write("data.csv", "a,y\n" + pair * 50_000 + "3,\n")
    pageboost.refuses(
        "pack data.csv --label y -o out", "line 100002, column 2 (y): '' is a missing label"
    )
