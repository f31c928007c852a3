"""A column that a parameter names may have any characters in its name."""

import pytest
from samples import SMALL, frame, trees

import pageboost as pgb

NAMES = [
    "a, b",
    "cost (net)",
    "[0,1]",
    "{x}",
    "a:1",
    ' "q" ',
    "it's",
    "'a'",
    "c:\\",
    '\\",',
    "é\n2",
]


def table(name):
    return frame().rename(columns={"c": name})


def trees_with(rows, **params):
    return trees(pgb.train(SMALL | params, rows, label="y"))


@pytest.mark.parametrize("name", NAMES)
def test_in_a_constraint(name):
    rows = table(name)
    for parameter, by_name, by_number in [
        ("monotone_constraints", {"a": 1, name: -1}, "1,0,-1,0"),
        ("interaction_constraints", [[name, "a"], ["d", "b"]], "[[2,0],[3,1]]"),
        ("interaction_constraints", ["a", name], "0,2"),
    ]:
        wanted = trees_with(rows, **{parameter: by_number})
        assert trees_with(rows, **{parameter: by_name}) == wanted != trees_with(rows)
        if name.isprintable():
            assert trees_with(rows, **{parameter: repr(by_name)}) == wanted


@pytest.mark.parametrize("name", ["a (net)", "a, net", "a:b", "a[0]"])
def test_in_a_constraint_without_quotes(name):
    rows = table(name)
    wanted = trees_with(rows, monotone_constraints="1,0,-1,0")
    assert trees_with(rows, monotone_constraints=f"{name}:-1, a:1") == wanted
    if "," not in name:
        wanted = trees_with(rows, interaction_constraints="[[2,1],[0]]")
        assert trees_with(rows, interaction_constraints=f"[[{name}, b],[a]]") == wanted


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("parameter", ["drop", "categorical", "base_margin"])
def test_in_a_list_of_columns(name, parameter):
    rows = table(name).round()
    rows.to_parquet("rows.parquet")
    wanted = trees_with(frame().round(), **{parameter: ["c"]})
    for source in [rows, "rows.parquet"]:
        assert trees_with(source, **{parameter: [name]}) == wanted
    assert trees_with(rows, **{parameter: name}) == wanted
