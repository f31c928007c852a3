"""Reads arrays on a GPU through DLPack or `__cuda_array_interface__`, and makes those for results.

No array library is imported for input. CuPy, PyTorch, JAX, Numba and cuDF each offer a protocol.
"""

import ctypes
import importlib
import math
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._calls import call
from ._errors import DataError, UsageError
from ._tables import is_frame
from ._views import Views, matrix_views

# The number of CUDA's legacy default stream, in both protocols and as a cudaStream_t.
DEFAULT_STREAM = 1

DLPACK_GPUS = (2, 13)  # device memory and managed memory
DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
DLPACK_BOOL = 6


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


_tensor_in = ctypes.PYFUNCTYPE(ctypes.POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class GpuArray:
    """An array in a GPU's memory. It is valid once the work on `stream` has finished."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    kind: str  # the name of the elements' type
    stream: int
    owner: Any  # keeps the memory alive
    validity: int = 0  # the address of a bit for each row, as cuDF marks nulls; or 0


def _offers_dlpack(data: Any) -> bool:
    # PyArrow's arrays are on the host, and raise for types that DLPack lacks.
    is_arrow = type(data).__module__.startswith("pyarrow")
    return hasattr(type(data), "__dlpack_device__") and not is_arrow


def is_array(data: Any) -> bool:
    """Whether `data` is an array on a GPU.

    A cuDF column of text or categories is not, nor is a JAX array that spans several devices.
    """
    try:
        if _offers_dlpack(data):
            return data.__dlpack_device__()[0] in DLPACK_GPUS
        return hasattr(data, "__cuda_array_interface__")
    except (TypeError, NotImplementedError, BufferError, ValueError):
        return False


def _row_major_strides(shape: Sequence[int], size: int) -> tuple[int, ...]:
    return tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _from_dlpack(data: Any) -> GpuArray:
    """The producer makes the default stream wait for its own. The capsule is never consumed, so it
    releases the tensor when it is collected.
    """
    untracked = data.detach() if getattr(data, "requires_grad", False) else data
    # PyTorch exports only tensors of the current device.
    is_torch = _library_of(data) == "torch"
    with sys.modules["torch"].cuda.device(data.device) if is_torch else nullcontext():
        capsule = untracked.__dlpack__(stream=DEFAULT_STREAM)
    tensor = _tensor_in(capsule, b"dltensor").contents
    shape, size = tuple(tensor.shape[: tensor.ndim]), tensor.bits // 8
    kind = f"{DLPACK_KINDS.get(tensor.code, 'unknown')}{tensor.bits}"
    # CuPy divides its byte strides as unsigned numbers, so negative ones have to wrap around again.
    steps = tensor.strides[: tensor.ndim] if tensor.strides else _row_major_strides(shape, 1)
    return GpuArray(
        (tensor.data or 0) + tensor.byte_offset,
        shape,
        tuple(ctypes.c_int64(size * step).value for step in steps),
        "bool" if tensor.code == DLPACK_BOOL else kind,
        DEFAULT_STREAM,
        capsule,
    )


def _from_interface(data: Any) -> GpuArray:
    interface = data.__cuda_array_interface__
    kind, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    mask = getattr(interface.get("mask"), "__cuda_array_interface__", None)
    if mask and (mask["typestr"][1] != "t" or len(shape) != 1):
        raise DataError("an array on a GPU has a mask; give NaN where a value is missing")
    return GpuArray(
        interface["data"][0] or 0,
        shape,
        tuple(interface.get("strides") or _row_major_strides(shape, kind.itemsize)),
        kind.name if kind.isnative else kind.str,
        interface.get("stream") or DEFAULT_STREAM,
        (data, interface),
        mask["data"][0] if mask else 0,
    )


def open_array(data: Any) -> GpuArray:
    array = _from_dlpack(data) if _offers_dlpack(data) else _from_interface(data)
    if array.kind not in _api.ELEMENT_TYPES:
        raise DataError(f"an array on a GPU has the type {array.kind}; give real numbers")
    return array


def wait_for(array: GpuArray) -> None:
    view = _api.Array(values=array.address)
    call("pgb_array_fetch", view, 0, array.stream, None)


def _fetch(address: int, rows: int, stride: int, kind: str, stream: int) -> NDArray[Any]:
    """Copies one column to the host. The library takes only strides that go forwards."""
    if stride < 0:
        return _fetch(address + (rows - 1) * stride, rows, -stride, kind, stream)[::-1]
    values = np.empty(rows if stride else min(rows, 1), "uint16" if kind == "bfloat16" else kind)
    if rows > 0:
        view = _api.Array(address, stride, None, _api.ELEMENT_TYPES.index(kind))
        call("pgb_array_fetch", view, len(values), stream, values.ctypes.data)
    if kind == "bfloat16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return values if stride else np.broadcast_to(values, rows)


def _fetch_view(view: np.void, rows: int, stream: int) -> NDArray[Any]:
    """Copies one column to the host, as a masked array if it has nulls."""
    kind = _api.ELEMENT_TYPES[view["type"]]
    values = _fetch(int(view["values"]), rows, int(view["stride"]), kind, stream)
    if not view["validity"]:
        return values
    bits = _fetch(int(view["validity"]), (rows + 7) // 8, 1, "uint8", stream)
    return np.ma.array(values, mask=np.unpackbits(bits, count=rows, bitorder="little") == 0)


@dataclass(frozen=True)
class GpuMatrix:
    """Columns of equal length on a GPU: a 2-D array, or a table, whose columns have `names`."""

    views: Views
    rows: int
    stream: int
    names: list[str] | None
    source: Any  # one of the user's arrays, whose library makes the arrays for results
    owners: list[GpuArray]

    dtype = np.dtype(np.float32)  # of the values once they are read

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.views)

    @property
    def device(self) -> str:
        return f"cuda:{max(_api.library().pgb_gpu_of(int(self.views['values'][0])), 0)}"

    def __getitem__(self, rows: slice) -> "GpuMatrix":
        """Returns a range of rows, which must start at a multiple of 8 if there are nulls."""
        first, end, _ = rows.indices(self.rows)
        views = self.views.copy()
        views["values"] = views["values"].astype(np.int64) + first * views["stride"]
        views["validity"][views["validity"] != 0] += first // 8
        return replace(self, views=views, rows=end - first)

    def select(self, names: Sequence[str]) -> "GpuMatrix":
        """Returns the table's columns `names`, in that order."""
        places = {name: place for place, name in enumerate(self.names or ())}
        for name in (name for name in names if name not in places):
            raise DataError(f"the table has no column {name!r}; add it, or check the name")
        return replace(self, views=self.views[[places[name] for name in names]], names=list(names))

    def fetch_columns(self) -> list[NDArray[Any]]:
        return [_fetch_view(view, self.rows, self.stream) for view in self.views]

    def fetch(self) -> NDArray[Any]:
        """Copies the values to the host, as a matrix."""
        columns = self.fetch_columns()
        return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)


@dataclass(frozen=True)
class GpuColumn:
    """Labels or weights on a GPU. They are copied to the host a slice at a time, by NumPy."""

    matrix: GpuMatrix  # of one column, without nulls

    ndim = 1
    dtype = np.dtype(np.float32)  # of the values once they are read

    def __len__(self) -> int:
        return self.matrix.rows

    def __getitem__(self, rows: slice) -> "GpuColumn":
        return GpuColumn(self.matrix[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return self.matrix.fetch_columns()[0]


def _views_of(array: GpuArray) -> Views:
    if len(array.shape) == 2:
        return matrix_views(array.address, array.shape[1], array.strides, array.kind)
    views = matrix_views(array.address, 1, (array.strides[0], 0), array.kind)
    views["validity"] = array.validity
    return views


def open_matrix(data: Any) -> GpuMatrix:
    array = open_array(data)
    if len(array.shape) != 2:
        raise DataError(
            f"the data is an array of shape {array.shape} on a GPU; give one of rows and columns "
            "(one row is x.reshape(1, -1))"
        )
    return GpuMatrix(_views_of(array), array.shape[0], array.stream, None, data, [array])


def _columns_of(data: Any) -> dict[Any, Any]:
    if isinstance(data, dict):
        return data
    is_gpu_frame = hasattr(type(data), "iloc") and getattr(data, "ndim", 0) == 2
    return dict(data.items()) if is_gpu_frame and not is_frame(data) else {}


def is_table(data: Any) -> bool:
    """Whether `data` is a dict or a frame whose columns are all arrays of numbers on a GPU."""
    columns = _columns_of(data).values()
    return bool(columns) and all(
        is_array(column) and getattr(getattr(column, "dtype", None), "kind", "f") not in "mM"
        for column in columns
    )


def open_table(data: Any) -> GpuMatrix:
    columns = _columns_of(data)
    arrays = [open_array(column) for column in columns.values()]
    first = arrays[0]
    if len(first.shape) != 1 or any(array.shape != first.shape for array in arrays):
        raise DataError("a dict's values are its columns; give lists or arrays of one length")
    # A batch names one stream to wait for, so the others are waited for here.
    for stream, array in {array.stream: array for array in arrays}.items():
        if stream != first.stream and first.shape[0] > 0:
            wait_for(array)
    views = np.zeros(len(arrays), np.dtype(_api.Array))
    views[:] = [_views_of(array)[0] for array in arrays]
    source = next(iter(columns.values()))
    return GpuMatrix(views, first.shape[0], first.stream, list(map(str, columns)), source, arrays)


def open_column(values: Any) -> GpuColumn | None:
    """Returns None unless `values` is an array on a GPU, of one dimension and without nulls."""
    array = open_array(values) if is_array(values) else None
    if not array or len(array.shape) != 1 or array.validity:
        return None
    return GpuColumn(
        GpuMatrix(_views_of(array), array.shape[0], array.stream, None, values, [array])
    )


def on_host(values: Any) -> Any:
    """Copies `values` to a NumPy array if they are on a GPU, and otherwise returns them."""
    if not is_array(values):
        return values
    array = open_array(values)
    if len(array.shape) not in (1, 2):
        raise DataError(f"an array on a GPU has the shape {array.shape}; give a value for each row")
    matrix = GpuMatrix(_views_of(array), array.shape[0], array.stream, None, values, [array])
    return matrix.fetch() if len(array.shape) == 2 else matrix.fetch_columns()[0]


def _library_of(array: Any) -> str:
    return type(array).__module__.partition(".")[0].removesuffix("lib")


def _cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError:
        raise UsageError(
            "predictions for this data stay on its GPU, in a CuPy array; install CuPy, or give a "
            "PyTorch or JAX array"
        ) from None


def new_floats(like: GpuMatrix, width: int) -> Any:
    """Returns `width` uninitialized floats for each row of `like`, on its GPU.

    They are a PyTorch or JAX array if `like` is one, and otherwise a CuPy array.
    """
    source, shape = like.source, (like.rows, width)
    if _library_of(source) == "torch":
        return source.new_empty(shape, dtype=sys.modules["torch"].float32)
    if _library_of(source) == "jax":
        return sys.modules["jax"].numpy.empty(shape, "float32", device=source.device)
    with _cupy().cuda.Device(int(like.device.removeprefix("cuda:"))):
        return _cupy().empty(shape, "float32")


def beside(values: NDArray[Any], array: Any) -> NDArray[Any]:
    """Copies numbers to the GPU of `array`, which is from `new_floats`, as the same kind of array.

    Returns `values` if they are text, or `array` is on the host.
    """
    if not is_array(array) or values.dtype.kind not in "biuf":
        return values
    if _library_of(array) == "torch":
        copy = sys.modules["torch"].as_tensor(values, device=array.device)
    elif _library_of(array) == "jax":
        copy = sys.modules["jax"].device_put(values, array.device)
    else:
        with array.device:
            copy = _cupy().asarray(values)
    return cast(NDArray[Any], copy)


def concatenate(parts: Sequence[Any]) -> Any:
    library = _library_of(parts[0])
    module = sys.modules[library].numpy if library == "jax" else sys.modules[library]
    return module.concatenate(parts)


def as_int32(array: Any) -> NDArray[Any]:
    """Converts a NumPy array, or one from `new_floats`."""
    numbers: NDArray[Any] = array.int() if _library_of(array) == "torch" else array.astype("int32")
    return numbers
