"""Keeps formulas that depend on the data or on an object out of a loop's tree, where each would
make new paths or cast doubt for nothing, unless a counter is among their operands."""

from typing import Any

from . import active
from .operands import OTHER, TENSOR
from .sites import Formula
from .tables import Table
from .trends import Trend


class Relevance:
    def __init__(self) -> None:
        self._trends: dict[Formula, list[Trend]] = {}
        self._verdicts: dict[Formula, bool] = {}  # In this iteration.

    def begin_iteration(self) -> None:
        self._verdicts.clear()

    def has_admitted(self, site: Any) -> bool:
        return self._verdicts.get(site, False)

    def has_counter(self, site: Formula, pushed: tuple[Any, ...], clock: int) -> bool:
        """Whether an operand, at its first visit in each iteration, keeps rising or falling."""
        if site not in self._verdicts:
            trends = self._trends.setdefault(site, [])
            trends += [Trend() for _ in pushed[len(trends) :]]
            for trend, entry in zip(trends, pushed, strict=False):
                trend.observe(entry if type(entry) is int else None, clock)
            depths = range(len(active.loops))
            self._verdicts[site] = any(t.is_monotonic(depth) for t in trends for depth in depths)
        return self._verdicts[site]

    def admits(
        self, site: Formula, values: list[Any], result: Any, pushed: tuple[Any, ...], clock: int
    ) -> bool:
        """Judges a formula by the values of its operands."""
        if any(value is OTHER or (value is TENSOR and not site.is_users) for value in values):
            may_matter = type(result) in (bool, int) and not site.is_update
        elif any(isinstance(value, Table) and value.is_module for value in values):
            may_matter = ":" not in site.source  # A slice of modules is a new module each time.
        else:
            return True
        return may_matter and site.is_users and self.has_counter(site, pushed, clock)
