"""Bad input and wrong calls: the message says where and what to do, and no file is touched."""

import re
from pathlib import Path

import pytest
from program import fixture_made_once, sample_rows, text_of, write

GOOD = "a,b,y\n1,2,0\n3,4,1\n"


@fixture_made_once
def trained(pageboost):
    """Writes good.csv, good.pgb and model.json."""
    write("good.csv", GOOD)
    pageboost("pack good.csv --label y -o good.pgb")
    pageboost.train("good.pgb --rounds 1 --min-child-weight 0")


READERS = {
    "pack": "pack {} --label y -o out",
    "train": "train {} --label y -o out --report report.json",
    "valid": "train good.pgb --valid {} -o out",
    "predict": "predict model.json {} -o out",
}


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("row", "phrases"),
    [
        ("5,many,1", ["column 2 (b): 'many' is not a number", "or leave it empty"]),
        ('5,"1,5",1', ["column 2 (b): '1,5'", "decimal point"]),
        ("5,6", ["column 3: the row has 2 cells, and line 1 has 3", "give every row as many"]),
        ("5,6,1,7", ["column 4: the row has 4 cells", "give every row as many"]),
        ("5,inf,1", ["column 2 (b): 'inf'", "give a finite value"]),
        ("-1e300,6,1", ["column 1 (a): '-1e300'", "give a finite value"]),
        ('5,"6,1', ["column 2: a quote", "put the whole cell in quotes"]),
        ("a,b,y", ["like line 1, names the columns", "remove the repeated header"]),
    ],
)
def test_a_bad_row(pageboost, reader, row, phrases):
    write("bad.csv", f"{GOOD}{row}\n")
    pageboost.refuses(READERS[reader].format("bad.csv"), "bad.csv, line 4, ", *phrases)


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("reader", READERS)
def test_a_missing_file(pageboost, reader):
    pageboost.refuses(READERS[reader].format("absent.csv"), "open absent.csv", "check the path")


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("reader", READERS)
def test_a_late_error_keeps_the_old_output(pageboost, reader):
    write("out", "an earlier result")
    write("bad.csv", GOOD + "5,6,1\n" * 150_000 + "5,x,1\n")
    pageboost.refuses(READERS[reader].format("bad.csv"), "bad.csv, line 150004, column 2")
    assert Path("out").read_text() == "an earlier result"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a,note,y\r\n1,x,0\r\nbad,x,0\r\n", 3),
        ("a,note,y\r1,x,0\rbad,x,0\r", 3),
        ("\n\na,note,y\n\n1,x,0\n  \n,,\nbad,x,0", 8),
        ("a,note,y\r\n\r\n1,x,0\r\n\r\n\r\nbad,x,0\r\n", 6),
        ('a,note,y\n1,"x\n\nx",0\nbad,x,0\n', 5),
        ('a,note,y\r\n1,"x\r\nx",0\r\nbad,x,0\r\n', 4),
        ('a,note,y\r1,"x\rx",0\rbad,x,0\r', 4),
    ],
)
def test_lines_are_counted_as_an_editor_does(pageboost, text, line):
    write("bad.csv", text)
    pageboost.refuses("pack bad.csv --label y --drop note -o out", f"line {line}, column 1 (a)")


def test_each_part_counts_its_own_lines(pageboost):
    write("one.csv", GOOD)
    write("two.csv", "y,b,a\n0,1,x\n")
    pageboost.refuses("pack one.csv two.csv --label y -o out", "two.csv, line 2, column 3 (a)")


@pytest.mark.parametrize(
    ("row", "phrases"),
    [
        ("5,1,yes", ["column 3 (y): 'yes' is not a number", "--categorical"]),
        ("5,1,", ["column 3 (y): '' is a missing label", "remove the row"]),
        ("5,1,NaN", ["column 3 (y): 'NaN' is a missing label", "remove the row"]),
        ("5,1,inf", ["column 3 (y): 'inf'", "give a finite value"]),
        ("5,-2,1", ["column 2 (b): '-2' is a negative weight", "0 or more"]),
        ("5,,1", ["column 2 (b): '' is a missing weight", "fill it in"]),
    ],
)
def test_a_bad_label_or_weight(pageboost, row, phrases):
    write("bad.csv", f"{GOOD}{row}\n")
    pageboost.refuses("pack bad.csv --label y --weight b -o out", "bad.csv, line 4, ", *phrases)


ROLES = "--label y --label-upper-bound u --group q --base-margin m"


@pytest.mark.parametrize(
    ("row", "phrases"),
    [
        ("1,2,q2,0,3", ["column 2 (u): '2' is below the label, 3"]),
        ("1,-inf,q2,0,3", ["column 2 (u): '-inf' is below the label"]),
        ("1,never,q2,0,3", ["column 2 (u): 'never' is not a number", "empty for no bound"]),
        ("1,4,,0,3", ["column 3 (q): '' is a missing query id"]),
        ("1,4,q1,0,3", ["column 3 (q): 'q1' is the id of an earlier query", "sort the rows"]),
        ("1,4,q2,,3", ["column 4 (m): '' is a missing base margin"]),
        ("1,4,q2,inf,3", ["column 4 (m): 'inf'", "give a finite value"]),
        ("1,4,q2,low,3", ["column 4 (m): 'low' is not a number"]),
    ],
)
def test_a_bad_bound_query_or_base_margin(pageboost, row, phrases):
    write("bad.csv", f"a,u,q,m,y\n1,3,q1,0,3\n1,,q2,0,3\n{row}\n")
    pageboost.refuses(f"pack bad.csv {ROLES} -o out", "bad.csv, line 4, ", *phrases)


@pytest.mark.parametrize(
    ("text", "options", "phrase", "status"),
    [
        ("a,q,m,y\n1,1,0,3\n", "", "no column 'u' for --label-upper-bound", 1),
        ("a,u,m,y\n1,3,0,3\n", "", "no column 'q' for --group", 1),
        ("a,u,q,y\n1,3,1,3\n", "", "no column 'm' for --base-margin", 1),
        ("1,3,7,3\n", "--label 3 --label-upper-bound 1 --group 2", "is the base margin?", 1),
        ("a,u,q,m,n,y\n1,3,1,0,0,3\n", "--base-margin m,n", "training data had 1", 2),
    ],
)
def test_a_role_that_the_training_data_had(pageboost, text, options, phrase, status):
    write("good.csv", "a,u,q,m,y\n1,3,1,0,3\n")
    write("bad.csv", text)
    pageboost(f"pack good.csv {ROLES} -o good.pgb")
    pageboost.refuses(f"pack bad.csv --like good.pgb {options} -o out", phrase, status=status)


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("data", ["bad.pgb", "good.pgb --valid bad.pgb"])
@pytest.mark.parametrize(
    ("objective", "label", "remedy"),
    [
        ("binary:logistic", "-1", "2 classes; correct"),
        ("binary:logistic", "2", "2 classes; correct"),
        ("multi:softprob --num-class 2", "3", "classes"),
    ],
)
def test_a_label_outside_the_objectives_range(pageboost, data, objective, label, remedy):
    write("bad.csv", f"{GOOD}5,6,{label}\n7,8,1\n")
    pageboost("pack bad.csv --like good.pgb -o bad.pgb")
    pageboost.refuses(
        f"train {data} --objective {objective} -o out",
        f"bad.csv, line 4, column 3: the label {label} ",
        remedy,
    )


@pytest.mark.parametrize(
    ("text", "options", "phrases"),
    [
        ("", "--label y", ["has no rows"]),
        ("a,b,y\n", "--label y", ["has no rows"]),
        (GOOD, "--label z", ["line 1: no column 'z' for --label", "check its spelling"]),
        (GOOD, "--label 3", ["line 1: no column '3' for --label"]),
        (GOOD, "--label Y", ["line 1, column 3: 'y' differs in case or spaces from 'Y'"]),
        (GOOD, "--label y --drop a,z", ["line 1: no column 'z' for --drop"]),
        (GOOD, "--label y --drop a,b", ["none is left to learn from", "check --drop"]),
        ("Sales,,\n" + GOOD, "--label y", ["line 1", "at line 2, pass --skip-lines 1"]),
        ("a:b:y\n1:2:0\n", "--label y", ["one cell, 'a:b:y'", "commas, tabs, semicolons"]),
        ("a b y\n1 2 0\n", "--label y", ["one cell, 'a b y'", "--delimiter space"]),
        ("1 3:1 7:1\n0 2:1\n", "--label 0 --format csv", ["one cell", "--format libsvm"]),
        ("1,2,0\n", "--label y", ["line 1", "give an index from 0 to 2"]),
        ("a,a,y\n1,2,0\n", "--label y", ["line 1, column 2", "also named 'a'", "rename one"]),
        (",a,y\n0,2,0\n", "--label y", ["line 2, column 1", "no name", "--drop 0"]),
        ("0,1,2\n5,6,1\n", "--label 2", ["line 1", "pass --header yes or no"]),
        (",0,1,2\n0,5,6,1\n", "--label 3 --drop 0", ["line 1", "pass --header yes or no"]),
        ("a,2020,y\n5,6,1\n", "--label 2", ["line 2, column 1", "pass --header yes"]),
    ],
)
def test_a_table_that_cannot_be_used(pageboost, text, options, phrases):
    write("bad.csv", text)
    pageboost.refuses(f"train bad.csv {options} -o out", "bad.csv", *phrases)


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        (GOOD.encode("utf-16"), "save it as UTF-8"),
        ("größe,y\n1,0\n".encode("latin-1"), "save the file as UTF-8"),
    ],
    ids=["utf-16", "latin-1"],
)
def test_a_file_that_is_not_utf8_text(pageboost, content, remedy):
    Path("bad.csv").write_bytes(content)
    pageboost.refuses("pack bad.csv --label y -o out", "bad.csv", remedy)


def test_parts_that_all_lack_rows(pageboost):
    write("one.csv", "a,b,y\n")
    write("two.csv", "")
    pageboost.refuses(
        "pack one.csv two.csv --label y -o out", "one.csv and the others have no rows"
    )


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("reader", ["valid", "predict"])
@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("a,c,y\n1,2,0\n", "line 1: no column 'b' for a feature"),
        ("A,B,Y\n1,2,0\n", "line 1, column 1: 'A' differs in case or spaces from 'a'"),
        ("7,1,2,0\n", "line 1: the file has 4 columns, and the training data had 3"),
    ],
)
def test_other_columns_than_in_training(pageboost, reader, text, phrase):
    write("bad.csv", text)
    pageboost.refuses(READERS[reader].format("bad.csv"), f"bad.csv, {phrase}")


def test_a_title_does_not_pass_for_a_header(pageboost):
    write("good.csv", "1,2,0\n3,4,1\n")
    write("bad.csv", "Sales,,\n,,\n1,2,0\n")
    pageboost.train("good.csv --label 2 --rounds 1")
    pageboost.refuses("predict model.json bad.csv", "line 1, column 2", "--skip-lines")


def test_an_option_cannot_take_a_feature_from_a_file_matched_by_position(pageboost):
    write("data.csv", "1,2,9,0\n3,4,9,1\n")
    pageboost("pack data.csv --label 3 --drop 2 -o data.pgb")
    pageboost.refuses("pack data.csv --like data.pgb --label 0 -o out", "column 1", "was a feature")


@pytest.mark.parametrize("command", ["train one.pgb --valid two.pgb", "predict model.json two.pgb"])
def test_a_page_file_with_other_cuts(pageboost, command):
    for seed, name in enumerate(["one", "two"]):
        write(f"{name}.csv", text_of(sample_rows(seed=seed)))
        pageboost(f"pack {name}.csv --label y -o {name}.pgb")
    pageboost.train("one.pgb --rounds 2")
    pageboost.refuses(f"{command} -o out", "two.pgb has other features or cuts", "--like")


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize(
    ("command", "phrases"),
    [
        ("pack good.csv --label y -o absent/out", ["create absent/out", "check the path"]),
        ("train good.pgb -o absent/out", ["create absent/out", "check the path"]),
        ("train good.pgb -o out --report absent/report", ["absent/report", "check the path"]),
        ("train good.pgb -o .", ["Is a directory", "name a file"]),
        ("predict model.json good.csv -o /dev/full", ["write /dev/full", "free some space"]),
        ("train good.csv --label y --scratch absent -o out", ["absent (--scratch)"]),
        ("predict good.csv model.json", ["good.csv is not a model", "'pageboost train'"]),
        ("info good.csv", ["good.csv is not a page file", "'pageboost pack'"]),
        ("pack good.csv --like good.pgb --weight w -o out", ["no column 'w' for --weight"]),
    ],
)
def test_a_job_that_fails(pageboost, command, phrases):
    pageboost.refuses(command, *phrases)


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize(
    ("command", "phrases"),
    [
        ("fit good.pgb", ["unknown command 'fit'"]),
        ("train good.pgb --max-dept 3 -o out", ["unknown option 'max-dept'", "did you mean"]),
        ("train good.pgb --eta fast -o out", ["'fast'", "give a number"]),
        ("train good.pgb --subsample 1.5 -o out", ["'1.5'", "above 0, up to 1"]),
        ("train good.pgb --objective binary -o out", ["'binary'", "binary:logistic"]),
        ("train good.pgb --host-memory lots -o out", ["'lots'", "512M"]),
        ("train good.pgb -o out --rounds", ["--rounds needs a value"]),
        ("train good.pgb", ["-o is missing", "usage: pageboost train"]),
        ("train good.pgb --output out", ["--output", "with -o"]),
        ("predict model.json good.csv --output out.csv", ["--output", "with -o"]),
        ("predict model.json good.csv -o -", ["/dev/stdout"]),
        ("train good.csv -o out", ["good.csv", "--label"]),
        ("train good.pgb --label a -o out", ["--label cannot take effect", "pack the data again"]),
        ("train good.pgb --num-class 3 -o out", ["--num-class", "multi:softprob"]),
        ("train good.csv --valid good.csv other.csv -o out", ["'other.csv'", "its own --valid"]),
        ("pack good.csv --label y --folds 2 -o out", ["--folds has no effect on 'pack'"]),
        ("pack good.csv --label y --weight y -o out", ["column 3", "another for --weight"]),
        ("pack good.csv --like good.pgb --weight a -o out", ["column 1", "another for --weight"]),
        ("pack good.csv --label y -o ./good.csv", ["overwrite good.csv", "another name"]),
        ("pack good.csv --like good.pgb -o good.pgb", ["overwrite good.pgb", "another name"]),
        ("train good.pgb --valid good.csv -o good.csv", ["overwrite good.csv", "another name"]),
        ("train good.pgb -o out --report out", ["overwrite out", "another name"]),
        ("predict model.json good.csv -o model.json", ["overwrite model.json", "another name"]),
    ],
)
def test_a_wrong_call(pageboost, command, phrases):
    pageboost.refuses(command, *phrases, "--help", status=2)


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize(
    "command",
    [
        "pack good.csv --label y",
        "train good.pgb",
        "predict model.json good.csv",
        "predict model.json good.pgb",
    ],
)
def test_a_small_budget_is_refused_with_one_that_works(pageboost, command):
    message = pageboost.refuses(f"{command} --host-memory 1K -o out", "too small")
    pageboost(f"{command} -o expected")
    pageboost(f"{command} {re.search(r'--host-memory [0-9.]+[KM]', message)[0]} -o out")
    assert Path("out").read_bytes() == Path("expected").read_bytes()
