"""The library's messages name parameters as Python keywords, and leave the user's text alone."""

import pandas as pd
import pytest
from samples import matrix

import pageboost as pgb


def test_a_message_spells_parameters_as_keywords():
    with pytest.raises(pgb.UsageError) as caught:
        pgb.train({"num_class": 3}, matrix())
    message = str(caught.value)
    assert "num_class" in message
    assert "objective='multi:softprob'" in message
    assert "--" not in message
    assert "@{" not in message


def test_a_misspelt_name_is_called_a_parameter():
    with pytest.raises(pgb.UsageError, match="unknown parameter 'max_dept'; did you mean"):
        pgb.train({"max_dept": 3}, matrix())


def test_a_column_named_like_an_option_appears_unchanged():
    table = pd.DataFrame({"--label": [1.0, float("inf")], "y": [0, 1]})
    with pytest.raises(pgb.DataError, match="--label"):
        pgb.Dataset(table, "y")


def test_a_cell_that_looks_like_an_option_appears_unchanged(folder):
    (folder / "data.csv").write_text("a,w,y\n1,1,0\n2,use --label,1\n")
    with pytest.raises(pgb.DataError, match="'use --label'"):
        pgb.Dataset("data.csv", "y", weight="w")
