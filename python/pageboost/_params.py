"""Lists the library's parameters, and converts Python values to the text that it parses."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _api
from ._errors import UsageError

JOBS = {
    "pack": _api.JOB_PACK,
    "train": _api.JOB_TRAIN,
    "cv": _api.JOB_TRAIN | _api.JOB_CV,
    "evaluate": _api.JOB_EVAL,
    "predict": _api.JOB_PREDICT,
}

# Parameters that affect only speed and memory use, and so can be passed from one job to the next.
RESOURCES = ("device", "gpu_memory", "host_memory", "threads", "scratch")
# Parameters that name columns which are not features.
COLUMN_ROLES = ("label", "weight", "group", "base_margin", "label_upper_bound", "drop", "id")
# Parameters that take a comma-separated list of columns.
COLUMN_LISTS = ("categorical", "drop", "keep", "id", "base_margin")
# These give each feature a number. In a pandas Series, the index says which feature.
BY_FEATURE = ("feature_weights", "monotone_constraints")
# Parameters that divide the rows by a column, which a table then has to keep.
SPLIT_COLUMNS = ("holdout_by", "holdout_from")
# Characters that separate column names in monotone and interaction constraints.
_PUNCTUATION = "()[]{},"


@dataclass(frozen=True)
class Parameter:
    """The description of one parameter, as `parameters` returns it.

    Attributes:
        name: The keyword, such as "max_depth".
        alias: XGBoost's other name for the parameter, or None.
        default: The default value as text, or None if it has no fixed default.
        values: The accepted values, in words.
        help: What the parameter does.
        jobs: Which of "pack", "train", "cv", "evaluate" and "predict" accept the parameter.
    """

    name: str
    alias: str | None
    default: str | None
    values: str
    help: str
    jobs: tuple[str, ...]


# The one parameter that the package uses itself, and does not pass to the library.
STORAGE_OPTIONS = Parameter(
    "storage_options", None, None, "a dict", "fsspec's options for URLs", tuple(JOBS)
)


@functools.cache
def parameters() -> tuple[Parameter, ...]:
    """Returns a description of every parameter that a function of the package takes."""
    found = []
    info = _api.ParamInfo()
    for index in itertools.count():
        if _api.library().pgb_param_describe(index, info):
            break
        if jobs := tuple(job for job, bit in JOBS.items() if info.jobs & bit):
            name, values, meaning = info.name.decode(), info.values.decode(), info.help.decode()
            alias, default = (raw and raw.decode() for raw in (info.alias, info.default_value))
            found.append(Parameter(name, alias, default, values, meaning, jobs))
    return tuple(found)


@functools.cache
def by_name() -> dict[str, Parameter]:
    known = (*parameters(), STORAGE_OPTIONS)
    return {name: item for item in known for name in (item.name, item.alias) if name}


def _unknown_parameter_error(name: str, job: str) -> UsageError:
    error = _api.Error()
    if _api.library().pgb_param_find(name.encode(), _api.ParamInfo(), error):
        return UsageError(_api.text(error.message))
    return UsageError(f"{name} is not a parameter of {job}; leave it out")


def merge_params(job: str, *groups: Mapping[str, Any]) -> dict[str, Any]:
    """Merges the `groups` of parameters into one dict, with aliases replaced by canonical names.

    None values are dropped. Raises UsageError for a parameter that `job` does not take, or that is
    given twice with different values.
    """
    merged: dict[str, Any] = {}
    for name, value in itertools.chain.from_iterable(group.items() for group in groups):
        if value is None:
            continue
        parameter = by_name().get(name.replace("-", "_"))
        if not parameter or job not in parameter.jobs:
            raise _unknown_parameter_error(name, job)
        earlier = merged.setdefault(parameter.name, value)
        if earlier is not value and format_value(earlier) != format_value(value):
            raise UsageError(
                f"{parameter.name} is given twice, as {earlier!r} and as "
                f"{name}={value!r}; leave one out"
            )
    return merged


def select(job: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the entries of `params` that `job` takes. The keys must be valid parameter names."""
    return {name: value for name, value in params.items() if job in by_name()[name].jobs}


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _quote_column(column: Any, punctuation: str) -> str:
    """Returns a column's name, quoted if the library would otherwise split or trim it."""
    text = os.fsdecode(column) if isinstance(column, bytes) else str(column)
    if text and text == text.strip(" '\"") and not set(text) & set(punctuation):
        return text
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def format_value(value: Any, parameter: str = "") -> str:
    """Formats a parameter's value as the text that the library parses.

    If `parameter` is one that lists columns, their names are quoted where necessary.
    """
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    if parameter in SPLIT_COLUMNS and is_list(value):
        raise UsageError(f"{parameter} takes a column's name; put the values in the table")
    if isinstance(value, Mapping) or (parameter in BY_FEATURE and hasattr(value, "items")):
        return ",".join(
            f"{_quote_column(key, _PUNCTUATION)}:{format_value(item)}"
            for key, item in value.items()
        )
    if not is_list(value):
        return str(value)
    if any(map(is_list, value)):
        return "[" + ",".join(f"[{format_value(item, parameter)}]" for item in value) + "]"
    if parameter == "interaction_constraints":
        return ",".join(_quote_column(item, _PUNCTUATION) for item in value)
    if parameter in (*COLUMN_LISTS, "label"):
        return ",".join(_quote_column(item, ",") for item in value)
    return ",".join(map(format_value, value))
