"""Compiles a predicted job's Python with probes in it, so that its loops can be followed.

The files and their bytecode caches stay as they are, and so do line numbers.
docs/internals/loops.md says what the probes are for.
"""

from __future__ import annotations

import importlib.machinery
import os
import sys

from .. import imports
from ..tracebacks import hide_frame
from . import libraries

TYPE_CHECKING = False  # Importing `typing` would slow the start of every process.
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_STANDARD = os.path.dirname(os.__file__) + os.sep


def start() -> None:
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def get_probed_code(self: Any, name: str) -> CodeType | None:
        is_standard = self.path.startswith(_STANDARD) and "-packages" not in self.path
        probed = _compile(self.path, name) if type(self) is loader and not is_standard else None
        return probed or get_code(self, name)

    loader.get_code = get_probed_code
    imports.around("runpy", after=_watch_run_path)
    if sys.argv and os.path.isfile(sys.argv[0]):
        sys.addaudithook(_run_script)


def _watch_run_path() -> None:
    """Adds probes in `runpy.run_path`, by which a spawned process loads the job's script again."""
    runpy: Any = sys.modules["runpy"]
    read = getattr(runpy, "_get_code_from_file", None)

    def read_probed(*args: str) -> Any:
        found = read(*args)  # type: ignore[misc]
        probed = _compile(os.fsdecode(args[-1]), "__main__")
        if probed is None:
            return found
        return (probed, *found[1:]) if isinstance(found, tuple) else probed  # Up to 3.12.

    if read is not None:
        runpy._get_code_from_file = read_probed
        return
    from .. import native  # Only now, since ctypes would slow the start of every process.

    if native.AVAILABLE:
        native.assume(b"not_followed_library")


def _run_script(event: str, arguments: tuple[Any, ...]) -> None:
    """Python compiles the main script itself, and this audit event is the only way in before it."""
    if event != "cpython.run_file" or (code := _compile(arguments[0], "__main__")) is None:
        return
    main = vars(sys.modules["__main__"])
    main["__file__"], main["__cached__"] = arguments[0], None
    main["__loader__"] = importlib.machinery.SourceFileLoader("__main__", arguments[0])
    try:
        exec(code, main)
    except BaseException as error:
        hide_frame(error)
        raise
    raise SystemExit


_run_script.__cantrace__ = True  # type: ignore[attr-defined]  # The job may be under a profiler.


def _compile(path: str, module: str) -> CodeType | None:
    """None for code that is left alone, and for any that Python should itself complain of."""
    if libraries.is_left_alone(module):
        return None
    from .. import origins

    origin = origins.of(path)
    if origin is origins.Origin.FRAMEWORK:
        return None
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError:
        return None
    is_users = origin is origins.Origin.USER
    owns_loops = is_users or libraries.owns_loop(module, source)
    if not owns_loops and not libraries.has_schedule(module, source):
        return None
    from . import statements

    return statements.compile_with_probes(source, path, is_users, owns_loops)
