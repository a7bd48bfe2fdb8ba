"""Which statements could use the device, judged from their text."""

import ast
import re
from collections.abc import Iterator

# Calls that log, save, time or tidy up. A branch that holds nothing else raises no peak.
_HARMLESS_OWNERS = re.compile(
    r"(^|\.)_?(log|logging|\w*logger|warnings|traceback|wandb|mlflow|\w*writer|tqdm|p?bar|"
    r"progress\w*|\w*scheduler|sched|os|sys|time|datetime|math|json|yaml|pickle|shutil|gc|random|"
    r"np|numpy|plt|re|parser|argparse|itertools|collections|pathlib)\.",
    re.IGNORECASE,
)
_HARMLESS = re.compile(
    r"p?print\w*|log(_\w+)?|info|debug|warn(ing)?|error|exception|write\w*|flush|close|open|format|"
    r"join|str|repr|int|float|bool|len|min|max|sum|abs|round|sorted|list|dict|set|tuple|range|"
    r"enumerate|zip|iter|isinstance|(has|get)attr|exit|quit|item|tolist|numpy|cpu|detach|numel|size|"
    r"append|extend|pop(left)?|clear|add|get|items|keys|values|set_\w+|add_(scalar|text)s?|"
    r"_?save\w*|\w*state_dict|zero_grad|empty_cache|synchronize|barrier|wait_for_everyone|"
    r"unwrap_model|destroy_process_group|manual_seed|\w*memory_\w+|reset_\w+|mkdir|exists|Path|"
    r"\w*(Error|Exception)"
)
# Calls whose answer does not change from one step to the next, in a healthy run.
_STEADY = re.compile(
    r"isinstance|issubclass|callable|(has|get)attr|get|len|dim|size|numel|exists|is(dir|file)|"
    r"is_?(nan|inf|finite)|(starts|ends)with|is_\w*(available|initialized|enabled|supported|master|"
    r"main\w*|primary|zero|distributed|contiguous|floating_point|tensor)|is_dist\w*|"
    r"\w*(rank|world_size)|device_count|lower|upper|str|type|getenv"
)
_READS_MEMORY = re.compile(r"mem_get_info|total_memory|nvmlDeviceGetMemoryInfo|get_memory_info")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def dotted(node: ast.expr) -> str:
    """`a.b.c` for a name with attributes. Anything else in it is left empty."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def walk(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all that runs as part of it."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += (n for n in ast.iter_child_nodes(node) if not isinstance(n, _DEFINITIONS))


def could_use_device(node: ast.stmt | ast.expr) -> bool:
    """Judges an expression, or a simple statement: one with no body."""
    return not isinstance(node, ast.Raise | ast.Assert) and any(map(_works, walk(node)))


def _works(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return not _is_harmless(node)
    if isinstance(node, ast.Attribute):
        return node.attr == "requires_grad" and isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.MatMult)


def _is_harmless(call: ast.Call) -> bool:
    name = dotted(call.func)
    owner, _, last = name.rpartition(".")
    if last in ("train", "eval") and owner and not call.args:  # The mode of a module.
        return "trainer" not in owner.lower()
    return bool(_HARMLESS.fullmatch(last) or _HARMLESS_OWNERS.search(name))


def is_steady(call: ast.Call) -> bool:
    return _STEADY.fullmatch(dotted(call.func).rpartition(".")[2]) is not None


def memory_readers(tree: ast.Module, source: bytes) -> dict[ast.stmt, bool]:
    """The statements that ask how much memory the card has, and whether the job acts on it."""
    if not _READS_MEMORY.search(source.decode(errors="replace")):
        return {}
    simple = [n for n in ast.walk(tree) if isinstance(n, ast.stmt) and not hasattr(n, "body")]
    tests = [n for n in ast.walk(tree) if isinstance(n, ast.If | ast.While)]
    found = {}
    for statement in (*simple, *tests):
        own = getattr(statement, "test", statement)
        names = {name for name in _names(own) if _READS_MEMORY.fullmatch(name)}
        if names and not isinstance(statement, ast.Import | ast.ImportFrom):
            found[statement] = _is_acted_on(names, tree)
    return found


def _is_acted_on(names: set[str], tree: ast.Module) -> bool:
    """Whether a memory reading in `names` flows into a call or a branch that uses the device."""
    while True:
        before = len(names)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and not _is_harmless(node):
                is_reading = _names(node.func) & names
                if not is_reading and any(_names(a) & names for a in (*node.args, *node.keywords)):
                    return True
            elif isinstance(node, ast.If | ast.While) and _names(node.test) & names:
                if any(map(_works, walk(node))):
                    return True
                names |= _names(node, ast.Store)
            elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
                names |= _names(node, ast.Store) if _names(node, ast.Load) & names else set()
            elif isinstance(node, ast.FunctionDef):
                returns = (n for n in walk(node) if isinstance(n, ast.Return))
                names |= {node.name} if any(_names(n) & names for n in returns) else set()
        if len(names) == before:
            return False


def _names(node: ast.AST, context: type = ast.Load) -> set[str]:
    return {
        n.id if isinstance(n, ast.Name) else n.attr
        for n in walk(node)
        if isinstance(n, ast.Name | ast.Attribute) and isinstance(n.ctx, context)
    }
