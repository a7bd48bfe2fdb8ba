"""Tells a counter from other numbers, by how it moves from one visit to the next."""

from typing import Any

from . import active

_FEWEST_MOVES = 2


class Trend:
    """Of one value at one probe. Each question is about the loop at some depth, since an index
    that starts again in every epoch is a counter for the inner loop only."""

    def __init__(self) -> None:
        self._last: Any = None
        self._seen_at = -1
        self._stride: float = 0  # Its first change.
        self._moves = 0  # Its changes in that direction.
        self._moves_within = self._turns_within = self._uneven_within = -1

    def observe(self, value: Any, clock: int) -> None:
        last, self._last = self._last, value
        seen_at, self._seen_at = self._seen_at, clock
        if type(value) not in (int, float) or type(last) is not type(value) or value == last:
            return
        depth, stride = active.depth_since(seen_at), value - last
        self._stride = self._stride or stride
        if type(value) is float or stride not in (self._stride, clock - seen_at):
            self._uneven_within = max(self._uneven_within, depth)
        if not stride * self._stride > 0:  # Or it is NaN.
            self._turns_within = max(self._turns_within, depth)
        else:
            self._moves += 1
            self._moves_within = max(self._moves_within, depth)

    def is_monotonic(self, depth: int, fewest_moves: int = _FEWEST_MOVES) -> bool:
        return self._moves >= fewest_moves and self._turns_within < depth <= self._moves_within

    def is_even(self, depth: int) -> bool:
        """Whether it is an integer that always changes alike, or by one for each iteration run. A
        skip breaks that for a counter that memfit advances, but not for one that falls behind."""
        return self.is_monotonic(depth) and self._uneven_within < depth
