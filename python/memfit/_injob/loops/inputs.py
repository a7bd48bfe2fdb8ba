"""The numbers in an iteration's input: its dimensions, its lengths and its integers."""

import itertools
import numbers
import os
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from ..values import dispatcher, memory
from .variables import Variables

_DEPTH = 4
_ITEMS = 16  # Of a longer list, only the length and the largest item count.
_MOST_NUMBERS = 128
_MOST_COUNTED = 1 << 20
_LATER = 1 << 40
SCALARS = (int, float, bool, str)


@dataclass(slots=True)
class Input:
    """What a loop's item, a draw or an indexed element gives to a forecast."""

    values: dict[int, Any] = field(default_factory=dict)  # By slot.
    sizes: dict[int, int] = field(default_factory=dict)  # See src/recorder/loops/size_history.hpp.
    is_blind: bool = False  # It has a part, such as a file's name, that may stand for anything.
    is_plain: bool = True  # Numbers only, so that many can be held at once.


def scalar(value: Any) -> Any:
    """The value as a built-in number or string, converted from NumPy's or a subclass; otherwise
    None."""
    if type(value) in SCALARS:
        return value
    if issubclass(type(value), int):  # As a YAML parser may give.
        return int(value)
    if type(value).__module__ != "numpy":
        return None
    if type(value).__name__ == "ndarray":
        return scalar(value[()]) if value.ndim == 0 else None
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    return bool(value) if type(value).__name__ in ("bool", "bool_") else None


def describe(value: Any, origin: Any, variables: Variables, counters: int = 0) -> Input:
    """Extracts the numbers in `value`. The first `counters` are loop indices, and not sizes."""
    found = Input()
    # Drop the batch index that a framework appends: it is no size, and coasting leaves it stale.
    while (
        not getattr(origin, "is_users", True)
        and type(value) is tuple
        and value
        and type(value[-1]) is int
    ):
        value = value[:-1]
    parts: list[tuple[Any, bool]] = []
    _flatten(value, _DEPTH, parts, found)
    if getattr(origin, "is_users", True):
        for part in value[:_ITEMS] if type(value) is tuple else (value,):
            kind = _kind(part, variables, getattr(origin, "is_lookup", False))
            if kind is not None:  # A size that only this kind has.
                found.sizes[2 * variables.slot((origin, "kind", kind))] = 1
    for position, (number, is_dimension) in enumerate(parts[:_MOST_NUMBERS]):
        slot = variables.slot((origin, position))
        found.values[slot] = number
        if type(number) is int and position >= counters:
            found.sizes[2 * slot + is_dimension] = number
    return found


def is_data_set(value: Any) -> bool:
    kind = type(value)
    return kind.__module__ != "builtins" and any(
        hasattr(kind, m) for m in ("__getitem__", "__iter__")
    )


def holds_arrays(value: Any, depth: int = _DEPTH) -> bool:
    """Whether it is a tensor or an array, or a batch of them."""
    if depth and isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return any(holds_arrays(item, depth - 1) for item in itertools.islice(items, _ITEMS))
    return is_array(value)


def is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or is_ndarray(value)


def is_ndarray(value: Any) -> bool:
    return (type(value).__module__, type(value).__name__) == ("numpy", "ndarray")


def _kind(value: Any, variables: Variables, is_looked_up: bool) -> Any:
    """Tells apart the values that have no numbers, but may each make an iteration do otherwise."""
    if type(value) in (torch.nn.ModuleList, torch.nn.Sequential):  # Each slice is a new object.
        return tuple(map(variables.serial, value.children()))
    if isinstance(value, torch.nn.Module | DataLoader | Dataset):
        return variables.serial(value)
    if type(value) in (types.FunctionType, types.MethodType):
        return getattr(value, "__code__", None)
    if type(value) is types.CodeType:
        return value
    number = scalar(value)
    return type(value if number is None else number) if value is None or is_looked_up else None


def merge(sizes: dict[int, int], more: dict[int, int]) -> None:
    for key, size in more.items():
        if sizes.get(key, size) <= size:
            sizes[key] = size


def merge_draw(sizes: dict[int, int], drawn: dict[int, int]) -> None:
    """Keeps later batches' sizes apart from the first's, which runs with no gradients held."""
    is_later = not sizes.keys().isdisjoint(drawn)
    merge(sizes, {key + _LATER: size for key, size in drawn.items()} if is_later else drawn)


def _flatten(value: Any, depth: int, parts: list[tuple[Any, bool]], found: Input) -> None:
    if value is None:
        return
    if (number := scalar(value)) is not None:
        parts.append((number, False))
        if type(number) is str:
            parts.append((len(number), True))
            found.is_blind = True
        return
    if type(value) in (types.FunctionType, types.CodeType):
        return
    found.is_plain &= type(value) is tuple or (type(value) is list and len(value) <= 1)
    if isinstance(value, torch.Tensor):
        _flatten_tensor(value, parts)
    elif type(value).__module__ == "numpy" or type(value).__module__.startswith("PIL."):
        _flatten_shape(getattr(value, "shape", None) or getattr(value, "size", ()), parts)
    elif depth == 0 or isinstance(value, os.PathLike | torch.nn.Module):
        found.is_blind = found.is_blind or depth > 0
    elif isinstance(value, list | tuple) and len(value) > _ITEMS:
        lengths = [
            len(item) for item in value[:4096] if isinstance(item, list | tuple | str | dict)
        ]
        parts += [(len(value), True), (max(lengths, default=0), True), (sum(lengths), True)]
        if _elements_in(value[0]):
            counts = [_elements_in(item) for item in value]
            parts += [(max(counts), True), (sum(counts), True)]
    elif isinstance(value, list | tuple):
        _flatten_sequence(value, depth, parts, found)
    else:
        names = value if isinstance(value, Mapping) else getattr(value, "__dict__", None)
        found.is_blind = found.is_blind or names is None
        for item in itertools.islice(names.values() if names else (), 2 * _ITEMS):
            _flatten(item, depth - 1, parts, found)


def _elements_in(item: Any) -> int:
    """Of a tensor, or of those in a sample such as `(image, label)`."""
    parts = item.values() if type(item) is dict else item if type(item) is tuple else (item,)
    return sum(part.numel() for part in parts if isinstance(part, torch.Tensor))


def _flatten_sequence(value: Any, depth: int, parts: list[tuple[Any, bool]], found: Input) -> None:
    """Flattens a tuple by position, and a list of like items as a batch: by maximum and sum."""
    each: list[list[tuple[Any, bool]]] = [[] for _ in value]
    for item, own in zip(value, each, strict=True):
        _flatten(item, depth - 1, own, found)
    is_batch = type(value) is list and len(value) > 3 and len({len(own) for own in each}) == 1
    if not is_batch:
        parts += itertools.chain.from_iterable(each)
    else:
        for column in zip(*each, strict=True):
            if all(type(number) is int for number, _ in column):
                sizes = [number for number, _ in column]
                parts += [(max(sizes), column[0][1]), (sum(sizes), column[0][1])]
    if type(value) is list:
        parts.append((len(value), True))


def _flatten_shape(shape: Any, parts: list[tuple[Any, bool]]) -> None:
    total = 1
    for size in shape if isinstance(shape, tuple) else ():
        parts.append((int(size), True))
        total *= int(size)
    parts.append((total, True))


def _flatten_tensor(tensor: torch.Tensor, parts: list[tuple[Any, bool]]) -> None:
    if tensor.is_nested or tensor.layout != torch.strided or tensor.is_meta:
        parts.append((tensor.numel(), True))
        return
    with dispatcher.unwatched():
        count, is_whole = tensor.numel(), not memory.is_real_valued(tensor)
        has_values = tensor.is_cpu or (type(tensor) is torch.Tensor and memory.has_bytes(tensor))
        if has_values and count == 1 and not tensor.is_complex():
            parts.append(((tensor if tensor.is_cpu else memory.on_host(tensor)).item(), False))
        _flatten_shape(tuple(tensor.shape), parts)
        # How much of a mask is set, or how many labels are not ignored, can decide later shapes.
        if has_values and tensor.dim() > 1 and is_whole and tensor.dtype != torch.uint8:
            on_host = tensor if tensor.is_cpu else memory.on_host(tensor)
            counted = count <= _MOST_COUNTED and tensor.dtype in (
                torch.int64,
                torch.int32,
                torch.bool,
            )
            parts.append((int((on_host > 0).sum()) if counted else 0, False))
