"""Learns a loop's tree of paths from the probes that an iteration passes."""

import collections
import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

from torch.nn import Module
from torch.optim import lr_scheduler

from . import active, carriers, draws, inputs, lists
from .carriers import Inflow, Load, Origins
from .observing import Observed, as_result, content_from, evaluator, has_plain_truth, observe
from .operands import COMPILED, OTHER, TENSOR, UNPROBED, UNREAD, Fit, as_argument, as_container
from .paths import Node, Tree
from .relevance import FEW_VISITS, MOST_VISITS, Watch, admits
from .sites import TESTED_IN_DATA, TESTED_IN_FORWARD, Draw, Formula, Resize
from .tables import content_of
from .variables import Variables, job_frames

RESIZABLE = (list, collections.deque)
_VISITS_BEFORE_TWINS = 32
_MEMORY = 0.7  # The decay of a branch's weight at each visit to its parent.


class Cursor:
    """Walks down a loop's tree during one iteration, and learns from each probe."""

    events = 0  # Probes passed, by all cursors together.
    has_called_compiled = False

    def __init__(self, tree: Tree, variables: Variables, buffers: draws.Buffers) -> None:
        self.node = tree.root
        self.path: set[Node] = set()
        self._tree = tree
        self.sizes: dict[int, int] = {}  # Computed sizes, which enclosing loops get too.
        self.has_new_store = False
        self._outcome: bool | None = None
        self._is_rerouted = False  # A formula has come in or gone out here, so old paths are void.
        self._variables = variables
        self._buffers = buffers
        self._stored: set[int | None] = set()
        self._last_stores: dict[Formula, Node] = {}
        tree.relevance.begin_iteration()
        self._visits: collections.Counter[Any] = collections.Counter()

    def step(self, site: Any, most: int = MOST_VISITS) -> Node | None:
        Cursor.events += 1
        self._visits[site] += 1
        if self._visits[site] > most:
            return None
        following = self.node.after
        if (node := following.get((self._outcome, site))) is None:
            node = following[self._outcome, site] = Node(site)
            self._is_rerouted |= self._tree.relevance.verdicts.get(site, False)
        for other in following.values():
            other.weight = (0 if self._is_rerouted else other.weight * _MEMORY) + (other is node)
        self._is_rerouted = False
        node.visits += 1
        self.path.add(node)
        self.node, self._outcome = node, None
        return node

    def observe(self, node: Node, values: list[tuple[Any, int | None]]) -> None:
        if len(node.fits) != len(values):
            node.fits = [Fit() for _ in values]
        for fit, (value, slot) in zip(node.fits, values, strict=True):
            if value is not UNREAD:
                fit.observe(value, slot, self._variables)

    def formula(
        self,
        site: Formula,
        pushed: tuple[Any, ...],
        loads: list[Load],
        given: Any,
        frame: types.FrameType,
    ) -> None:
        has_counter = functools.partial(self._has_counter, site, pushed, loads)
        if site.per_item and not has_counter():
            return
        result, origins = as_result(given), self._origins(site, loads, given)
        is_test_of_tensor = result is TENSOR and site.is_tested and site.is_users
        if result in (TENSOR, OTHER) and not (is_test_of_tensor or site.is_lookup):
            return
        variables, rest = self._variables, iter(pushed)
        owner = next(rest, None) if site.target and site.target.has_owner else None
        operands = observe(site, rest, frame, self._variables)
        values = [operand.value for operand in operands]
        if not admits(site, values, result, has_counter):
            return
        if site.is_update:
            try:
                result = evaluator(site)(*values)
            except (TypeError, ArithmeticError):
                return
        if site.is_tested and result is OTHER and has_plain_truth(given):
            result = bool(given)
        if self._is_twin(site, operands[0].slot if operands else None, result):
            return
        if (node := self._visit(site, operands, result, given, has_counter)) is None:
            return
        node.origins = origins
        if is_test_of_tensor and (truth := carriers.truth_of(given)) is not None:
            site.outcomes.add(truth)
        place = site.target and variables.place(site.target, owner, frame)
        if site.target and place and type(result) in inputs.SCALARS:
            self._store(node, variables.slot(place))
            self._last_stores[site], node.twins = node, set()
            self._stored.add(node.target)
            node.steers_unprobed = self._steers_unprobed(site.target.name, owner)

    def _has_counter(self, site: Formula, pushed: tuple[Any, ...], loads: list[Load]) -> bool:
        relevance = self._tree.relevance
        if site not in relevance.verdicts:
            self._is_rerouted |= relevance.judge(site, pushed, loads)
            if site in relevance.watched and (node := self.step(Watch(site), most=1)):
                node.fits = relevance.watched[site]
        return relevance.verdicts.get(site, False)

    def _steers_unprobed(self, attribute: Any, owner: Any) -> bool:
        if isinstance(owner, Module) and attribute in TESTED_IN_FORWARD:
            return Cursor.has_called_compiled
        return attribute in TESTED_IN_DATA and inputs.is_data_set(owner)

    def _is_twin(self, site: Formula, slot: int | None, result: Any) -> bool:
        """Leaves `state["step"] += 1` to the node of an earlier object with the same count. An
        optimizer may keep such a counter for each of a thousand parameters."""
        is_count = site.is_update and len(site.operands) == 1 and type(result) is int
        if not is_count or slot is None or self._visits[site] < _VISITS_BEFORE_TWINS:
            return False
        leader = self._last_stores.get(site)
        if leader is None or leader.result != result or slot in self._stored:
            return False
        leader.twins.add(slot)
        self._variables.set(slot, result)
        for followed in (self._variables.stored, self._variables.sources, self._variables.counters):
            followed.discard(slot)
        return True

    def computation(
        self,
        site: Formula,
        pushed: tuple[Any, ...],
        loads: list[Load],
        events: int,
        given: Any,
        frame: types.FrameType,
    ) -> tuple[bool, Node | None]:
        """Returns whether the probes have seen how the result came about, and its node if any."""
        assert site.computes is not None
        has_counter = functools.partial(self._has_counter, site, pushed, loads)
        count = sum(1 + operand.has_owner for operand in site.operands if not operand.text)
        is_traced = Cursor.events > (pushed[count] if len(pushed) > count else events)
        calls_probed_code = is_traced and len(pushed) > count
        is_known = is_traced or not site.computes.has_state
        if site.per_item and not has_counter():
            return is_known, None
        result, content = as_result(given), content_of(given)
        reads_data = site.computes.loads_file or (
            (site.computes.receives or site.computes.takes_entry) and inputs.holds_arrays(given)
        )
        is_compiled = any(entry is COMPILED for entry in pushed)
        Cursor.has_called_compiled |= is_compiled
        hides_step = is_compiled or (not calls_probed_code and _makes_batch(pushed, given))
        may_matter = content is not None or reads_data or hides_step
        operands = observe(site, iter(pushed), frame, self._variables) if may_matter else []
        loads += [operand.load for operand in operands if operand.load]
        origins = frozenset() if calls_probed_code else self._origins(site, loads, given)
        if not may_matter:
            return is_known, None
        values = [operand.value for operand in operands]
        is_repeatable = content is not None and content_from(site, values) == content
        if not is_repeatable:
            gives_numbers = content is not None and not {str, type(None)} & set(map(type, content))
            may_hide = gives_numbers and (loads or site.computes.takes_entry)
            may_hide = may_hide or (hides_step and int in map(type, values))
            if (calls_probed_code and not is_compiled) or not (may_hide or reads_data):
                return is_known, None
        node = self.node.after.get((self._outcome, site))
        before = [fit.value for fit in node.fits] if node else values
        node = self._visit(site, operands, result, given, has_counter, is_repeatable)
        if node is not None:
            index = self._variables.values[self._tree.index]
            is_new = before != values or (site.computes.receives and node.visits > 1)
            node.changes += is_new
            node.changes_each_time |= is_new and index == node.index + 1
            node.index, node.origins, node.reads_data = index, origins, reads_data
            node.hides_step = hides_step
        return is_known or (is_repeatable and node is not None), node

    def _origins(self, site: Formula, loads: list[Load], given: Any) -> Origins:
        if not site.is_users or not loads:
            return frozenset()
        self._visits[Inflow, site] += 1
        if (visit := self._visits[Inflow, site]) > FEW_VISITS:
            return frozenset()
        inflow = self._tree.inflows.setdefault((site, visit), Inflow())
        return inflow.note(site, loads, given, self._variables)

    def _visit(
        self,
        site: Formula,
        operands: list[Observed],
        result: Any,
        given: Any,
        has_counter: Callable[[], bool],
        is_repeatable: bool = True,
    ) -> Node | None:
        values = [operand.value for operand in operands]
        most = self._tree.relevance.limit(site, values, result, self._visits[site], has_counter)
        if (node := self.step(site, most)) is None:
            return None
        self.observe(node, [(operand.value, operand.slot) for operand in operands])
        for fit, operand in zip(node.fits, operands, strict=True):
            fit.is_blind, fit.computation = operand.is_blind, operand.computation
        node.follows_counter = (
            site.is_update
            or bool(site.per_item or node.origins)
            or any(operand.is_rate for operand in site.operands)
            or any(fit.follows_counter(self._variables) for fit in node.fits)
        )
        node.trend.observe(result, self._variables.clock)
        node.sets_rate = _is_in_scheduler() if node.visits == 1 else node.sets_rate
        node.result, node.is_blind, node.outcome = result, not is_repeatable, None
        if type(result) is bool or (site.is_tested and type(result) in inputs.SCALARS):
            site.outcomes.add(bool(result))
            node.outcome = self._outcome = bool(result) if is_repeatable else None
        if is_repeatable:
            self._note_result(node, given if result in (TENSOR, OTHER) else result)
        return node

    def _note_result(self, node: Node, result: Any) -> None:
        site, variables = node.site, self._variables
        depth = len(active.loops) - 1
        if type(result) is bool or site.is_tested:
            return
        is_opaque = any(self._is_opaque(fit, depth) for fit in node.fits)
        is_size = site.is_users and not site.is_linear and not is_opaque
        node.given = inputs.describe(result, site, variables)
        self.take(node.given, is_size)
        if is_opaque:
            variables.opaque.update(node.given.values)
        self._note_derived(node, node.given.values if node.given.is_plain else ())

    def _note_derived(self, node: Node, slots: Iterable[int]) -> None:
        derived = self._variables.derived
        (derived.update if node.follows_counter else derived.difference_update)(slots)

    def _is_opaque(self, fit: Fit, depth: int) -> bool:
        variables = self._variables
        if fit.is_its_variable(depth, variables):
            return fit.slot in variables.opaque
        has_source = fit.has_source(depth) and not (fit.copies and fit.copies <= variables.opaque)
        return fit.value is TENSOR or (fit.varies(depth) and not has_source)

    def _store(self, node: Node, slot: int) -> None:
        variables = self._variables
        if node.site.is_users and type(node.result) is int and node.site not in variables.seen:
            variables.seen.add(node.site)
            self.has_new_store = True
        node.target = slot
        variables.set(slot, node.result)
        variables.stored.add(slot)
        variables.sources.add(slot)
        variables.counters.add(slot)
        self._note_derived(node, [slot])
        if not node.given.values.keys().isdisjoint(variables.opaque):
            variables.opaque.add(slot)

    def take(self, given: inputs.Input, as_sizes: bool) -> None:
        self._variables.values.update(given.values)
        self._variables.sources.update(given.values)
        if as_sizes:
            inputs.merge(self.sizes, given.sizes)

    def draw(
        self,
        site: Draw,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if not draws.is_repeatable(function, args, kwargs):
            return function(*args, **kwargs)
        key = draws.key_of(site, function, args)
        drawn = self._buffers.pop(key) or draws.Drawn(function, args, kwargs)
        if (node := self.step(site)) is not None:
            if node.source is None:
                node.source = draws.Source()
            if node.source.is_same(function, args):
                node.source.note_shared(active.depth_since(node.source.seen_at))
            node.source.note(function, args, kwargs, key, self._variables.clock)
            self._tree.ends_with_data |= function is next and not self._tree.is_sized
            rest = () if function is next else args
            self.observe(node, [(_as_argument(argument), None) for argument in rest])
            node.outcome = self._outcome = drawn.error is None
            if drawn.error is None:
                node.given = drawn.described(site, self._variables)
                self.take(node.given, as_sizes=False)
                active.loops[-1].note_drawn(node)
            else:
                active.loops[-1].note_end_of_data()
        return drawn.deliver()

    def resize(self, site: Resize, owner: Any, frame: types.FrameType, *change: Any) -> None:
        if (node := self.step(site)) is not None:
            place = lists.place_of(self._variables, site, owner, frame)
            lists.note_resize(self._variables, node, place, *change)


def _makes_batch(pushed: tuple[Any, ...], given: Any) -> bool:
    """Whether a library makes arrays from arguments that are not tensors."""
    if not any(entry is UNPROBED for entry in pushed) or any(entry is TENSOR for entry in pushed):
        return False
    return inputs.holds_arrays(given)


def _is_in_scheduler() -> bool:
    return any(frame.f_code.co_filename == lr_scheduler.__file__ for frame in job_frames())


def _as_argument(value: Any) -> Any:
    operand = as_argument(value)
    is_weights = operand is TENSOR and value.dim() > 0
    return as_container(value) if operand is OTHER or is_weights else operand
