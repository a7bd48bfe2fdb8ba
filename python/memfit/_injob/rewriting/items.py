"""Probes what a comprehension or a lambda does for each of its items.

Most of that depends on the data, and would give every iteration a path of its own. So its probes
count only where loops/relevance.py admits them, and are switched off for the other items.
"""

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..loops.sites import Arms, Formula, PerItem
from . import shapes

if TYPE_CHECKING:
    from .expressions import Expressions


class Items:
    def __init__(self, register: Callable[[Any], int], expressions: "Expressions") -> None:
        self.open: list[PerItem] = []  # The expressions that are being probed, outermost first.
        self._register, self._expressions = register, expressions

    def add(self, site: Formula) -> None:
        site.per_item = self.open[-1] if self.open else None
        for part in self.open:
            part.formulas.append(site)

    def probed(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, shapes.COMPREHENSIONS):
            return self._gated(node, None)
        arms, is_filtered = Arms(), any(clause.ifs for clause in node.generators)

        def visit(part: Any) -> Any:
            if not isinstance(part, ast.comprehension):
                probed = self.probed(part)
                return self._expressions.controlled(part, probed, arms) if is_filtered else probed
            source, tests = self.probed(part.iter), [self._gated(each, arms) for each in part.ifs]
            is_same = source is part.iter and tests == part.ifs
            return part if is_same else shapes.changed(part, iter=source, ifs=tests)

        return shapes.mapped(node, visit)

    def _gated(self, node: ast.expr, arms: Arms | None) -> ast.expr:
        self.open.append(part := PerItem(arms or Arms()))
        probed = self._expressions.test(node, arms) if arms else self._expressions.plain(node)
        self.open.pop()
        if not part.formulas:
            return node
        is_wanted = shapes.call("wants", self._register(part))
        return ast.copy_location(ast.IfExp(is_wanted, probed, node), node)
