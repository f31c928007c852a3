"""Wraps a pgb_model, and caches its metadata and its predictors for small inputs."""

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
from ._records import Encoder

# How many predictors the process caches, over all models. Each holds a few megabytes of buffers.
MAX_CACHED_PREDICTORS = 8

# Cached predictors, keyed by model and parameters, with the least recently used first.
_cached_predictors: dict[tuple[Handle, str], Handle] = {}


def _evict_predictors(model: Handle) -> None:
    for key in list(_cached_predictors):
        if key[0] is model:
            _cached_predictors.pop(key, None)


def _numbers_or_texts(texts: list[str]) -> NDArray[Any]:
    """Converts a model's class names, always stored as text, to numbers if they were numbers."""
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
        weakref.finalize(self, _evict_predictors, handle)

    @contextmanager
    def cached_predictor(self, params: Mapping[str, Any]) -> Iterator[Handle]:
        """Lends a cached single-threaded CPU predictor, for predicting a few rows quickly.

        It uses no GPU and no worker threads, so it still works after a fork. It is removed from the
        cache while in use, so no lock is needed.
        """
        key = (self.handle, repr(params))
        predictor = _cached_predictors.pop(key, None)
        if predictor is None:
            predictor = Handle("predictor")
            with make_params({**params, "device": "cpu", "threads": 1}) as cpu_params:
                call("pgb_predictor_create", cpu_params.pointer, self.pointer, predictor.pointer)
        yield predictor
        _cached_predictors[key] = predictor
        for oldest in list(_cached_predictors)[:-MAX_CACHED_PREDICTORS]:
            _cached_predictors.pop(oldest, None)

    def _texts(self, name: Callable[..., bytes | None], count: int) -> list[str] | None:
        if not any(name(self.pointer, index) for index in range(min(count, 2))):
            return None
        return [_api.text(name(self.pointer, index) or b"") for index in range(count)]

    @functools.cached_property
    def feature_names(self) -> list[str] | None:
        return self._texts(_api.library().pgb_model_feature_name, self.features)

    @property
    def round_trees(self) -> int:
        """The number of trees in a round."""
        return 1 if self.info.vector_leaves else int(self.info.outputs * self.info.parallel_trees)

    @property
    def target_names(self) -> list[str]:
        """The names of several targets' predictions."""
        names = self._texts(_api.library().pgb_model_label_name, self.info.targets)
        return names or [f"target_{index}" for index in range(self.info.targets)]

    @property
    def class_names(self) -> list[str] | None:
        return self._texts(_api.library().pgb_model_class_name, self.info.classes)

    @functools.cached_property
    def classes(self) -> NDArray[Any] | None:
        if not self.info.classes:
            return None
        texts = self.class_names
        return _numbers_or_texts(texts) if texts else np.arange(self.info.classes)

    def name_classes(self, names: list[str]) -> None:
        """Sets the class names. Call it before `classes` is first read, as that is cached."""
        texts = _api.texts([name.encode() for name in names])
        call("pgb_model_set_classes", self.pointer, texts, len(texts))

    def category_names(self, feature: int) -> list[str]:
        name, names = _api.library().pgb_model_category_name, list[str]()
        while (text := name(self.pointer, feature, len(names))) is not None:
            names.append(_api.text(text))
        return names

    @functools.cached_property
    def has_named_categories(self) -> bool:
        name = _api.library().pgb_model_category_name
        return any(name(self.pointer, feature, 0) is not None for feature in range(self.features))

    @functools.cached_property
    def encoder(self) -> Encoder:
        """Converts records to rows of floats. The features must have names."""
        assert self.feature_names
        return Encoder(self.handle, self.feature_names)

    def importances(self, kind: int) -> NDArray[np.float64]:
        scores = np.zeros(self.features)
        address = scores.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
        call("pgb_model_importance", self.pointer, kind, address)
        return scores

    def to_bytes(self, is_binary: bool = False) -> bytes:
        """Returns the model as JSON, or as UBJSON."""
        save = "pgb_model_save_ubjson_buffer" if is_binary else "pgb_model_save_buffer"
        buffer, length = ctypes.c_char_p(), ctypes.c_size_t()
        try:
            call(save, self.pointer, buffer, length)
            return ctypes.string_at(buffer, length.value)
        finally:
            _api.library().pgb_buffer_free(buffer)
