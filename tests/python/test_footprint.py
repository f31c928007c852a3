"""The memory that a Python process takes and keeps. Each measurement has a process of its own."""

import json

import numpy as np
import pytest
from samples import run_python

import pageboost

MIB = 1 << 20
STATUS = """
        def status(field):
            lines = dict(line.split(":") for line in open("/proc/self/status"))
            return int(lines[field].split()[0]) * 1024
"""


def test_a_query_larger_than_the_host_budget_is_not_materialised():
    """Compares the peak memory of two fits in a row with the peak of only reading the query.

    The second fit exposes memory that the first did not release. DuckDB runs on one thread, since
    with more its own buffers vary from run to run.
    """
    script = """
        import ctypes, duckdb, json, pageboost

        def query(rows):
            features = ", ".join(f"(i * {2 * k + 3} % 101)::DOUBLE AS x{k}" for k in range(19))
            return duckdb.sql(f"SELECT {features}, x0 - x1 AS y FROM range({rows}) AS t(i)")

        def fit(rows):
            params = {"device": "cpu", "max_depth": 3, "host_memory": "32M", "threads": 2}
            params["subsample"] = 1  # silences the advice to sample
            return pageboost.train(params, query(rows), 2, label="y").get_score()

        duckdb.sql("SET threads = 1; SET enable_progress_bar = false")
        # Load the code with a small fit, then reset the peak so that this fit does not count.
        fit(1000)
        ctypes.CDLL(None).malloc_trim(0)
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
        for batch in query(500_000).to_arrow_reader(6500):
            pass

        before = status("VmHWM")
        print(json.dumps([fit(1_500_000), fit(1_500_000), status("VmHWM") - before]))
    """
    first, second, grown_bytes = json.loads(run_python(STATUS + script))
    assert set(first) == set(second) == {"x0", "x1"}
    # The result is 229M as DuckDB gives it, and 114M as floats.
    assert grown_bytes < 32 * MIB


def test_fifty_models_and_failed_fits_hold_no_training_memory(device):
    script = """
        import ctypes, json, os, sys
        import numpy, pageboost

        def device_bytes():
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            if sys.argv[1] == "cuda":
                driver = ctypes.CDLL("libcuda.so.1")
                context = ctypes.c_void_p()
                assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
                assert driver.cuCtxSetCurrent(context) == 0
                assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
            return total.value - free.value

        def held():
            ctypes.CDLL(None).malloc_trim(0)
            handles = len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))
            return numpy.array([status("VmRSS"), device_bytes(), handles])

        def fit():
            params = {"device": sys.argv[1], "rounds": 2, "max_depth": 3, "threads": 2}
            booster = pageboost.train(params, (x, x[:, 0]))
            booster.predict(x, device=sys.argv[1]), booster.predict(x[:1])
            try:
                pageboost.train(params, (x, x[:, 0]), callbacks=[lambda progress: 1 / 0])
            except ZeroDivisionError as failure:
                return booster, failure

        x = numpy.random.default_rng(0).integers(50, size=(10_000, 10)).astype("float32")
        kept = [fit() for _ in range(10)]
        before = held()
        kept += [fit() for _ in range(50)]
        print(json.dumps((held() - before).tolist()))
    """
    host_bytes, device_bytes, files_and_threads = json.loads(run_python(STATUS + script, device))
    assert host_bytes < 10 * MIB
    assert device_bytes <= 2 * MIB
    assert files_and_threads == 0


def test_a_run_that_must_stream_says_what_sampling_would_save():
    rows = np.random.default_rng(0).random((400_000, 17), np.float32)
    data = pageboost.Dataset(rows[:, 1:], label=rows[:, 0], page_size="256K")
    params = {"device": "cpu", "max_depth": 3, "host_memory": "8M", "threads": 2}
    with pytest.warns(pageboost.Warning, match="about 12 times; subsample='auto' would"):
        pageboost.train(params, data, 4)
