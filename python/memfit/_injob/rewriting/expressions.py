"""Puts probes into expressions. Each probe returns what it is given, so the job's own code still
does all the computing, in its own order."""

import ast
from collections.abc import Callable
from typing import Any

from ..loops.sites import NUMBERS, Arms, Computes, Draw, Formula, Kind, Line, Operand
from . import device_use, shapes
from .computations import Computation, is_closed
from .items import Items
from .shapes import call, changed, is_path, loaded, probe, variable

_LINEAR = (ast.Add, ast.Sub, ast.Mult)
_LEFT_ALONE = (ast.Lambda, ast.Constant, ast.Name)


class Expressions:
    """Probes one file's expressions. It copies nodes, since the originals are compiled too."""

    def __init__(
        self,
        register: Callable[[Any], int],
        line: Callable[[ast.expr], Line],
        is_users: bool,
        is_frameworks: bool,
    ) -> None:
        self._is_frameworks = is_frameworks
        self._register = register
        self._line = line
        # Parts of slices that get formulas of their own, as a forecast may not have what is cut.
        self._lengths: set[ast.AST] = set()
        self._is_users = is_users
        self._items = Items(register, self)

    def plain(self, node: ast.expr) -> ast.expr:
        """Returns `node` itself if there is nothing to probe in it."""
        probed: ast.expr = self._visit(node)
        return probed

    def unused(self, node: ast.expr) -> ast.expr:
        """Probes an expression whose value is thrown away. A call may still take the step."""
        if self._is_users and isinstance(node, ast.BoolOp):  # `is_due and evaluate()`
            arms = Arms()
            return self._logic(node, lambda last: self._arm(last, arms), arms)
        if not self._is_computation(node):
            return self.plain(node)
        if isinstance(node, ast.Call) and shapes.is_unknown(node) and shapes.has_variables(node):
            return self._computation(node, "computed", may_be_size=False)
        probed: ast.expr = self._parts(node)
        return probed

    def _is_computation(self, node: ast.AST) -> bool:
        return self._is_users and shapes.is_computation(node)

    def _visit(self, node: Any) -> Any:
        if isinstance(node, _LEFT_ALONE):
            return node
        if self._is_computation(node):
            return self._computation(node, "computed", may_be_size=True)
        if shapes.is_chain(node) or (self._is_users and shapes.is_negation(node)):
            return self.test(node, Arms())
        if self._is_users and isinstance(node, ast.BoolOp):
            return self._logic(node, self.plain)
        if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            if shapes.is_arithmetic(node):
                return self._formula(node)
            if self._is_users and isinstance(node, ast.Subscript):
                return self._subscript(node)
        if isinstance(node, ast.NamedExpr):
            return changed(node, value=self.result(node.value, node.target))
        return self._choice(node) if isinstance(node, ast.IfExp) else self._parts(node)

    def _logic(
        self, node: ast.BoolOp, last: Callable[[ast.expr], ast.expr], arms: Arms | None = None
    ) -> ast.expr:
        """Probes `a and b` outside a condition. Python tests all its values but the last."""
        tests = [self.test(value, arms or Arms()) for value in node.values[:-1]]
        return changed(node, values=[*tests, last(node.values[-1])])

    def _subscript(self, node: ast.Subscript) -> ast.expr:
        """Probes `x[:, mask]` and its like, whose result a forecast does not work out."""
        parts = [
            self._formula(index, selects=True) if shapes.may_be_mask(index) else self.plain(index)
            for index in shapes.indices(node)
        ]
        value = self.plain(node.value)
        if value is node.value and parts == shapes.indices(node):
            return node
        index = changed(node.slice, elts=parts) if isinstance(node.slice, ast.Tuple) else parts[0]
        return changed(node, value=value, slice=index)

    def _choice(self, node: ast.IfExp) -> ast.expr:
        arms, both = Arms(), (node.body, node.orelse)
        numbers = [arm.value for arm in both if isinstance(arm, ast.Constant)]
        is_size = any(type(number) is int and number > 1 for number in numbers)
        probed = [self._arm(arm, arms, is_size) for arm in both]
        return ast.copy_location(ast.IfExp(self.test(node.test, arms), *probed), node)

    def _arm(self, node: ast.expr, arms: Arms, is_size: bool = False) -> ast.expr:
        return self.controlled(node, self.plain(node), arms, is_size)

    def controlled(
        self, node: ast.expr, probed: ast.expr, arms: Arms, is_size: bool = False
    ) -> ast.expr:
        """Marks what a test in an expression controls. It may count as a line of its own."""
        if not self._is_users or not (is_size or device_use.could_use_device(node)):
            return probed
        arms.lines.append(line := self._line(node))
        return ast.copy_location(call("reached", NUMBERS[line], probed), node)

    def per_item(self, node: ast.expr) -> ast.expr:
        """Probes a comprehension, or the body of a lambda that is handed to other code."""
        return self._items.probed(node) if self._is_users else node

    def _parts(self, node: Any) -> Any:
        is_lazy = isinstance(node, ast.GeneratorExp)
        if is_lazy or (isinstance(node, shapes.COMPREHENSIONS) and not shapes.has_draw(node)):
            return self.per_item(node)
        probed = shapes.mapped(node, self._visit)
        if isinstance(node, ast.Call) and shapes.is_draw(node) and not self._items.open:
            number = ast.Constant(self._register(Draw(self._is_users)))
            return changed(probed, func=probe("draw"), args=[number, probed.func, *probed.args])
        return probed

    def test(self, node: ast.expr, arms: Arms) -> ast.expr:
        """Probes a condition, which decides whether `arms` run."""
        match node:
            case ast.BoolOp(values=values):
                return changed(node, values=[self.test(value, arms) for value in values])
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return changed(node, operand=self.test(operand, arms))
            case ast.Constant():
                return node
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                if not (
                    (self._is_users and shapes.is_arithmetic(node)) or self._is_computation(node)
                ):
                    return self.plain(node)
            case ast.Call() if not self._is_users and not shapes.is_arithmetic(node):
                return self.plain(node)
        return self._formula(node, is_tested=True, arms=arms)

    def result(self, node: ast.expr, target: ast.expr | None = None) -> ast.expr:
        """Probes a value that is returned, or assigned to `target`."""
        where = variable(target) if target else None
        is_flag = isinstance(node, ast.BoolOp) or shapes.is_negation(node)
        is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
        may_be_number = shapes.is_arithmetic(node) or is_flag or is_path(node) or is_number
        if self._is_users and isinstance(node, ast.Call | ast.IfExp | ast.Subscript):
            may_be_number = True
        if not may_be_number or (where is None and (is_number or not self._is_users)):
            return self.plain(node)
        return self._formula(node, *self._owner(target, where), target=where)

    def update(self, statement: ast.AugAssign) -> ast.expr:
        where = variable(statement.target)
        if where is None or isinstance(statement.op, ast.MatMult):
            return self.plain(statement.value)
        operands: list[Operand] = []
        old, old_shape = self._split(loaded(statement.target), operands)
        value, shape = self._split(statement.value, operands)
        whole = ast.BinOp(old_shape, statement.op, shape)
        site = self._site(whole, operands, target=where, is_update=True)
        owner = self._owner(statement.target, where)
        return call("value", site, call("mark"), *owner, old, value)

    def _owner(self, target: Any, where: Operand | None) -> list[ast.expr]:
        return [call("owner", target.value)] if where and where.has_owner else []

    def _formula(self, node: ast.expr, *first: ast.expr, **facts: Any) -> ast.expr:
        operands: list[Operand] = []
        # A chain may stop before its last operands, so no others may follow them.
        split = self._split_parts if shapes.is_chain(node) else self._split
        self._lengths.discard(node)
        probed, shape = split(node, operands)
        if not operands and not facts.get("target"):
            return node
        site = self._site(shape, operands, **facts)
        return ast.copy_location(call("value", site, call("mark"), *first, probed), node)

    def _computation(self, node: ast.expr, name: str, *, may_be_size: bool) -> ast.expr:
        if isinstance(node, shapes.COMPREHENSIONS) and not is_closed(node):
            return self.per_item(node)
        found = Computation(node, self.plain, self.per_item, self._argument)
        is_call = isinstance(node, ast.Call) and not shapes.is_arithmetic(node)
        site = Formula(
            ast.unparse(found.shape),
            tuple(found.operands),
            is_users=True,
            is_linear=False,
            is_lookup=True,
            selects=shapes.selects(node),
            compares=_compares(found.shape),
            computes=Computes(
                may_be_size=may_be_size,
                has_state=is_call and not device_use.is_steady(node),  # type: ignore[arg-type]
                loads_file=shapes.loads_file(node),
                takes_entry=shapes.takes_entry(node),
                receives=shapes.receives(node),
            ),
        )
        self._items.add(site)
        probed = call(name, self._register(site), call("mark"), call("events"), found.probed)
        return ast.copy_location(probed, node)

    def _argument(self, node: ast.expr) -> tuple[ast.expr, Operand]:
        """Probes an operand that may be a number or a table."""
        if shapes.is_arithmetic(node) or shapes.is_compound(node):
            return call("argument", self.plain(node)), Operand(Kind.OTHER)
        return self._operand(node, "argument")

    def _site(self, shape: ast.expr, operands: list[Operand], **facts: Any) -> int:
        is_linear = not any(
            isinstance(part, ast.Call | ast.Subscript | ast.Compare)
            or (isinstance(part, ast.operator) and not isinstance(part, _LINEAR))
            for part in ast.walk(shape)
        )
        source = ast.unparse(shape)
        facts["is_lookup"] = any(o.is_container for o in operands) or "divmod(" in source
        facts.setdefault("selects", facts["is_lookup"])
        facts["compares"] = _compares(shape)
        facts["is_frameworks"] = self._is_frameworks
        formula = Formula(source, tuple(operands), self._is_users, is_linear=is_linear, **facts)
        self._items.add(formula)
        return self._register(formula)

    def _split(
        self, node: Any, operands: list[Operand], is_container: bool = False
    ) -> tuple[Any, Any]:
        """The expression with a probe around each operand, and the same with placeholders."""
        if node is None or shapes.is_literal(node):
            return node, node
        if isinstance(node, ast.Slice) and self._is_users:
            self._lengths.update(shapes.lengths(node))
        is_part = shapes.is_arithmetic(node) or isinstance(node, ast.Slice)
        if is_container or not is_part or node in self._lengths or self._is_computation(node):
            probed, operand = self._operand(node, "container" if is_container else "operand")
            operands.append(operand)
            return ast.copy_location(probed, node), ast.Name(f"_{len(operands) - 1}", ast.Load())
        return self._split_parts(node, operands)

    def _split_parts(self, node: Any, operands: list[Operand]) -> tuple[Any, Any]:
        searches = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn)
        probed_fields: dict[str, Any] = {}
        shape_fields: dict[str, Any] = {}
        for name, value in ast.iter_fields(node):
            holds = name == "value" or (searches and name == "comparators")
            if name == "func" and getattr(value, "attr", "") in ("get", "pop"):
                table, placeholder = self._split(value.value, operands, True)
                probed_fields[name] = changed(value, value=table)
                shape_fields[name] = changed(value, value=placeholder, attr="get")
            elif isinstance(value, ast.expr) and name != "func":
                probed_fields[name], shape_fields[name] = self._split(value, operands, holds)
            elif name in ("args", "comparators"):
                pairs = [self._split(item, operands, holds) for item in value]
                probed_fields[name], shape_fields[name] = map(list, zip(*pairs, strict=True))
        return changed(node, **probed_fields), changed(node, **shape_fields)

    def _operand(self, node: Any, push: str) -> tuple[ast.expr, Operand]:
        is_length, is_container = shapes.is_length(node), push == "container"
        inner, is_rate = node.args[0] if is_length else node, shapes.is_rate(node)
        if (where := variable(inner)) is not None:
            if where.has_owner:
                owner = self.plain(inner.value) if self._is_users else inner.value  # `plan[step]`
                inner = changed(inner, value=call("owner", owner))
            node = changed(node, args=[inner]) if is_length else inner
            operand = Operand(where.kind, where.name, is_length, is_container, is_rate=is_rate)
            return call(push, node), operand
        if isinstance(node, ast.BoolOp | ast.UnaryOp):
            return call("operand", self._flag(node)), Operand(Kind.OTHER)
        if self._is_computation(node) and not isinstance(node, shapes.COMPREHENSIONS):
            probed = self._computation(node, "computed_operand", may_be_size=push == "argument")
            return probed, Operand(Kind.CALL)
        core = node.value if isinstance(node, ast.Subscript | ast.Attribute) else node
        if isinstance(core, ast.Call) and not device_use.is_steady(core):
            is_gauge = "memory" in device_use.dotted(core.func)
            operand = Operand(Kind.CALL, is_gauge=is_gauge, is_rate=is_rate)
            return call("outcome", call("events"), self.plain(node)), operand
        is_container &= isinstance(node, ast.Tuple | ast.List | ast.Set) or self._is_users
        push = "operand" if push == "container" and not is_container else push
        return call(push, self.plain(node)), Operand(Kind.OTHER, is_container=is_container)

    def _flag(self, node: ast.BoolOp | ast.UnaryOp) -> ast.expr:
        is_logic = isinstance(node, ast.BoolOp) or shapes.is_negation(node)
        return self.test(node, Arms()) if is_logic else self.plain(node)


def _compares(shape: ast.expr) -> bool:
    return any(isinstance(part, ast.Compare) for part in ast.walk(shape))
