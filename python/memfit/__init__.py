"""memfit tells PyTorch users the truth about accelerator memory.

The names in `__all__` are public, and every module whose name starts with an underscore is private.
"""

import importlib

from memfit import _start

# Imported on first use, so that `import memfit` costs next to nothing.
_HOMES = {
    "devices": "_machine",
    "device_memory_used": "_machine",
    "get_max_memory": "_machine",
    "estimate_memory": "_estimate",
    "track": "_measure",
    "max_memory_allocated": "_measure",
    "reset_peak_memory_stats": "_measure",
    "explain": "_measure",
}
__all__ = list(_HOMES)

_start.when_torch_is_imported()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
