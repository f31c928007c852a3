"""Arrays of any type and layout are read where they are, and data that fits touches no disk."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from samples import SMALL, matrix, run_python, trees

import pageboost
from pageboost import _api

TYPES = [name for name in _api.ELEMENT_TYPES if name != "bfloat16"]


@pytest.mark.parametrize("kind", TYPES)
def test_any_type_and_layout_is_its_float32_copy(kind, device):
    x, y = matrix(5000)
    x = np.abs(np.nan_to_num(x) * 9).astype(kind) if kind != "bool" else x > 0
    params = SMALL | {"missing": 1, "device": device}
    wanted = pageboost.train(params, (x.astype(np.float32), y))
    padded = np.repeat(np.repeat(x[::-1, ::-1], 2, 0), 3, 1)
    unaligned = np.frombuffer(b"." + x.tobytes(), kind, offset=1).reshape(x.shape)
    for rows in [x, np.asfortranarray(x), padded[::-2, ::-3], unaligned]:
        assert trees(pageboost.train(params, (rows, y))) == trees(wanted)
        np.testing.assert_array_equal(wanted.predict(rows), wanted.predict(x.astype(np.float32)))


@pytest.mark.parametrize("convert", [np.float64, np.asfortranarray])
def test_any_dense_batch_may_follow_a_sparse_one(convert):
    x, y = matrix(500)
    x = np.nan_to_num(x) + 100
    mixed = [(scipy.sparse.csr_array(x[:200]), y[:200]), (convert(x[200:]), y[200:])]
    assert trees(pageboost.train(SMALL, mixed)) == trees(pageboost.train(SMALL, (x, y)))


def test_an_array_without_one_device_is_read_through_numpy():
    class Sharded:
        """Refuses DLPack, as a JAX array on several devices does."""

        def __init__(self, array):
            self.array = array

        def __dlpack_device__(self):
            raise BufferError

        def __array__(self, dtype=None, copy=None):
            return self.array

    x, y = matrix(500)
    got = pageboost.train(SMALL, Sharded(x), label=Sharded(y))
    assert trees(got) == trees(pageboost.train(SMALL, (x, y)))


def test_a_matrix_is_not_converted_in_python():
    x = np.random.default_rng(0).integers(5, size=(20_000, 100), dtype=np.int8)
    y = x[:, 0].astype(np.float32)
    pageboost.Dataset(x[:10], y[:10])
    tracemalloc.start()
    pageboost.Dataset(x, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 200_000


# No file may pass the size in argv[1]. Python ignores the signal, so a write that does fails.
LIMITED = """
    import resource, sys
    import numpy as np, pandas as pd, pageboost, scipy.sparse
    random = np.random.default_rng(0)
    x, y = random.normal(size=(400_000, 10)).astype("f"), random.normal(size=400_000)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
"""


@pytest.mark.parametrize(
    "data",
    [
        "x, y",
        "((x[i : i + 9000], y[i : i + 9000]) for i in range(0, len(x), 9000))",
        "pd.DataFrame(x), y",
        "scipy.sparse.csr_array(x * (x > 1)), y",
    ],
)
def test_data_that_fits_the_budget_writes_no_file(data):
    job = f"""
    params = dict(rounds=2, device="cpu", host_memory="1G")
    print(pageboost.train(params, ({data}), evals=dict(v=(x[:9999], y[:9999]))).rounds)
    """
    assert run_python(LIMITED + job, 0) == "2\n"


def test_values_that_are_spooled_take_their_narrowest_type():
    """As floats, the values would be 16 MB."""
    job = """
    batches = ((x[i : i + 9000].round(), y[i : i + 9000]) for i in range(0, len(x), 9000))
    print(pageboost.Dataset((((abs(x), y) for x, y in batches)), host_memory="24M").rows)
    """
    assert run_python(LIMITED + job, 4_500_000) == "400000\n"


@pytest.mark.parametrize("name", ["data.parquet", "data.npy"])
def test_files_that_do_not_fit_are_read_again_and_not_spooled(folder, name):
    random = np.random.default_rng(1)
    values = random.normal(size=(1_000_000, 8)).astype(np.float32)
    values[random.random(len(values)) < 0.1, 2] = np.nan
    values[random.random(len(values)) < 0.999, 3] = np.nan
    np.save("data.npy", values)
    columns = {f"x{i}": column for i, column in enumerate(values.T)}
    words = np.array(["NA", "b", "c"])[np.arange(len(values)) // 999 % 3]
    pq.write_table(pa.table(columns | {"word": words}), "data.parquet", row_group_size=90_000)
    pageboost.pack(name, "wanted.pgb", label=0, page_size="1M", host_memory="2G")
    wanted = (folder / "wanted.pgb").read_bytes()
    job = f'pageboost.pack("{name}", "got.pgb", label=0, page_size="1M", host_memory="110M")'
    run_python(LIMITED + f"    {job}", len(wanted))
    assert (folder / "got.pgb").read_bytes() == wanted
