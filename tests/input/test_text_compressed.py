"""Compressed input reads as the plain file does, and a damaged file is always refused."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from program import sample_rows, text_of

TEXT = text_of(sample_rows(6000)).encode()
JOB = "--label y --rounds 2"
PACKERS = {
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def zstd_frame(data, window_log=17, ending=b"", has_checksum=False):
    """Builds a zstd frame (RFC 8878) of uncompressed blocks."""
    frame = b"\x28\xb5\x2f\xfd" + bytes([has_checksum << 2, (window_log - 10) << 3])
    for start in range(0, len(data), 1 << 16):
        block = data[start : start + (1 << 16)]
        is_last = start + len(block) == len(data)
        frame += (len(block) << 3 | is_last).to_bytes(3, "little") + block
    return frame + ending


@pytest.fixture
def plain_model(pageboost):
    Path("plain.csv").write_bytes(TEXT)
    return pageboost.train(f"plain.csv {JOB}")


@pytest.mark.parametrize("kind", PACKERS)
def test_members_are_one_file_whatever_its_name(pageboost, plain_model, kind):
    members = [TEXT[:7], b"", TEXT[7:100_000], TEXT[100_000:]]
    Path("data").write_bytes(b"".join(map(PACKERS[kind], members)))
    assert pageboost.train(f"data {JOB}") == plain_model
    with Path("data").open("rb") as stdin:
        result = pageboost.finish(pageboost.start(f"train - {JOB} -o piped.json", stdin=stdin))
    assert f"standard input is read as {kind}-compressed text" in result.stderr
    assert Path("piped.json").read_bytes() == plain_model


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize("length", [5, 30_000, -1])
def test_a_file_that_is_cut_short(pageboost, kind, length):
    Path("data").write_bytes(PACKERS[kind](TEXT)[:length])
    pageboost.refuses("pack data --label y -o out", f"data is a damaged {kind} file", "too soon")


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TEXT, 0).replace(
            TEXT[150_000:150_040], TEXT[150_000:150_040].replace(b"9", b"8")
        ),
        PACKERS["gzip"](TEXT) + b"1,2,3,4\n",
        zstd_frame(TEXT, ending=b"\1\2\3\4", has_checksum=True),
        PACKERS["zstd"](TEXT) + b"1,2,3,4\n",
    ],
    ids=["gzip checksum", "after gzip", "zstd checksum", "after zstd"],
)
def test_a_corrupt_file(pageboost, content):
    Path("data").write_bytes(content)
    pageboost.refuses("pack data --label y -o out", "data is a damaged")


@pytest.mark.parametrize("command", ["pack data --label y", "predict model.json data"])
@pytest.mark.usefixtures("plain_model")
def test_a_large_window_must_fit_the_budget(pageboost, command):
    Path("data").write_bytes(zstd_frame(TEXT, window_log=27))
    message = pageboost.refuses(f"{command} --host-memory 64M -o out", "compression window")
    pageboost(f"{command} {re.search(r'--host-memory [0-9.]+M', message)[0]} -o out")


@pytest.mark.unsanitized
@pytest.mark.parametrize("before", [0, 1000, 65536 - 9 - 5], ids=["first", "later", "across reads"])
@pytest.mark.parametrize(
    "header",
    [b"\x00\xa8", b"\xa0" + (1 << 31).to_bytes(4, "little")],
    ids=["window", "single segment"],
)
def test_a_window_is_refused_before_it_is_allocated(pageboost, header, before):
    """The address space is smaller than the window, so allocating it would give another error."""
    first = zstd_frame(TEXT[:before]) if before else b""
    Path("data").write_bytes(first + b"\x28\xb5\x2f\xfd" + header + b"\x09\0\0x")
    command = "pack data --label y --threads 1 --host-memory 64M -o out"
    process = pageboost.start(command, wrapper=["prlimit", f"--as={1 << 30}"])
    assert "compression window of data, which takes 2G" in pageboost.finish(process, None).stderr


def test_waiting_rows_give_way_to_a_window(pageboost, plain_model):
    """Rows may take half of this budget, and the window needs more than the other half."""
    Path("data").write_bytes(zstd_frame(TEXT, window_log=28))
    assert pageboost.train(f"data {JOB} --host-memory 400M") == plain_model


def test_the_smallest_budget_holds_a_usual_window(pageboost):
    Path("data").write_bytes(zstd_frame(TEXT, window_log=21))
    message = pageboost.refuses("pack data --label y --host-memory 1M -o out", "too small")
    pageboost(f"pack data --label y {re.search(r'--host-memory [0-9.]+M', message)[0]} -o out")


def zipped(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("data.csv", data)
    return archive.getvalue()


@pytest.mark.parametrize(
    ("pack", "phrase"),
    [
        (zipped, "is a zip archive, as .xlsx"),
        (lambda data: b"FEA1\0\0\0\0" + data, "Feather"),
        (lzma.compress, "xzcat"),
        (bz2.compress, "bzcat"),
        (lambda data: gzip.compress(tarfile.TarInfo("data.csv").tobuf() + data), "tar archive"),
        (lambda data: gzip.compress(gzip.compress(data)), "compressed twice"),
        (lambda data: gzip.compress(data.decode().encode("utf-16")), "UTF-16"),
        (lambda data: data.decode().encode("utf-16-le"), "save it as UTF-8"),
    ],
    ids=["zip", "feather", "xz", "bzip2", "tar", "twice", "utf-16", "utf-16 with no mark"],
)
def test_what_is_not_unpacked_is_named(pageboost, pack, phrase):
    Path("data.csv").write_bytes(pack(b"a,y\n1,0\n"))
    pageboost.refuses("pack data.csv --label y -o out", "data.csv", phrase)
