"""Follows numbers through carriers: the arrays, tensors, lists and text that are made from them.

A forecast cannot compute with `torch.tensor(step)` or `step >= array`. It only needs to know that
an integer which is read back from them follows the step, so that it does not take it for fixed.
"""

import re
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from .. import internals
from ..values import dispatcher, memory
from . import inputs, tables
from .operands import Fit
from .sites import Formula
from .variables import Variables

Origins = frozenset[Fit]  # The numbers that a carrier was made from.

_MOST_NUMBERS = 8  # A carrier with more is only compared as a whole.
_LONGEST_TEXT = 256
_DIGITS = re.compile(r"\d{1,18}")

_origins: Any = WeakIdKeyDictionary()  # By array or tensor.


class Load(NamedTuple):
    """What one operand brings into a formula."""

    parts: tuple[Any, ...] = ()
    origins: Origins = frozenset()
    is_carrier: bool = True
    is_opaque: bool = False  # An array that a forecast does not have.
    is_data: bool = False  # It is too large to look at, or has stand-in values.
    is_mask: bool = False


def load_of(value: Any, operand: Any = None) -> Load | None:
    """`operand` is what the formula has for the value. Without it, only an array has a load."""
    if inputs.is_array(value):
        origins = _origins.get(value, frozenset()) if _origins else frozenset()
        parts = () if origins else _parts_of(value)
        is_opaque = not isinstance(operand, tables.Table)
        is_mask = bool(origins) and str(value.dtype).endswith("bool")
        return Load(parts or (), origins, True, is_opaque, parts is None, is_mask)
    if type(operand) is str:
        if len(operand) > _LONGEST_TEXT:
            return Load(is_data=True)
        return _of_parts(tuple(map(int, _DIGITS.findall(operand))) or (operand,))
    if isinstance(operand, tables.Table):
        return Load(is_data=True) if operand.content is None else _of_parts(operand.content)
    return Load((operand,), is_carrier=False) if type(operand) in inputs.SCALARS else None


def truth_of(tensor: torch.Tensor) -> bool | None:
    parts = _parts_of(tensor)
    return None if parts is None else bool(parts[0])


def _of_parts(parts: tuple[Any, ...]) -> Load:
    return Load(parts if len(parts) <= _MOST_NUMBERS else (parts,))


def _parts_of(array: Any) -> tuple[Any, ...] | None:
    if not _is_known(array):
        return None
    with dispatcher.unwatched():
        if isinstance(array, torch.Tensor) and not array.is_cpu:
            if not memory.has_bytes(array):
                return None
            array = memory.on_host(array)
        values = array.flatten().tolist()
    if len(values) != 1:
        return (tuple(values),)
    is_whole = type(values[0]) is float and values[0].is_integer()  # As Adam's `step` is.
    return (int(values[0]) if is_whole else values[0],)


def _is_known(value: Any) -> bool:
    """Whether it is a small array or tensor, with the values that it has in the real job."""
    if type(value) is not torch.Tensor:
        return inputs.is_ndarray(value) and tables.content_of(value) is not None
    with dispatcher.unwatched():
        return (
            internals.holds_plain_values(value)
            and value.numel() <= tables.MOST_ELEMENTS
            and (
                value.is_cpu or (memory.is_on_device(value) and memory.state(value) == memory.KNOWN)
            )
        )


class Inflow:
    """The numbers that have gone into one formula, directly or in carriers."""

    def __init__(self) -> None:
        self.shaping: Origins = frozenset()  # Those that may decide a shape out of sight.
        self._fits: list[Fit] = []
        self._integers: set[Any] = set()  # The first two that it has made a tensor of.

    def note(self, site: Formula, loads: list[Load], given: Any, variables: Variables) -> Origins:
        """Marks the arrays in the result with their origins. If there are none, or the result is
        tested, it returns those of the origins that a forecast of the formula would not see."""
        results = given if isinstance(given, tuple) else (given,)
        arrays = [r for r in results if inputs.is_array(r) and inputs.scalar(r) is None]
        looks_up = site.is_lookup and not site.computes
        is_repeated = not any(load.is_opaque for load in loads) and (looks_up or not arrays)
        unseen = [load for load in loads if load.is_carrier or not is_repeated]
        # One entry of a long table on the device may be a size, though the table looks like data.
        is_entry = looks_up and not is_repeated and [a.ndim for a in arrays] == [0]
        is_data = not is_entry and any(load.is_data for load in loads)
        is_pure = not is_data and all(map(_is_known, arrays))
        selects = site.selects and arrays and (site.compares or any(e.is_mask for e in loads))
        repeats = isinstance(given, list | tuple) and "*" in site.source and not site.is_lookup
        unseen = loads if repeats else unseen
        if not unseen or not (is_pure or selects):
            return frozenset()
        # A shape that varies is in plain sight, and makes the result count as data.
        parts = [part for load in unseen for part in load.parts]
        parts += [tuple(array.shape) for array in arrays]
        if len(self._fits) != len(parts):
            self._fits = [Fit() for _ in parts]
        for fit, part in zip(self._fits, parts, strict=True):
            fit.observe(part, None, variables)
        origins = frozenset(self._fits).union(*(load.origins for load in unseen))
        is_switch = is_pure and self._is_switch(site, given)
        self.shaping = origins if selects or repeats or is_switch else frozenset()
        if not is_pure or not any(fit.may_count() for fit in origins):
            return frozenset()
        for array in arrays:
            _origins[array] = origins
        return origins if site.is_tested or not arrays else frozenset()

    def _is_switch(self, site: Formula, given: Any) -> bool:
        """Whether it is one integer in a tensor, which may jump at some step. PyTorch takes that
        as a size, where no probe sees it. One that always changes would show in the shapes."""
        is_number = isinstance(given, torch.Tensor) and given.shape in ((), (1,))
        if not is_number or given.dtype == torch.bool or memory.is_real_valued(given):
            return False
        if len(self._integers) < 2:
            self._integers.add(_parts_of(given))
        return not site.is_tested and (site.compares or len(self._integers) == 1)
