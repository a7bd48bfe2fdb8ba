"""Finds the statements that change the length of what may be a list."""

import ast
from typing import NamedTuple

from ..loops.sites import Change
from .blocks import elements
from .shapes import is_path, loaded, variable

_METHODS = ("append", "appendleft", "extend", "pop", "popleft")
_PLAIN = (ast.Name, ast.Attribute, ast.Constant, ast.UnaryOp, ast.BinOp, ast.Slice)


class Resizing(NamedTuple):
    held: ast.expr
    change: Change
    part: ast.Slice | None = None  # What it keeps or removes.


def resizings(node: ast.stmt) -> list[Resizing]:
    match node:
        case ast.Delete(targets=[ast.Subscript(value=held, slice=part)]) if is_path(held):
            is_slice = isinstance(part, ast.Slice)
            return _sliced(held, Change.REMOVES, part) if is_slice else [Resizing(held, Change.BY)]
        case ast.Assign(targets=[target], value=ast.Subscript(value=held, slice=part)):
            whole = ast.unparse(held)
            is_own = is_path(held) and ast.unparse(target) in (whole, f"{whole}[:]")
            return _sliced(held, Change.KEEPS, part) if is_own else []
        case ast.Assign(targets=[ast.Subscript(value=held, slice=part)], value=ast.List(elts=[])):
            if is_path(held) and isinstance(part, ast.Slice):
                return _sliced(held, Change.REMOVES, part)
    match getattr(node, "value", None):
        case ast.Call(func=ast.Attribute(value=held, attr=how)) if is_path(held):
            if how in _METHODS or how == "clear":
                return [Resizing(held, Change.CLEARS if how == "clear" else Change.BY)]
    match node:
        case ast.Assign(targets=[target, *_], value=value):
            return _new_lists(target, value)
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            return _new_lists(target, value)
    return []


def _sliced(held: ast.expr, change: Change, part: ast.expr) -> list[Resizing]:
    """The probe evaluates the bounds too, so they must call nothing."""
    bounds = (each for each in ast.walk(part) if isinstance(each, ast.expr))
    if isinstance(part, ast.Slice) and all(isinstance(each, _PLAIN) for each in bounds):
        return [Resizing(held, change, part)]
    return []


def _new_lists(target: ast.expr, value: ast.expr) -> list[Resizing]:
    """The variables that an assignment such as `a, b = [], [x]` gives a list of known length."""
    targets, values = elements(target), elements(value)
    if any(isinstance(part, ast.Starred) for part in (*targets, *values)):
        return []
    match value:
        case ast.List() | ast.Call(func=ast.Name("list"), args=[]) if variable(target):
            return [Resizing(loaded(target), Change.MAKES)]
    return [each for pair in zip(targets, values, strict=False) for each in _new_lists(*pair)]
