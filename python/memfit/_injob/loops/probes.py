"""What the job's rewritten code calls. It finds this module among the builtins."""

import contextlib
import functools
import itertools
import operator
import sys
import threading
from collections.abc import Callable, Iterable
from types import BuiltinMethodType, FrameType, MethodType
from typing import Any

from ..tracebacks import hide_frame
from . import active, coverage, sites

ERRORS = Exception
unreached = sites.UNREACHED
reach = coverage.reach
turn = None  # The target of the `for` that a `while` loop becomes.


class _Pushed(threading.local):
    """A formula's probes push its operands here, and `value` takes them off. Each has what it
    carries (see carriers.py), and the `id` of its frame, since an exception in a function that the
    formula calls may leave others behind."""

    def __init__(self) -> None:
        self.stack: list[tuple[int, Any, Any]] = []


_pushed = _Pushed()
# By the number of a statement that resizes a list: its length before, and the slice if it has one.
_lengths: dict[int, int] = {}
_parts: dict[int, slice] = {}


class _Keys:
    """The key that each `table[step // n] = ...` used last."""

    def __getattr__(self, name: str) -> int:
        if not name.startswith("at_"):
            raise AttributeError(name)
        return -1


last_keys = _Keys()


def mark() -> int:
    sys._getframe(1)  # From now on the frame has an `id` that no other gets.
    return len(_pushed.stack)


def _push(entry: Any, load: Any = None) -> None:
    _pushed.stack.append((id(sys._getframe(2)), entry, load))


def _take(start: int, frame: FrameType) -> tuple[tuple[Any, ...], list[Any]]:
    """The operands that the frame has pushed since `start`, and their loads."""
    taken = [entry for entry in _pushed.stack[start:] if entry[0] == id(frame)]
    del _pushed.stack[start:]
    return tuple(entry[1] for entry in taken), [entry[2] for entry in taken if entry[2] is not None]


def _load(value: Any, operand: Any = None) -> Any:
    return _module("carriers").load_of(value, operand) if active.is_tracing() else None


def reached(number: int, value: Any) -> Any:
    if number in unreached:
        reach(number)
    return value


def caught() -> None:
    """Drops what an exception has left behind, which could keep a tensor alive."""
    callers, frame = set(), sys._getframe(1).f_back
    while frame is not None:
        callers.add(id(frame))
        frame = frame.f_back
    while _pushed.stack and _pushed.stack[-1][0] not in callers and active.is_followed():
        _pushed.stack.pop()


def wants(number: int) -> bool:
    """Whether this item of a comprehension needs the probes in one of its expressions."""
    if not active.is_tracing() or not active.is_followed():
        return False
    verdicts = active.loops[-1].tree.relevance.verdicts
    return any(verdicts.get(site, True) for site in sites.SITES[number].formulas)


def operand(value: Any) -> Any:
    entry = None if value is None else _module("operands").as_operand(value)
    _push(entry, _load(value, entry))
    return value


def container(value: Any) -> Any:
    _push(entry := _module("operands").as_container(value), _load(value, entry))
    return value


def argument(value: Any) -> Any:
    _push(entry := _module("operands").as_argument(value), _load(value, entry))
    return value


def function(value: Any) -> Any:
    receiver = value.__self__ if type(value) in (BuiltinMethodType, MethodType) else None
    _push(_module("operands").as_function(value), _load(receiver))
    return value


def calling(last_part: Any) -> Any:
    """Pushes the count of events, to tell the probes in a call from those in its parts."""
    _push(events())
    return last_part


def is_dict(value: Any) -> bool:
    return isinstance(value, dict)


def owner(value: Any) -> Any:
    load = _load(value)
    _push(value, load if load and load.origins else None)
    return value


def source(value: Any) -> Any:
    _push(value)
    return value


def events() -> int:
    return int(_module("cursor").Cursor.events)


def outcome(events_before: int, value: Any) -> Any:
    entry = _module("operands").as_operand(value)
    _push(_module("operands").Outcome(entry, events() > events_before, None), _load(value, entry))
    return value


def value(number: int, start: int, *given: Any) -> Any:
    pushed, loads = _take(start, frame := sys._getframe(1))
    if active.is_tracing() and active.is_followed():
        active.loops[-1].cursor.formula(sites.SITES[number], pushed, loads, given[-1], frame)
    return given[-1]


def computed(number: int, start: int, events_before: int, value: Any) -> Any:
    _computed(number, start, events_before, value)
    return value


def computed_operand(number: int, start: int, events_before: int, value: Any) -> Any:
    is_traced, node = _computed(number, start, events_before, value)
    entry = _module("operands").as_operand(value)
    _push(_module("operands").Outcome(entry, is_traced, node), _load(value, entry))
    return value


def _computed(number: int, start: int, events_before: int, value: Any) -> Any:
    pushed, loads = _take(start, frame := sys._getframe(2))
    if not active.is_tracing() or not active.is_followed():
        return True, None
    cursor = active.loops[-1].cursor
    return cursor.computation(sites.SITES[number], pushed, loads, events_before, value, frame)


def draw(number: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        if not active.is_tracing() or not active.is_followed():
            return function(*args, **kwargs)
        return active.loops[-1].cursor.draw(sites.SITES[number], function, args, kwargs)
    except BaseException as error:
        hide_frame(error)
        raise


def resizing(number: int, held: Any) -> bool:
    is_list = type(held) in _module("cursor").RESIZABLE
    _lengths[number] = len(held) if is_list else 0
    return is_list


def slicing(number: int, *bounds: Any) -> None:
    with contextlib.suppress(TypeError):  # The statement itself is about to raise it.
        _parts[number] = slice(*(b if b is None else operator.index(b) for b in bounds))


def resized(number: int, its_owner: Any, held: Any) -> None:
    if type(held) in _module("cursor").RESIZABLE and active.is_followed():
        change = held, _lengths.get(number, 0), _parts.get(number)
        active.loops[-1].cursor.resize(sites.SITES[number], its_owner, sys._getframe(1), *change)


def items(number: int, start: int, iterable: Iterable[Any]) -> Iterable[Any]:
    """Wraps a `for` loop's iterable. `source` has pushed those inside `zip` and its like."""
    sources, _ = _take(start, sys._getframe(1))
    if not active.attached or not active.is_followed():
        return iterable
    return _follower()(sites.SITES[number], iterable, sources)


@functools.cache
def _follower() -> Callable[..., Iterable[Any]]:
    with active.unfollowed():  # A signal handler's loop must not find it half imported.
        from . import loop

    return loop.follow


def turns(number: int) -> Iterable[Any]:
    return items(number, mark(), itertools.repeat(None))


def raised(number: int) -> None:
    if active.attached and (error := sys.exc_info()[1]) is not None:
        coverage.abandon(sites.SITES[number].lines, error)


def reads_memory(is_acted_on: bool) -> None:
    if active.attached:
        from .. import native

        native.assume(b"sizes_by_memory" if is_acted_on else b"reads_free_memory")


def _module(name: str) -> Any:
    """One that imports torch, and that the running loop has imported."""
    return sys.modules[f"{__package__}.{name}"]
