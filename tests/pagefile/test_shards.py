"""Separately packed page files give the same data set as their rows packed together."""

from pathlib import Path

import numpy as np
import pytest
from program import trees_of


def write_part(path, names, repeats=20):
    rows = "".join(f"{name},{i % 3},{sum(name.encode()) % 50}\n" for i, name in enumerate(names))
    Path(path).write_text("shop,size,y\n" + rows * repeats)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["b", "d", "f"], ["a", "d", "e"]),
        ([f"s{i}" for i in range(200)], [f"s{i}" for i in range(150, 400)]),
        ([f"s{i}" for i in range(300)], ["a", "s7", "z"]),
    ],
    ids=["few", "more than a byte holds", "sparse"],
)
def test_a_shard_keeps_its_own_categories(pageboost, device, first, second):
    write_part("a.csv", first)
    write_part("b.csv", second)
    pageboost("pack a.csv --label y -o a.pgb")
    pageboost("pack b.csv --like a.pgb -o b.pgb")
    together = pageboost.train("a.csv b.csv --label y --rounds 5")
    assert pageboost.train(f"a.pgb b.pgb --rounds 5 --device {device}") == together
    assert np.array_equal(pageboost.predict("a.pgb b.pgb"), pageboost.predict("a.csv b.csv"))


def test_a_page_files_new_categories_are_missing_to_a_model_that_lacks_them(pageboost, device):
    write_part("a.csv", ["b", "d", "", "f"])
    write_part("b.csv", ["a", "d", "e", ""])
    pageboost("pack a.csv --label y -o a.pgb")
    pageboost("pack b.csv --like a.pgb -o b.pgb")
    report = pageboost.report(f"a.pgb --rounds 5 --valid b.pgb --valid b.csv --device {device}")
    scores = report["rounds"][-1]["metrics"]
    assert scores["valid-rmse"] == scores["valid2-rmse"]
    result = pageboost("predict model.json b.pgb")
    assert result.stdout == pageboost("predict model.json b.csv").stdout
    assert "column shop: training did not see 2 of the 5 categories" in result.stderr


def test_categories_are_dropped_only_when_asked(pageboost):
    write_part("a.csv", ["b", "d", "f"])
    write_part("b.csv", ["a", "d", "e"])
    write_part("gaps.csv", ["", "d", ""])
    pageboost("pack a.csv --label y -o a.pgb")
    pageboost("pack b.csv --like a.pgb --unseen-categories missing -o b.pgb")
    assert len(trees_of(pageboost.train("a.pgb b.pgb --rounds 1"))) == 1
    assert np.array_equal(pageboost.predict("b.csv"), pageboost.predict("gaps.csv"))
    pageboost.refuses("pack b.csv --like a.pgb --unseen-categories error -o c.pgb", "'a'")


@pytest.mark.parametrize(("next_query", "is_cut"), [(2, True), (3, False)])
def test_a_query_that_is_cut_between_page_files_is_refused(pageboost, next_query, is_cut):
    Path("a.csv").write_text("q,x,y\n1,1,0\n1,2,1\n2,1,0\n2,2,1\n")
    Path("b.csv").write_text(f"q,x,y\n{next_query},1,0\n{next_query},2,1\n")
    pageboost("pack a.csv --label y --group q -o a.pgb")
    pageboost("pack b.csv --like a.pgb -o b.pgb")
    command = "train a.pgb b.pgb --objective rank:ndcg --rounds 1 -o model.json"
    if is_cut:
        pageboost.refuses(command, "b.pgb starts with the query")
    else:
        pageboost(command)
        assert Path("model.json").exists()
