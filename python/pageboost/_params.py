"""Parameters, as the library's table has them."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _api
from ._errors import UsageError

JOBS = {"pack": _api.JOB_PACK, "train": _api.JOB_TRAIN, "predict": _api.JOB_PREDICT}

# They change only the speed, so they mean the same to every job that has them.
RESOURCES = ("device", "gpu_memory", "host_memory", "threads", "scratch")
# They name columns that are not features.
COLUMN_ROLES = ("label", "weight", "group", "base_margin", "label_upper_bound", "drop", "id")
# They take several columns, separated by commas.
COLUMN_LISTS = ("categorical", "drop", "base_margin")
# What parts the names in a constraint.
_PUNCTUATION = "()[]{},"


@dataclass(frozen=True)
class Parameter:
    """`alias` is XGBoost's other name for it, and `jobs` are of pack, train and predict."""

    name: str
    alias: str | None
    default: str | None
    values: str
    help: str
    jobs: tuple[str, ...]


@functools.cache
def parameters() -> tuple[Parameter, ...]:
    """Every parameter that pack, train or predict takes."""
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
    return {name: item for item in parameters() for name in (item.name, item.alias) if name}


_OTHER_WORDS = {"valid": "validation", "group": "qid"}


def reword(message: str) -> str:
    """Spells the command line's options as keywords: `--host-memory 5M` is `host_memory='5M'`."""

    def keyword(match: re.Match[str]) -> str:
        name, value = match[1].replace("-", "_"), match[2]
        rest = match[0].removeprefix(f"--{match[1]}")
        if name in _OTHER_WORDS:
            return _OTHER_WORDS[name] + rest
        if name not in by_name():
            return match[0]
        values = by_name()[name].values
        choices = values.removeprefix("one of ").split(", ")
        if value and (value[0].isdigit() or value in choices):
            return f"{name}={value if value.isdigit() else repr(value)}"
        return name + rest

    # The name that an array has as a column.
    if absent := re.search(r"no column '\((label\w*|weight|qid|base_margin)[ \d]*\)'", message):
        return f"these rows have no {absent[1]}, which was an array in training; give theirs too"
    message = message.replace("the Arrow stream", "the table")
    return re.sub(r"(?<![\w'-])--([a-z][a-z-]*)(?: (\w(?:[\w:.,]*\w)?))?", keyword, message)


def _refuse(name: str, job: str) -> UsageError:
    error = _api.Error()
    if _api.library().pgb_param_find(name.encode(), _api.ParamInfo(), error):
        return UsageError(reword(_api.text(error.message)))
    return UsageError(f"{name} is not a parameter of {job}; leave it out")


def settle(job: str, *groups: Mapping[str, Any]) -> dict[str, Any]:
    """Merges the groups under the table's own names. None stands for a parameter not given."""
    settled: dict[str, Any] = {}
    for name, value in itertools.chain.from_iterable(group.items() for group in groups):
        if value is None:
            continue
        parameter = by_name().get(name.replace("-", "_"))
        if not parameter or job not in parameter.jobs:
            raise _refuse(name, job)
        if spell(settled.setdefault(parameter.name, value)) != spell(value):
            raise UsageError(
                f"{parameter.name} is given twice, as {settled[parameter.name]!r} and as "
                f"{name}={value!r}; leave one out"
            )
    return settled


def select(job: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settled parameters that `job` has."""
    return {name: value for name, value in params.items() if job in by_name()[name].jobs}


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _name(column: Any, punctuation: str) -> str:
    """A column's name, in quotes if the library would otherwise cut it apart or trim it."""
    text = os.fsdecode(column) if isinstance(column, bytes) else str(column)
    if text and text == text.strip(" '\"") and not set(text) & set(punctuation):
        return text
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def spell(value: Any, parameter: str = "") -> str:
    """The text that the library reads for a value. Only `parameter` tells that it lists columns."""
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return ",".join(f"{_name(key, _PUNCTUATION)}:{spell(item)}" for key, item in value.items())
    if not is_list(value):
        return str(value)
    if any(map(is_list, value)):
        return "[" + ",".join(f"[{spell(item, parameter)}]" for item in value) + "]"
    if parameter == "interaction_constraints":
        return ",".join(_name(item, _PUNCTUATION) for item in value)
    if parameter in COLUMN_LISTS:
        return ",".join(_name(item, ",") for item in value)
    return ",".join(map(spell, value))
