"""What kind of expression a piece of syntax is."""

import ast
import copy
import re
from collections.abc import Callable
from typing import Any, TypeVar

from ..loops import pure
from ..loops.sites import Kind, Operand
from . import device_use

PROBES = "__memfit__"  # A builtin, which is the module loops/probes.py.
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
DISPLAYS = (ast.Tuple, ast.List, ast.Set, ast.Dict, ast.JoinedStr)
_DRAWS = {
    *("random", "randint", "randrange", "choice", "uniform", "gauss", "normalvariate", "rand"),
    *("lognormvariate", "expovariate", "paretovariate", "triangular", "betavariate", "integers"),
    *("normal", "lognormal", "poisson", "exponential", "geometric", "binomial", "getrandbits"),
    *("choices", "multinomial"),
}
_LOADS = re.compile(
    r"(.*\.)?(load(_file|txt|_from_disk)?|memmap|fromfile|read_\w+|imread)|.*\.open"
)
# Calls that give an activation, an object or nothing, whatever their arguments.
_NO_NUMBERS = re.compile(
    r"(torch\.\w+|F|nn|dist|os)\..*|(?!torch\.\w*Tensor$)(.*\.)?_?[A-Z]\w*|"
    r"super|print|open|next|iter|id"
)
# Calls whose result has an entry for each that is set in a mask.
_SELECTS = re.compile(r"(.*\.)?((flat)?nonzero|argwhere|masked_select|compress|extract)")
_SEARCHES = ("index", "searchsorted", "keys", "values", "items", "startswith", "endswith")
_Node = TypeVar("_Node", bound=ast.AST)


def probe(name: str) -> ast.Attribute:
    return ast.Attribute(ast.Name(PROBES, ast.Load()), name, ast.Load())


def call(name: str, *arguments: ast.expr | int) -> ast.Call:
    given = [ast.Constant(a) if isinstance(a, int) else a for a in arguments]
    return ast.Call(probe(name), given, [])


def changed(node: _Node, **fields: Any) -> _Node:
    """A shallow copy with other fields."""
    node = copy.copy(node)
    vars(node).update(fields)
    return node


def mapped(node: _Node, visit: Callable[[Any], Any]) -> _Node:
    """A copy with `visit` applied to each child, or `node` itself if that changes none."""
    fields: dict[str, Any] = {}
    for name, value in ast.iter_fields(node):
        old = value if isinstance(value, list) else [value]
        new = [visit(child) if isinstance(child, ast.AST) else child for child in old]
        if any(child is not before for child, before in zip(new, old, strict=True)):
            fields[name] = new if isinstance(value, list) else new[0]
    return changed(node, **fields) if fields else node


def names(node: ast.AST) -> set[str]:
    """The variables in it, without the functions that it calls by name."""
    called = {part.func for part in ast.walk(node) if isinstance(part, ast.Call)}
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and n not in called}


def bound_names(node: ast.AST) -> set[str]:
    """The variables that the comprehensions and lambdas in it define."""
    targets = (n.target for n in ast.walk(node) if isinstance(n, ast.comprehension))
    arguments = {n.arg for n in ast.walk(node) if isinstance(n, ast.arg)}
    return arguments.union(*map(names, targets))


def loaded(target: ast.expr) -> Any:
    return changed(target, ctx=ast.Load())


def is_path(node: ast.expr) -> bool:
    """Whether it only looks something up, as `self.state["step"]` does."""
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Constant | ast.Name) and is_path(node.value)
    return is_path(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


def variable(node: ast.expr) -> Operand | None:
    """Describes a name, attribute or item that memfit could assign to. None for anything else."""
    if isinstance(node, ast.Name):
        return Operand(Kind.NAME, node.id)
    if isinstance(node, ast.Attribute) and is_path(node) and not node.attr.startswith("__"):
        return Operand(Kind.ATTRIBUTE, node.attr)
    if isinstance(node, ast.Subscript) and is_path(node) and isinstance(node.slice, ast.Constant):
        return Operand(Kind.ITEM, node.slice.value)
    return None


def is_literal(node: ast.expr) -> bool:
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return all(map(is_literal, node.elts))
    if isinstance(node, ast.Dict):
        return not node.keys
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float | str | None)


def is_length(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and device_use.dotted(node.func) == "len" and node.args != []


def is_arithmetic(node: ast.expr) -> bool:
    """Whether it is an operator, a lookup or a function of numbers."""
    match node:
        case ast.BinOp(left=left, op=operator, right=right):
            joins = any(isinstance(side, ast.List | ast.Tuple) for side in (left, right))
            return not joins and not isinstance(operator, ast.MatMult)
        case ast.UnaryOp(op=ast.USub()):
            return True
        case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot()], comparators=[right]):
            return is_literal(right) and isinstance(left, ast.Call) and is_arithmetic(left)
        case ast.Compare(ops=[_]):
            return True
        case ast.Subscript(value=container, slice=index):
            is_table = is_path(container) or is_literal(container)
            return is_table and not _is_fixed(index) and not isinstance(index, ast.Tuple)
        case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_], keywords=[]):
            return is_path(table) and not _is_fixed(key) and not isinstance(key, ast.Starred)
        case ast.Call(func=ast.Attribute(value=table, attr="pop"), args=[key, _], keywords=[]):
            return is_path(table) and not _is_fixed(key) and has_plain_arguments(node)
        case ast.Call(func=function, args=[_, *_] as arguments, keywords=[]):
            name = device_use.dotted(function)
            is_pure = name in pure.ARITHMETIC or name.startswith("math.")
            is_plain = not any(isinstance(a, ast.Starred | ast.GeneratorExp) for a in arguments)
            return is_pure and is_plain and not device_use.is_steady(node) and not _reduces(node)
    return False


def _reduces(node: ast.Call) -> bool:
    """Whether it makes one number of a container, as `max(milestones)` does."""
    name = device_use.dotted(node.func)
    return name in pure.REDUCTIONS or (name in pure.EXTREMES and len(node.args) == 1)


def is_chain(node: ast.AST) -> bool:
    """Whether it is `a < b < c` or the like."""
    is_long = isinstance(node, ast.Compare) and len(node.ops) > 1
    return is_long and not any(
        isinstance(part, ast.Is | ast.IsNot) for part in ast.iter_child_nodes(node)
    )


def is_negation(node: ast.AST) -> bool:
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)


def is_nonlinear(node: Any) -> bool:
    """Whether it is arithmetic that can stay the same for many steps, and then change."""
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.FloorDiv | ast.Mod | ast.RShift) and is_arithmetic(node)
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    return is_read and not isinstance(node, ast.UnaryOp) and (is_arithmetic(node) or is_chain(node))


def _is_fixed(node: ast.AST) -> bool:
    if isinstance(node, ast.Slice | ast.Tuple):
        return all(_is_fixed(n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr))
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


def indices(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def lengths(node: ast.Slice) -> list[ast.AST]:
    """What decides a slice's length, and not where it lies: `n // 8` in `x[i : i + n // 8]`."""
    lower, upper = (names(bound) if bound else set() for bound in (node.lower, node.upper))
    return [n for n in ast.walk(node) if is_nonlinear(n) and not names(n) & lower & upper]


def may_be_mask(index: ast.expr) -> bool:
    return not _is_fixed(index) and not isinstance(index, ast.Slice | ast.Starred)


def selects(node: ast.AST) -> bool:
    """Whether a mask in it decides the shape of its result."""
    if isinstance(node, ast.Call):
        name = device_use.dotted(node.func)
        return bool(_SELECTS.fullmatch(name)) or (name.endswith(".where") and len(node.args) == 1)
    return isinstance(node, ast.Subscript)


def is_builtin(node: ast.Call) -> bool:
    """Whether it calls a pure function that a forecast knows by the same name."""
    name = device_use.dotted(node.func)
    takes_first = name == "next" and node.args and isinstance(node.args[0], ast.GeneratorExp)
    return name in pure.BUILTINS or name.startswith("math.") or bool(takes_first)


def is_numpys(node: ast.Call) -> bool:
    return re.fullmatch(r"(np|numpy)\.\w+", device_use.dotted(node.func)) is not None


def is_method(node: ast.Call) -> bool:
    """Whether it calls a method that is pure if its object is plain data."""
    return getattr(node.func, "attr", "") in pure.METHODS and not is_numpys(node)


def is_known(node: ast.Call) -> bool:
    """Whether its text says which function it calls, and with what."""
    return (is_builtin(node) or is_numpys(node) or is_method(node)) and has_plain_arguments(node)


def is_unknown(node: ast.Call) -> bool:
    """Whether only the running job can tell what it calls, as with `f(x)` and `x.item()`."""
    return not is_known(node) or loads_file(node) or (is_method(node) and _gives_one_number(node))


def is_compound(node: ast.AST) -> bool:
    """Whether it builds a container or text from its parts."""
    if isinstance(node, ast.Call):
        return is_known(node) and not is_length(node) and not _gives_one_number(node)
    if isinstance(node, ast.Subscript):
        return is_compound(node.value)
    return isinstance(node, COMPREHENSIONS + DISPLAYS) and not is_literal(node)


def _gives_one_number(node: ast.Call) -> bool:
    """As arithmetic, `x.item()` and `x.get("key")` do."""
    return is_arithmetic(node) or (is_method(node) and is_path(node.func) and not _searches(node))


def _searches(node: ast.Call) -> bool:
    return getattr(node.func, "attr", "") in _SEARCHES


def is_computation(node: ast.AST) -> bool:
    """Whether it is more than arithmetic, and may yet give a number that follows from the step."""
    match node:
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            is_identity = isinstance(operator, ast.Is | ast.IsNot)
            return is_computation(left) if is_identity else is_compound(left) or is_compound(right)
        case ast.Subscript(value=container, ctx=ast.Load()):
            is_entry = not any(isinstance(i, ast.Slice | ast.Starred) for i in indices(node))
            varies = is_entry and not _is_fixed(node.slice)
            return is_compound(container) or (varies and not is_arithmetic(node))
        case ast.ListComp() | ast.SetComp() | ast.DictComp():
            return not has_draw(node)
        case ast.Call() if has_plain_arguments(node) and not is_draw(node):
            return _is_computing_call(node)
    return False


def _is_computing_call(node: ast.Call) -> bool:
    name = device_use.dotted(node.func)
    if is_builtin(node):
        gives_one = name in (*pure.ARITHMETIC, "len", "next") or name.startswith("math.")
        is_rich = any(map(is_compound, node.args)) or any(k.arg == "key" for k in node.keywords)
        return _reduces(node) or (gives_one and is_rich)
    if getattr(node.func, "attr", "") == "pop" and is_arithmetic(node):
        return False
    if loads_file(node) or takes_entry(node) or receives(node):
        return True
    if is_method(node) and not _gives_one_number(node):
        return node.args != [] or not _searches(node)
    if name in ("getattr", "hasattr"):
        return not all(map(is_literal, node.args[1:2]))
    may_vary = isinstance(node.func, ast.Attribute) or has_variables(node)
    return may_vary and not device_use.is_steady(node) and not _NO_NUMBERS.fullmatch(name)


def has_variables(node: ast.Call) -> bool:
    return not all(map(is_literal, (*node.args, *(keyword.value for keyword in node.keywords))))


def has_plain_arguments(node: ast.Call) -> bool:
    is_starred = any(isinstance(argument, ast.Starred) for argument in node.args)
    return not is_starred and all(keyword.arg for keyword in node.keywords)


def loads_file(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(_LOADS.fullmatch(device_use.dotted(node.func)))


def takes_entry(node: ast.AST) -> bool:
    """Whether it is `queue.pop()` or the like."""
    match node:
        case ast.Call(func=ast.Attribute(attr="pop" | "popleft"), args=[] | [ast.Constant(0)]):
            return True
    return False


def receives(node: ast.AST) -> bool:
    """Whether it is `queue.get()`, `future.result()` or the like."""
    match node:
        case ast.Call(func=ast.Attribute(attr="get" | "get_nowait" | "result" | "recv"), args=[]):
            return True
    return False


def is_rate(node: ast.expr) -> bool:
    """Whether it reads a learning rate, as `group["lr"]` and `scheduler.get_last_lr()[0]` do."""
    match node:
        case ast.Subscript(slice=ast.Constant("lr")):
            return True
        case ast.Subscript(value=ast.Call(func=ast.Attribute(attr="get_last_lr" | "get_lr"))):
            return True
    return False


def is_draw(node: ast.Call) -> bool:
    name = device_use.dotted(node.func)
    if not has_plain_arguments(node):
        return False
    if name == "next":
        return node.args != [] and is_path(node.args[0])
    return name.rpartition(".")[2] in _DRAWS


def has_draw(node: ast.AST) -> bool:
    return any(isinstance(n, ast.Call) and is_draw(n) for n in device_use.walk(node))
