"""The job's containers, as operands. A small one of plain data is copied, since the job may make it
anew in each step. Any other is known by its address, since holding it could keep a tensor."""

import collections
import contextlib
import copy
import dataclasses
import types
from collections.abc import Hashable
from typing import Any

import torch

from . import active, inputs

Content = tuple[Hashable, ...]

FEW_OBJECTS = 32  # A container with no more holds layers, callbacks or stages, and not data.
_MOST_PARTS = 256
MOST_ELEMENTS = 4096  # Of an array.
_SEQUENCES = (list, set, frozenset, collections.deque)
_DICTS = (dict, collections.OrderedDict, collections.Counter, collections.defaultdict)


class Table:
    def __init__(self, value: Any) -> None:
        self.identity = id(value)
        self.content = content_of(value)
        self.is_module = isinstance(value, torch.nn.Module)
        self.is_short = type(value) in (list, tuple, dict) and len(value) <= FEW_OBJECTS
        self.copy: Any = None
        if self.content is not None:
            with contextlib.suppress(Exception), active.unfollowed():  # `sys.version_info` refuses.
                self.copy = readable(copy.deepcopy(value))

    def __eq__(self, other: object) -> bool:
        """The same object, or one with the same entries."""
        return isinstance(other, Table) and (
            self.identity == other.identity
            or (self.content is not None and self.content == other.content)
        )

    __hash__ = None  # type: ignore[assignment]


class _WithDefault(dict[Any, Any]):
    """A `defaultdict` that reading does not add to."""

    def __init__(self, table: collections.defaultdict[Any, Any]) -> None:
        super().__init__(table)
        is_builtin = getattr(table.default_factory, "__module__", "") == "builtins"
        self._default = table.default_factory if is_builtin else None

    def __missing__(self, key: Any) -> Any:
        if self._default is None:
            raise KeyError(key)
        return self._default()


def readable(table: Any) -> Any:
    """The table in a form that a forecast can index without changing it."""
    return _WithDefault(table) if isinstance(table, collections.defaultdict) else table


def content_of(value: Any) -> Content | None:
    """A key that is equal for equal data. None unless it is small, and only numbers and text."""
    parts: list[Hashable] = []
    pending = [value]
    while pending:
        part = pending.pop()
        if (number := inputs.scalar(part)) is not None:
            parts.append(number)
        elif part is None or type(part) is range:
            parts.append(part)
        elif inputs.is_ndarray(part):
            if part.size > MOST_ELEMENTS or part.dtype.kind not in "biuf":
                return None
            parts.append((part.shape, part.tobytes()))
        elif (inner := _entries(part)) is None:
            return None
        else:
            parts.append((len(inner),))
            pending += inner
        if len(parts) + len(pending) > _MOST_PARTS:
            return None
    return tuple(parts)


def _entries(value: Any) -> list[Any] | None:
    kind = type(value)
    if kind is types.SimpleNamespace or dataclasses.is_dataclass(kind):
        value, kind = getattr(value, "__dict__", None), dict
    is_known = kind in _DICTS or kind in _SEQUENCES or issubclass(kind, tuple)
    if not is_known or value is None or len(value) > _MOST_PARTS:
        return None
    if kind is collections.defaultdict:  # Reading it adds entries, which are no change.
        value = {key: entry for key, entry in list(value.items()) if not _is_empty(entry)}
    return [*value, *value.values()] if kind in _DICTS else list(value)


def _is_empty(entry: Any) -> bool:
    return type(entry) in (int, float, list, set, dict) and not entry
