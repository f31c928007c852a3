"""A pgb_model, with the facts about it that prediction needs."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _api
from ._calls import Handle, call, make_params

# Each has a few megabytes of buffers, so the limit is the process's and not a model's.
IDLE_PREDICTORS = 8

# By model and parameters, the least recently used first.
_idle_predictors: dict[tuple[Handle, str], Handle] = {}


def _forget_predictors(model: Handle) -> None:
    for key in list(_idle_predictors):
        if key[0] is model:
            _idle_predictors.pop(key, None)


def _numbers_or_texts(texts: list[str]) -> NDArray[Any]:
    """A model spells every class as text, also those that were numbers."""
    for kind in (int, float):
        try:
            numbers = [kind(text) for text in texts]
        except ValueError:
            continue
        spelled = (str(number).removesuffix(".0") for number in numbers)
        if list(spelled) == texts and numbers == sorted(numbers):
            return np.array(numbers)
    return np.array(texts)


class Model:
    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.pointer = handle.pointer
        self.features: int = _api.library().pgb_model_features(self.pointer)
        self.info = _api.ModelInfo()
        _api.library().pgb_model_describe(self.pointer, self.info)
        weakref.finalize(self, _forget_predictors, handle)

    @contextmanager
    def kept_predictor(self, params: Mapping[str, Any]) -> Iterator[Handle]:
        """One for a few rows. It has no device and no thread, so it still works after a fork.

        It is out of the idle ones while it is in use, so no lock is needed.
        """
        key = (self.handle, repr(params))
        predictor = _idle_predictors.pop(key, None)
        if predictor is None:
            predictor = Handle("predictor")
            with make_params({**params, "device": "cpu", "threads": 1}) as alone:
                call("pgb_predictor_create", alone.pointer, self.pointer, predictor.pointer)
        yield predictor
        _idle_predictors[key] = predictor
        for oldest in list(_idle_predictors)[:-IDLE_PREDICTORS]:
            _idle_predictors.pop(oldest, None)

    def _texts(self, name: Callable[..., bytes | None], count: int) -> list[str] | None:
        if not any(name(self.pointer, index) for index in range(min(count, 2))):
            return None
        return [_api.text(name(self.pointer, index) or b"") for index in range(count)]

    @functools.cached_property
    def feature_names(self) -> list[str] | None:
        return self._texts(_api.library().pgb_model_feature_name, self.features)

    @functools.cached_property
    def classes(self) -> NDArray[Any] | None:
        if not self.info.classes:
            return None
        texts = self._texts(_api.library().pgb_model_class_name, self.info.classes)
        return _numbers_or_texts(texts) if texts else np.arange(self.info.classes)

    def name_classes(self, names: list[str]) -> None:
        """For a new model, whose classes nobody has asked for yet."""
        texts = _api.texts([name.encode() for name in names])
        call("pgb_model_set_classes", self.pointer, texts, len(texts))

    @functools.cached_property
    def has_named_categories(self) -> bool:
        name = _api.library().pgb_model_category_name
        return any(name(self.pointer, feature, 0) is not None for feature in range(self.features))

    def importances(self, kind: int) -> NDArray[np.float64]:
        scores = np.zeros(self.features)
        address = scores.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
        call("pgb_model_importance", self.pointer, kind, address)
        return scores

    def to_bytes(self) -> bytes:
        buffer, length = ctypes.c_char_p(), ctypes.c_size_t()
        try:
            call("pgb_model_save_buffer", self.pointer, buffer, length)
            return buffer.value or b""
        finally:
            _api.library().pgb_buffer_free(buffer)
