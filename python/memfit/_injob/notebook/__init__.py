"""Runs a notebook's code cells in order, as Jupyter's "Run All" would, with no kernel."""

import linecache
import os
import sys
import types

from .. import native
from . import cells, syntax
from .shell import Shell


def main(words: list[str]) -> None:
    """The notebook's path, and its arguments."""
    path = os.path.abspath(words[0])
    sources = cells.read(path)
    os.chdir(os.path.dirname(path))
    os.environ.setdefault("MPLBACKEND", "Agg")  # A window would wait to be closed.
    sys.argv[:] = words
    sys.path[0] = ""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    shell = Shell(vars(module), installs=bool(native.MEASURING))
    for number, source in enumerate(sources, 1):
        name = f"{path}[cell {number}]"
        linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
        shell.cell = number
        try:
            exec(_compile(syntax.to_python(source, name), name), vars(module))
        except Exception as error:
            sys.last_value = error = error.with_traceback(_from_cell(error.__traceback__, name))
            sys.excepthook(type(error), error, error.__traceback__)
            sys.exit(1)


def _compile(source: str, name: str) -> types.CodeType:
    if not native.MEASURING:
        from ..rewriting import statements

        if probed := statements.compile_with_probes(source.encode(), name, is_users=True):
            return probed
    return compile(source, name, "exec", dont_inherit=True)


def _from_cell(trace: types.TracebackType | None, name: str) -> types.TracebackType | None:
    while trace is not None and trace.tb_frame.f_code.co_filename != name:
        trace = trace.tb_next
    return trace
