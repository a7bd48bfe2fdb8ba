"""The job's numbers that memfit follows, and how to find and change the real ones.

Nothing here keeps one of the job's objects alive, since that could keep a tensor.
"""

import contextlib
import ctypes
import inspect
import itertools
import sys
import types
import weakref
from collections.abc import Callable, Hashable, Iterator, MutableMapping
from typing import Any

from .sites import Kind, Operand

_SEARCH_DEPTH = 3
_SEARCH_WIDTH = 256
_NOT_SEARCHED = (types.ModuleType, types.FunctionType, type, int, float, str)


class Variables:
    """The followed variables, each under an integer *slot*. Nested loops share one instance."""

    def __init__(self) -> None:
        self.values: dict[int, Any] = {}
        self.written_at: dict[int, int] = {}  # By `clock`.
        self.clock = 0  # Counts the iterations begun, of all loops.
        self.skipped_at = -1  # The `clock` at the last skip.
        self.dismissed_at = -1  # The same, when what had looked like a counter last proved none.
        self.sources: set[int] = set()  # What an operand may be a copy of.
        self.counters: set[int] = set()  # What an operand may be a fixed distance from.
        self.stored: set[int] = set()  # The job's variables to which a probe has seen a store.
        self.opaque: set[int] = set()  # Computed from something that cannot be foreseen.
        self.derived: set[int] = set()  # Computed from a counter, as `step / steps` is.
        self.seen: set[Hashable] = set()  # The assignments of an integer in user code that ran.
        self.lists: dict[int, int] = {}  # The `id` of the list whose length is in a slot.
        self.list_places: dict[int, Any] = {}  # By a list's `id`: the variable that it is known by.
        # By slot: the depth of the innermost loop in which no probe saw that list change.
        self.lost_lists: dict[int, int] = {}
        self._slots: dict[Hashable, int] = {}
        self._keys: list[Any] = []
        self._objects: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._serials: dict[int, tuple[weakref.ref[Any] | None, int]] = {}
        self._serial_numbers = itertools.count()
        self._namespaces: dict[int, dict[str, Any]] = {}

    def slot(self, key: Hashable) -> int:
        if (slot := self._slots.get(key)) is None:
            slot = self._slots[key] = len(self._keys)
            self._keys.append(key)
        return slot

    def set(self, slot: int, value: Any) -> None:
        self.values[slot] = value
        self.written_at[slot] = self.clock

    def place(self, operand: Operand, owner: Any, frame: types.FrameType) -> Hashable | None:
        """The key of the job's variable that `operand` names in that frame."""
        if operand.kind is Kind.NAME:
            code, name = frame.f_code, operand.name
            if name in code.co_cellvars or name in code.co_freevars:
                return "cell", code.co_filename, name
            if name in code.co_varnames and code.co_flags & inspect.CO_OPTIMIZED:
                return "local", id(code), name
            self._namespaces[id(frame.f_globals)] = frame.f_globals
            return "item", id(frame.f_globals), name
        if operand.kind is Kind.ATTRIBUTE:
            return "attribute", self.remember(owner), operand.name
        if operand.kind is Kind.ITEM and isinstance(owner, dict | list):
            return "item", self.remember(owner), operand.name
        return None

    def remember(self, value: Any) -> int:
        if id(value) not in self._objects:
            with contextlib.suppress(TypeError):  # Lists and dicts have to be searched for.
                self._objects[id(value)] = value
        return id(value)

    def serial(self, value: Any) -> int:
        """A number for an object, which a later one at the same address does not get."""
        known, number = self._serials.get(id(value), (None, 0))
        if known is None or known() is not value:
            number = next(self._serial_numbers)
            self._serials[id(value)] = weakref.ref(value), number
        return number

    def finder(self, depth: int = _SEARCH_DEPTH) -> Callable[[int], Any]:
        """A function that gives the object with an `id`, if the job's frames or the known objects
        lead to it. Its calls share one search, so it keeps what it has passed alive."""
        passed: dict[int, Any] = {}
        search = self._reachable(depth)

        def find(identity: int) -> Any:
            found = self._objects.get(identity, self._namespaces.get(identity))
            while found is None and identity not in passed and (level := next(search, None)):
                passed.update(level)
            return passed.get(identity) if found is None else found

        return find

    def _reachable(self, depth: int) -> Iterator[dict[int, Any]]:
        """Yields the objects that the job can reach, by `id`, breadth first."""
        level = [*self._objects.values(), *self._namespaces.values()]
        for frame in job_frames():
            with locals_of(frame) as names:
                level += names.values()
        for _ in range(depth):
            found = {id(value): value for value in level if type(value) not in (int, float, str)}
            yield found
            level = [part for value in found.values() for part in _parts(value)]

    def write(self, values: dict[int, Any]) -> None:
        """Gives the job's own variables these values, if they are still there."""
        find = self.finder(_SEARCH_DEPTH + 1)  # As far as a wrapped optimizer's groups.
        for slot, value in values.items():
            kind, where, name = self._keys[slot]
            # A failed write is noticed later, when the next iteration reads the old value.
            with contextlib.suppress(Exception):
                if kind == "attribute":
                    setattr(find(where), name, value)
                elif kind == "item":
                    find(where)[name] = value
                else:
                    holders = (f for f in job_frames() if has_variable(f.f_code, kind, where, name))
                    set_locals(next(holders), {name: value})


def has_variable(code: types.CodeType, kind: str, where: Any, name: str) -> bool:
    if kind == "local":
        return bool(id(code) == where)
    return code.co_filename == where and name in (*code.co_cellvars, *code.co_freevars)


def job_frames() -> Iterator[types.FrameType]:
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__package__") != __package__:
            yield frame
        frame = frame.f_back


def _parts(value: Any) -> list[Any]:
    if isinstance(value, _NOT_SEARCHED):
        return []
    if isinstance(value, list | tuple):
        return list(value[:_SEARCH_WIDTH])
    try:
        names = value if isinstance(value, dict) else object.__getattribute__(value, "__dict__")
    except AttributeError:
        return []
    is_searched = isinstance(names, dict) and len(names) <= _SEARCH_WIDTH**2
    return list(dict.values(names)) if is_searched else []


@contextlib.contextmanager
def locals_of(frame: types.FrameType) -> Iterator[MutableMapping[str, Any]]:
    names = frame.f_locals
    try:
        yield names
    finally:
        # Up to Python 3.12 this is a copy that the frame keeps, with every tensor in it.
        if type(names) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            names.clear()


def set_locals(frame: types.FrameType, values: dict[str, Any]) -> None:
    with locals_of(frame) as names:
        names.update(values)
        if type(names) is dict:
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
