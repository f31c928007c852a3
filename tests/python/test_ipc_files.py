"""PyArrow reads Arrow IPC paths for the package, and they give what their table gives."""

import gzip
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from samples import SMALL, frame, run_python

import pageboost

WRITERS = [pa.ipc.new_file, pa.ipc.new_stream]


def save(path, table, new, compression=None):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=250)


@pytest.mark.parametrize("new", WRITERS)
def test_files_folders_and_compressed_files(new):
    rows = frame()
    rows["town"] = np.where(rows.y > 0, "north", "south")
    rows["emb"] = list(rows[["a", "c"]].to_numpy() ** 2)
    table = pa.table(rows.astype({"town": "category"}).assign(note=[{"k": 1}] * 600))
    params = SMALL | {"label": "y", "drop": "note", "threads": 2}
    expected = pageboost.train(params, table)
    save("data.arrow", table, new, "zstd")
    Path("data.gz").write_bytes(gzip.compress(Path("data.arrow").read_bytes()))
    for path in "data.arrow", "data.gz":
        assert pageboost.train(params, path).save_raw() == expected.save_raw()
        np.testing.assert_array_equal(expected.predict(path), expected.predict(table))
    for year in 2012, 2013:
        os.makedirs(f"parts/year={year}")
        save(f"parts/year={year}/0.arrow", pa.table({"y": [year - 2012.0] * 2}), new)
    booster = pageboost.train({"eta": 1, "lambda": 0}, "parts", 1, label="y")
    assert booster.predict("parts").tolist() == [0, 0, 1, 1]


def test_the_parquet_module_is_not_loaded():
    for new in WRITERS:
        save(f"{new.__name__}.arrow", pa.table(frame()), new)
    script = """
        import pageboost
        print(pageboost.Dataset("new_*.arrow", "y").rows)
        print(*{line.split()[-1] for line in open("/proc/self/maps") if "pageboost" in line})
    """
    rows, *mapped = run_python(script).split()
    assert rows == "1200"
    assert not [path for path in mapped if os.path.basename(path).startswith("parquet-")]


def test_damage_is_refused():
    table = pa.table({"x": ["abc", "de", "f"], "y": [0, 1, 0]})
    offsets = [np.array([0, 3, end, 6], np.int32).tobytes() for end in (5, 1 << 30)]
    for new in WRITERS:
        save("good", table, new)
        good = Path("good").read_bytes()
        for bad in [good[:-20], good.replace(*offsets), *[good * 2] * (new is pa.ipc.new_stream)]:
            Path("bad").write_bytes(bad)
            with pytest.raises(pageboost.DataError, match="cannot read bad as Arrow IPC"):
                pageboost.Dataset("bad", "y")
    Path("bad").write_bytes(good[:-8])
    with pytest.warns(pageboost.Warning, match="lacks its end marker"):
        assert pageboost.Dataset("bad", "y").rows == 3
