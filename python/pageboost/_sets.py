"""Opens the data sets of a job: packs tables, and chooses the columns of those that are packed."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from ._calls import Handle, Job
from ._dataset import Dataset, Like, like_for
from ._errors import UsageError
from ._inputs import ROLES, Batch, names_columns, paths_in, unwrap
from ._params import RESOURCES, SPLIT_COLUMNS, format_value, merge_params, select

# The parameters that choose among the columns of packed data.
SELECTING = ("drop", "label", "weight", "skip_unlabelled")


def close_with(data: Dataset, owner: ExitStack) -> Dataset:
    """Has `owner` close `data`, which frees its scratch file even if a traceback refers to it."""
    owner.enter_context(data._handle)
    return data


def selection(batch: Batch, reading: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the parameters that choose columns of a Dataset, and refuses those for packing."""
    batch = unwrap(batch)
    roles = {role: getattr(batch, role) for role in ROLES}
    named = {role: roles.pop(role) for role in ROLES[:2] if names_columns(roles[role], role)}
    reading = merge_params("pack", reading, named)
    for name, value in (roles | reading).items():
        agrees = name == "max_bin" and format_value(value) == str(batch.data._info.max_bin)
        is_selecting = name in reading and name in (*SELECTING, "id", "keep")
        is_general = name in (*RESOURCES, "storage_options")
        if value is not None and not (is_general or agrees or is_selecting):
            raise UsageError(
                f"{name} cannot take effect on a Dataset, which is packed already; give it when "
                "the Dataset is made"
            )
    return reading


def _select(
    data: Dataset, like: Dataset | None, params: Mapping[str, Any], owner: ExitStack
) -> Dataset:
    handle = Handle("data")
    with Job(params) as job:
        known = like._handle.pointer if like else None
        job.call("pgb_data_select", job.params, data._handle.pointer, known, handle.pointer)
    selected = Dataset.__new__(Dataset)
    selected._set_handle(handle, None)
    selected._source = data
    return close_with(selected, owner)


def pack_table(
    batch: Batch, like: Like, params: Mapping[str, Any], owner: ExitStack, keep: Any = None
) -> Dataset:
    """Packs data for one job, with the columns in `keep` and any that its rows are split by."""
    reading = select("pack", params) | {"keep": keep}
    reading.pop("unseen_categories", None)
    data = Dataset.__new__(Dataset)
    split = {name: params[name] for name in SPLIT_COLUMNS if name in params}
    data._open(Batch(batch), None, None, like, reading, split)
    return close_with(data, owner)


def open_training_set(
    batch: Batch, params: Mapping[str, Any], owner: ExitStack, keep: Any = None
) -> Dataset:
    if isinstance(batch.data, Dataset):
        reading = select("pack", params) | {"unseen_categories": None}
        chosen = selection(batch, reading)
        changes = chosen.keys() & {*SELECTING, "id"}
        return _select(batch.data, None, chosen, owner) if changes else batch.data
    names = (*RESOURCES, "xgb_model", "checkpoint", "resume")
    like = like_for({name: params[name] for name in names if name in params})
    return pack_table(batch, like, params, owner, keep)


def open_validation_set(
    data: Any, like: Dataset, params: Mapping[str, Any], owner: ExitStack
) -> Dataset:
    """Packs a validation set with the bins and columns of the training Dataset `like`."""
    batch = unwrap(Batch(data))
    if isinstance(batch.data, Dataset):
        chosen = {name: params[name] for name in (*RESOURCES, "skip_unlabelled") if name in params}
        chosen = selection(batch, chosen)
        is_whole = not (like._info.dropped_features or like._info.has_kept_labels)
        if is_whole and not chosen.keys() & {"label", "weight"}:
            return batch.data
        return _select(batch.data, like, chosen, owner)
    reading = select("pack", params)
    if not paths_in(batch.data):
        # Drop the other parameters: `like` supplies the column roles, and the rest apply to files.
        kept = (*RESOURCES, "page_size", "skip_unlabelled", "unseen_categories")
        reading = {name: value for name, value in reading.items() if name in kept}
    if like._has_named_categories:
        reading.setdefault("unseen_categories", "missing")
    return close_with(Dataset(batch, like=like, **reading), owner)
