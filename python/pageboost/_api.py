"""ctypes declarations for the part of the C API that the package uses.

tests/python/test_declarations.py checks them against the public headers.
"""

import ctypes
import functools
import os
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int8,
    c_int64,
    c_size_t,
    c_uint,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from _pageboost_program import compiled_file

FRONT_END_PYTHON = 2
JOB_PACK = 2
JOB_TRAIN = 4
JOB_PREDICT = 8
JOB_CV = 256
JOB_EVAL = 512

IMPORTANCES = {"weight": 0, "gain": 1, "cover": 2, "total_gain": 3, "total_cover": 4}

# NumPy's names for the values of pgb_element_type, in order.
ELEMENT_TYPES = [
    *("float32", "float64", "float16", "bfloat16"),
    *("int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
    "bool",
]


class Sized(Structure):
    """A C struct whose first field, `size`, is set to the struct's size in bytes."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class Error(Structure):
    _fields_ = [("message", c_char * 1024)]


class ParamInfo(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("alias", c_char_p),
        ("default_value", c_char_p),
        ("help", c_char_p),
        ("jobs", c_uint),
        ("is_switch", c_int),
        ("values", c_char * 512),
    ]


NextArrowFn = CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))


class Source(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("paths", POINTER(c_char_p)),
        ("path_count", c_size_t),
        ("arrow", c_void_p),
        ("next_arrow", NextArrowFn),
        ("context", c_void_p),
    ]


class Array(Structure):
    _fields_ = [
        ("values", c_void_p),
        ("stride", c_int64),
        ("validity", c_void_p),
        ("type", c_uint),
    ]


class RowBatch(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("rows", c_size_t),
        ("values", POINTER(c_float)),
        ("labels", POINTER(c_float)),
        ("weights", POINTER(c_float)),
        ("row_starts", POINTER(c_uint64)),
        ("indices", POINTER(c_uint32)),
        ("upper_labels", POINTER(c_float)),
        ("groups", POINTER(c_uint64)),
        ("base_margins", POINTER(c_float)),
        ("base_margins_a_row", c_size_t),
        ("features", POINTER(Array)),
        ("on_gpu", c_int),
        ("stream", c_void_p),
        ("labels_a_row", c_size_t),
    ]


class DataInfo(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("format_version", c_uint32),
        ("features", c_uint32),
        ("max_bin", c_uint32),
        ("row_bytes", c_uint32),
        ("rows", c_uint64),
        ("pages", c_uint64),
        ("stored_bytes", c_uint64),
        ("label", c_char_p),
        ("weight", c_char_p),
        ("label_min", c_double),
        ("label_max", c_double),
        ("label_mean", c_double),
        ("groups", c_uint64),
        ("base_margins", c_uint32),
        ("label_texts", c_uint32),
        ("distinct_labels", c_uint32),
        ("columns", c_uint32),
        ("label_column", c_uint32),
        ("group", c_char_p),
        ("upper_label", c_char_p),
        ("packed_bytes", c_uint64),
        ("dropped_features", c_uint32),
        ("has_kept_labels", c_int),
        ("targets", c_uint32),
        ("shards", c_uint32),
        ("shard", c_uint32),
        ("shard_set", c_uint64),
    ]


class FeatureInfo(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("name", c_char_p),
        ("bins", c_uint32),
        ("bits", c_uint32),
        ("has_missing", c_int),
        ("categorical", c_int),
    ]


class ObjectiveBatch(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("round", c_uint64),
        ("first_row", c_uint64),
        ("rows", c_size_t),
        ("outputs", c_size_t),
        ("labels", POINTER(c_float)),
        ("margins", POINTER(c_float)),
        ("gradients", POINTER(c_float)),
        ("hessians", POINTER(c_float)),
        ("targets", c_size_t),
    ]


class Progress(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("rounds_done", c_uint64),
        ("rounds", c_uint64),
        ("seconds", c_double),
        ("metric_count", c_size_t),
        ("metric_names", POINTER(c_char_p)),
        ("metric_values", POINTER(c_double)),
        ("rounds_kept", c_uint64),
        ("higher_is_better", c_int),
        ("passes", c_uint64),
        ("planned_gpu_bytes", c_uint64),
        ("planned_host_bytes", c_uint64),
        ("subsample", c_double),
    ]


class PackProgress(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("step", c_char_p),
        ("rows", c_uint64),
        ("fraction", c_double),
        ("is_finished", c_int),
    ]


class ModelInfo(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("objective", c_char_p),
        ("outputs", c_uint32),
        ("classes", c_uint32),
        ("parallel_trees", c_uint32),
        ("base_margins", c_uint32),
        ("rounds", c_uint64),
        ("best_rounds", c_uint64),
        ("trees", c_uint64),
        ("nodes", c_uint64),
        ("has_uncertainty", c_int),
        ("tree_correlation", c_double),
        ("best_score", c_double),
        ("unnamed_categoricals", c_uint32),
        ("targets", c_uint32),
        ("vector_leaves", c_int),
    ]


class IdColumn(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("arrow_format", c_char_p),
        ("offsets", POINTER(c_int64)),
        ("text", POINTER(c_char)),
        ("nulls", POINTER(c_uint8)),
    ]


class PredictionBatch(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("source", c_char_p),
        ("rows", c_size_t),
        ("predictions", POINTER(c_float)),
        ("ids", POINTER(IdColumn)),
        ("id_count", c_size_t),
    ]


class MetricRows(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("rows", c_size_t),
        ("outputs", c_size_t),
        ("predictions", POINTER(c_float)),
        ("labels", POINTER(c_float)),
        ("weights", POINTER(c_float)),
        ("targets", c_size_t),
    ]


class CvInfo(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("folds", c_size_t),
        ("rounds", c_uint64),
        ("metric_count", c_size_t),
        ("metric_names", POINTER(c_char_p)),
        ("scores", POINTER(c_double)),
    ]


LogFn = CFUNCTYPE(None, c_void_p, c_char_p)
CancelFn = CFUNCTYPE(c_int, c_void_p)
PackProgressFn = CFUNCTYPE(None, c_void_p, POINTER(PackProgress))
ObjectiveFn = CFUNCTYPE(c_int, c_void_p, POINTER(ObjectiveBatch))
MetricFn = CFUNCTYPE(c_int, c_void_p, POINTER(MetricRows), POINTER(c_double))
ProgressFn = CFUNCTYPE(c_int, c_void_p, POINTER(Progress))
ScoreFn = CFUNCTYPE(None, c_void_p, c_char_p, c_double)
PredictionBatchFn = CFUNCTYPE(c_int, c_void_p, POINTER(PredictionBatch))
ReduceFn = CFUNCTYPE(c_int, c_void_p, POINTER(c_uint64), c_size_t, c_uint)
BroadcastFn = CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t, c_uint32)
ReduceScatterFn = CFUNCTYPE(c_int, c_void_p, POINTER(c_uint64), c_size_t)
FileFn = NameFn = CFUNCTYPE(c_int, c_void_p, c_char_p)
ParquetOpenFn = CFUNCTYPE(c_int, c_void_p, c_int, c_void_p, POINTER(Error))
ParquetSelectFn = CFUNCTYPE(c_int, c_void_p, POINTER(c_uint32), c_size_t, c_size_t, POINTER(Error))
ParquetNextFn = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(Error))
_UINT64S = POINTER(c_uint64)
ParquetLocateFn = CFUNCTYPE(c_int, c_void_p, c_uint64, _UINT64S, POINTER(Error))
ParquetOpenGroupsFn = CFUNCTYPE(
    c_int, c_void_p, c_int, c_uint64, POINTER(c_void_p), _UINT64S, c_void_p, POINTER(Error)
)
ParquetMeasureGroupFn = CFUNCTYPE(
    c_int, c_void_p, c_void_p, c_uint64, _UINT64S, _UINT64S, POINTER(Error)
)
ParquetReadGroupFn = CFUNCTYPE(
    c_int, c_void_p, c_void_p, c_uint64, POINTER(c_uint32), c_size_t, c_void_p, POINTER(Error)
)
ParquetCloseGroupsFn = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(Error))


class ParquetReader(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("context", c_void_p),
        ("open", ParquetOpenFn),
        ("select", ParquetSelectFn),
        ("next", ParquetNextFn),
        ("locate", ParquetLocateFn),
        ("open_groups", ParquetOpenGroupsFn),
        ("measure_group", ParquetMeasureGroupFn),
        ("read_group", ParquetReadGroupFn),
        ("close_groups", ParquetCloseGroupsFn),
        ("reads_arrow_ipc", c_int),
    ]


class Collectives(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("rank", c_uint32),
        ("processes", c_uint32),
        ("context", c_void_p),
        ("reduce", ReduceFn),
        ("broadcast", BroadcastFn),
        ("reduce_scatter", ReduceScatterFn),
    ]


_STATUS = c_uint
_HANDLE = c_void_p
_NEW = POINTER(c_void_p)
_ERROR = POINTER(Error)
_RECEIVER = (PredictionBatchFn, c_void_p, _ERROR)

# For each C function: its return type, followed by its argument types.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "pgb_version": (c_char_p,),
    "pgb_set_front_end": (None, c_uint),
    "pgb_params_create": (_STATUS, _NEW, _ERROR),
    "pgb_params_free": (None, _HANDLE),
    "pgb_params_set": (_STATUS, _HANDLE, c_char_p, c_char_p, _ERROR),
    "pgb_params_set_log": (None, _HANDLE, LogFn, c_void_p),
    "pgb_params_set_warning": (None, _HANDLE, LogFn, c_void_p),
    "pgb_params_set_cancel": (None, _HANDLE, CancelFn, c_void_p),
    "pgb_params_set_pack_progress": (None, _HANDLE, PackProgressFn, c_void_p),
    "pgb_params_add_metric": (_STATUS, _HANDLE, c_char_p, c_int, MetricFn, c_void_p, _ERROR),
    "pgb_params_set_team": (None, _HANDLE, _HANDLE),
    "pgb_params_set_parquet_reader": (None, _HANDLE, POINTER(ParquetReader)),
    "pgb_source_describe": (
        _STATUS,
        c_void_p,
        POINTER(Source),
        NameFn,
        c_void_p,
        POINTER(c_uint64),
        _ERROR,
    ),
    "pgb_list_files": (_STATUS, c_char_p, FileFn, c_void_p, _ERROR),
    "pgb_team_create": (_STATUS, POINTER(Collectives), _NEW, _ERROR),
    "pgb_check_launcher": (_STATUS, c_uint32, _ERROR),
    "pgb_team_free": (None, _HANDLE),
    "pgb_team_settle": (_STATUS, _HANDLE, _STATUS, _ERROR),
    "pgb_param_describe": (_STATUS, c_size_t, POINTER(ParamInfo)),
    "pgb_param_find": (_STATUS, c_char_p, POINTER(ParamInfo), _ERROR),
    "pgb_pack": (_STATUS, _HANDLE, POINTER(Source), c_char_p, _ERROR),
    "pgb_pack_data": (_STATUS, _HANDLE, POINTER(Source), _HANDLE, c_char_p, _NEW, _ERROR),
    "pgb_packer_create": (_STATUS, _HANDLE, c_size_t, c_int, c_char_p, _NEW, _ERROR),
    "pgb_packer_free": (None, _HANDLE),
    "pgb_packer_set_names": (_STATUS, _HANDLE, POINTER(c_char_p), _ERROR),
    "pgb_packer_set_classes": (_STATUS, _HANDLE, POINTER(c_char_p), c_size_t, _ERROR),
    "pgb_packer_set_like": (_STATUS, _HANDLE, _HANDLE, _ERROR),
    "pgb_packer_read_in_place": (_STATUS, _HANDLE, c_uint64, _ERROR),
    "pgb_gpu_of": (c_int, c_void_p),
    "pgb_array_fetch": (_STATUS, POINTER(Array), c_size_t, c_void_p, c_void_p, _ERROR),
    "pgb_packer_push": (_STATUS, _HANDLE, POINTER(RowBatch), _ERROR),
    "pgb_packer_finish": (_STATUS, _HANDLE, _ERROR),
    "pgb_packer_data": (_STATUS, _HANDLE, _NEW, _ERROR),
    "pgb_data_open": (_STATUS, _HANDLE, POINTER(Source), _HANDLE, _NEW, _ERROR),
    "pgb_data_select": (_STATUS, _HANDLE, _HANDLE, _HANDLE, _NEW, _ERROR),
    "pgb_data_folds": (_STATUS, _HANDLE, _HANDLE, c_int, POINTER(c_int8), _ERROR),
    "pgb_data_like_model": (_STATUS, _HANDLE, _NEW, _ERROR),
    "pgb_data_like": (_STATUS, _HANDLE, _NEW, _ERROR),
    "pgb_data_load": (_STATUS, c_char_p, _NEW, _ERROR),
    "pgb_data_share": (_STATUS, _HANDLE, _HANDLE, _NEW, _ERROR),
    "pgb_data_free": (None, _HANDLE),
    "pgb_data_describe": (None, _HANDLE, POINTER(DataInfo)),
    "pgb_data_label_name": (c_char_p, _HANDLE, c_size_t),
    "pgb_data_class_name": (c_char_p, _HANDLE, c_size_t),
    "pgb_data_category_name": (c_char_p, _HANDLE, c_size_t, c_size_t),
    "pgb_data_describe_feature": (_STATUS, _HANDLE, c_size_t, POINTER(FeatureInfo)),
    "pgb_trainer_create": (_STATUS, _HANDLE, _NEW, _ERROR),
    "pgb_trainer_free": (None, _HANDLE),
    "pgb_trainer_add_validation": (_STATUS, _HANDLE, c_char_p, _HANDLE, _ERROR),
    "pgb_trainer_set_objective": (_STATUS, _HANDLE, ObjectiveFn, c_void_p, _ERROR),
    "pgb_trainer_start": (_STATUS, _HANDLE, _HANDLE, _ERROR),
    "pgb_trainer_step": (_STATUS, _HANDLE, _ERROR),
    "pgb_trainer_progress": (None, _HANDLE, POINTER(Progress)),
    "pgb_trainer_metrics": (POINTER(c_double), _HANDLE, c_uint64),
    "pgb_trainer_checkpoint": (_STATUS, _HANDLE, _ERROR),
    "pgb_trainer_model": (_STATUS, _HANDLE, _NEW, _ERROR),
    "pgb_evaluate": (_STATUS, _HANDLE, _HANDLE, _HANDLE, ScoreFn, c_void_p, _ERROR),
    "pgb_cross_validate": (_STATUS, _HANDLE, _HANDLE, ProgressFn, c_void_p, _NEW, _ERROR),
    "pgb_cv_free": (None, _HANDLE),
    "pgb_cv_describe": (None, _HANDLE, POINTER(CvInfo)),
    "pgb_cv_model": (_STATUS, _HANDLE, c_size_t, _NEW, _ERROR),
    "pgb_cv_predict": (_STATUS, _HANDLE, _HANDLE, *_RECEIVER),
    "pgb_model_save": (_STATUS, _HANDLE, c_char_p, _ERROR),
    "pgb_model_load": (_STATUS, _HANDLE, c_char_p, _NEW, _ERROR),
    "pgb_model_save_buffer": (_STATUS, _HANDLE, POINTER(c_char_p), POINTER(c_size_t), _ERROR),
    "pgb_model_save_ubjson_buffer": (
        _STATUS,
        _HANDLE,
        POINTER(c_char_p),
        POINTER(c_size_t),
        _ERROR,
    ),
    "pgb_buffer_free": (None, c_char_p),
    "pgb_model_load_buffer": (_STATUS, _HANDLE, c_char_p, c_size_t, _NEW, _ERROR),
    "pgb_model_set_classes": (_STATUS, _HANDLE, POINTER(c_char_p), c_size_t, _ERROR),
    "pgb_model_free": (None, _HANDLE),
    "pgb_model_features": (c_size_t, _HANDLE),
    "pgb_model_describe": (None, _HANDLE, POINTER(ModelInfo)),
    "pgb_model_feature_name": (c_char_p, _HANDLE, c_size_t),
    "pgb_model_label_name": (c_char_p, _HANDLE, c_size_t),
    "pgb_model_class_name": (c_char_p, _HANDLE, c_size_t),
    "pgb_model_category_name": (c_char_p, _HANDLE, c_size_t, c_size_t),
    "pgb_model_importance": (_STATUS, _HANDLE, c_uint, POINTER(c_double), _ERROR),
    "pgb_cell_parser_create": (_STATUS, _HANDLE, _NEW, _ERROR),
    "pgb_cell_parser_free": (None, _HANDLE),
    "pgb_cell_parser_read": (c_int, _HANDLE, c_size_t, c_char_p, c_size_t, c_int, POINTER(c_float)),
    "pgb_predictor_create": (_STATUS, _HANDLE, _HANDLE, _NEW, _ERROR),
    "pgb_predictor_free": (None, _HANDLE),
    "pgb_predictor_outputs": (c_size_t, _HANDLE),
    "pgb_predictor_run": (_STATUS, _HANDLE, POINTER(c_float), c_size_t, POINTER(c_float), _ERROR),
    "pgb_predictor_run_batch": (_STATUS, _HANDLE, POINTER(RowBatch), POINTER(c_float), _ERROR),
    "pgb_predictor_run_with_ids": (_STATUS, _HANDLE, _HANDLE, POINTER(Source), *_RECEIVER),
    "pgb_predictor_run_data": (_STATUS, _HANDLE, _HANDLE, _HANDLE, *_RECEIVER),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Loads the shared library, once. ctypes releases the GIL during every call into it."""
    loaded = ctypes.CDLL(os.environ.get("PAGEBOOST_LIBRARY") or compiled_file("libpageboost.so.0"))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype = result
        function.argtypes = arguments
    loaded.pgb_set_front_end(FRONT_END_PYTHON)
    return loaded


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def texts(items: list[bytes]) -> ctypes.Array[c_char_p]:
    return (c_char_p * len(items))(*items)
