"""Writes and reads the documents of models, as JSON or as Universal Binary JSON (ubjson.org).

A document may hold NumPy vectors, which UBJSON stores as typed arrays. They are read back as lists.
"""

import json
import struct
from typing import Any

import numpy as np

from .._errors import DataError

# The markers of numbers, and their formats for `struct` and NumPy.
_NUMBERS = {
    b"i": ">b",
    b"U": ">B",
    b"I": ">h",
    b"l": ">i",
    b"L": ">q",
    b"d": ">f",
    b"D": ">d",
}
# XGBoost adds markers for unsigned arrays.
_ELEMENTS = _NUMBERS | {b"u": ">H", b"m": ">I", b"M": ">Q"}
_MARKERS = {np.dtype(form).name: marker for marker, form in _ELEMENTS.items()}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def _as_list(vector: Any) -> Any:
    """Floats get their shortest spelling as 32-bit numbers."""
    return (vector.astype(str).astype(float) if vector.dtype == np.float32 else vector).tolist()


def to_json(document: Any) -> bytes:
    text = json.dumps(document, default=_as_list, ensure_ascii=False, separators=(",", ":"))
    return text.encode()


def _integer(value: int) -> bytes:
    return b"L" + struct.pack(">q", value)


def _key(text: str) -> bytes:
    return _integer(len(text.encode())) + text.encode()


def to_ubjson(value: Any) -> bytes:
    if isinstance(value, dict):
        return b"{%b}" % b"".join(_key(key) + to_ubjson(item) for key, item in value.items())
    if isinstance(value, np.ndarray):
        marker = _MARKERS[value.dtype.name]
        return b"[$%b#%b%b" % (
            marker,
            _integer(len(value)),
            value.astype(_ELEMENTS[marker]).tobytes(),
        )
    if isinstance(value, list):
        return b"[#" + _integer(len(value)) + b"".join(map(to_ubjson, value))
    if isinstance(value, str):
        return b"S" + _key(value)
    if value is None or isinstance(value, bool):
        return next(marker for marker, constant in _CONSTANTS.items() if constant is value)
    return _integer(value) if isinstance(value, int) else b"d" + struct.pack(">f", value)


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._place = content, 0

    def _take(self, count: int) -> bytes:
        if not 0 <= count <= len(self._content) - self._place:
            raise ValueError("it ends too soon")
        self._place += count
        return self._content[self._place - count : self._place]

    def _skip(self, marker: bytes) -> bool:
        found = self._content.startswith(marker, self._place)
        self._place += found
        return found

    def _text(self) -> str:
        return self._take(self.value()).decode()

    def _array(self) -> Any:
        if self._skip(b"$"):
            kind = np.dtype(_ELEMENTS[self._take(2).removesuffix(b"#")])
            return np.frombuffer(self._take(self.value() * kind.itemsize), kind).tolist()
        if self._skip(b"#"):
            return [self.value() for _ in range(self.value())]
        return [self.value() for _ in iter(lambda: self._skip(b"]"), True)]

    def value(self) -> Any:
        marker = self._take(1)
        if form := _NUMBERS.get(marker):
            return struct.unpack(form, self._take(struct.calcsize(form)))[0]
        if marker == b"{":
            return {self._text(): self.value() for _ in iter(lambda: self._skip(b"}"), True)}
        if marker == b"[":
            return self._array()
        return self._text() if marker == b"S" else _CONSTANTS[marker]


def parse(content: bytes, source: str) -> Any:
    """Reads either format. A UBJSON object starts with the length of its first key."""
    try:
        is_binary = content[:1] == b"{" and content[1:2] in _NUMBERS
        return _Reader(content).value() if is_binary else json.loads(content)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DataError(
            f"{source} is not a model in JSON or UBJSON ({error}); check that it is whole"
        ) from None
