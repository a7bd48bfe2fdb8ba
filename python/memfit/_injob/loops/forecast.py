"""Compiles a loop's tree of paths into a function that says which path an iteration will take.

The function gets the variables and a dict for sizes, and updates both as the iteration would. It
returns the path's number, negated if the path leaves the loop, or 0 for a path never yet taken.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from . import inputs
from .formulas import Formulas
from .paths import END, EXIT, Node, Tree
from .relevance import Watch
from .rule import Conditions
from .sites import Change, Draw, Formula, LoopSite, Resize
from .variables import Variables
from .writer import INNER_PATHS, KEPT, STEPS, Doubt, Forecast, Learnt, Writer

_OFTEN = 0.3  # A branch with this weight has been taken within the last four visits.


def compile_forecast(tree: Tree, depth: int, variables: Variables) -> Forecast:
    # What changes and what is in doubt carry over from one iteration to the next, so the tree is
    # gone through until neither grows.
    learnt, find = Learnt(set(), {}, set(), set(), set()), variables.finder()
    while True:
        known = list(map(len, learnt))
        forecast = _Compiler(Writer(depth, variables, learnt), find, tree.root.site).write(tree)
        if list(map(len, learnt)) == known:
            return forecast


class _Compiler:
    def __init__(self, code: Writer, find: Callable[[int], Any], loop: LoopSite) -> None:
        self._code = code
        self._formulas = Formulas(code, find, loop)
        self._functions: list[list[str]] = []
        self._fewest_visits = 0.0  # For a node of this tree to be common.
        self._preferred: set[Node] = set()
        self._foresees_exit = False
        self._tree: Tree | None = None  # The one that is being written.
        self._drifts = False  # Each execution of a nested loop may take this path at other items.

    def write(self, tree: Tree) -> Forecast:
        self._code.moving.update(tree.item.values)
        self._code.data.update(tree.item.values.keys() - tree.counters.keys())
        self._function(tree)
        self._code.found.source = "\n".join(line for lines in self._functions for line in lines)
        return self._code.found

    def _function(self, tree: Tree, start: str | None = None) -> list[str]:
        outer = self._code.lines, self._code.indent, self._fewest_visits, self._code.is_search
        around, self._tree, self._drifts = (self._tree, self._drifts), tree, False
        self._code.is_search = self._code.is_nested and tree.root.site.only_tests
        visits = sum(node.visits for node in tree.root.after.values())
        self._fewest_visits = visits / 4 if self._code.is_common else math.inf
        self._code.lines, self._code.indent = [f"def path{len(self._functions)}(s, z):"], " "
        self._functions.append(own := self._code.lines)
        self._code.moving.add(tree.index)
        self._code.repeating.update([tree.index] if self._code.is_nested else [])
        for slot, (first, stride) in tree.counters.items():
            self._code.doubts.pop(slot, None)
            origin = first if start is None else f"{first - tree.start} + {start}"
            self._code.assign(slot, f"{origin} + {stride} * {self._code.read(tree.index)}")
        self._follow(self._likeliest(list(tree.root.after.values())), None)
        self._formulas.note_shapes(tree.inflows.values())
        if tree.relevance.overflowing:
            self._code.found.conditions = Conditions.HIDDEN_SIZES
        self._code.lines, self._code.indent, self._fewest_visits, self._code.is_search = outer
        self._tree, self._drifts = around
        return own

    def _likeliest(self, nodes: list[Node]) -> Node | None:
        """Picks the most frequent successor of late, where no known test decides between them."""
        often = [node for node in nodes if node.visits >= 2 and node.weight >= _OFTEN]
        if len(often) > 1 and not self._code.is_nested:
            self._code.found.conditions = max(self._code.found.conditions, Conditions.ERRATIC)
        return max(nodes, key=lambda node: (node in self._preferred, node.weight), default=None)

    def _follow(self, node: Node | None, taint: Doubt | None) -> None:
        """Emits the path from `node`. `taint` is the doubt on a bool about to be returned."""
        while node is not None and not (node.changes_list and node.is_rare):
            if node.site is END or node.site is EXIT:
                self._end(node)
                return
            self._code.is_common = node.visits >= self._fewest_visits
            outcomes: tuple[bool | None, ...] = (None, True, False)
            if isinstance(node.site, Formula):
                test, taint = self._formulas.formula(node, taint)
                if isinstance(test, str):
                    node = self._branch(node, test, taint)
                    continue
                is_told = test is not None and node not in self._preferred
                outcomes = (test,) if is_told else outcomes
            elif isinstance(node.site, Draw):
                self._draw(node)
                outcomes = outcomes if self._preferred else (True,)
            elif isinstance(node.site, Watch):
                self._formulas.watch(node)
            elif isinstance(node.site, Resize):
                self._resize(node)
            elif isinstance(node.site, LoopSite):
                conditions = self._code.found.conditions
                self._nested(node)
                # After one run, what starts again in each looks like a counter that goes on. No
                # iteration with this loop is skipped before a second.
                if node.visits < 2 and not self._code.is_nested:
                    self._code.found.conditions = conditions
            node = self._likeliest([n for (out, _), n in node.after.items() if out in outcomes])
        self._code.emit("return 0")

    def _branch(self, node: Node, test: str, taint: Doubt | None) -> Node | None:
        """Emits an `if` with one arm of the test, and returns the first node of the other arm."""
        self._code.found.tests += 1
        self._code.found.periodic_tests += "%" in node.site.source
        holds, fails = (
            self._likeliest([n for (outcome, _), n in node.after.items() if outcome is wanted])
            for wanted in (True, False)
        )
        if holds is None or fails is None:
            self._code.found.pending += node.site.arms.lines
            self._code.found.pending_on_data += (
                node.site.arms.lines if self._code.follows_data(test) else []
            )
        else:
            self._code.found.branches_on_data |= self._code.follows_data(test)
        # The rarer arm is the indented one, since Python allows only so many levels.
        if fails is None or (holds is not None and holds.visits > fails.visits):
            test, holds, fails = f"not ({test})", fails, holds
        self._code.emit(f"if {test}:")
        self._code.indent += " "
        self._drifts |= self._code.is_nested and self._code.advances(test)
        drifts = self._drifts
        self._follow(holds, taint)
        self._drifts = drifts
        self._code.indent = self._code.indent[:-1]
        self._foresees_exit |= any(n is not None and _only_exits(n) for n in (holds, fails))
        return fails

    def _end(self, node: Node) -> None:
        tree = self._tree
        if self._code.is_nested and tree and tree.pairings.is_open(node.number, self._drifts):
            self._code.emit("return 0")
            return
        if self._code.is_nested and tree and node.works and self._meets_other_lengths():
            self._code.emit(f"if s[{KEPT}] > {tree.pairings.room_for_lists(node.number)}: return 0")
        if node.steps:
            self._code.emit(f"s[{STEPS}] += {node.steps}")
        if self._code.is_nested and node.works and node.site is END:
            self._code.emit(f"s[{INNER_PATHS}] |= {1 << node.number}")
        self._code.emit(f"return {node.number if node.site is END else -node.number}")

    def _meets_other_lengths(self) -> bool:
        """Whether a list that fills and empties may be fuller on this path in another epoch."""
        filled, emptied = self._code.filled, self._code.emptied
        return any(slot in filled and (drifts or self._drifts) for slot, drifts in emptied)

    def _draw(self, node: Node) -> None:
        arguments = [self._formulas.operand(fit) for fit in node.fits]
        is_usable = not any(doubt and not doubt.is_estimate for _, doubt in arguments)
        if node.source is not None and node.source.outlives(self._code.depth) and is_usable:
            if node.source.function is next:
                self._code.found.draws.append(node)
                self._code.data.update(node.given.values)
            self._code.found.has_sizes |= node.source.function is not next
            self._code.moving.update(node.given.values)
            self._code.found.slots.update(node.given.values)
            given = "".join(f"{source}, " for source, _ in arguments)
            self._code.emit(f"draw(s, z, {self._code.constant(node)}, ({given}))")
        else:
            self._as_before(node.given)

    def _as_before(self, given: inputs.Input) -> None:
        """Assumes that data which each iteration reads from its start is the same each time."""
        for slot in given.values:
            self._code.cast_doubt(slot, Doubt(Conditions.KNOWN, False))

    def _resize(self, node: Node) -> None:
        assert node.target is not None
        growth, lists = node.growth, self._code.found.lists
        if self._code.depth <= self._code.variables.lost_lists.get(node.target, -1):
            self._code.cast_doubt(node.target, Doubt(Conditions.UNKNOWN, False))
            if growth and growth.carries_over:  # Nothing tells how long it may get.
                self._code.found.conditions = Conditions.HIDDEN_SIZES
            if growth and growth.entry_bytes:  # They count neither here nor as ordinary growth.
                self._code.emit("return 0")
            return
        lists[node.target] = growth if growth and growth.change > 0 else lists.get(node.target)
        self._code.moving.add(node.target)
        if growth is None or growth.part or growth.change < 0:
            self._code.emptied.add((node.target, self._drifts))
        elif growth.entry_bytes:
            self._code.filled.add(node.target)
        if growth is None:
            self._code.found.restarted.add(node.target)
            self._set_length(node.target, "0", 0)
            self._code.emit(f"{self._code.read(node.target)} = {node.result}")
        elif growth.part:
            length = self._code.read(node.target)
            new = f"len(range({length})[{self._code.constant(growth.part)}])"
            self._code.found.cuts_lists = True
            keeps = node.site.change is Change.KEEPS
            self._set_length(node.target, new if keeps else f"{length} - {new}", 0)
        else:
            new = f"max({self._code.read(node.target)} + {growth.change}, 0)"
            new = f"min({new}, {growth.longest})" if growth.longest else new
            self._set_length(node.target, new, growth.entry_bytes)

    def _set_length(self, slot: int, new: str, entry_bytes: int) -> None:
        """Each list has its own count of bytes, as its entries may be of several sizes."""
        held = self._code.variables.slot(("bytes", slot))
        self._code.moving.add(held)
        length, size = self._code.read(slot), self._code.read(held)
        self._code.emit(f"n = {new}")
        grown, shrunk = f"(n - {length}) * {entry_bytes}", f"{size} * n // {length} - {size}"
        self._code.emit(f"b = {grown} if n >= {length} else {shrunk}")
        self._code.emit(f"s[{KEPT}] += b; {size} += b; {length} = n")

    def _nested(self, node: Node) -> None:
        tree = node.tree
        if tree is None or tree.is_idle:
            return
        (start, _), (length, doubt) = map(self._formulas.operand, node.fits)
        start_slot = self._code.variables.slot((tree, "start"))
        self._code.variables.values.setdefault(start_slot, 0)
        self._code.assign(start_slot, start)
        self._code.repeating.update([] if self._code.advances(start) else [start_slot])
        self._as_before(
            inputs.Input({s: v for s, v in tree.item.values.items() if s not in tree.counters})
        )
        outer = self._code.is_nested, self._foresees_exit, self._preferred
        self._code.is_nested, self._foresees_exit, self._preferred = True, False, set()
        name = f"path{len(self._functions)}"
        body = self._function(tree, self._code.read(start_slot))[1 + len(tree.counters) :]
        foresees_exit = self._foresees_exit and not tree.is_sized
        endings = []
        for path in tree.last_paths if tree.ends_with_data else ():
            self._preferred, self._code.is_common = path, False
            endings.append(f"path{len(self._functions)}")
            self._function(tree, self._code.read(start_slot))
        self._code.is_nested, self._foresees_exit, self._preferred = outer
        if len(endings) == 2:
            self._through_data(tree, name, endings)
            return
        if not tree.is_sized:
            length = str(4 * tree.length + 16 if foresees_exit else tree.length)
        elif doubt is None and "s[" in length:
            self._code.found.has_sizes = True
            self._code.emit(
                f"z[{2 * tree.index + 1}] = max(z.get({2 * tree.index + 1}, 0), {length})"
            )
        if all(re.match(r" (s\[-[13]\]|return [1-9])", line) for line in body):
            for line in body[:-1]:  # Its iterations are all alike, and change no variable.
                self._code.emit(f"if {length}:" + line + (f" * {length}" if "+=" in line else ""))
        else:
            self._code.emit(f"for {self._code.read(tree.index)} in range({length}):")
            self._code.emit(f" path = {name}(s, z)")
            self._code.emit(" if path == 0: return 0")
            self._code.emit(" if path < 0: break")
            if foresees_exit:
                self._code.emit("else: return 0")
        if not foresees_exit and tree.exit_steps:
            self._code.emit(f"s[{STEPS}] += {tree.exit_steps}")

    def _through_data(self, tree: Tree, name: str, endings: list[str]) -> None:
        """Emits a nested loop that ends with its data, repeating its last length and ending."""
        index, functions = self._code.read(tree.index), ", ".join(endings)
        self._code.emit(
            f"for {index}, f in enumerate([{name}] * {tree.length - 1} + [{functions}]):"
        )
        self._code.emit(" path = f(s, z)")
        self._code.emit(" if path == 0: return 0")
        self._code.emit(" if path < 0: break")


def _only_exits(node: Node) -> bool:
    pending = [node]
    while pending:
        if (node := pending.pop()).site is END:
            return False
        pending += node.after.values()
    return True
