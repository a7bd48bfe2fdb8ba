"""Decides which visits to a formula go into a loop's tree.

Those that depend on the data or on an object, or that come for each layer, would make new paths or
cast doubt for nothing. They stay out unless a counter is among their operands, or they guard a
line that has not run.
"""

import collections
from collections.abc import Callable
from typing import Any, NamedTuple

from . import coverage
from .carriers import Load
from .operands import OTHER, TENSOR, Fit, Outcome
from .sites import Formula
from .tables import Table
from .variables import Variables

# Further visits to a probe in one iteration are ignored: it is in a loop over layers or the like.
FEW_VISITS = 8
_VISITS_OF_A_TEST = 64  # In a loop over a table of stages, each may be the one that holds.
MOST_VISITS = 256  # If it has an effect, or a counter.


class Watch(NamedTuple):
    """Stands in the tree for a formula that is left out, but whose constant operands may be copies
    of a variable like `step // 1000`. An iteration runs when that moves, and shows if they are."""

    site: Formula


def admits(site: Formula, values: list[Any], result: Any, has_counter: Callable[[], bool]) -> bool:
    """Judges a formula by the values of its operands."""
    if any(value is OTHER or (value is TENSOR and not site.is_users) for value in values):
        may_matter = type(result) in (bool, int, float) and not site.is_update
        may_matter |= site.calls_get  # With an object as its default.
    elif any(isinstance(value, Table) and value.is_module for value in values):
        may_matter = True
    else:
        return True
    return may_matter and site.is_users and has_counter()


class Relevance:
    def __init__(self, variables: Variables) -> None:
        self.verdicts: dict[Formula, bool] = {}  # In this iteration: whether each has a counter.
        self.watched: dict[Formula, list[Fit]] = {}
        self.overflowing: set[Formula] = set()  # They have a counter, and too many visits.
        self._variables = variables
        self._fits: dict[tuple[Formula, int], list[Fit]] = collections.defaultdict(
            list
        )  # By visit.
        self._counting: set[tuple[Formula, int]] = set()  # The visits that last had a counter.
        self._judged: collections.Counter[Formula] = collections.Counter()
        self._asked: dict[Formula, set[Any]] = collections.defaultdict(set)  # Its operands so far.

    def begin_iteration(self) -> None:
        self.verdicts.clear()
        self._judged.clear()
        self._asked.clear()

    def judge(self, site: Formula, pushed: tuple[Any, ...], loads: list[Load]) -> bool:
        """Looks for a counter in one of a formula's first visits in an iteration. Returns whether
        the formula or its watch comes into the tree or goes out."""
        variables, key = self._variables, (site, visit := self._judged[site])
        self._judged[site] += 1
        self.overflowing.discard(site)
        fits, parts = self._fits[key], [part for load in loads for part in load.parts]
        fits += [Fit() for _ in parts[len(fits) :]]
        for fit, part in zip(fits, parts, strict=False):
            fit.observe(part, None, variables)
        counts = self._counts(site, pushed, loads, visit)
        if counts or visit + 1 == FEW_VISITS:
            self.verdicts[site] = counts
        if has_turned := counts != (key in self._counting):
            self._counting ^= {key}
            variables.dismissed_at = variables.dismissed_at if counts else variables.clock
        is_unwatched = visit == 0 and not counts and site not in self.watched
        if is_unwatched and any(fit.copies & variables.derived for fit in fits):
            self.watched[site], has_turned = fits, True
        return has_turned

    def _counts(
        self, site: Formula, pushed: tuple[Any, ...], loads: list[Load], visit: int
    ) -> bool:
        # Among many items some rise by chance, so for all but the first that is not enough.
        telling = [fit for fit in self._fits[site, visit] if visit == 0 or fit.copies]
        telling += (fit for load in loads for fit in load.origins)
        calls = (entry.node for entry in pushed if isinstance(entry, Outcome))
        return (
            any(fit.follows_counter(self._variables) for fit in telling)
            or any(call is not None and call.follows_counter for call in calls)
            or any(operand.is_rate for operand in site.operands)
            or (site.per_item is not None and bool(coverage.missing(site.per_item.arms.lines)))
        )

    def limit(
        self,
        site: Formula,
        values: list[Any],
        result: Any,
        visits: int,
        has_counter: Callable[[], bool],
    ) -> int:
        """How many of a formula's visits count. One that puts a new question to a counter does."""
        most = _VISITS_OF_A_TEST if site.is_users and site.is_tested else FEW_VISITS
        most = MOST_VISITS if site.target else most
        decides = site.is_tested or not (site.is_linear or type(result) is float)
        if not decides or site.is_frameworks or site.arms.only_logs:
            return most
        asked = self._asked[site]
        key = tuple((v.content or v.identity) if isinstance(v, Table) else v for v in values)
        if visits >= most and (not has_counter() or key in asked):
            return most
        if len(asked) >= MOST_VISITS:
            self.overflowing.add(site)
            return most
        asked.add(key)
        return visits + 1
