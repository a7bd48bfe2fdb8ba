"""Learns where an operand's value comes from, by what it has been equal to."""

import inspect
import os
import types
from collections.abc import Sized
from typing import Any, NamedTuple

import torch

from .. import internals
from . import active, inputs, pure, sites
from .active import depth_since
from .tables import Table
from .trends import Trend
from .variables import Variables

_MOST_REFITS = 2


class Unusable:
    """Stands for a value that a forecast cannot compute with."""


TENSOR, OTHER = Unusable(), Unusable()
COMPILED = Unusable()  # A function or a module under torch.compile.
UNPROBED = Unusable()  # A library's Python function, other than PyTorch's and NumPy's.
UNREAD = Unusable()  # An operand that Python did not get to, as `c` in `a < b < c`.


class Outcome(NamedTuple):
    """What is pushed for a call."""

    value: Any
    is_traced: bool  # A probe ran in it. If none did, it is unpredictable.
    node: Any


def as_operand(value: Any) -> Any:
    if type(value) in inputs.SCALARS:
        return value
    if isinstance(value, torch.Tensor):
        return TENSOR
    if type(value) is types.FunctionType:  # As the default of a table of functions.
        return value.__code__
    return OTHER if (number := inputs.scalar(value)) is None else number


def as_container(value: Any) -> Any:
    if type(value) in (str, range):
        return value
    if type(value) in (tuple, frozenset) and all(type(item) in inputs.SCALARS for item in value):
        return value
    on_device = isinstance(value, torch.Tensor) and (not value.is_cpu or value.requires_grad)
    if on_device or not isinstance(value, Sized):
        return OTHER
    for loop in active.loops[-1:]:
        loop.variables.remember(value)
    return Table(value)


def as_argument(value: Any) -> Any:
    """A number, text or a table of plain data."""
    if isinstance(value, os.PathLike):
        return str(value)
    operand = as_operand(value)
    if operand is not OTHER:
        return OTHER if type(operand) is types.CodeType else operand
    if value is None:
        return None
    table = Table(value)
    return OTHER if table.content is None else table


def as_function(value: Any) -> Any:
    if pure.is_pure(value):
        return value
    return COMPILED if internals.is_compiled(value) else UNPROBED if _is_unprobed(value) else OTHER


def _is_unprobed(value: Any) -> bool:
    if type(value) not in (types.FunctionType, types.MethodType):
        return False
    code = getattr(inspect.unwrap(value), "__code__", None)
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    is_librarys = code is not None and (code.co_filename, "<module>") not in sites.SCOPES
    return is_librarys and package not in ("torch", "numpy")


class Fit:
    """Infers the source of one operand at one node. It tracks loop depths, since a value that
    changes only between epochs is a constant for the loop over batches."""

    def __init__(self) -> None:
        self.value: Any = None
        self.slot: int | None = None  # Of the variable that the operand names.
        self.is_blind = False  # It is the result of a call into code without probes.
        self.computation: Any = None  # The node that computed it, if one did.
        self.copies: set[int] = set()  # The variables that have always had its value.
        self.offsets: dict[int, int] = {}  # By counter: a difference that has stayed constant.
        self.trend = Trend()
        self._seen_at = -1
        self._varies_within = -1
        self._changed_unseen_within = -1
        self._refilled_within = -1
        self._refits: list[int] = []  # The depth at which each set of candidates has failed.
        self._is_confirmed = False
        self._moved_with_copies = False  # At its last change, so that they are no accident.
        self._may_lag = False  # Its offsets are from after a skip, and have not outlasted one.

    def observe(self, value: Any, slot: int | None, variables: Variables) -> None:
        values = variables.values
        self.trend.observe(value, variables.clock)
        if self._seen_at < 0:
            self._guess(value, slot, variables)
        else:
            self.copies = {other for other in self.copies if values[other] == value}
            if self.offsets:
                self.offsets = {
                    other: offset
                    for other, offset in self.offsets.items()
                    if type(value) is int and value - offset == values[other]
                }
            self._is_confirmed = bool(self.copies or self.offsets)
            if self._seen_at <= variables.skipped_at and value != self.value:
                self._may_lag = not self._is_confirmed
            if value != self.value:
                self._vary(value, slot, variables)
            elif isinstance(value, Table) and value.content != self.value.content:
                self._refilled_within = max(self._refilled_within, depth_since(self._seen_at))
        if slot is not None and (slot not in values or values[slot] != value):
            if slot in values:
                depth = depth_since(variables.written_at[slot])
                self._changed_unseen_within = max(self._changed_unseen_within, depth)
            variables.set(slot, value)
        self.value, self.slot, self._seen_at = value, slot, variables.clock

    def _vary(self, value: Any, slot: int | None, variables: Variables) -> None:
        depth = depth_since(self._seen_at)
        self._varies_within = max(self._varies_within, depth)
        self._moved_with_copies = bool(self.copies)
        if self._is_confirmed or self._refits.count(depth) > _MOST_REFITS:
            return
        self._refits.append(
            depth if depth == len(active.loops) - 1 or depth not in self._refits else -1
        )
        self._guess(value, slot, variables)
        if type(value) is int:
            values = variables.values
            counters = (other for other in variables.counters if type(values[other]) is int)
            self.offsets = {other: value - values[other] for other in counters if other != slot}

    def _guess(self, value: Any, slot: int | None, variables: Variables) -> None:
        if type(value) in (int, float, str):
            values = variables.values
            self.copies = {
                other
                for other in variables.sources
                if values[other] == value and type(values[other]) is not bool and other != slot
            }

    def settle(self, slot: int, since: int, depth: int) -> None:
        """A forecast had `slot` change in the iteration that has run `since` that clock. If this
        has not changed, then the slot says nothing of it."""
        if self._seen_at >= since and not self.varies(depth):
            self.copies.discard(slot)
            self._is_confirmed &= bool(self.copies or self.offsets)

    def is_its_variable(self, depth: int, variables: Variables) -> bool:
        """Whether the probes see every store to the variable that it names."""
        return self.slot in variables.stored and self._changed_unseen_within < depth

    def varies(self, depth: int) -> bool:
        return self._varies_within >= depth

    def is_refilled(self, depth: int) -> bool:
        """Whether it is a table whose entries have changed."""
        return self._refilled_within >= depth

    def may_count(self) -> bool:
        """Whether it could be a counter, or follow one, in any of the running loops."""
        depths = range(len(active.loops))
        return any(self.varies(d) and (self.has_source(d) or self.trend.is_even(d)) for d in depths)

    def follows_counter(self, variables: Variables) -> bool:
        """Whether it keeps rising or falling, or is computed from a number that does."""
        # A rare branch runs only twice, so one move must do for a value that the loop has too.
        moves = 1 if self._moved_with_copies else 2
        if any(self.trend.is_monotonic(depth, moves) for depth in range(len(active.loops))):
            return True
        if self.slot in variables.derived or (
            self.computation and self.computation.follows_counter
        ):
            return True
        is_no_accident = self._moved_with_copies or (
            self._is_confirmed and type(self.value) is float
        )
        return is_no_accident and not self.copies.isdisjoint(variables.derived)

    def has_source(self, depth: int) -> bool:
        if self._may_lag and not self.copies:
            return False
        # The first guess may have come before its source had a value.
        return self._is_confirmed and sum(failed >= depth for failed in self._refits) <= 1
