"""Damaged, forged and rewritten page files, as `verify` and other commands report them."""

import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from page_reader import SECTOR, PageFile, checksum_of, digest_of
from program import fixture_made_once, sample_rows, text_of, write, write_table

READERS = ["train bad.pgb --rounds 1 -o out", "predict model.json bad.pgb -o out"]


def test_verify_names_each_damaged_page(pageboost):
    pageboost("synth --rows 3000 --features 32 --page-size 16K -o data.pgb")
    pageboost.train("data.pgb --rounds 1")
    file = PageFile("data.pgb")
    pages = len(file.page_rows)
    assert pageboost("verify data.pgb").stdout == f"data.pgb is sound: 3000 rows in {pages} pages\n"

    content = bytearray(Path("data.pgb").read_bytes())
    content[file.pages[1].offset + 5] ^= 1  # in the directory
    content[file.pages[4].offset + len(file.pages[4].stored) - 5] ^= 1  # in the last block
    Path("bad.pgb").write_bytes(content)
    result = pageboost("verify bad.pgb", status=1)
    starts = np.cumsum([0, *file.page_rows])
    assert re.findall(r"page (\d+), rows (\d+) to (\d+): .*checksum", result.stdout) == [
        (str(page), str(starts[page]), str(starts[page + 1] - 1)) for page in (1, 4)
    ]
    assert f"2 of {pages} pages cannot be read" in result.stderr
    for command in READERS:
        pageboost.refuses(command, "bad.pgb: page ", " is damaged")


@fixture_made_once
def sections(pageboost):
    """A page file that has every section, sparse rows and a column of runs, and a model of it."""
    random = np.random.default_rng(0)
    rows = 192
    columns = [np.arange(rows) // 4, np.full(rows, 1.5), *random.uniform(1, 2, (2, rows))]
    columns[3] += np.arange(rows) // 8  # so that prediction reads the column of runs
    sparse = np.select([np.eye(rows) > 0, np.eye(rows, k=1) > 0], [1, 2], np.nan)
    names = "q,w,m,y,runs," + ",".join(f"x{i}" for i in range(rows))
    write_table("data.csv", *columns, np.arange(rows) // 8, sparse, names=names)
    pageboost("pack data.csv --group q --weight w --base-margin m --label y -o data.pgb")
    pageboost.train("data.pgb --rounds 3 --lambda 0 --max-depth 12")
    return PageFile("data.pgb")


def place_of(file, part):
    """Returns where a chunk starts among the decoded chunks of the file's one page."""
    (page,) = file.pages
    starts = np.cumsum([0, *(page.rows * stride for stride in file.strides)])
    places = dict(zip(["labels", "weights", "margins", "groups", "offsets"], starts, strict=True))
    places["entries"] = places["offsets"] + 4 * (page.rows + 1)
    return (places | page.column_offsets)[part]


def forge(file, part="labels", skipped=0, patch=b"", counts=None):
    """Writes bad.pgb, whose one page is a raw block with a change, and every checksum right."""
    (page,) = file.pages
    place = place_of(file, part) + skipped
    block = page.decoded[:place] + patch + page.decoded[place + len(patch) :]
    directory = struct.pack("<IIQ", len(block), len(block), checksum_of(block))
    directory += np.array(counts or page.counts, "<u4").tobytes()
    stored = directory + block
    content = Path("data.pgb").read_bytes()
    (start,) = struct.unpack_from("<Q", content, 40)
    index = content[start:-20] + struct.pack(
        "<3IQ", 1, len(stored), len(block), checksum_of(directory)
    )
    content = bytearray(content[: page.offset] + stored + bytes(-len(stored) % SECTOR))
    struct.pack_into("<Q", content, 40, len(content))
    seal(content + index)


def seal(content):
    (index,) = struct.unpack_from("<Q", content, 40)
    struct.pack_into("<Q", content, 56, checksum_of(bytes(content[index:])))
    struct.pack_into("<Q", content, 64, checksum_of(bytes(content[:64])))
    Path("bad.pgb").write_bytes(content)


def test_the_index_has_each_sections_digest(sections):
    assert sections.digests == [sections.digest_of_bins(), *map(digest_of, sections.sections)]
    assert all(sections.digests)


def test_a_page_may_be_cut_into_other_blocks(pageboost, sections):
    forge(sections)
    assert "is sound" in pageboost("verify bad.pgb").stdout


ENTRIES = "a row's entries are out of range or order"
RUNS = "a column's runs do not add up"


@pytest.mark.parametrize(
    ("part", "skipped", "patch", "flaw"),
    [
        ("entries", 0, struct.pack("<I", 2**31), ENTRIES),
        ("entries", 0, struct.pack("<2I", 1, 0), ENTRIES),
        ("offsets", 0, struct.pack("<I", 1), ENTRIES),
        ("offsets", 4, struct.pack("<I", 3), ENTRIES),  # a row that is longer than any may be
        ("offsets", 4, struct.pack("<I", 2**32 - 1), ENTRIES),
        ("runs", 4, b"\x02", RUNS),  # the first row is in no run
        ("runs", 4, b"\x03", RUNS),
        ("runs", 16, struct.pack("<I", 2**31), RUNS),
        ("runs", 20, b"\x03", RUNS),  # more runs than codes
        ("labels", 0, struct.pack("<f", 1e9), "a label is out of range"),
        ("labels", 0, struct.pack("<f", np.nan), "a label is out of range"),
        ("weights", 0, struct.pack("<f", -1), "a weight is out of range"),
        ("margins", 0, struct.pack("<f", np.inf), "a base margin is not finite"),
        ("groups", 0, struct.pack("<2H", 0, 60000), "a query group is incomplete"),
        ("groups", 0, struct.pack("<2H", 3, 4), "a query group is incomplete"),
    ],
)
def test_rows_that_are_wrong_under_a_right_checksum(
    pageboost, sections, part, skipped, patch, flaw
):
    forge(sections, part, skipped, patch)
    assert flaw in pageboost("verify bad.pgb", status=1).stdout
    for command in READERS:
        pageboost.refuses(command, "bad.pgb: page 0 is damaged", flaw)


@pytest.mark.parametrize(("chunk", "count"), [(0, 1), (4, 0), (4, 2**32 - 1), (5, 0), (5, 2**31)])
def test_counts_that_do_not_match_the_blocks(pageboost, sections, chunk, count):
    counts = list(sections.pages[0].counts)
    assert counts[chunk] != count
    counts[chunk] = count
    forge(sections, counts=counts)
    for command in READERS:
        pageboost.refuses(command, "bad.pgb: page 0 is damaged", "its directory does not add up")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("place", [1, 2], ids=["rows", "groups"])
def test_a_sum_of_weights_that_no_rows_could_have(pageboost, weighted, scale, place):
    write("data.csv", "x,q,w,y\n5,1,2,0\n6,1,2,0\n7,2,3,0\n")
    pageboost(f"pack data.csv --label y --group q {'--weight w' * weighted} -o data.pgb")
    file = PageFile("data.pgb")
    sums = [file.weighted_sum, file.weight_sum, file.group_weight_sum]
    old = struct.pack("<3d", *sums)
    sums[place] *= scale
    seal(bytearray(Path("data.pgb").read_bytes().replace(old, struct.pack("<3d", *sums))))
    pageboost.refuses("verify bad.pgb", "index")


def test_rows_without_room_for_their_wide_columns(pageboost):
    pageboost("synth --rows 100 --features 4 --max-bin 1024 -o data.pgb")
    content = bytearray(Path("data.pgb").read_bytes())
    start, length = struct.unpack_from("<2Q", content, 16)
    assert struct.unpack_from("<I", content, start + 12) == (4,)
    struct.pack_into("<I", content, start + 12, 3)
    struct.pack_into("<Q", content, 32, checksum_of(bytes(content[start : start + length])))
    seal(content)
    pageboost.refuses("verify bad.pgb", "the header is damaged")


def test_verify_notices_rows_that_are_sound_but_not_those_packed(pageboost, sections):
    forge(sections, "margins", 0, struct.pack("<f", 7))
    pageboost.refuses("verify bad.pgb", "the rows are not those that were packed")


@pytest.mark.parametrize(
    ("change", "phrase"), [("rewritten", "changed while it was being read"), ("cut", "cut short")]
)
def test_a_page_file_that_changes_during_training_is_an_error(pageboost, device, change, phrase):
    for seed, name in enumerate(["data.pgb", "other.pgb"]):
        pageboost(f"synth --rows 300000 --features 32 --page-size 256K --seed {seed} -o {name}")
    job = f"data.pgb --subsample 0.01 --max-depth 1 --device {device} --threads 2"
    process = pageboost.start(f"train {job} --rounds 5000 --host-memory 8M --gpu-memory 8M -o out")
    # The log overfills its pipe, so training cannot finish before the test reads the log.
    assert any(line.startswith("round 1/") for line in process.stderr)
    if change == "cut":
        os.truncate("data.pgb", 2**20)
    else:
        with open("data.pgb", "r+b") as file:
            file.write(Path("other.pgb").read_bytes())
    told = pageboost.finish(process, status=1).stderr
    assert re.search(f"pageboost: data.pgb .*{phrase}", told)
    assert not Path("out").exists()


def test_a_page_file_that_is_packed_again_leaves_its_run_alone(pageboost):
    synth = "synth --rows 300000 --features 32 --page-size 256K -o data.pgb"
    job = "data.pgb --subsample 0.01 --max-depth 1 --rounds 12 --threads 2"
    pageboost(synth)
    wanted = pageboost.train(job)
    pageboost(f"{synth.replace('data', 'other')} --seed 1")
    process = pageboost.start(f"train {job} --host-memory 8M -o out")
    assert any(line.startswith("round 1/") for line in process.stderr)
    os.rename("other.pgb", "data.pgb")
    pageboost.finish(process)
    assert Path("out").read_bytes() == wanted


def test_a_table_that_changes_while_it_is_read_is_an_error(pageboost):
    write("data.csv", text_of(sample_rows()))
    pageboost.train("data.csv --label y --rounds 1")
    write("data.csv", "a,b,c\n" + "1,2,3\n" * 2_000_000)
    process = pageboost.start("predict model.json data.csv --host-memory 16M --threads 1")
    assert process.stdout.readline() == "prediction\n"
    os.truncate("data.csv", 6 * 1_900_000)
    assert "data.csv was cut short while it was being read" in pageboost.finish(process, 1).stderr
