"""The questions that scripts ask `xgboost.collective`. This module always trains in one process."""

from ._errors import lacks_distributed


def get_rank() -> int:
    return 0


def get_world_size() -> int:
    return 1


def is_distributed() -> bool:
    return False


def communicator_print(msg: object) -> None:
    print(str(msg).strip(), flush=True)


def __getattr__(name: str) -> object:
    raise lacks_distributed(f"collective.{name}")
