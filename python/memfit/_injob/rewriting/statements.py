"""Puts probes into a module's statements.

A function keeps its original body beside the probed one, and chooses between them as it starts. So
torch.compile, other threads and data loaders' workers run the code as it was written.
"""

import ast
import atexit
import builtins
import re
import sys
import types
from types import CodeType
from typing import Any, cast

from ..loops import active, probes, sites
from ..loops.sites import Arms, Block, Change, Kind, Line, LoopSite, Operand, Resize, Scope
from . import blocks, device_use, lists
from .expressions import Expressions
from .shapes import PROBES, call, changed, is_literal, is_path, mapped, probe, variable

_CHOOSER = "__memfit_probes_on__"  # A builtin of its own, as torch.compile traces only callables.
_JUMPS = (ast.Break, ast.Continue, ast.Return, ast.Raise)
_WITHOUT_EFFECT = (ast.Expr, ast.If, ast.With, ast.Pass, ast.Raise, ast.Assert)
_SUSPENDS = (ast.Yield, ast.YieldFrom, ast.Await)

vars(builtins).update({PROBES: probes, _CHOOSER: active.probes_are_on})


@atexit.register
def _outlast_builtins() -> None:
    """Python resets its builtins before it destroys the job's objects, whose `__del__` may run."""
    for module in list(sys.modules.values()):
        if type(module) is types.ModuleType:
            vars(module).update({_CHOOSER: lambda _: False, active.TRACING: False})


def compile_with_probes(
    source: bytes, path: str, is_users: bool, owns_loops: bool = True
) -> CodeType | None:
    try:
        tree = ast.parse(source, path)
        tree.body = _Rewriter(tree, source, path, is_users, owns_loops).module(tree.body)
        return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):  # The probes may pass a limit on nesting.
        return None


class _WithoutDeclarations(ast.NodeTransformer):
    """`global` and `nonlocal` must come before a name's first use, so they move to the top."""

    def __init__(self) -> None:
        self.found: list[ast.stmt] = []

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Global | ast.Nonlocal):
            self.found.append(node)
            return ast.copy_location(ast.Pass(), node)
        is_own = not isinstance(
            node, ast.expr | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        )
        return self.generic_visit(node) if is_own else node


class _Rewriter:
    def __init__(
        self, tree: ast.Module, source: bytes, path: str, is_users: bool, owns_loops: bool
    ) -> None:
        is_frameworks = owns_loops and not is_users
        self._owns_loops = owns_loops
        self._path = path
        self._is_users = is_users
        self._file = self._number = sites.first_number(source, path)
        self._expressions = Expressions(self._register, self._line, is_users, is_frameworks)
        self._memory_readers = device_use.memory_readers(tree, source) if is_users else {}
        self._compiled = blocks.compiled_functions(tree) if b"jit" in source else set()
        self._function = "<module>"
        self._scope = Scope()
        self._stops: list[Arms] = []  # The branches that only `break`, in the current loop.
        sites.SITES[self._file] = path
        sites.FRAMEWORKS.update([self._file] if is_frameworks else [])

    def module(self, body: list[ast.stmt]) -> list[ast.stmt]:
        sites.SCOPES[self._path, self._function] = [(range(1 << 31), self._scope)]
        return self._block(body)

    def _register(self, site: Any) -> int:
        self._number += 1
        sites.SITES[self._number] = site
        return self._number

    def _block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        probed: list[ast.stmt] = []
        exits: list[tuple[Arms, int]] = []
        for position, statement in enumerate(body):
            arms = Arms()
            for new in self._statement(statement, arms):
                probed.append(new if hasattr(new, "lineno") else _at(new, statement))
            if isinstance(statement, ast.If) and any(
                arm and isinstance(arm[-1], _JUMPS) for arm in (statement.body, statement.orelse)
            ):
                exits.append((arms, len(self._scope.lines)))
                arms.flags |= blocks.flags(body[position:]) if arms.returns else set()
        for arms, start in exits:  # An `if` that jumps away also controls the rest of the block.
            arms.lines += self._scope.lines[start:]
        return probed

    def _statement(self, node: Any, arms: Arms) -> list[ast.stmt]:
        before: list[ast.stmt] = []
        if node in self._memory_readers:
            before.append(ast.Expr(call("reads_memory", self._memory_readers[node])))
        match node:
            case ast.FunctionDef():
                defaults = list(map(self._users, node.args.defaults))
                return [changed(self._definition(node), args=changed(node.args, defaults=defaults))]
            case ast.AsyncFunctionDef():
                return [node]
            case ast.ClassDef():
                methods = [
                    self._definition(n) if isinstance(n, ast.FunctionDef) else n for n in node.body
                ]
                if self._is_users:
                    sites.TESTED_IN_DATA.update(blocks.tested_in(node, "__getitem__", "__iter__"))
                    sites.TESTED_IN_FORWARD.update(blocks.tested_in(node, "forward"))
                return [changed(node, body=methods)]
            case ast.If():
                return [*before, self._branch(node, arms)]
            case ast.For() | ast.While():
                return [*before, self._loop(node)]
            case ast.With():
                suppresses = any(re.search("suppress|catch", ast.dump(i)) for i in node.items)
                items = [changed(i, context_expr=self._users(i.context_expr)) for i in node.items]
                return [changed(node, items=items, body=self._guarded(node.body, suppresses))]
            case ast.Try():
                return [*self._key_tests(node), self._attempt(node)]
            case ast.Match():
                cases = list(map(self._case, node.cases))
                return [*self._case_tests(node), changed(node, cases=cases)]
            case ast.Expr() | ast.Assign() | ast.AugAssign() | ast.AnnAssign() | ast.Return():
                return [*before, *self._reach(node), *self._simple(node)]
            case ast.Delete() if self._is_users:
                return self._with_resizes(node, node)
        return [node]

    def _users(self, node: ast.expr) -> ast.expr:
        """Probes an expression in a statement's header, if the code is the user's."""
        is_probed = self._is_users and not any(isinstance(n, _SUSPENDS) for n in ast.walk(node))
        return self._whole(node, self._expressions.plain(node)) if is_probed else node

    def _case(self, node: ast.match_case) -> ast.match_case:
        start = len(self._scope.lines)
        probed = changed(node, body=self._block(node.body))
        if node.guard is not None:
            test = self._expressions.test(node.guard, Arms(self._scope.lines[start:]))
            probed.guard = self._whole(node.guard, test)
        return probed

    def _case_tests(self, node: ast.Match) -> list[ast.stmt]:
        """Each comparison with a constant that the `match` makes, as a probe of its own."""
        if any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node.subject)):
            return []
        parts = (part for case in node.cases for part in ast.walk(case.pattern))
        values = (part.value for part in parts if isinstance(part, ast.MatchValue))
        is_tuple = isinstance(node.subject, ast.Tuple)
        return [
            self._while_tracing(
                self._expressions.test(ast.Compare(subject, [ast.Eq()], [value]), Arms())
            )
            for value in values
            for subject in (getattr(node.subject, "elts", []) if is_tuple else [node.subject])
        ]

    def _key_tests(self, node: ast.Try) -> list[ast.stmt]:
        """`try: table[key]` with `except KeyError` asks whether the key is in the table."""
        caught = (ast.dump(handler.type) for handler in node.handlers if handler.type)
        match getattr(node.body[0], "value", None):
            case ast.Subscript(value=table, slice=ast.Name() as key) if is_path(table):
                if self._is_users and any("KeyError" in names for names in caught):
                    has = self._expressions.test(ast.Compare(key, [ast.In()], [table]), Arms())
                    return [
                        self._while_tracing(ast.BoolOp(ast.And(), [call("is_dict", table), has]))
                    ]
        return []

    def _lambdas(self, node: Any, named: list[ast.expr]) -> Any:
        """Probes the lambdas in an expression. Those in `named` are like any other function."""
        if isinstance(node, ast.Call) and blocks.COMPILERS.search(ast.unparse(node.func)):
            return node
        if not isinstance(node, ast.Lambda):
            return mapped(node, lambda part: self._lambdas(part, named))
        probes = self._expressions.result if node in named else self._expressions.per_item
        probed = self._switched(node.body, probes(node.body))
        if probed is node.body:
            return node
        return changed(node, body=ast.IfExp(self._chooser(), probed, node.body))

    def _chooser(self) -> ast.expr:
        return ast.Call(ast.Name(_CHOOSER, ast.Load()), [ast.Constant(self._file)], [])

    def _definition(self, node: ast.FunctionDef) -> ast.stmt:
        decorators = " ".join(device_use.dotted(getattr(d, "func", d)) for d in node.decorator_list)
        start = 0 if ast.get_docstring(node, clean=False) is None else 1
        if (
            blocks.COMPILERS.search(decorators)
            or node.name in self._compiled
            or not node.body[start:]
        ):
            return node  # Numba and its like read the bytecode.
        declarations = _WithoutDeclarations()
        node.body = [declarations.visit(statement) for statement in node.body]
        original = node.body[start:]
        node.body[start:start] = declarations.found
        outer, first = (self._function, self._scope), self._number
        self._function, self._scope = node.name, Scope()
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        sites.SCOPES.setdefault((self._path, node.name), []).append((lines, self._scope))
        probed = self._guarded(original, "catch" in decorators)
        self._function, self._scope = outer
        if self._number == first:
            return node
        both = _at(ast.If(self._chooser(), probed, original), original[0])
        return changed(node, body=[*node.body[: start + len(declarations.found)], both])

    def _branch(self, node: ast.If, arms: Arms) -> ast.stmt:
        start = len(self._scope.lines)
        test = self._whole(node.test, self._expressions.test(node.test, arms))
        probed = changed(node, test=test, body=self._block(node.body))
        probed.orelse = self._block(node.orelse)
        arms.lines += self._scope.lines[start:]
        if self._is_users:
            arms.flags = blocks.flags([node])
            effects = {
                type(part)
                for part in device_use.walk(node)
                if isinstance(part, ast.stmt) and not isinstance(part, _WITHOUT_EFFECT)
            }
            arms.only_logs = not arms.lines and not effects
            self._stops += [arms] if not arms.lines and effects == {ast.Break} else []
            arms.returns = any(isinstance(part, ast.Return) for part in device_use.walk(node))
        if node.orelse:
            self._scope.alternatives.append((blocks.lines(node.body), blocks.lines(node.orelse)))
        return probed

    def _loop(self, node: ast.For | ast.While) -> ast.stmt:
        outer, self._stops = self._stops, []
        probed: Any = changed(node, body=self._block(node.body))
        stops, self._stops = self._stops, outer
        probed.orelse = self._block(node.orelse)
        parts = list(device_use.walk(node))
        if isinstance(node, ast.While):
            probed.test = self._whole(node.test, self._expressions.test(node.test, Arms()))
        has_jumps = any(isinstance(n, _JUMPS) for s in node.orelse for n in device_use.walk(s))
        suspends = any(isinstance(part, _SUSPENDS) for part in parts)
        if not self._owns_loops or suspends or (has_jumps and isinstance(node, ast.While)):
            return cast(ast.stmt, probed)
        site = LoopSite(
            self._path,
            self._function,
            node.lineno,
            node.end_lineno or node.lineno,
            is_endless=isinstance(getattr(node, "test", None), ast.Constant)
            and not any(isinstance(part, ast.Break | ast.Return) for part in parts),
            is_enumerated=isinstance(node, ast.For) and blocks.is_enumerated(node.iter),
            is_users=self._is_users,
            only_tests=any(isinstance(statement, ast.If) for statement in node.body)
            and not any(
                device_use.could_use_device(statement)
                for statement in node.body
                if not isinstance(statement, ast.If)
            ),
        )
        number = self._register(site)
        for arms in stops:
            arms.only_leaves = site
        if isinstance(node, ast.For):
            items = call("items", number, call("mark"), self._sources(node.iter))
            probed.iter = ast.copy_location(items, node.iter)
            return cast(ast.stmt, probed)
        ends = ast.If(ast.UnaryOp(ast.Not(), probed.test), [*probed.orelse, ast.Break()], [])
        turn = changed(probe("turn"), ctx=ast.Store())
        body = [_at(ends, node), *probed.body]
        return ast.copy_location(ast.For(turn, call("turns", number), body, []), node)

    def _sources(self, node: ast.expr) -> ast.expr:
        """Probes the iterables inside `enumerate`, `zip` or a progress bar, for their lengths."""
        if isinstance(node, ast.Call) and node.args and blocks.is_wrapper(node):
            count = len(node.args) if device_use.dotted(node.func) == "zip" else 1
            if not any(isinstance(argument, ast.Starred) for argument in node.args):
                inner = [self._sources(argument) for argument in node.args[:count]]
                return changed(node, args=[*inner, *node.args[count:]])
        probed = self._whole(node, self._expressions.plain(node))
        return ast.copy_location(call("source", probed), node)

    def _attempt(self, node: ast.Try) -> ast.stmt:
        catches_all = any(
            handler.type is None or device_use.dotted(handler.type).endswith("Exception")
            for handler in node.handlers
        )
        body = self._guarded(node.body, catches_all) if node.handlers else self._block(node.body)
        known = len(self._scope.lines)
        handlers = [
            changed(
                each,
                body=[
                    _at(self._while_tracing(call("caught")), each.body[0]),
                    *self._block(each.body),
                ],
            )
            for each in node.handlers
        ]
        del self._scope.lines[known:]  # A healthy run never gets there.
        rest = {name: self._block(getattr(node, name)) for name in ("orelse", "finalbody")}
        return changed(node, body=body, handlers=handlers, **rest)

    def _guarded(self, body: list[ast.stmt], is_caught: bool) -> list[ast.stmt]:
        """Probes a block. If it has a loop or a catch-all, its exceptions are reported too."""
        start = len(self._scope.lines)
        probed = self._block(body)
        lines = self._scope.lines[start:]
        if not is_caught and lines:
            loops = [
                n for s in body for n in device_use.walk(s) if isinstance(n, ast.For | ast.While)
            ]
            is_caught = any(line.line in blocks.lines([loop]) for loop in loops for line in lines)
        if not is_caught or not lines:
            return probed
        report = [ast.Expr(call("raised", self._register(Block(lines)))), ast.Raise()]
        handler = ast.ExceptHandler(probe("ERRORS"), None, report)
        return [_at(ast.Try(probed, [handler], [], []), body[0])]

    def _line(self, node: ast.stmt | ast.expr) -> Line:
        line = Line(self._path, self._function, node.lineno)
        number = sites.NUMBERS[line] = self._register(line)
        sites.UNREACHED.add(number)
        return line

    def _reach(self, node: ast.stmt) -> list[ast.stmt]:
        if not self._is_users or not device_use.could_use_device(node):
            return []
        self._scope.lines.append(line := self._line(node))
        number = sites.NUMBERS[line]
        is_first = ast.Compare(ast.Constant(number), [ast.In()], [probe("unreached")])
        return [ast.If(is_first, [ast.Expr(call("reach", number))], [])]

    def _simple(self, node: Any) -> list[ast.stmt]:
        value, expressions = node.value, self._expressions
        if value is None or any(isinstance(part, _SUSPENDS) for part in ast.walk(value)):
            return [node]
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        if isinstance(node, ast.AugAssign):
            probed = expressions.update(node)
        elif isinstance(node, ast.Expr):
            probed = expressions.unused(value)
        else:
            probed = expressions.result(value, target)
        statement = changed(node, value=self._whole(value, probed))
        if not self._is_users:
            return [statement]
        return [*self._key_changes(target), *self._with_resizes(node, statement)]

    def _key_changes(self, target: ast.expr | None) -> list[ast.stmt]:
        """`kept[step // 100] = output` adds an entry when its key changes, so that is a branch."""
        match target:
            case ast.Subscript(slice=ast.BinOp(left=a, op=ast.FloorDiv(), right=b) as key) if all(
                is_path(side) or is_literal(side) for side in (a, b)
            ):
                last = ast.Attribute(probe("last_keys"), f"at_{self._register(key)}", ast.Load())
                test = self._expressions.test(ast.Compare(key, [ast.NotEq()], [last]), Arms())
                store = ast.Assign(
                    [changed(last, ctx=ast.Store())], self._expressions.result(key, last)
                )
                return [self._while_tracing(test, store)]
        return []

    def _with_resizes(self, node: ast.stmt, probed: ast.stmt) -> list[ast.stmt]:
        statements = [probed]
        for held, change, part in lists.resizings(node):
            number = self._register(Resize(variable(held) or Operand(Kind.OTHER), change))
            owner = getattr(held, "value", ast.Constant(None))
            statements.append(self._while_tracing(call("resized", number, owner, held)))
            before: ast.expr = call("resizing", number, held)
            if part is not None:
                bounds = (b or ast.Constant(None) for b in (part.lower, part.upper, part.step))
                before = ast.BoolOp(ast.And(), [before, call("slicing", number, *bounds)])
            if change is not Change.MAKES:
                statements.insert(0, self._while_tracing(before))
        return statements

    def _while_tracing(self, note: ast.expr, *then: ast.stmt) -> ast.stmt:
        return ast.If(ast.Name(active.TRACING, ast.Load()), [ast.Expr(note), *then], [])

    def _whole(self, original: ast.expr, probed: ast.expr) -> ast.expr:
        """Completes a statement's expression, with the probes of the lambdas in it."""
        whole = self._switched(original, probed)
        if self._is_users and any(isinstance(part, ast.Lambda) for part in ast.walk(original)):
            whole = self._lambdas(whole, [original, *blocks.elements(original)])
        return whole

    def _switched(self, original: ast.expr, probed: ast.expr) -> ast.expr:
        """Builds `probed if tracing else original`, so probes cost little outside traced loops."""
        if probed is original:
            return original
        return ast.copy_location(
            ast.IfExp(ast.Name(active.TRACING, ast.Load()), probed, original), original
        )


def _at(new: ast.stmt, old: ast.stmt) -> ast.stmt:
    new.lineno = new.end_lineno = old.lineno
    new.col_offset = new.end_col_offset = old.col_offset
    return new
