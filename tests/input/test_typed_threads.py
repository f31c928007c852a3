"""Large typed files give the page file and the messages of one thread, however they are divided."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from program import MIB, peak_bytes, trees_of

ROWS = 120_000  # several times the reader's first batch, after which it starts its threads
PACK = "--label y --host-memory 1G -o data.pgb"


def make_table(rows=ROWS, seed=0):
    """Columns of each kind, with nulls. New towns and shops appear all the way down."""
    random = np.random.default_rng(seed)

    def nullable(values):
        return pa.array(values, mask=random.random(rows) < 0.1)

    def words(prefix, codes):
        return pa.array([f"{prefix} {code}" for code in range(codes.max() + 1)]).take(
            nullable(codes)
        )

    a, b = random.integers(-400, 400, (2, rows))
    town = np.arange(rows) * 40 // rows + random.integers(0, 4, rows)
    late = pa.array(np.where(a > 0, "up", "down"), mask=np.arange(rows) < rows // 2)
    return pa.table(
        {
            "single": nullable((a / 4).astype("f4")),
            "double": nullable(b / 8),
            "short": nullable(b.astype("i2") % 9),
            "flag": nullable(a % 3 == 0),
            "day": nullable(b.astype("i4")).cast(pa.date32()),
            "town": words("town", town),
            "shop": words("shop", town * 5 + b % 5).dictionary_encode(),
            "late": late,
            "y": a / 4 + b % 9 + 30 * (town % 3) + 20 * (a % 3 == 0),
        }
    )


def packed(program, arguments):
    messages = program(f"pack {arguments} {PACK}").stderr
    return Path("data.pgb").read_bytes(), messages


def replace(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values))


LAYOUTS = [
    {"row_group_size": 300},
    {"row_group_size": 1001},
    {"row_group_size": 33_333, "compression": "zstd"},
    {"row_group_size": 50_000, "dictionary_pagesize_limit": 64},
    {"use_dictionary": False, "column_encoding": {"town": "DELTA_BYTE_ARRAY"}},
    {"use_dictionary": False},
]


@pytest.mark.parametrize("options", ["", "--missing 3,'town 7' --categorical short --keep town"])
def test_threads_and_row_groups_do_not_change_the_page_file(parquet, options):
    table = make_table()
    pq.write_table(table, "table.parquet")
    expected = packed(parquet, f"table.parquet --threads 1 {options}")
    assert f"town ({42 if options else 43}), shop (215), late (2)" in expected[1]
    for layout in LAYOUTS:
        pq.write_table(table, "table.parquet", **layout)
        for threads in (2, 8):
            assert packed(parquet, f"table.parquet --threads {threads} {options}") == expected


def test_files_that_differ_in_layout_give_the_trees_of_their_csv(parquet):
    table = make_table()
    pyarrow.csv.write_csv(table, "table.csv")
    parts = [table.slice(first, 20_000) for first in range(0, ROWS, 20_000)]
    parts[2] = parts[2].select(table.schema.names[::-1])
    parts[3] = replace(parts[3], "short", parts[3]["short"].cast(pa.int64()))
    parts[5:] = [parts[5].slice(0, 0), parts[5].slice(0, 7), parts[5].slice(7)]
    Path("parts").mkdir()
    for number, part in enumerate(parts):
        pq.write_table(part, f"parts/{number}.parquet", row_group_size=7001)
    job = "--label y --rounds 3 --threads 8"
    expected = trees_of(parquet.train(f"table.csv {job}"))
    assert trees_of(parquet.train(f"parts {job}")) == expected
    predictions = parquet.predict("table.csv")
    np.testing.assert_array_equal(parquet.predict("parts --threads 8"), predictions)


def test_an_unused_dictionary_entry_is_no_category(parquet):
    codes = np.random.default_rng(0).integers(0, 50, ROWS) * 2
    shop = pa.DictionaryArray.from_arrays(codes, [f"shop {code}" for code in range(100)])
    pq.write_table(pa.table({"shop": shop, "y": codes}), "table.parquet")
    assert "shop (50)" in packed(parquet, "table.parquet --threads 8")[1]


def test_strings_that_are_stored_as_a_dictionary_may_still_be_dates(parquet):
    days = np.random.default_rng(0).integers(0, 90, ROWS).astype("M8[D]")
    pq.write_table(pa.table({"day": days, "y": days.astype(int)}), "table.parquet")
    expected = packed(parquet, "table.parquet")
    pq.write_table(pa.table({"day": days.astype(str), "y": days.astype(int)}), "table.parquet")
    assert packed(parquet, "table.parquet --threads 8") == expected


def test_every_unseen_cell_is_counted(parquet):
    table = make_table()
    pq.write_table(table.slice(0, ROWS * 2 // 3), "old.parquet")
    pq.write_table(table, "new.parquet", row_group_size=50_000)
    parquet.train("old.parquet --label y --rounds 1")
    frame = table.to_pandas()[["town", "shop"]].astype(object)
    unseen = frame.notna() & ~frame.apply(lambda cells: cells.isin(cells[: ROWS * 2 // 3]))
    messages = parquet("predict model.json new.parquet --threads 8").stderr
    assert f"{unseen.any(axis=1).sum()} rows have a category" in messages
    assert f"row {unseen.any(axis=1).idxmax() + 1}, column" in messages
    for name in frame:
        assert f"in {unseen[name].sum()} of its {frame[name].count()} values" in messages


def test_query_groups_are_found_across_tasks(parquet):
    query = np.arange(ROWS) // 7
    pq.write_table(pa.table({"x": query % 5, "q": query, "y": query % 3}), "table.parquet", 33_333)
    pyarrow.csv.write_csv(pq.read_table("table.parquet"), "table.csv")
    job = "--label y --group q --rounds 1 --threads 8"
    assert parquet.train(f"table.parquet {job}") == parquet.train(f"table.csv {job}")
    query[-7:] = query[-30]
    pq.write_table(pa.table({"x": query % 5, "q": query, "y": query % 3}), "table.parquet", 33_333)
    parquet.refuses(f"pack table.parquet --group q --threads 8 {PACK}", f"row {ROWS - 6}")


@pytest.mark.parametrize(
    ("name", "value", "phrase"),
    [
        ("single", np.float32("inf"), "beyond the range"),
        ("double", 1e300, "beyond the range"),
        ("y", np.nan, "missing label"),
    ],
)
def test_the_first_bad_cell_is_named(parquet, name, value, phrase):
    values = np.zeros(ROWS, type(value))
    values[[100_000, 110_000]] = value
    pq.write_table(replace(make_table(), name, values), "table.parquet", row_group_size=60_000)
    parquet.refuses(f"pack table.parquet --threads 8 {PACK}", "row 100001,", f"({name})", phrase)


def test_a_late_rounded_integer_is_noted_once(parquet):
    values = np.where(np.arange(ROWS) < 100_000, 5, 2**24 + 1)
    pq.write_table(replace(make_table(), "short", values), "table.parquet")
    messages = packed(parquet, "table.parquet --threads 8")[1]
    assert re.findall(r"row (\d+), column 3: 16777217 is rounded", messages) == ["100001"]


def test_damage_in_a_late_row_group_is_reported_in_its_turn(parquet):
    table = make_table()
    for name in ("first", "second"):
        pq.write_table(table, f"{name}.parquet", 20_000, write_page_checksum=True)
    chunk = pq.read_metadata("second.parquet").row_group(4).column(1)
    with open("second.parquet", "r+b") as file:
        file.seek(chunk.dictionary_page_offset + chunk.total_compressed_size - 20)
        file.write(b"damage")
    command = f"pack first.parquet second.parquet {PACK} --threads"
    message = parquet.refuses(f"{command} 8", "cannot read second.parquet", "CRC")
    assert message == parquet.refuses(f"{command} 1")
    pq.write_table(replace(table, "y", np.r_[np.ones(ROWS - 1), np.nan]), "first.parquet", 20_000)
    parquet.refuses(f"{command} 8", f"first.parquet, row {ROWS},")


@pytest.mark.unsanitized
def test_a_row_group_too_large_for_the_budget_is_streamed_after_the_others(parquet):
    values = np.random.default_rng(0).integers(0, 200, (9, 1_200_000)).astype(float)
    table = pa.table(list(values), names=[*"abcdefgh", "y"])
    with pq.ParquetWriter("table.parquet", table.schema) as writer:
        writer.write_table(table.slice(0, 200_001), row_group_size=20_000)
        writer.write_table(table.slice(200_001))
    pq.write_table(table.slice(0, 10), "small.parquet")
    pack = "--label y --host-memory 64M -o data.pgb --threads"
    start_up = peak_bytes(parquet, f"pack small.parquet {pack} 8")
    parquet(f"pack table.parquet {pack} 1")
    expected = Path("data.pgb").read_bytes()
    assert peak_bytes(parquet, f"pack table.parquet {pack} 8") <= start_up + 64 * MIB
    assert Path("data.pgb").read_bytes() == expected


@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f8", "F"), ("i2", "F")])
def test_a_large_npy_gives_the_trees_of_its_csv(pageboost, dtype, order):
    values = np.random.default_rng(0).integers(-99, 99, (ROWS, 8))
    values[:, 0] += values[:, 1:] @ np.arange(7)
    np.savetxt("table.csv", values, "%d", ",")
    np.save("table.npy", np.asarray(values, dtype, order))
    job = "--label 0 --rounds 2 --threads 8"
    assert pageboost.train(f"table.npy {job}") == pageboost.train(f"table.csv {job}")
