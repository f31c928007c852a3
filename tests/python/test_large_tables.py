"""Tables and Parquet files that are large enough for the library to read on several threads."""

import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pageboost as pgb
from pageboost import _api, _calls, _inputs, _parquet, _sources

ROWS = 150_000
BUDGET = {"host_memory": "1G"}


def make_frame():
    random = np.random.default_rng(0)
    codes = np.arange(ROWS) * 300 // ROWS + random.integers(0, 9, ROWS)
    town = pd.Series([f"town {code}" for code in codes]).mask(random.random(ROWS) < 0.1)
    x = np.where(random.random(ROWS) < 0.1, np.nan, random.random(ROWS, np.float32))
    count = random.integers(0, 99, ROWS, np.int16)
    frame = pd.DataFrame({"x": x, "count": count, "odd": codes % 2 == 1, "town": town})
    return frame, count + 50.0 * (codes % 3)


def write_parts(frame, **options):
    Path("parts").mkdir()
    for number in range(3):
        part = frame[number * ROWS // 3 : (number + 1) * ROWS // 3]
        part.to_parquet(f"parts/{number}.parquet", index=False, row_group_size=20_001, **options)


def packed(data, label, **params):
    pgb.pack(data, "data.pgb", label=label, **BUDGET, **params)
    return Path("data.pgb").read_bytes()


@pytest.fixture
def decoded(monkeypatch):
    """The thread of each call that decodes a row group."""
    threads = []
    read_group = _parquet.Reader._read_group

    def record(*arguments):
        threads.append(threading.get_ident())
        read_group(*arguments)

    monkeypatch.setattr(_parquet.Reader, "_read_group", record)
    return threads


def test_a_frame_gives_one_page_file_however_its_categories_are_held(monkeypatch):
    frame, label = make_frame()
    expected = packed(frame.astype({"town": object}), label, threads=1)
    unused = pd.CategoricalDtype(["nowhere", *frame.town.dropna().unique()[::-1]])
    for kind in (frame.town.dtype, "category", unused):
        assert packed(frame.astype({"town": kind}), label, threads=8) == expected
    in_arrow = frame.astype({"town": pd.ArrowDtype(pa.string())}).astype({"town": "category"})
    assert packed(in_arrow, label, threads=8) == expected
    chunks = [
        frame[row : row + 40_001].astype({"town": "category"}) for row in range(0, ROWS, 40_001)
    ]
    assert packed(chunks, label, threads=8) == expected
    monkeypatch.setattr("pageboost._tables.VIEW_BATCHES", 1)
    assert packed(frame.astype({"town": "category"}), label, threads=2) == expected


def test_a_frames_numbers_and_codes_are_not_copied():
    frame = make_frame()[0].astype({"town": "category"})
    ((_, batch),) = _sources._cast_batches(_inputs.open_input(pgb.Batch(frame)), {})
    for name, values in (("x", frame.x.to_numpy()), ("count", frame["count"].to_numpy())):
        assert batch[name].buffers()[1].address == values.ctypes.data
    assert batch["town"].indices.buffers()[1].address == frame.town.array.codes.ctypes.data


def test_row_groups_are_decoded_on_other_threads_with_their_labels(decoded):
    frame, label = make_frame()
    write_parts(frame)
    expected = packed("parts", label, threads=1)
    assert decoded == []
    for threads in (2, 8):
        assert packed("parts", label, threads=threads) == expected
    assert len(decoded) >= 2 * 9
    assert threading.get_ident() not in decoded
    params = {"device": "cpu", "threads": 8}
    from_files = pgb.train(params, "parts", 2, label=label)
    assert from_files.save_raw() == pgb.train(params, frame, 2, label=label).save_raw()


def test_a_row_group_that_fails_is_streamed_with_the_right_labels(monkeypatch):
    frame, label = make_frame()
    write_parts(frame)
    expected = packed("parts", label, threads=1)
    read_group = _parquet.Reader._read_group

    def fail_late(self, handle, group, *rest):
        if group == 1:
            raise pa.ArrowNotImplementedError("not as a whole")
        read_group(self, handle, group, *rest)

    monkeypatch.setattr(_parquet.Reader, "_read_group", fail_late)
    assert packed("parts", label, threads=8) == expected


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("is_released_struct", [False, True])
def test_a_reader_serves_the_files_again_from_the_first(threads, is_released_struct):
    frame, label = make_frame()
    write_parts(frame.assign(y=label) if is_released_struct else frame)
    label = "y" if is_released_struct else label
    expected = packed("parts", label)
    given = _inputs.open_input(pgb.Batch("parts", label))
    params = _sources.reading_params("pack", given, BUDGET | {"threads": threads})
    with _calls.Job(params) as job, _sources.open_source(job, given, params) as source:
        if is_released_struct:
            calls = _parquet.Reader(job, {}).calls
            calls.size = _api.ParquetReader.locate.offset
            _api.library().pgb_params_set_parquet_reader(job.params, calls)
        for name in ("first.pgb", "second.pgb"):
            job.call("pgb_pack", job.params, source, name.encode())
            assert Path(name).read_bytes() == expected


def test_cancelling_stops_the_decoding_threads(decoded):
    frame, label = make_frame()
    write_parts(frame)
    asked_on = set()

    def cancel():
        asked_on.add(threading.get_ident())
        return len(decoded) > 0

    given = _inputs.open_input(pgb.Batch("parts", label))
    params = _sources.reading_params("pack", given, BUDGET | {"threads": 2})
    with _calls.Job(params) as job, _sources.open_source(job, given, params) as source:
        _api.library().pgb_params_set_cancel(job.params, job.callback(_api.CancelFn, cancel), None)
        with pytest.raises(pgb.Error, match="cancelled"):
            job.call("pgb_pack", job.params, source, b"data.pgb")
    assert asked_on == {threading.get_ident()}
    assert 0 < len(decoded) < 9
    open_files = [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    assert Path("parts").resolve() not in [path.parent for path in open_files]
    assert not Path("data.pgb").exists()
