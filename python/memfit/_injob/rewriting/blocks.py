"""What the text of a statement or a block says."""

import ast
import re
from typing import Any

from . import device_use
from .shapes import variable

COMPILERS = re.compile(r"jit|vectorize|numba|script|kernel|stencil|cfunc")
_WRAPPERS = re.compile(r"enumerate|zip|tqdm|track|reversed|iter|progress\w*|log_every")


def flags(body: list[ast.stmt]) -> set[Any]:
    """The names in statements such as `self.bad_epochs += 1` and `stop = True`."""
    targets = [
        target
        for statement in body
        for part in device_use.walk(statement)
        if isinstance(part, ast.Assign | ast.AugAssign) and isinstance(part.value, ast.Constant)
        for target in (part.targets if isinstance(part, ast.Assign) else [part.target])
    ]
    return {found.name for found in map(variable, targets) if found}


def tested_in(node: ast.ClassDef, *names: str) -> set[str]:
    """The attributes that these methods of a class compare or index with."""
    methods = (n for n in node.body if getattr(n, "name", "") in names)
    uses = [
        part.slice if isinstance(part, ast.Subscript) else part
        for method in methods
        for part in ast.walk(method)
        if isinstance(part, ast.Compare | ast.Subscript)
    ]
    return {part.attr for use in uses for part in ast.walk(use) if isinstance(part, ast.Attribute)}


def elements(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else []


def lines(body: list[ast.stmt]) -> range:
    return range(body[0].lineno, (body[-1].end_lineno or body[-1].lineno) + 1)


def is_wrapper(node: ast.Call) -> bool:
    return _WRAPPERS.fullmatch(device_use.dotted(node.func).rpartition(".")[2]) is not None


def is_enumerated(node: ast.expr) -> bool:
    if not isinstance(node, ast.Call) or not node.args or not is_wrapper(node):
        return False
    name = device_use.dotted(node.func)
    return name == "enumerate" or (name != "zip" and is_enumerated(node.args[0]))


def compiled_functions(tree: ast.Module) -> set[str]:
    """The names in calls such as `numba.njit(function)`."""
    calls = (n for n in ast.walk(tree) if isinstance(n, ast.Call))
    return {
        device_use.dotted(argument)
        for node in calls
        if COMPILERS.search(device_use.dotted(getattr(node.func, "func", node.func)))
        for argument in node.args
    }
