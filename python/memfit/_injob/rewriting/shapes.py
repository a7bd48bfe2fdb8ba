"""What kind of expression a piece of syntax is."""

import ast
import copy
import re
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
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float | str | None)


def is_length(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and device_use.dotted(node.func) == "len" and node.args != []


def is_arithmetic(node: ast.expr) -> bool:
    """Whether it is an operator, a lookup or a function of numbers."""
    match node:
        case ast.BinOp(op=operator):
            return not isinstance(operator, ast.MatMult)
        case ast.UnaryOp(op=ast.USub()):
            return True
        case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot()], comparators=[right]):
            return is_literal(right) and isinstance(left, ast.Call) and is_arithmetic(left)
        case ast.Compare(ops=[_]):
            return True
        case ast.Subscript(value=container, slice=index):
            parts = [index.lower, index.upper] if isinstance(index, ast.Slice) else [index]
            varies = not all(part is None or _is_fixed(part) for part in parts)
            is_table = is_path(container) or is_literal(container)
            return varies and is_table and not isinstance(index, ast.Tuple)
        case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_], keywords=[]):
            return is_path(table) and not _is_fixed(key) and not isinstance(key, ast.Starred)
        case ast.Call(func=function, args=[_, *_] as arguments, keywords=[]):
            name = device_use.dotted(function)
            is_pure = name in pure.ARITHMETIC or name.startswith("math.")
            is_plain = not any(isinstance(a, ast.Starred | ast.GeneratorExp) for a in arguments)
            return is_pure and is_plain and not device_use.is_steady(node)
    return False


def _is_fixed(node: ast.expr) -> bool:
    return isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant)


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
    return getattr(node.func, "attr", "") in ("index", "searchsorted", "keys", "values", "items")


def is_computation(node: ast.AST) -> bool:
    """Whether it is more than arithmetic, and may yet give a number that follows from the step."""
    match node:
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            is_identity = isinstance(operator, ast.Is | ast.IsNot)
            return is_computation(left) if is_identity else is_compound(left) or is_compound(right)
        case ast.Subscript(value=container, ctx=ast.Load()):
            return is_compound(container)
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
        return name in pure.REDUCTIONS or (gives_one and is_rich)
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


def is_draw(node: ast.Call) -> bool:
    name = device_use.dotted(node.func)
    if not has_plain_arguments(node):
        return False
    if name == "next":
        return node.args != [] and is_path(node.args[0])
    return name.rpartition(".")[2] in _DRAWS


def has_draw(node: ast.AST) -> bool:
    return any(isinstance(n, ast.Call) and is_draw(n) for n in device_use.walk(node))
