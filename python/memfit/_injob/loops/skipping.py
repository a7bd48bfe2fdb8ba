"""Decides before each iteration whether a loop may skip ahead, or is to be left."""

import contextlib
from typing import TYPE_CHECKING, Any

from .. import native, process
from . import active, coverage, rule
from .forecast import compile_forecast
from .rule import Conditions
from .stretch import ENDLESS, Stretch
from .writer import Forecast

if TYPE_CHECKING:
    from .loop import Loop


class Skipper:
    def __init__(self, loop: "Loop") -> None:
        self._loop = loop
        self._undecided: list[Any] = []
        self._least = Conditions.KNOWN
        self._compiled_at = -1
        self._has_skipped = loop.rule.is_trusted()
        self._is_hopeless = False

    def skip(self) -> bool:
        """Called before each iteration. Returns False if the loop is to be left."""
        loop = self._loop
        forecast = self._forecast() if loop.may_skip and loop.left not in (0, 1) else None
        if forecast is None:
            if loop.is_shared:
                rule.agree(loop.index, 0)
            return True
        with active.unfollowed(), contextlib.closing(Stretch(loop, forecast)) as stretch:
            # After the first skip an iteration runs, to show that the counters have followed.
            goes_on = stretch.run(ENDLESS if self._has_skipped else 1)
            self._is_hopeless = stretch.is_hopeless
            if stretch.count:
                self._has_skipped = True
                native.assume(b"no_hidden_stage")
                for lines, _ in self._undecided:
                    coverage.record(lines, coverage.Reason.UNDECIDED)
                stretch.commit()
        if not goes_on:
            self._leave()
        if not rule.goes_on(loop.stack):
            process.stop()
        return goes_on

    def _forecast(self) -> Forecast | None:
        loop = self._loop
        if not rule.goes_on(loop.stack):
            process.stop()
        if (
            loop.variables.dismissed_at > self._compiled_at
        ):  # Its doubts may have gone with a formula.
            self._undecided, self._least = [], Conditions.KNOWN
        before = self._conditions()
        if self._is_hopeless or not loop.rule.ready(loop.left, before):
            return None
        with active.unfollowed():
            forecast = compile_forecast(loop.tree, loop.depth, loop.variables)
        self._undecided, self._least = forecast.undecided, forecast.conditions
        self._compiled_at = loop.variables.clock
        now = self._conditions()
        return forecast if now == before or loop.rule.ready(loop.left, now) else None

    def _conditions(self) -> Conditions:
        return max(
            (self._least, *(kind for lines, kind in self._undecided if coverage.missing(lines)))
        )

    def _leave(self) -> None:
        loop = self._loop
        later = [line for line in coverage.ahead(loop.site) if line.line > loop.site.last_line]
        if loop.site.is_endless and not later and loop.depth == 0:
            rule.stop_endless(loop.stack)
        else:
            native.assume(b"loop_left")
