"""Lists that a loop adds to. After a skip each is as long as it would have been, and holds as much
device memory, so that a leak shows and `torch.cat` of the results has its real size."""

import itertools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import internals
from ..values import memory
from . import rule

# With this many tensor copies alive, new entries share tensors and their growth is projected.
_MOST_COPIES = 20_000
LONGEST = 10_000_000
_copies: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()


class Growth:
    """What one statement adds to a list, or takes from it."""

    def __init__(self) -> None:
        self.change = 0
        self.longest: int | None = None
        self.part: slice | None = None  # What it keeps or removes.
        self.entry_bytes = 0  # Of the device blocks that a new entry brings with it.
        self.is_own: list[bool] = []  # Whether each of an entry's device tensors is such a block.
        self.carries_over = False  # After `give_up`: an entry has lasted until the next visit.
        self._latest: Callable[[], torch.Tensor | None] = lambda: None
        self._visits = 0
        self._is_steady = True

    def give_up(self, held: Any) -> None:
        """From now on the list's entries count as ordinary growth."""
        for tensor in _on_device(list(held)) if self._is_steady else ():
            rule.uncollect(tensor.untyped_storage().data_ptr())
        self._is_steady, self.entry_bytes, self.is_own = False, 0, []
        if len(held) > 1 and (newest := _on_device(held[-1])):
            latest, self._latest = self._latest(), weakref.ref(newest[0])
            is_before = any(tensor is latest for tensor in _on_device(held[-2]))
            self.carries_over |= is_before and latest is not newest[0]

    def note(self, held: Any, before: int, part: slice | None) -> None:
        self.longest, self.part = getattr(held, "maxlen", None), part
        self.change = len(held) - before or int(len(held) == self.longest)
        if self.change <= 0 or not self._is_steady:
            return
        # Entries whose size varies cannot be imitated, so they count as ordinary growth.
        tensors = _on_device(held[-1]) if self.change == 1 else []
        sizes = [rule.collect(tensor.untyped_storage().data_ptr()) for tensor in tensors]
        self._visits += 1
        self._is_steady = self._visits <= 2 or sum(sizes) == self.entry_bytes
        self.entry_bytes = sum(sizes) if self._is_steady else 0
        self.is_own = [size > 0 and self._is_steady for size in sizes]


def holds_tensors(held: Any) -> bool:
    return bool(held and _on_device(held[-1]))


def may_copy() -> bool:
    return len(_copies) < _MOST_COPIES


def copies_for(count: int, growth: Growth) -> int:
    """How many of `count` new entries will get blocks of their own."""
    each, left = sum(growth.is_own), max(_MOST_COPIES - len(_copies), 0)
    return min(count, (left + each - 1) // each) if each else 0


def resize(held: Any, length: int, growth: Growth | None, copies: int) -> None:
    """Sets a list's length. New entries repeat the last, the first `copies` in new blocks."""
    while len(held) > length:
        held.pop()
    if growth is None or len(held) == length:
        return
    last = held[-1]
    for _ in range(copies):
        is_own = iter(growth.is_own)
        held.append(tree_map_only(torch.Tensor, lambda t, own=is_own: _copy(t, own), last))  # type: ignore[misc]
    held.extend(itertools.repeat(held[-1], min(length, LONGEST) - len(held)))


def _on_device(entry: Any) -> list[torch.Tensor]:
    return [] if type(entry) in (int, float) else list(filter(_is_plain, tree_leaves(entry)))


def _is_plain(value: Any) -> bool:
    is_dense = type(value) is torch.Tensor and value.layout == torch.strided
    return is_dense and internals.is_watched(value)


def _copy(tensor: torch.Tensor, is_own: Any) -> torch.Tensor:
    if not _is_plain(tensor) or not next(is_own, False):
        return tensor
    # A view keeps the whole of its storage alive.
    count = tensor.untyped_storage().nbytes() // tensor.itemsize
    whole = tensor.detach().as_strided((count,), (1,), 0)
    rule.imitate(internals.address_of(whole))
    block = torch.empty_like(whole) if memory.is_real_valued(tensor) else whole.clone()
    rule.collect(internals.address_of(block))
    copy = block.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    _copies[id(copy)] = copy
    return copy
