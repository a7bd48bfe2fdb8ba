"""Probes what a comprehension or a lambda does for each of its items.

Most of that depends on the data, and would give every iteration a path of its own. So its probes
count only once loops/relevance.py finds a counter in them, and the other items go without.
"""

import ast
from collections.abc import Callable
from typing import Any

from ..loops.sites import Formula, PerItem
from . import shapes

Probe = Callable[[ast.expr], ast.expr]


class Items:
    def __init__(self, register: Callable[[Any], int], plain: Probe, test: Probe) -> None:
        self.open: list[PerItem] = []  # The expressions that are being probed, outermost first.
        self._register, self._plain, self._test = register, plain, test

    def add(self, site: Formula) -> None:
        site.is_per_item = bool(self.open)
        for part in self.open:
            part.formulas.append(site)

    def probed(self, node: Any) -> Any:
        if isinstance(node, ast.comprehension):
            tests = [self._gated(test, self._test) for test in node.ifs]
            source = self.probed(node.iter)
            is_same = source is node.iter and tests == node.ifs
            return node if is_same else shapes.changed(node, iter=source, ifs=tests)
        if isinstance(node, shapes.COMPREHENSIONS):
            return shapes.mapped(node, self.probed)
        return self._gated(node, self._plain)

    def _gated(self, node: ast.expr, probe: Probe) -> ast.expr:
        self.open.append(part := PerItem())
        probed = probe(node)
        self.open.pop()
        if not part.formulas:
            return node
        is_wanted = shapes.call("wants", self._register(part))
        return ast.copy_location(ast.IfExp(is_wanted, probed, node), node)
