"""A feature with too many categories gives what it gives once pandas has removed the rare ones."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_reader import PageFile
from program import MIB, peak_bytes, write

LIMIT = 65_535
JOB = "--label y --page-size 256K"


def without_rare(cells):
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")[:LIMIT]
    return cells.where(cells.isin(counts.index[counts > 1]))


def assert_same_pages(pageboost, path, clean, options=""):
    """The model holds the categories' names."""
    clean.to_csv("clean.csv", index=False)
    assert "over the limit" not in pageboost(f"pack clean.csv {JOB} {options} -o clean.pgb").stderr
    pages = [[page.stored for page in PageFile(name).pages] for name in (path, "clean.pgb")]
    assert pages[0] == pages[1]
    job = "--rounds 1 --max-depth 1"
    assert pageboost.train(f"{path} {job}") == pageboost.train(f"clean.pgb {job}")


def make_table():
    """NA comes before the column's type is known, and the commonest categories after the limit."""
    random = np.random.default_rng(0)
    codes = [random.permutation(70_000), random.integers(0, 90_000, 130_000)]
    names = [
        f"c{code}" for code in np.concatenate([*codes, random.integers(10**6, 10**6 + 9, 500)])
    ]
    table = pd.DataFrame({"shop": ["NA", "NA", None, *names]})
    table["x"] = 131_072.0 + np.arange(len(table)) % 2
    table["y"] = table.shop.str.len().fillna(0)
    return table


@pytest.mark.unsanitized
def test_the_commonest_are_kept_in_any_format_and_budget(parquet):
    table = make_table()
    table.to_csv("data.csv", index=False)
    table.to_parquet("data.parquet", index=False, row_group_size=50_000)
    clean = table.assign(shop=without_rare(table.shop))
    assert clean.shop.nunique() < LIMIT < table.shop.nunique()
    log = parquet(f"pack data.csv {JOB} --threads 3 --quiet -o data.pgb").stderr
    lost = table.shop.count() - clean.shop.count()
    assert f"warning: column 'shop' has {table.shop.nunique()} categories" in log
    assert f"the {clean.shop.nunique()} commonest are kept, and {lost} of its" in log
    assert "--drop" in log
    assert_same_pages(parquet, "data.pgb", clean)
    for job in "data.parquet --threads 3", "data.parquet --threads 1 --host-memory 40M":
        parquet(f"pack {job} {JOB} -o other.pgb")
        assert [page.stored for page in PageFile("other.pgb").pages] == [
            page.stored for page in PageFile("data.pgb").pages
        ]


@pytest.mark.unsanitized
def test_a_file_that_is_read_again_keeps_the_same_categories(pageboost):
    random = np.random.default_rng(0)
    matrix = random.random((400_000, 41), np.float32)
    matrix[:, [7, 30]] = random.integers(0, 100_000, (len(matrix), 2))
    np.save("data.npy", matrix)
    job = "pack data.npy --label 0 --categorical 7,30 --page-size 1M --threads 2 --host-memory"
    assert pageboost(f"{job} 128M -o again.pgb").stderr.count("over the limit") == 2
    pageboost(f"{job} 2G -o once.pgb")
    assert Path("again.pgb").read_bytes() == Path("once.pgb").read_bytes()


def test_numbers_are_counted_by_value_and_ties_go_by_text(pageboost):
    codes = [*range(66_000), *(f"{code}.0" for code in range(66_000)), "065999"]
    write("data.csv", "zip,y\n" + "".join(f"{code},{n % 2}\n" for n, code in enumerate(codes)))
    pageboost(f"pack data.csv {JOB} --categorical zip -o data.pgb")
    table = pd.read_csv("data.csv")
    clean = table.assign(zip=without_rare(table.zip.astype(int).astype(str)))
    assert clean.zip.nunique() == LIMIT
    assert_same_pages(pageboost, "data.pgb", clean, "--categorical zip")


def test_the_training_categories_stay(pageboost):
    write("first.csv", "shop,y\nzz,0\nzy,1\n")
    pageboost("pack first.csv --label y -o first.pgb")
    names = [f"c{n}" for n in range(LIMIT)] + ["late", "Late.", "zz"]
    write("data.csv", "shop,y\n" + "".join(f"{name},0\n" for name in names))
    log = pageboost("pack data.csv --like first.pgb --spelling loose -o data.pgb").stderr
    assert f"the 3 commonest are kept, and {LIMIT} of its" in log
    model = pageboost.train("data.pgb --rounds 1").decode()
    assert ",".join(map(str, b"latezyzz")) in model.replace(" ", "")


@pytest.mark.unsanitized
def test_a_column_of_ids_stays_in_the_budget(pageboost):
    write("tiny.csv", "id,y\na,0\nb,1\n")
    write("data.csv", "id,y\n" + "".join(f"order{n},{n % 2}\n" for n in range(800_000)))
    job = "--label y --host-memory 48M --threads 2 -o data.pgb"
    fixed = peak_bytes(pageboost, f"pack tiny.csv {job}")
    assert peak_bytes(pageboost, f"pack data.csv {job}") - fixed < 48 * MIB
    assert re.search(r"category +1 ", pageboost("info data.pgb").stdout)
    pageboost.train("data.pgb --rounds 1")
    assert len(pageboost.predict("tiny.csv")) == 2
    assert Path("model.json").stat().st_size < 5000
