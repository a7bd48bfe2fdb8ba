"""A forecast's source code while it is written, and what is known of each slot that it uses."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from . import collecting, inputs
from .operands import Fit
from .paths import Node
from .rule import Conditions
from .sites import Line
from .variables import Variables

# Extra keys of the state: steps made, bytes kept in lists, a bit for each nested path taken, and
# the operands that may no longer be constants (see `Writer.expect`).
STEPS, KEPT, INNER_PATHS, DISPUTES = -1, -2, -3, -4


class Doubt(NamedTuple):
    """Why a value cannot be foreseen."""

    conditions: Conditions
    is_estimate: bool  # The forecast's value is still a fair guess.
    follows_step: bool = False  # It comes from a counter, by a way that memfit cannot repeat.


def worse(first: Doubt | None, second: Doubt | None) -> Doubt | None:
    if first is None or second is None:
        return first or second
    # A condition that involves a clock or a stand-in value is never worth waiting for.
    kinds = first.conditions, second.conditions
    conditions = Conditions.NEVER_HOLD if Conditions.NEVER_HOLD in kinds else max(kinds)
    is_estimate = first.is_estimate and second.is_estimate
    return Doubt(conditions, is_estimate, first.follows_step or second.follows_step)


class Learnt(NamedTuple):
    moving: set[int]  # The slots that change from one iteration to the next.
    doubts: dict[int, Doubt]
    # Variables set under a test that cannot be forecast, of a clock or a stand-in value. They
    # are kept by name, since one whose assignment never ran has no slot.
    flags: set[Any]
    filled: set[int]  # The lists, by their length's slot, whose entries hold device memory.
    emptied: set[tuple[int, bool]]  # Those that shrink, and whether at a point that drifts.


@dataclass
class Forecast:
    source: str = ""
    constants: list[Any] = field(default_factory=list)
    slots: set[int] = field(default_factory=set)  # Of every variable that it reads or writes.
    stores: set[int] = field(default_factory=set)  # The job's variables that it writes.
    twins: dict[int, int] = field(default_factory=dict)  # The store that each of them follows.
    lists: dict[int, collecting.Growth | None] = field(default_factory=dict)  # By length's slot.
    restarted: set[int] = field(default_factory=set)  # Those of the lists that it starts again.
    cuts_lists: bool = False  # To a slice, so a length that has risen evenly may stop rising.
    draws: list[Node] = field(default_factory=list)  # The calls of `next` that it repeats.
    looks_up: bool = False  # It reads elements of the job's containers.
    undecided: list[tuple[list[Line], Conditions]] = field(default_factory=list)
    conditions: Conditions = Conditions.KNOWN  # Apart from those in `undecided`.
    pending: list[Line] = field(default_factory=list)  # Under tests that have had only one outcome.
    pending_on_data: list[Line] = field(default_factory=list)
    tests: int = 0  # How many branch conditions it evaluates.
    periodic_tests: int = 0
    branches_on_data: bool = False  # A test of the data has had both outcomes.
    has_sizes: bool = False
    follows_users_code: bool = False  # Most iterations run user code that reads a changing value.

    def function(self, **helpers: Any) -> Callable[[dict[int, Any], dict[int, int]], int]:
        names = {"math": math, "inf": math.inf, "nan": math.nan, "c": self.constants, **helpers}
        exec(_compiled(self.source), names)
        return names["path0"]  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=64)
def _compiled(source: str) -> CodeType:
    return compile(source, "<forecast>", "exec")


class Writer:
    def __init__(self, depth: int, variables: Variables, learnt: Learnt) -> None:
        self.depth = depth
        self.variables = variables
        self.moving, self.doubts, self.flags, self.filled, self.emptied = learnt
        self.found = Forecast()
        self.lines: list[str] = []
        self.indent = ""
        self.is_common = True  # Most iterations pass the node that is being written.
        self.is_nested = False
        self.is_search = False  # In a nested loop whose tests may hold for other entries later.
        self.data: set[int] = set()  # Slots computed from the data, which coasting leaves stale.
        self.repeating: set[int] = set()  # Slots that go through the same values each iteration.

    def emit(self, line: str) -> None:
        self.lines.append(self.indent + line)

    def read(self, slot: int) -> str:
        if slot not in self.moving:
            return self.constant(self.variables.values[slot])
        self.found.slots.add(slot)
        return f"s[{slot}]"

    def assign(self, slot: int, expression: str, doubt: Doubt | None = None) -> None:
        self.moving.add(slot)
        self.emit(f"{self.read(slot)} = {expression}")
        self.cast_doubt(slot, doubt)
        self.derive(slot, expression)
        if self.follows_data(expression):
            self.data.add(slot)

    def expect(self, slot: int, fit: Fit) -> None:
        """A constant operand may be a copy of `slot`, so the iteration must run if that moves."""
        differs = f"if {self.read(slot)} != {self.constant(fit.value)}:"
        if self.is_nested:
            self.emit(f"{differs} return 0")
        else:
            self.emit(f"{differs} s[{DISPUTES}] += {self.constant(((fit, slot),))}")

    def derive(self, slot: int, expression: str) -> None:
        """Notes whether a slot's new value is the same in every iteration."""
        used = _slots_in(expression)
        if not used - {slot} <= self.repeating:
            self.repeating.discard(slot)
        elif slot not in used and (used or self.is_common):
            self.repeating.add(slot)

    def follows_data(self, expression: str) -> bool:
        return not self.data.isdisjoint(_slots_in(expression))

    def advances(self, expression: str) -> bool:
        """Whether it reads a counter that moves on from one iteration to the next."""
        return bool(_slots_in(expression) - self.repeating - self.data)

    def cast_doubt(self, slot: int, doubt: Doubt | None) -> None:
        if doubt := worse(doubt, self.doubts.get(slot)):
            self.doubts[slot] = doubt

    def constant(self, value: Any) -> str:
        if type(value) in inputs.SCALARS:
            return f"({value!r})"
        self.found.constants.append(value)
        return f"c[{len(self.found.constants) - 1}]"


def _slots_in(expression: str) -> set[int]:
    return {int(slot) for slot in re.findall(r"s\[(\d+)\]", expression)}
