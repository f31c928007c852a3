"""Version 1 page files, which are stored by row, serve as today's do."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_reader import SECTOR, PageFile, checksum_of, digest_of
from program import REPOSITORY

BLOCK = 2**20


def text(value):
    return struct.pack("<I", len(value.encode())) + value.encode()


def version_1_header(file, header):
    """Removes the date format, which follows `--missing`, and each feature's stored width."""
    at = 20 + len(text(file.missing))
    cuts = [(at, len(text(file.date_format))), *((f.end - 1, 1) for f in file.features.values())]
    for start, length in reversed(cuts):
        header = header[:start] + header[start + length :]
    return header


def write_version_1(source, path):
    """Writes a page file's rows as version 1 stored them, in raw blocks."""
    file, content = PageFile(source), Path(source).read_bytes()
    header_offset, header_bytes, _, index_offset = struct.unpack_from("<4Q", content, 16)
    header = version_1_header(file, content[header_offset : header_offset + header_bytes])
    sections = [file.unpacked_rows(file.features.values(), file.row_entries), *file.sections]
    index = content[index_offset : content.index(struct.pack("<Q", file.digests[0]), index_offset)]
    index += struct.pack("<7Q", *map(digest_of, sections), file.groups, len(file.pages))
    body = bytearray(72) + header
    starts = np.cumsum([0, *file.page_rows])
    for first, end in zip(starts, starts[1:], strict=False):
        index += struct.pack("<I", end - first)
        for section in (rows[first:end].tobytes() for rows in sections):
            for block in (section[at : at + BLOCK] for at in range(0, len(section), BLOCK)):
                body += bytes(-len(body) % SECTOR) + block
                index += struct.pack("<IQ", len(block), checksum_of(block))
    body += bytes(-len(body) % SECTOR)
    extents = [72, len(header), checksum_of(header), len(body), len(index), checksum_of(index)]
    preamble = content[:8] + struct.pack("<7Q", 1, *extents)
    body[:72] = preamble + struct.pack("<Q", checksum_of(preamble))
    Path(path).write_bytes(body + index)


def test_the_files_that_these_tests_write_are_those_of_the_release(pageboost):
    """The stored blocks are too small to compress, so they are raw too."""
    write_version_1(REPOSITORY / "tests/stored/2/dense.pgb", "old.pgb")
    assert Path("old.pgb").read_bytes() == (REPOSITORY / "tests/stored/1/dense.pgb").read_bytes()


def write_rows(path, seed, rows):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(0, [200, 2, 5, 9, 3, 250, 7], (rows, 7))).add_prefix("x")
    table["shop"] = [f"s{number}" for number in random.integers(0, 400, rows) + 9 * seed]
    table["town"] = np.where(table["x2"] > 0, table["shop"], None)
    for i in range(40):
        table[f"rare{i}"] = table["x0"].where(random.random(rows) < 0.005)
    table["w"] = random.integers(1, 4, rows)
    table["y"] = (
        table["x0"] / 7 + table["x3"] + 30 * table["rare2"].notna() + table["shop"].str.len()
    )
    table.to_csv(path, index=False)


def test_rows_that_straddle_blocks(pageboost, device):
    write_rows("data.csv", 0, 90_001)
    pageboost("pack data.csv --label y --weight w --page-size 2M -o new.pgb")
    write_version_1("new.pgb", "old.pgb")
    file = PageFile("new.pgb")
    stride = file.packed_bytes + 4 * file.row_entries
    assert file.has_sparse_rows
    assert BLOCK % stride
    assert file.page_rows[0] * stride > BLOCK
    assert len(file.pages) > 1
    assert "version 1" in pageboost("info old.pgb").stdout
    assert "is sound" in pageboost("verify old.pgb").stdout
    for job in ["--colsample-bytree 0.5", "--drop x0,rare1,shop"]:
        options = f"{job} --rounds 2 --max-depth 3 --device {device}"
        assert pageboost.train(f"old.pgb {options}") == pageboost.train(f"new.pgb {options}")
        assert np.array_equal(pageboost.predict("old.pgb"), pageboost.predict("new.pgb"))


@pytest.mark.parametrize("order", ["old.pgb b.pgb", "b.pgb old.pgb"])
def test_shards_of_both_versions_mix(pageboost, device, order):
    write_rows("a.csv", 0, 3000)
    write_rows("b.csv", 1, 2000)
    pageboost("pack a.csv --label y --weight w --page-size 16K -o a.pgb")
    write_version_1("a.pgb", "old.pgb")
    pageboost("pack b.csv --like old.pgb --page-size 16K -o b.pgb")
    job = f"--rounds 3 --device {device}"
    wanted = pageboost.train(f"{order.replace('old', 'a')} {job}")
    assert pageboost.train(f"{order} {job}") == wanted


def test_damage_is_named(pageboost):
    shutil.copy(REPOSITORY / "tests/stored/1/sparse.pgb", "bad.pgb")
    with open("bad.pgb", "r+b") as file:
        file.seek(SECTOR + 5)
        file.write(b"damage")
    pageboost.refuses("train bad.pgb -o out", "bad.pgb: page 0 is damaged", "checksum")
