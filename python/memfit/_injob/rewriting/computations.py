"""Splits a computation, such as `sum(step >= m for m in milestones)` or `bisect(edges, step)`, into
its operands and a formula over them. Only the running job shows whether that formula is pure."""

import ast
from collections.abc import Callable
from typing import Any

from ..loops.sites import Kind, Operand
from . import shapes
from .shapes import COMPREHENSIONS, DISPLAYS, call, changed

Probe = Callable[[ast.expr], ast.expr]
# Returns an expression with a probe around it, and what kind of operand that is.
ProbeOperand = Callable[[ast.expr], tuple[ast.expr, Operand]]
_PARTS = (*DISPLAYS, ast.FormattedValue, ast.Slice, ast.keyword)
_EFFECTS = (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)


class Computation:
    def __init__(
        self, node: ast.expr, plain: Probe, per_item: Probe, operand: ProbeOperand
    ) -> None:
        self.operands: list[Operand] = []
        self._plain, self._per_item, self._operand = plain, per_item, operand
        is_unknown = isinstance(node, ast.Call) and shapes.is_unknown(node)
        self.probed, self.shape = self._unknown_call(node) if is_unknown else self._split(node)

    def _placeholder(self, operand: Operand) -> ast.expr:
        self.operands.append(operand)
        return ast.Name(f"_{len(self.operands) - 1}", ast.Load())

    def _leaf(self, node: Any) -> tuple[Any, Any]:
        if isinstance(node, ast.keyword):
            probed, shape = self._leaf(node.value)
            return changed(node, value=probed), changed(node, value=shape)
        if shapes.is_literal(node):
            return node, node
        probed, operand = self._operand(node)
        return ast.copy_location(probed, node), self._placeholder(operand)

    def _function(self, node: ast.expr) -> tuple[ast.expr, ast.expr]:
        probed = ast.copy_location(call("function", self._plain(node)), node)
        return probed, self._placeholder(Operand(Kind.FUNCTION))

    def _unknown_call(self, node: Any) -> tuple[Any, Any]:
        """Each argument is an operand, so that a forecast can tell when it changes."""
        function, name = self._function(node.func)
        probed, shape = changed(node, func=function), changed(node, func=name)
        for field in ("args", "keywords"):
            pairs = [self._leaf(argument) for argument in getattr(node, field)]
            setattr(probed, field, [pair[0] for pair in pairs])
            setattr(shape, field, [pair[1] for pair in pairs])
        if probed.keywords:
            last = probed.keywords[-1]
            probed.keywords[-1] = changed(last, value=call("calling", last.value))
        elif probed.args:
            probed.args[-1] = call("calling", probed.args[-1])
        else:
            probed.func = call("calling", function)
        if shapes.takes_entry(node) and shapes.is_path(node.func):
            self._placeholder(Operand(Kind.OTHER, text=f"(len({ast.unparse(node.func.value)}),)"))
        return probed, shape

    def _split(self, node: Any) -> tuple[Any, Any]:
        if node is None or isinstance(node, ast.Constant):
            return node, node
        if isinstance(node, (*COMPREHENSIONS, ast.Lambda)) and is_closed(node):
            return self._per_item(node), self._read_later(node, shapes.bound_names(node))
        if isinstance(node, ast.Call):
            is_part = _is_known(node) and not (shapes.is_length(node) and _is_free(node.args[0]))
        else:
            # What the step picks out of the job's data is an operand, and the step is none.
            is_lookup = isinstance(node, ast.Subscript)
            is_part = isinstance(node, _PARTS) or (shapes.is_arithmetic(node) and not is_lookup)
            is_part |= isinstance(node, ast.Compare | ast.Subscript) and shapes.is_computation(node)
        if not is_part or any(isinstance(n, ast.Starred) for n in ast.iter_child_nodes(node)):
            return self._leaf(node)
        if isinstance(node, ast.Dict):
            return self._dict(node)
        probed, shape = changed(node), changed(node)
        for name, value in ast.iter_fields(node):
            if name == "func":
                pair = self._callee(node)
            elif isinstance(value, ast.expr):
                pair = self._split(value)
            elif isinstance(value, list) and name != "ops":
                pairs = [self._split(item) for item in value]
                pair = [each[0] for each in pairs], [each[1] for each in pairs]
            else:
                continue
            setattr(probed, name, pair[0])
            setattr(shape, name, pair[1])
        return probed, shape

    def _dict(self, node: ast.Dict) -> tuple[Any, Any]:
        """Python takes each key and then its value, so the operands come in that order too."""
        probed, shape = changed(node, keys=[], values=[]), changed(node, keys=[], values=[])
        for entry in zip(node.keys, node.values, strict=True):
            for field, part in zip(("keys", "values"), entry, strict=True):
                for made, new in zip((probed, shape), self._split(part), strict=True):
                    getattr(made, field).append(new)
        return probed, shape

    def _callee(self, node: Any) -> tuple[Any, Any]:
        if shapes.is_builtin(node):
            return node.func, node.func
        if shapes.is_numpys(node):
            return self._function(node.func)
        probed, shape = self._split(node.func.value)
        return changed(node.func, value=probed), changed(node.func, value=shape)

    def _read_later(self, node: Any, bound: set[str]) -> Any:
        """A comprehension or a lambda may read a variable any number of times, so no probe can
        push it. It is read from the job's frame afterwards."""
        is_length = shapes.is_length(node) and _is_free(node.args[0], bound)
        if is_length or _is_free(node, bound):
            path = node.args[0] if is_length else node
            where = shapes.variable(path) or Operand(Kind.OTHER)
            owner = f"{ast.unparse(path.value)}, " if where.has_owner else ""
            text = f"({owner}{ast.unparse(node)},)"
            return self._placeholder(Operand(where.kind, where.name, is_length, text=text))
        if not isinstance(node, ast.AST):
            return [self._read_later(n, bound) for n in node] if type(node) is list else node
        fields = dict(ast.iter_fields(node))
        if isinstance(node, ast.Call):
            function = fields.pop("func")
            if shapes.is_method(node):
                function = changed(function, value=self._read_later(function.value, bound))
            elif not shapes.is_builtin(node):
                text = f"({ast.unparse(function)},)"
                function = self._placeholder(Operand(Kind.FUNCTION, text=text))
            node = changed(node, func=function)
        return changed(node, **{k: self._read_later(v, bound) for k, v in fields.items()})


def _is_known(node: ast.Call) -> bool:
    return shapes.is_known(node) and not shapes.loads_file(node)


def _is_free(node: Any, bound: set[str] | None = None) -> bool:
    """Whether it is a name from outside the comprehension, or a fixed part of one."""
    if isinstance(node, ast.Attribute):
        return _is_free(node.value, bound)
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Constant) and _is_free(node.value, bound)
    return isinstance(node, ast.Name) and node.id not in (bound or ())


def is_closed(node: ast.AST) -> bool:
    """Whether all that a comprehension calls can be checked before it is called."""
    bound = shapes.bound_names(node)
    return not any(
        isinstance(part, _EFFECTS)
        or (isinstance(part, ast.Call) and not _is_known(part) and not _is_free(part.func, bound))
        for part in ast.walk(node)
    )
