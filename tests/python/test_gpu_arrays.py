"""Arrays on a GPU give the models and predictions of the same arrays on the host."""

import numpy as np
import pytest
from samples import NAMES, SMALL, frame, matrix, trees

import pageboost
from pageboost.sklearn import PageBoostClassifier, PageBoostRanker, PageBoostRegressor

pytestmark = pytest.mark.parametrize("device", ["cuda"], indirect=True)
TYPES = ["float16", "float64", "int8", "int16", "int32", "int64", "uint8", "uint64", "bool"]


class Interface:
    """Offers only `__cuda_array_interface__`, with nulls marked as cuDF marks them."""

    def __init__(self, array, valid=None):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__
        if valid is not None:
            bits = type(array)((len(array) + 7) // 8, "uint8")
            bits.set(np.packbits(valid, bitorder="little"))
            mask = Interface(bits)
            mask.__cuda_array_interface__ |= {"typestr": "<t1", "shape": array.shape}
            self.__cuda_array_interface__["mask"] = mask


@pytest.fixture
def cupy(device):
    return pytest.importorskip("cupy")


@pytest.fixture(params=["cupy", "torch", "jax", "interface"])
def send(request, cupy, monkeypatch):
    """A function that copies a NumPy array to the GPU, as one library's kind of array."""
    if request.param == "torch":
        return lambda values: pytest.importorskip("torch").as_tensor(values, device="cuda")
    if request.param == "jax":
        monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return pytest.importorskip("jax").device_put
    if request.param == "interface":
        return lambda values: Interface(cupy.asarray(values))
    return cupy.asarray


def fetch(array):
    import cupy

    assert array.__dlpack_device__()[0] == 2
    return cupy.from_dlpack(array).get()


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_each_library_trains_validates_and_predicts(send, where):
    x, y = matrix()
    weights = np.arange(len(y), dtype=np.float32) % 3
    params = SMALL | {"device": where}
    wanted = pageboost.train(SMALL, x, label=y, weight=weights, evals={"v": (x[:99], y[:99])})
    valid = {"v": (send(x[:99]), send(y[:99]))}
    got = pageboost.train(params, send(x), label=send(y), weight=send(weights), evals=valid)
    assert (got.save_raw(), got.history) == (wanted.save_raw(), wanted.history)
    for output in ["value", "leaf", "shap"]:
        found = got.predict(send(x), output=output)
        assert type(found).__module__.startswith(("cupy", type(send(x)).__module__))
        np.testing.assert_array_equal(fetch(found), wanted.predict(x, output=output), strict=True)


def test_generators_may_reuse_their_buffers(send, cupy):
    x, y = matrix()
    wanted = pageboost.train(SMALL, (x, y))

    def reusing():
        buffer = cupy.empty((100, 4), "float32")
        for first in range(0, len(x), 100):
            buffer.set(x[first : first + 100])
            yield buffer, y[first : first + 100]

    batches = ([send(x[i : i + 77]), send(y[i : i + 77])] for i in range(0, len(x), 77))
    assert trees(pageboost.train(SMALL, reusing())) == trees(wanted)
    assert trees(pageboost.train(SMALL, batches)) == trees(wanted)
    found = wanted.predict(send(x[i : i + 77]) for i in range(0, len(x), 77))
    np.testing.assert_array_equal(fetch(found), wanted.predict(x))


@pytest.mark.parametrize("kind", TYPES)
def test_any_type_and_layout(cupy, kind):
    x, y = matrix()
    x = np.abs(np.nan_to_num(x) * 9).astype(kind) if kind != "bool" else x > 0
    params = SMALL | {"missing": 1}
    wanted = pageboost.train(params, (x.astype(np.float32), y))
    padded = cupy.asarray(np.repeat(np.repeat(x[::-1, ::-1], 2, 0), 3, 1))
    labels = cupy.asarray(np.column_stack([y, y])[::-1])[::-1, 1]
    for rows in [cupy.asarray(x), cupy.asarray(x, order="F"), padded[::-2, ::-3]]:
        assert trees(pageboost.train(params, (rows, labels))) == trees(wanted)
        np.testing.assert_array_equal(fetch(wanted.predict(rows)), wanted.predict(x))


def test_bfloat16_that_tracks_gradients(device):
    torch = pytest.importorskip("torch")
    x, y = (torch.as_tensor(values, device="cuda").bfloat16() for values in matrix())
    wanted = pageboost.train(SMALL, (x.float().cpu().numpy(), y.float().cpu().numpy()))
    assert trees(pageboost.train(SMALL, (x.requires_grad_(), y))) == trees(wanted)


@pytest.mark.parametrize("wrap", [lambda array: array, Interface])
def test_the_producers_stream_is_waited_for(cupy, wrap):
    x, y = matrix()
    wanted = pageboost.train(SMALL, (x, y))
    source = 'extern "C" __global__ void idle() { for (int i = 0; i < 400; i++) __nanosleep(1e6); }'
    idle, values = cupy.RawKernel(source, "idle"), cupy.asarray(x)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for use, result in [
            (lambda rows: trees(pageboost.train(SMALL, (rows, y))), trees(wanted)),
            (lambda rows: fetch(wanted.predict(rows)).tolist(), wanted.predict(x).tolist()),
        ]:
            late = cupy.zeros_like(values)
            stream.synchronize()
            idle((1,), (1,), ())
            late[...] = values
            assert not stream.done
            assert use(wrap(late)) == result


@pytest.mark.parametrize("params", [{}, {"drop": "c"}, {"categorical": "d"}])
def test_columns_work_as_a_table(cupy, params):
    table = frame().assign(d=lambda rows: rows.d.round().astype("int16"))
    columns = {
        name: Interface(cupy.asarray(column.fillna(5).to_numpy()), column.notna().to_numpy())
        for name, column in table.items()
    }
    wanted = pageboost.train(SMALL | params, table, label="y", evals={"v": table})
    got = pageboost.train(SMALL | params, columns, label="y", evals={"v": columns})
    assert (trees(got), got.history) == (trees(wanted), wanted.history)
    assert got.feature_names == [name for name in NAMES if name != params.get("drop")]
    backwards = dict(reversed(columns.items()))
    for booster in got, wanted:
        np.testing.assert_array_equal(fetch(booster.predict(backwards)), wanted.predict(table))


def test_estimators(send):
    x, y = matrix()
    classes, queries = np.digitize(y, [-2, 2]).astype(np.int32), np.arange(len(y)) // 10
    for kind, labels, more in [
        (PageBoostRegressor, y, {}),
        (PageBoostClassifier, classes * 5, {}),
        (PageBoostRanker, classes, {"qid": queries.astype(np.int32)}),
    ]:
        sent = {name: send(values) for name, values in more.items()}
        wanted = kind(n_estimators=3).fit(x, labels, **more)
        got = kind(n_estimators=3).fit(send(x), send(labels), **sent)
        np.testing.assert_array_equal(fetch(got.predict(send(x))), wanted.predict(x))
        assert got.score(send(x), send(labels), **sent) == wanted.score(x, labels, **more)
        if kind is PageBoostClassifier:
            shares = fetch(got.predict_proba(send(x)))
            np.testing.assert_array_equal(shares, wanted.predict_proba(x).astype(shares.dtype))


def test_refusals(cupy):
    x, y = matrix()
    rows = cupy.asarray(x)
    for data, words in [
        ((rows.astype("complex64"), y), "has the type complex64"),
        (iter([(rows, y), (x, y)]), "some batches are on a GPU"),
        ((cupy.where(rows == rows[7, 2], np.inf, rows), y), "row 7, feature 2: .* infinite"),
    ]:
        with pytest.raises(pageboost.DataError, match=words):
            pageboost.Dataset(data)
    with pytest.raises(pageboost.BudgetError, match="give gpu_memory"):
        pageboost.Dataset(rows, y, gpu_memory="100K")
    with pytest.raises(pageboost.DataError, match="has 3 features"):
        pageboost.train(SMALL, (rows, y)).predict(rows[:, :3])
