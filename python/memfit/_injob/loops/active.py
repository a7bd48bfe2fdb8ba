"""Which loops are running, and whether the probes are listening."""

import builtins
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import sites

if TYPE_CHECKING:
    from .loop import Loop

TRACING = "__memfit_tracing__"  # A builtin, which the job's probed code tests.

loops: "list[Loop]" = []  # The outermost first.
attached = False
fetching = False  # The job's own code is running on behalf of an iterator.
_thread = threading.get_ident()
_is_compiling: Callable[[], bool] = bool
_compiler_callback: Callable[[], Any] = bool
_is_in_backward: Callable[[], bool] = bool
vars(builtins)[TRACING] = False


def attach() -> None:
    from .. import internals

    global attached, _is_compiling, _compiler_callback, _is_in_backward
    _is_compiling = sys.modules["torch"].compiler.is_dynamo_compiling
    _compiler_callback = internals.compiler_callback()
    _is_in_backward = internals.is_in_backward
    internals.never_compiled(probes_are_on, callees=True)
    attached = True


def probes_are_on(file: int) -> bool:
    """Whether a function of that file should run its probed body."""
    if _is_compiling():
        return False
    if threading.get_ident() != _thread and file in sites.FRAMEWORKS:
        return False  # A framework's hooks only do its bookkeeping, with counters of autograd's.
    return is_followed() and file in sites.SITES and not _compiler_callback()


def is_followed() -> bool:
    """Autograd runs the job's hooks on threads of its own, while the loop's thread waits."""
    return not fetching and (threading.get_ident() == _thread or _is_in_backward())


def depth_since(clock: int) -> int:
    """The depth of the innermost loop that has been running since then. The outermost has 0."""
    return sum(loop.began_at <= clock for loop in loops) - 1


def is_tracing() -> bool:
    return bool(vars(builtins)[TRACING])


def trace(on: bool) -> None:
    vars(builtins)[TRACING] = on


@contextlib.contextmanager
def unfollowed() -> Iterator[None]:
    """Turns the probes off around an iterator or a forecast, which always really runs."""
    global fetching
    before = fetching, is_tracing()
    fetching = True
    trace(False)
    try:
        yield
    finally:
        fetching = before[0]
        trace(before[1])


def _forget_after_fork() -> None:
    global fetching, _thread
    fetching = fetching or bool(loops)  # A process forked in a loop is taken for a data worker.
    _thread = threading.get_ident()
    loops.clear()
    trace(False)


os.register_at_fork(after_in_child=_forget_after_fork)
