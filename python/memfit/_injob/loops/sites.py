"""What is known of each place where a probe was put. A probe passes its place's number."""

import enum
import zlib
from dataclasses import dataclass, field
from typing import Any


class Kind(enum.Enum):
    """How a formula's operand is written."""

    NAME = enum.auto()
    ATTRIBUTE = enum.auto()  # `state.step`
    ITEM = enum.auto()  # `state["step"]`
    CALL = enum.auto()  # Of a function that may give something else each time.
    FUNCTION = enum.auto()  # What a computation calls.
    OTHER = enum.auto()


@dataclass(frozen=True, slots=True)
class Operand:
    kind: Kind
    name: Any = None  # Of the variable or the attribute, or the item's key.
    is_length: bool = False  # The operand is `len()` of it.
    is_container: bool = False  # It is indexed, or searched with `in`.
    text: str = ""  # If no probe pushes it: code for a tuple of its owner, if any, and itself.
    is_gauge: bool = False  # It reads how much memory is in use, which rises evenly in a leak.
    is_rate: bool = False  # A learning rate, which a scheduler derives from the step out of sight.

    @property
    def has_owner(self) -> bool:
        return self.kind is Kind.ATTRIBUTE or self.kind is Kind.ITEM


@dataclass(eq=False, slots=True)
class Line:
    """A statement of the user's, or an arm of an expression, that could use the device."""

    file: str
    function: str
    line: int


@dataclass(eq=False, slots=True)
class Arms:
    """The code that runs or not, depending on one test."""

    lines: list[Line] = field(default_factory=list)
    flags: set[Any] = field(default_factory=set)  # Names that it sets to a constant or increments.
    returns: bool = False  # It holds a `return`.
    only_logs: bool = False  # It neither uses the device, nor assigns, nor jumps.
    only_leaves: "LoopSite | None" = None  # The same, but for a `break` from that loop.


@dataclass(frozen=True, slots=True)
class Computes:
    """What is known of a formula that has calls, comprehensions or containers in it."""

    may_be_size: bool  # Its result is neither thrown away nor only an operand of arithmetic.
    has_state: bool  # It may give something else each time, unless it turns out to be pure.
    loads_file: bool
    takes_entry: bool  # From a list or a deque, whose length is its last operand.
    receives: bool  # From another thread or process.


@dataclass(eq=False, slots=True)
class Formula:
    """Arithmetic or a comparison, which memfit can work out again for other operands."""

    source: str  # With `_0`, `_1` and so on for the operands.
    operands: tuple[Operand, ...]
    is_users: bool
    is_frameworks: bool = False  # In a library's own loop, whose meters may fall behind.
    is_tested: bool = False  # Its truth decides a branch.
    is_linear: bool = True
    is_lookup: bool = False  # Its result may be anything, as that of indexing may.
    compares: bool = False  # It holds a comparison, as `x[lengths < limit]` does.
    selects: bool = False  # A mask in it decides a shape.
    per_item: "PerItem | None" = None  # What it is part of, in a comprehension or a lambda.
    target: Operand | None = None  # Where the result is stored.
    is_update: bool = False  # As in `step += 1`. The probe sees only the right-hand side.
    arms: Arms = field(default_factory=Arms)
    computes: Computes | None = None
    outcomes: set[bool] = field(default_factory=set)  # Those that it has had.

    @property
    def calls_get(self) -> bool:
        return ".get(" in self.source


@dataclass(eq=False, slots=True)
class PerItem:
    """An expression that a comprehension or a lambda works out for each item."""

    arms: Arms  # What it controls, if it is a condition.
    formulas: list[Formula] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Draw:
    """A call of `next`, or of what may be a random number generator."""

    is_users: bool


class Change(enum.Enum):
    """What a statement does to a list."""

    BY = enum.auto()  # It adds or takes a number of entries.
    MAKES = enum.auto()  # A new one, whose entries it names.
    CLEARS = enum.auto()
    KEEPS = enum.auto()  # A slice, as `recent = recent[-100:]` does.
    REMOVES = enum.auto()  # A slice.


@dataclass(eq=False, slots=True)
class Resize:
    """A statement that changes the length of what may be a list."""

    target: Operand
    change: Change


@dataclass(eq=False, slots=True)
class LoopSite:
    file: str
    function: str
    first_line: int
    last_line: int
    is_endless: bool  # It is a `while True` with no way out.
    is_enumerated: bool
    is_users: bool
    only_tests: bool  # All that it does with the device is under an `if`.
    is_brief: bool = False  # It has ended after a few iterations, and no step.
    idle_iterations: float = 0  # Over all its executions. Negative once one has used the device.


@dataclass(eq=False, slots=True)
class Block:
    """Statements that an exception may leave undone."""

    lines: list[Line]


@dataclass(eq=False, slots=True)
class Scope:
    """A function, or a module's own statements."""

    lines: list[Line] = field(default_factory=list)
    alternatives: list[tuple[range, range]] = field(default_factory=list)  # `if` and `else`.


# Site numbers start at a hash of the file, so they stay unique in code pickled by value.
SITES: dict[int, Any] = {}
SCOPES: dict[tuple[str, str], list[tuple[range, Scope]]] = {}  # By file and function.
FRAMEWORKS: set[int] = set()  # The first numbers of the libraries' files that own a loop.
UNREACHED: set[int] = set()  # The numbers of the lines that have not run.
NUMBERS: dict[Line, int] = {}
# Attributes on which a data set's items may depend. Loaders run that code without probes.
TESTED_IN_DATA: set[str] = set()
TESTED_IN_FORWARD: set[str] = set()  # The same for modules, which have no probes once compiled.


def first_number(source: bytes, path: str) -> int:
    return zlib.crc32(source, zlib.crc32(path.encode(errors="replace"))) << 24
