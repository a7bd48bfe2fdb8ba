"""Which of a loop's rare paths have yet to meet its largest input.

An evaluation every 39 steps falls on another batch in each epoch, and that batch's tensors may
still be alive. An enclosing loop's forecast does not know the batches, so such an epoch must run.
"""

import collections
from typing import Any

from . import inputs
from .rule import Sizes


class Pairings:
    def __init__(self) -> None:
        self._iterations = 0
        self._fewest_calls: int | None = None
        self._largest: dict[int, int] = {}
        self._calls: dict[Any, int] = {}  # This and those below are by the node that ends a path.
        self._raised_peak: set[Any] = set()
        self._own: dict[Any, dict[int, int]] = collections.defaultdict(dict)
        self._previous: dict[Any, dict[int, int]] = collections.defaultdict(dict)

    def note(self, end: Any, sizes: Sizes, previous: Sizes, calls: int, raised_peak: bool) -> None:
        """Records an iteration that has run, with how often it called a model."""
        self._iterations += 1
        self._calls[end] = max(self._calls.get(end, 0), calls)
        self._fewest_calls = min(calls, self._fewest_calls or calls) or self._fewest_calls
        if raised_peak and self._iterations > 2:  # The first two do so on any path.
            self._raised_peak.add(end)
        inputs.merge(self._largest, dict(sizes))
        inputs.merge(self._own[end], dict(sizes))
        inputs.merge(self._previous[end], dict(previous))

    def is_open(self, end: Any) -> bool:
        """Whether the path may set the peak, and has run only with or after smaller inputs."""
        does_more = self._calls.get(end, 0) > (self._fewest_calls or 0) or end in self._raised_peak
        return does_more and any(
            size < self._largest.get(key, 0)
            for seen in (self._own[end], self._previous[end])
            for key, size in seen.items()
        )
