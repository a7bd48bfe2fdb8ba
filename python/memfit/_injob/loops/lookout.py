"""Finds the iterations that would set a new peak on top of what skipped ones have kept.

With a leak every evaluation would, and only the last need run. So such an iteration is skipped if
the forecast shows a later one on its path that peaks higher still.
"""

from collections.abc import Callable, Iterator

from .rule import Outlook

# Each later iteration's path, its outlook, and the kept bytes at its start and its end.
Ahead = Iterator[tuple[int, Outlook, int, int]]
_LEAST_DISTANCE = 64


class Lookout:
    def __init__(self) -> None:
        self._higher: dict[int, tuple[int, int]] = {}  # By path: a later index, and its least peak.

    def is_outdone(self, index: int, path: int, peak: int, ahead: Callable[[], Ahead]) -> bool:
        at, higher = self._higher.get(path, (0, 0))
        if at > index and higher > peak:
            return True
        higher, first = peak, 0
        for distance, (other, outlook, start, end) in enumerate(ahead(), 1):
            if other == path and (least := outlook.least(start, end)) > higher:
                higher, first = least, first or distance
                self._higher[path] = index + distance, higher
            # Looking twice as far as needed answers for the iterations in between too.
            if first and distance >= 2 * first + _LEAST_DISTANCE:
                break
        return first > 0
