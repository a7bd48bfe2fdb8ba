"""Decides on an iteration that may set a new peak, because the job keeps more than when it ran.

With a leak every evaluation would, and only the last need run. So such an iteration is skipped if
the forecast shows a later one on its path that is higher still.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

_LEAST_DISTANCE = 64


class Mark(NamedTuple):
    """How high an iteration comes."""

    iteration: int
    kept: int  # At its start, beyond what the job keeps now.
    peak: int

    def outdoes(self, other: "Mark") -> bool:
        is_later = self.iteration > other.iteration
        return is_later and self.kept > other.kept and self.peak > other.peak


Ahead = Iterator[tuple[int, Mark]]  # Each later iteration's path, and its lowest possible mark.


class Lookout:
    def __init__(self) -> None:
        self._highest: dict[int, Mark] = {}  # By path.

    def is_outdone(self, path: int, mark: Mark, ahead: Callable[[], Ahead]) -> bool:
        if self._highest.get(path, mark).outdoes(mark):
            return True
        highest, first = mark, 0
        for distance, (its_path, later) in enumerate(ahead(), 1):
            if its_path == path and later.outdoes(highest):
                highest, first = later, first or distance
            # Looking twice as far as needed answers for the iterations in between too.
            if first and distance >= 2 * first + _LEAST_DISTANCE:
                break
        if first:
            self._highest[path] = highest
        return first > 0
