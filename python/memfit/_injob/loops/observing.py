"""Turns what a formula's probes have pushed into operands, and works the formula out again."""

import functools
import math
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch.optim import Optimizer

from . import active, inputs
from .carriers import Load, load_of
from .operands import OTHER, TENSOR, UNREAD, Outcome, Unusable, as_argument, as_function, as_operand
from .sites import Formula, Kind, Operand
from .tables import Content, Table, content_of
from .variables import Variables, locals_of


class Observed(NamedTuple):
    """An operand at one visit."""

    value: Any
    slot: int | None
    is_blind: bool
    computation: Any  # The node that computed it, if one did.
    load: Load | None  # If no probe has pushed it.


def observe(
    site: Formula, pushed: Iterator[Any], frame: types.FrameType, variables: Variables
) -> list[Observed]:
    found = []
    for operand in site.operands:
        entries, load = _read(operand, frame) if operand.text else (pushed, None)
        source = iter(entries)
        owner = next(source, None) if operand.has_owner else None
        value: Any = next(source, OTHER if operand.text else UNREAD)
        if isinstance(owner, Optimizer):  # A framework may keep it too deep to be searched for.
            variables.remember(owner)
        is_traced, node = True, None
        if isinstance(value, Outcome):
            value, is_traced, node = value
        is_number = type(value) in inputs.SCALARS or value is TENSOR
        place = None
        if is_number and not operand.is_container:
            place = variables.place(operand, owner, frame)
            place = place and (("length", place) if operand.is_length else place)
        slot = None if place is None else variables.slot(place)
        is_traced &= not operand.is_rate  # Its scheduler falls behind in a skip.
        found.append(Observed(value, slot, site.is_users and not is_traced, node, load))
    return found


@functools.cache
def evaluator(site: Formula) -> Callable[..., Any]:
    names = ", ".join(f"_{index}" for index in range(len(site.operands)))
    return eval(f"lambda {names}: {site.source}", {"math": math})  # type: ignore[no-any-return]


def as_result(value: Any) -> Any:
    result = as_operand(value)
    return OTHER if type(result) is types.CodeType else result


def has_plain_truth(value: Any) -> bool:
    return value is None or type(value) in (list, tuple, dict, set, types.FunctionType)


def _read(operand: Operand, frame: types.FrameType) -> tuple[list[Any], Load | None]:
    """What probes would have pushed for an operand inside a comprehension, and its load."""
    try:
        with locals_of(frame) as names, active.unfollowed():
            *owner, value = eval(_compiled(operand.text), frame.f_globals, names)
    except Exception:  # The comprehension did not get as far as reading it.
        return [], None
    entry = (as_function if operand.kind is Kind.FUNCTION else as_argument)(value)
    return [*owner, entry], load_of(value, entry)


@functools.cache
def _compiled(text: str) -> types.CodeType:
    return compile(text, "<operand>", "eval")


def content_from(site: Formula, values: list[Any]) -> Content | None:
    """What a computation gives when memfit repeats it, or None if that cannot be done."""
    if any(isinstance(value, Unusable) for value in values):
        return None
    try:
        given = (value.copy if isinstance(value, Table) else value for value in values)
        with active.unfollowed():
            return content_of(evaluator(site)(*given))
    except Exception:
        return None
