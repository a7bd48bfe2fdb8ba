"""Keeps formulas that depend on the data or on an object out of a loop's tree, where each would
make new paths or cast doubt for nothing, unless a counter is among their operands."""

from typing import Any

from . import active
from .operands import OTHER, TENSOR
from .sites import Formula
from .tables import Table
from .trends import Trend
from .variables import Variables


class Relevance:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._trends: dict[Formula, list[Trend]] = {}
        self._verdicts: dict[Formula, bool] = {}  # In this iteration.

    def begin_iteration(self) -> None:
        self._verdicts.clear()

    def has_admitted(self, site: Any) -> bool:
        return self._verdicts.get(site, False)

    def has_counter(self, site: Formula, pushed: tuple[Any, ...]) -> bool:
        """Whether an operand, at its first visit in each iteration, keeps rising or falling."""
        if site not in self._verdicts:
            trends = self._trends.setdefault(site, [])
            trends += [Trend() for _ in pushed[len(trends) :]]
            counts = [self._counts(*pair) for pair in zip(trends, pushed, strict=False)]
            self._verdicts[site] = any(counts)
        return self._verdicts[site]

    def _counts(self, trend: Trend, value: Any) -> bool:
        if type(value) is not int:
            return False
        variables, depths = self._variables, range(len(active.loops))
        trend.observe(value, variables.clock)
        # A rare branch runs only twice, so one move must do for a value that the loop has too.
        return any(trend.is_monotonic(depth) for depth in depths) or (
            any(trend.is_monotonic(depth, fewest_moves=1) for depth in depths)
            and any(variables.values[slot] == value for slot in variables.sources)
        )

    def admits(
        self, site: Formula, values: list[Any], result: Any, pushed: tuple[Any, ...]
    ) -> bool:
        """Judges a formula by the values of its operands."""
        if any(value is OTHER or (value is TENSOR and not site.is_users) for value in values):
            may_matter = type(result) in (bool, int) and not site.is_update
        elif any(isinstance(value, Table) and value.is_module for value in values):
            may_matter = ":" not in site.source  # A slice of modules is a new module each time.
        else:
            return True
        return may_matter and site.is_users and self.has_counter(site, pushed)
