"""Records which of the user's lines could use the device and have not run."""

import enum
import sys
from collections.abc import Iterable, Iterator
from ctypes import c_char_p, c_int, c_uint32
from types import FrameType

from .. import native
from . import sites
from .sites import Line, LoopSite

_unreached = native.declare("unreached", None, c_uint32, c_int)
_reached = native.declare("reached", None, c_uint32)
_raised = native.declare("raised", None, c_char_p, c_char_p, c_uint32)


class Reason(enum.IntEnum):
    """Mirrors `Unreached` in src/recording/records.hpp."""

    AHEAD = 0
    UNDECIDED = 1
    ABANDONED = 2


lines_reached = 0
_recorded: dict[Line, Reason] = {}
_last_error = 0


def reach(number: int) -> None:
    global lines_reached
    lines_reached += 1
    sites.UNREACHED.discard(number)
    line = sites.SITES[number]
    if _recorded.pop(line, None) is None:
        return
    # The arms of several expressions may share a line of the file.
    if not any((other.file, other.line) == (line.file, line.line) for other in _recorded):
        _reached(_stack(line))


def missing(lines: Iterable[Line]) -> list[Line]:
    return [line for line in lines if sites.NUMBERS[line] in sites.UNREACHED]


def record(lines: Iterable[Line], reason: Reason) -> None:
    for line in missing(lines):
        if _recorded.get(line, -1) < reason:
            _recorded[line] = reason
            _unreached(_stack(line), reason)


def abandon(lines: list[Line], error: BaseException) -> None:
    """An exception is leaving these lines. Those after the one that raised may never run."""
    from .. import process

    global _last_error
    expected = (ImportError, StopIteration, sys.modules["torch"].OutOfMemoryError)
    if isinstance(error, expected) or error.__traceback__ is None:
        return
    failed_at = error.__traceback__.tb_lineno
    record((line for line in lines if line.line > failed_at), Reason.ABANDONED)
    if hash((id(error), type(error))) != _last_error:
        _last_error = hash((id(error), type(error)))
        _raised(*process.describe_error(error))


def ahead(loop: LoopSite) -> Iterator[Line]:
    """What has not run of the loop, and of what follows it in the functions that lead to it."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code, now = frame.f_code, frame.f_lineno
        is_loops = (code.co_filename, code.co_name) == (loop.file, loop.function)
        first = min(now, loop.first_line) if is_loops else now + 1
        for extent, scope in sites.SCOPES.get((code.co_filename, code.co_name), ()):
            passed_over = [other for taken, other in scope.alternatives if now in taken]
            for line in missing(scope.lines if now in extent else ()):
                if line.line >= first and not any(line.line in arm for arm in passed_over):
                    yield line
        frame = frame.f_back


def _stack(line: Line) -> int:
    return native.intern_stack([(line.file, line.function, line.line)])
