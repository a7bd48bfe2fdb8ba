"""Writes the part of a forecast that repeats one formula, and says how far it can be trusted."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from . import coverage
from .carriers import Inflow, Origins
from .observing import evaluator
from .operands import OTHER, TENSOR, Fit, Unusable
from .paths import Node
from .rule import Conditions
from .sites import Formula, Kind, LoopSite
from .tables import Table, readable
from .writer import Doubt, Writer, worse


class Formulas:
    def __init__(self, code: Writer, find: Callable[[int], Any], loop: LoopSite) -> None:
        self._code = code
        self._loop = loop
        self._find = find
        self._computed: dict[Node, Doubt | None] = {}
        self._scheduler_hides = self._scheduler_keeps = False

    def formula(self, node: Node, taint: Doubt | None) -> tuple[str | bool | None, Doubt | None]:
        """Returns the test as source code, a fixed outcome or None (unknown), and the taint."""
        site: Formula = node.site
        operands, doubt = self._operands(node, taint)
        if node.is_blind:
            self._computed[node] = doubt = self._blind(node, operands, doubt)
            self._note_hidden(node, doubt)
            return None, taint
        self._computed[node] = doubt
        self._note_hidden(node, doubt)
        if site.computes:
            source = f"{self._code.constant(evaluator(site))}({', '.join(operands)})"
        else:
            source = re.sub(r"\b_(\d+)\b", lambda found: operands[int(found[1])], site.source)
        is_fixed = not any("s[" in operand for operand in operands)
        is_stale = not is_fixed or operands != [
            f"({self._code.constant(f.value)})" for f in node.fits
        ]
        is_stale &= not (site.computes and is_fixed)
        self._code.found.follows_users_code |= (
            site.is_users and not is_fixed and self._code.is_common
        )
        if node.steers_unprobed and not is_fixed:
            self._code.found.conditions = Conditions.HIDDEN_SIZES
        if site.is_update and doubt and type(node.result) is int:
            doubt = doubt._replace(is_estimate=True)
        can_evaluate = is_stale and (doubt is None or doubt.is_estimate)
        if site.is_users and not node.sets_rate:
            taint = self._note_undecided(node, doubt, taint)
        if node.outcome is None and not (node.result is TENSOR and site.is_tested):
            self._result(node, source if can_evaluate else None, doubt)
        if node.target is not None:
            self._code.found.stores.add(node.target)
            self._code.found.twins.update(dict.fromkeys(node.twins, node.target))
            if can_evaluate and node.outcome is None and node.given.values:
                source = self._code.read(next(iter(node.given.values)))
            self._code.assign(
                node.target, source if can_evaluate else self._code.constant(node.result), doubt
            )
            source = self._code.read(node.target)
        if node.outcome is None:
            return None, taint
        return source if can_evaluate else None if doubt else node.outcome, taint

    def _operands(self, node: Node, taint: Doubt | None) -> tuple[list[str], Doubt | None]:
        site: Formula = node.site
        operands, doubt, counts, has_text = [], None, False, False
        for operand, fit in zip(site.operands, node.fits, strict=True):
            source, its_doubt = self.operand(fit)
            operands.append(source)
            counts |= its_doubt is None and self._code.advances(source)
            has_text |= its_doubt is None and type(fit.value) is str and "s[" in source
            may_lag = not operand.is_gauge and not site.is_frameworks
            if its_doubt and ((may_lag and self._lags(fit)) or (operand.is_rate and site.is_users)):
                its_doubt = its_doubt._replace(follows_step=True)
            if fit.value is TENSOR and operand.kind is Kind.OTHER and not node.is_blind:  # `isnan`
                its_doubt = Doubt(Conditions.KNOWN, False)
            elif node.is_blind and isinstance(fit.value, Unusable) and fit.value is not TENSOR:
                its_doubt = None
            elif fit.is_refilled(self._code.depth) and (site.computes or node.outcome is not None):
                has_floats = float in map(type, fit.value.content or ())
                kind = Conditions.NEVER_HOLD if has_floats else Conditions.UNKNOWN
                its_doubt = its_doubt or Doubt(kind, is_estimate=not site.computes)
            doubt = worse(doubt, its_doubt)
            if operand.kind is Kind.CALL and type(fit.value) is bool and site.is_users:
                doubt = worse(doubt, taint)
        # Data is taken to be as it was, but its comparison with a counter cannot be.
        is_data = doubt and doubt.conditions is Conditions.KNOWN and not doubt.is_estimate
        if is_data and counts and site.is_users and node.outcome is not None:
            doubt = Doubt(Conditions.UNKNOWN, False, follows_step=True)
        has_object = not node.is_blind and any(fit.value is OTHER for fit in node.fits)
        # Text that is foreseen hides nothing.
        if (counts and has_object) or (not has_text and self._follow_step(node.origins)):
            doubt = worse(doubt, _out_of_sight(node))
        return operands, doubt

    def watch(self, node: Node) -> None:
        code = self._code
        for fit in (fit for fit in node.fits if not fit.varies(code.depth)):
            for slot in sorted(fit.copies & code.variables.derived & code.moving):
                code.expect(slot, fit)

    def note_shapes(self, inflows: Iterable[Inflow]) -> None:
        """Notes a mask or the like that follows the step, and may make a skipped one larger."""
        by_scheduler = self._scheduler_hides and self._scheduler_keeps
        if by_scheduler or any(self._follow_step(inflow.shaping) for inflow in inflows):
            self._code.found.conditions = Conditions.HIDDEN_SIZES

    def _lags(self, fit: Fit) -> bool:
        """Whether it is a counter that memfit cannot advance, such as a library's."""
        depth = self._code.depth
        is_followed = fit.has_source(depth) or fit.is_its_variable(depth, self._code.variables)
        return fit.trend.is_even(depth) and not is_followed

    def _follow_step(self, origins: Origins) -> bool:
        """Whether a counter is among these numbers, and all the others are constants."""
        counts = False
        for fit in (fit for fit in origins if fit.varies(self._code.depth)):
            if self._lags(fit):
                counts = True
                continue
            slots = (fit.copies or fit.offsets) if fit.has_source(self._code.depth) else ()
            doubts = [self._code.doubts.get(slot) for slot in slots]
            is_data = not self._code.data.isdisjoint(slots)
            if is_data or all(doubt and not doubt.follows_step for doubt in doubts):
                return False
            counts |= any(self._code.advances(self._code.read(slot)) for slot in slots)
        return counts

    def operand(self, fit: Fit) -> tuple[str, Doubt | None]:
        variables, depth = self._code.variables, self._code.depth
        if isinstance(fit.value, Unusable):
            return "None", Doubt(Conditions.NEVER_HOLD, False)
        if isinstance(fit.value, Table):
            return self._table(fit)
        if fit.slot is not None and fit.is_its_variable(depth, variables):
            return self._code.read(fit.slot), self._code.doubts.get(fit.slot)
        kind = Conditions.NEVER_HOLD if type(fit.value) is float else Conditions.UNKNOWN
        options, doubt = [self._code.constant(fit.value)], None
        if not fit.varies(depth):
            for slot in sorted(fit.copies & self._code.moving - self._code.doubts.keys()):
                self._code.expect(slot, fit)
            doubt = Doubt(kind, True) if fit.is_blind else None
            doubted = (self._code.doubts[slot] for slot in fit.copies if slot in self._code.doubts)
            if type(fit.value) is float:  # It may be on its way to `int()`.
                doubt = next((each for each in doubted if each.follows_step), doubt)
        elif fit.has_source(depth):
            sources = dict.fromkeys(fit.copies, 0) or fit.offsets
            sure = sources.keys() - self._code.doubts.keys()
            # A source that the forecast does not advance would soon contradict those that it does.
            chosen = sorted(sure & self._code.moving or sure) or [min(sources)]
            options = [
                self._code.read(s) + (f" + {sources[s]}" if sources[s] else "") for s in chosen
            ]
            doubt = self._code.doubts.get(chosen[0])
        else:
            doubt = Doubt(kind, False)
        # A counter that is read back from a tensor as it went in is foreseen like any copy.
        made = fit.computation
        is_read_back = made and made.origins and not made.site.compares and fit.varies(depth)
        if fit.computation is not None and not (is_read_back and doubt is None):
            doubt = worse(doubt, self._computed.get(fit.computation))
        # Candidate sources have agreed so far. If they ever differ, the iteration must run.
        for other in dict.fromkeys(options[1:]):
            self._code.emit(f"if {other} != {options[0]}: return 0")
        if fit.slot in variables.stored and fit.slot is not None:
            self._code.assign(fit.slot, options[0], doubt)
        return f"({options[0]})", doubt

    def _table(self, fit: Fit) -> tuple[str, Doubt | None]:
        is_replaced = fit.varies(self._code.depth)
        if fit.value.copy is not None and not is_replaced and not fit.is_refilled(self._code.depth):
            return self._code.constant(fit.value.copy), None
        found = self._find(fit.value.identity)
        lost = Doubt(Conditions.KNOWN, False) if found is None or is_replaced else None
        return self._code.constant(readable(found)), lost

    def _blind(self, node: Node, operands: list[str], doubt: Doubt | None) -> Doubt | None:
        """Emits a call that cannot be repeated. It is taken to depend on its arguments alone."""
        computes, pairs = node.site.computes, list(zip(operands, node.fits, strict=True))
        if node.reads_data:
            if node.changes_each_time and not self._code.is_nested:
                self._code.found.conditions = Conditions.HIDDEN_SIZES
            return None
        moving = [pair for pair in pairs if self._code.advances(pair[0])]
        if node.hides_step:
            integers = (fit for _, fit in moving if type(fit.value) is int)
            if any(fit.trend.is_monotonic(self._code.depth) for fit in integers):
                self._code.found.conditions = Conditions.HIDDEN_SIZES
            return None
        is_often_new = 2 * node.changes >= node.visits
        takes_size = computes.takes_entry and type(node.result) is not float
        if takes_size or (moving and is_often_new and doubt is None):
            return _out_of_sight(node)
        for source, fit in moving if doubt is None else ():
            self._code.emit(f"if {source} != {self._code.constant(fit.value)}: return 0")
        return doubt if doubt and doubt.follows_step else None

    def _note_hidden(self, node: Node, doubt: Doubt | None) -> None:
        """Notes a size or a choice that follows the step out of sight."""
        site: Formula = node.site
        is_used = not site.computes or site.computes.may_be_size
        # What a scheduler calls is taken to set the rate alone, unless it keeps an integer.
        keeps = site.target and site.target.has_owner and type(node.result) is int
        self._scheduler_keeps |= bool(node.sets_rate and keeps and not site.is_update)
        if doubt is None or not doubt.follows_step or not is_used:
            return
        is_test_of_tensor = site.is_tested and node.result is TENSOR
        if node.outcome is not None or type(node.result) is bool or is_test_of_tensor:
            is_open = len(site.outcomes) < 2 or self._code.is_search or bool(site.per_item)
            stops_early = site.arms.only_leaves is self._loop
            stops_early &= doubt.conditions is Conditions.NEVER_HOLD
            is_hidden = is_open and not site.arms.only_logs and not stops_early
            # Lines that are missing are named instead.
            is_hidden &= node.sets_rate or not coverage.missing(site.arms.lines)
        else:
            is_hidden = type(node.result) not in (float, str) and node.result is not TENSOR
            # A counter is no size, but what a library makes of the step may only look like one.
            calls = (node, *(fit.computation for fit in node.fits if fit.computation))
            compared = (self._computed.get(call) for call in calls if call.site.compares)
            may_jump = any(each and each.follows_step for each in compared)
            may_jump |= any(map(_is_librarys, calls))
            is_hidden &= may_jump or not node.trend.is_monotonic(self._code.depth)
        self._scheduler_hides |= is_hidden and node.sets_rate
        if is_hidden and not node.sets_rate:
            self._code.found.conditions = Conditions.HIDDEN_SIZES

    def _note_undecided(self, node: Node, doubt: Doubt | None, taint: Doubt | None) -> Doubt | None:
        """Notes the lines and flags that depend on a formula in doubt. Returns the taint."""
        site: Formula = node.site
        if any(operand.name in self._code.flags for operand in site.operands):
            doubt = worse(doubt, Doubt(Conditions.NEVER_HOLD, True))
            self._code.flags.update([site.target.name] if site.target else [])
        if doubt is None:
            return taint
        if site.arms.lines and doubt.conditions is not Conditions.KNOWN:
            self._code.found.undecided.append((site.arms.lines, doubt.conditions))
        is_blind = doubt.conditions is Conditions.NEVER_HOLD
        self._code.flags.update(site.arms.flags if is_blind else ())
        is_returned = not site.is_tested or (site.arms.returns and is_blind)
        return doubt if node.outcome is not None and is_returned else None

    def _result(self, node: Node, source: str | None, doubt: Doubt | None) -> None:
        site: Formula = node.site
        is_size = site.is_users and not site.is_linear and doubt is None
        for slot, value in node.given.values.items():
            self._code.cast_doubt(slot, doubt)
            if source is None and slot in self._code.moving:
                self._code.assign(slot, self._code.constant(value))
        if source is None or not (node.given.values or node.given.sizes):
            return
        if site.is_lookup and not (site.computes and type(node.result) is float):
            self._code.moving.update(node.given.values)
            self._code.found.slots.update(node.given.values)
            for slot in node.given.values:
                self._code.derive(slot, source)
            # A table of numbers, modules or stages is always consulted. Data may be too slow.
            tables = (fit.value for fit in node.fits if isinstance(fit.value, Table))
            is_small = any(table.is_module or table.is_short for table in tables)
            is_data = not (node.given.is_plain or site.computes or is_small)
            self._code.found.looks_up |= is_data
            self._code.found.has_sizes = True
            self._code.data.update(node.given.values if is_data else ())
            given = f"{self._code.constant(site)}, lambda: {source}, {is_size}, {is_data}"
            self._code.emit(f"look_up(s, z, {given})")
            return
        slot = next(iter(node.given.values))
        self._code.assign(slot, source)
        if is_size and type(node.result) is int:
            self._code.found.has_sizes = True
            self._code.emit(f"z[{2 * slot}] = max(z.get({2 * slot}, 0), s[{slot}])")


def _is_librarys(call: Node) -> bool:
    """Whether it cannot be repeated, and is more than a reading of data like `max(x.tolist())`."""
    reads_tensors = all(fit.value is TENSOR for fit in call.fits)
    return call.is_blind and not call.origins and not reads_tensors


def _out_of_sight(node: Node) -> Doubt:
    kind = Conditions.NEVER_HOLD if type(node.result) is float else Conditions.UNKNOWN
    return Doubt(kind, True, follows_step=True)
