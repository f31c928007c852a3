"""XGBoost's global settings. As there, each thread has its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from .._errors import UsageError

# pageboost makes one device allocation for a run, so the two pools have no effect.
_DEFAULTS = {"nthread": 0, "use_cuda_async_pool": False, "use_rmm": False, "verbosity": 1}
_settings = ContextVar[Mapping[str, Any]]("settings", default=MappingProxyType(_DEFAULTS))


def get_config() -> dict[str, Any]:
    """Returns a copy of the global settings."""
    return dict(_settings.get())


def set_config(**new_config: Any) -> None:
    """Changes the defaults of `nthread` and of `verbosity`, whose 0 turns warnings off."""
    changes = {name: value for name, value in new_config.items() if value is not None}
    for name in changes.keys() - _DEFAULTS.keys():
        raise UsageError(f"{name} is not a global setting; give one of {', '.join(_DEFAULTS)}")
    if changes.get("verbosity", 0) not in range(4):
        raise UsageError(f"verbosity cannot be {changes['verbosity']!r}; give 0, 1, 2 or 3")
    _settings.set({**_settings.get(), **changes})


@contextmanager
def config_context(**new_config: Any) -> Iterator[None]:
    """Changes global settings for a `with` block, and then restores all of them."""
    earlier = _settings.get()
    set_config(**new_config)
    try:
        yield
    finally:
        _settings.set(earlier)
