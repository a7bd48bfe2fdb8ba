"""The start and the end of one process of the job."""

import contextlib
import functools
import os
import shutil
import site
import sys
import sysconfig
import traceback
from typing import NoReturn

from . import native
from .native import Origin

_exit_now = os._exit
_stopping = False


class JobStopped(SystemExit):
    """memfit has seen enough. As a `SystemExit`, it runs the job's clean-up and prints nothing."""


@functools.cache
def code_origins() -> dict[str, Origin]:
    """Path prefixes of the code that is not the user's."""
    installed = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    installed += [*site.getsitepackages(), site.getusersitepackages()]
    installed += [os.environ.get("HF_MODULES_CACHE", "~/.cache/huggingface/modules")]
    origins = {os.path.expanduser(folder) + os.sep: Origin.LIBRARY for folder in installed}
    framework = [os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__))]
    framework += [os.environ.get("TORCHINDUCTOR_CACHE_DIR", os.path.dirname(__file__))]
    origins |= {folder + os.sep: Origin.FRAMEWORK for folder in framework}
    # Generated code has names such as <eval_with_key>.1, and so has `python -c`.
    return origins | {"<": Origin.FRAMEWORK, "<stdin>": Origin.USER, "<string>": Origin.LIBRARY}


def describe() -> None:
    native.describe(b"python", os.fsencode(sys.executable))
    for prefix, origin in code_origins().items():
        native.set_code_origin(os.fsencode(prefix), origin)
    os._exit = _exit_recorded  # How multiprocessing ends a forked child.
    # PyTorch builds some eager operators with Triton, which needs both of these.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not compiler or not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
        native.assume(b"no_compiler")


def finish(error: BaseException | None) -> None:
    if error is not None:
        if "torch" not in sys.modules:
            describe()
        frames = [
            (frame.f_code.co_filename, frame.f_code.co_name, line or 0)
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        if isinstance(error, SyntaxError) and error.filename:
            frames.append((error.filename, "<module>", error.lineno or 0))
        native.failed(type(error).__name__, str(error), frames[::-1])
    native.finish()


def stop() -> NoReturn:
    """Ends the job: politely the first time, and at once if it carries on regardless."""
    global _stopping
    if _stopping:
        leave(0)
    _stopping = True
    raise JobStopped(0)


def give_up(kind: str, detail: str) -> NoReturn:
    native.give_up(native.encode(kind), native.encode(detail))
    leave(1)


def leave(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    _exit_recorded(status)


def _exit_recorded(status: int) -> NoReturn:
    native.exiting(status & 0xFF)
    _exit_now(status)
