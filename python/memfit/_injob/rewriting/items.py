"""Probes what a comprehension or a lambda does for each of its items.

Most of that depends on the data, and would give every iteration a path of its own. So only plain
comparisons and lookups get probes, and those count once loops/relevance.py finds a counter in them.
"""

import ast
from collections.abc import Callable
from typing import Any

from . import shapes

_UNPROBED = (ast.Lambda, ast.NamedExpr, ast.Await, *shapes.COMPREHENSIONS)


def probed(node: ast.expr, formula: Callable[[ast.expr], ast.expr]) -> Any:
    bound = shapes.bound_names(node)

    def visit(part: Any) -> Any:
        if isinstance(part, ast.Lambda):
            return part
        return formula(part) if _may_follow_step(part, bound) else shapes.mapped(part, visit)

    return visit(node)


def _may_follow_step(node: Any, bound: set[str]) -> bool:
    if not shapes.is_nonlinear(node) or not shapes.names(node) - bound:
        return False
    return not any(
        isinstance(part, _UNPROBED)
        or shapes.is_computation(part)
        or (
            isinstance(part, ast.Call)
            and not (shapes.is_arithmetic(part) or shapes.is_length(part))
        )
        for part in ast.walk(node)
    )
