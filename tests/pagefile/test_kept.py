"""Kept columns: `pack --keep` stores cells as they are, and `predict --id` reads them back."""

import struct
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from page_reader import PageFile, checksum_of
from program import write

ROWS = 40_000


def make_table(rows=ROWS):
    random = np.random.default_rng(0)
    notes = ['say "hi"', "a,b", "two\nlines", "", "né", "NA", "=A1"]
    table = pd.DataFrame({"id": 2**62 + 7 * np.arange(rows), "note": random.choice(notes, rows)})
    table["size"] = random.integers(0, 1000, rows) / 8
    table["y"] = table["size"] // 10
    return table


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_cells_are_kept_whatever_their_columns_role(pageboost, suffix, threads):
    table = make_table()
    (table.to_csv if suffix == "csv" else table.to_parquet)(f"data.{suffix}", index=False)
    job = f"pack data.{suffix} --label y --drop id --page-size 64K --threads {threads}"
    pageboost(f"{job} -o plain.pgb")
    pageboost(f"{job} --keep note,id,2,y,id -o data.pgb")
    file, plain = PageFile("data.pgb"), PageFile("plain.pgb")
    assert list(file.kept) == ["note", "id", "size", "y"]
    assert file.kept["id"] == list(map(str, table["id"]))
    assert file.kept["note"] == list(table["note"])
    for name in "size", "y":
        assert list(map(float, file.kept[name])) == list(table[name])
    assert len(file.kept_blocks) > 5
    assert [page.stored for page in file.pages] == [page.stored for page in plain.pages]
    assert "kept      column 0, id\n" in pageboost("info data.pgb").stdout
    assert "is sound" in pageboost("verify data.pgb").stdout


@pytest.fixture
def packed(pageboost):
    make_table().to_csv("data.csv", index=False)
    pageboost("pack data.csv --label y --drop id --keep id,note --page-size 32K -o data.pgb")
    pageboost.train("data.pgb --drop note --rounds 2")


@pytest.mark.usefixtures("packed")
@pytest.mark.parametrize("column", ["id", "note", "0"])
def test_predict_takes_ids_from_a_kept_column(pageboost, column):
    wanted = pageboost(f"predict model.json data.csv --id {column}").stdout
    assert pageboost(f"predict model.json data.pgb --id {column}").stdout == wanted


@pytest.mark.unsanitized
@pytest.mark.usefixtures("packed")
def test_each_process_starts_at_its_own_ids(pageboost):
    pageboost.mpirun(*["predict model.json data.pgb --id id -o out.csv"] * 3)
    assert Path("out.csv").read_text() == pageboost("predict model.json data.csv --id id").stdout


@pytest.mark.usefixtures("packed")
def test_a_kept_column_is_read_only_when_it_is_asked_for(pageboost):
    file = PageFile("data.pgb")
    assert file.kept_blocks[0][0] == 0
    with open("data.pgb", "r+b") as damaged:
        damaged.seek(file.kept_offset + 9)
        damaged.write(b"damage")
    pageboost.train("data.pgb --drop note --rounds 2")
    pageboost("predict model.json data.pgb --id note -o out.csv")
    for command in ["verify data.pgb", "predict model.json data.pgb --id id -o bad.csv"]:
        pageboost.refuses(command, "the kept column", "id", "checksum")


@pytest.mark.parametrize(
    ("new", "flaw"),
    [
        (b"\1ab-\1cd\0", "wrong number of cells"),
        (b"\1ab\0\1c\0d", "wrong number of cells"),
        (b"\1ab\0\2cd\0", "unknown byte"),
    ],
)
def test_a_block_of_wrong_cells_is_refused_under_a_right_checksum(pageboost, new, flaw):
    write("data.csv", "id,x,y\nab,1,0\ncd,2,1\n")
    pageboost("pack data.csv --label y --drop id --keep id -o data.pgb")
    old = b"\1ab\0\1cd\0"
    content = bytearray(Path("data.pgb").read_bytes().replace(old, new))
    content = content.replace(*(struct.pack("<Q", checksum_of(block)) for block in (old, new)))
    (index,) = struct.unpack_from("<Q", content, 40)
    struct.pack_into("<Q", content, 56, checksum_of(bytes(content[index:])))
    struct.pack_into("<Q", content, 64, checksum_of(bytes(content[:64])))
    Path("bad.pgb").write_bytes(content)
    pageboost.refuses("verify bad.pgb", flaw)


def test_later_files_are_matched_by_name(pageboost):
    write("a.csv", "id,x,y\na,1,0\n,,\nb,2,1\n")
    write("b.csv", "y,x,id\n0,3,c\n")
    write("c.csv", "y,x\n0,3\n")
    pageboost("pack a.csv b.csv --label y --drop id --keep 0 -o data.pgb")
    assert PageFile("data.pgb").kept == {"id": ["a", "b", "c"]}
    pageboost.refuses(
        "pack a.csv c.csv --label y --drop id --keep id -o out", "c.csv", "lacks", "id"
    )


def test_a_table_without_names_keeps_by_position(pageboost):
    np.save("data.npy", np.asfortranarray([[2**40 + 1, 5, 0], [2**40 + 2, 6, 1]]))
    pageboost("pack data.npy --label 2 --drop 0 --keep 0 -o data.pgb")
    assert PageFile("data.pgb").kept == {0: [str(2**40 + 1), str(2**40 + 2)]}


def test_types_and_nulls_are_kept(pageboost):
    times = pa.array([None, 1500], pa.timestamp("ms", "UTC"))
    table = pa.table({"name": ["", None], "time": times, "x": [1, 2], "y": [0, 1]})
    pq.write_table(table, "data.parquet")
    pageboost("pack data.parquet --label y --keep name,time,x -o data.pgb")
    file = PageFile("data.pgb")
    assert [column.arrow_format for column in file.kept_columns] == ["u", "tsm:UTC", "l"]
    assert file.kept["name"] == ["", None]
    assert file.kept["time"] == [None, "1970-01-01 00:00:01.500Z"]


def test_uuids_and_partition_keys_are_kept(pageboost):
    ids = [uuid.UUID(int=number * 3**70) for number in (1, 2)]
    Path("parts/region=north").mkdir(parents=True)
    table = pa.table({"id": pa.array([i.bytes for i in ids], pa.uuid()), "x": [1, 2], "y": [0, 1]})
    pq.write_table(table.append_column("tags", [[[1], [2]]]), "parts/region=north/0.parquet")
    job = "pack parts --label y --drop id,tags,region"
    pageboost(f"{job} --keep id,region -o data.pgb")
    assert PageFile("data.pgb").kept == {"id": list(map(str, ids)), "region": ["north"] * 2}
    pageboost.refuses(f"{job} --keep tags -o out", "tags", "lists")


def test_what_cannot_be_kept_is_refused(pageboost):
    write("data.csv", f"id,x,y\na,1,0\n{'b' * 2**16},2,1\n")
    job = "pack data.csv --label y --drop id"
    pageboost(f"{job} --keep id -o data.pgb")
    pageboost.refuses(f"{job} --keep name -o out", "no column 'name'", "--keep")
    pageboost.train("data.pgb --rounds 1")
    pageboost.refuses("predict model.json data.pgb --id x", "keeps no column 'x'", status=2)
    write("data.csv", f"id,x,y\na,1,0\n{'b' * (2**16 + 1)},2,1\n")
    pageboost.refuses(f"{job} --keep id -o out", "line 3", "65536 bytes")
    write("rows.svm", "1 1:2 2:3\n0 1:1\n")
    pageboost.refuses("pack rows.svm --keep 1 -o out", "--keep", "LIBSVM", status=2)
