"""One execution of one of the job's loops."""

import itertools
import math
import os
from collections import defaultdict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, Sized, ValuesView
from types import GeneratorType
from typing import Any

import torch

from .. import native
from ..tracebacks import hide_frame
from . import SKIPS, active, coverage, draws, inputs, rule, tables
from .cursor import Cursor
from .operands import Fit
from .paths import END, EXIT, Node, Tree, number_of, path_of
from .reading import Reading, boxed
from .sites import LoopSite
from .skipping import Skipper
from .variables import Variables

# A loop over a few objects or names is part of the iteration around it, and always runs whole.
_FEW_NAMES = 8
# After this many iterations with no use of the device, a loop is no longer traced.
_IDLE = 256
# A loop that calls no model is not skipped before this many iterations: it may be over layers.
_MANY = 1000
# These may pick their items by the step. Probes see that only if the loop is left unwrapped.
_LAZY = (
    GeneratorType,
    filter,
    map,
    itertools.filterfalse,
    itertools.takewhile,
    itertools.dropwhile,
)


def follow(site: LoopSite, iterable: Iterable[Any], sources: tuple[Any, ...]) -> Iterable[Any]:
    """`sources` is what is under any `enumerate`, `zip` or progress bar, and empty for `while`."""
    if _is_on_host(site) and sources and all(map(_is_short, sources)):
        return iterable
    is_search = site.only_tests and active.is_tracing() and any(map(_is_table, sources))
    is_search |= site.is_brief and active.is_tracing() and any(type(s) in _LAZY for s in sources)
    if rule.in_phase() or is_search or any(map(_is_structure, sources)):
        return iterable
    return Loop(site, sources).items(iter(iterable))


def _is_on_host(site: LoopSite) -> bool:
    """Whether it is outside any step, and has often run without the device."""
    return site.idle_iterations >= _IDLE and not active.is_tracing()


def _is_short(source: Any) -> bool:
    return type(source) in (list, tuple, str, range) and (_length(source) or math.inf) <= _IDLE


def _is_table(source: Any) -> bool:
    """Whether it is a short list of plain data, such as stages and the steps that begin them."""
    is_view = isinstance(source, KeysView | ValuesView | ItemsView)
    if not (is_view or type(source) in (list, tuple, dict)) or len(source) > tables.FEW_OBJECTS:
        return False
    return tables.content_of(list(source)) is not None


def _is_structure(source: Any) -> bool:
    """Whether it holds layers, callbacks, stages or the like, and not data."""
    if isinstance(source, torch.nn.Module):
        return True
    if isinstance(source, GeneratorType):  # As `named_modules()` and `parameters()` give.
        return source.gi_code.co_filename == torch.nn.Module.modules.__code__.co_filename
    if (
        not isinstance(source, list | tuple | dict | set | KeysView | ValuesView | ItemsView)
        or len(source) > tables.FEW_OBJECTS
    ):
        return False
    first = next(iter(source), None)
    if isinstance(source, ItemsView) and type(first) is tuple:
        first = first[0]
    if isinstance(first, str):
        return len(source) <= _FEW_NAMES
    is_data = isinstance(first, torch.Tensor | Mapping | list | tuple)
    return isinstance(first, torch.nn.Parameter) or not (
        is_data or type(first).__module__ == "numpy" or inputs.scalar(first) is not None
    )


def _length(source: Any) -> int | None:
    try:
        return len(source) if isinstance(source, Sized) else None
    except (TypeError, NotImplementedError, OverflowError):
        return None


class Loop:
    def __init__(self, site: LoopSite, sources: tuple[Any, ...]) -> None:
        self.site = site
        with active.unfollowed():
            lengths = [n for n in map(_length, sources) if n is not None]
        bases = [getattr(s, "iterable", s) if "tqdm" in type(s).__module__ else s for s in sources]
        self.length = min(lengths, default=None)
        self.is_counting = all(type(base) in (range, itertools.count) for base in bases)
        self.index = 0  # Of the next iteration.
        self.has_called = False  # One of its iterations has called a model.
        self.is_shared = False  # Other ranks run it too.
        self.previous = 0  # The previous iteration's path.
        self.previous_sizes: rule.Sizes = ()
        self.expected = 0  # The path that was forecast for the next iteration.
        self.disputes: tuple[tuple[Fit, int], ...] = ()  # What its forecast took to be changing.
        self.inner_paths = 0  # A bit for each path that nested loops took in this iteration.
        self.began_at = 0
        self.fetches_much = False  # Fetching an item allocates much device memory.
        self._start = next((base.start for base in bases if type(base) is range), 0)
        self._counters = (
            len(sources) + site.is_enumerated if self.is_counting else site.is_enumerated
        )
        self._process = os.getpid()
        self._was_tracing = self._is_open = False
        self._inner_steps = self._runs = 0
        self._idle = _IDLE - 2 if _is_on_host(site) else 0  # Two show how it counts.
        self._stack: int | None = None

    def items(self, iterator: Iterator[Any]) -> Iterator[Any]:
        self._open()
        try:
            if not SKIPS:
                yield from self._counted(iterator)
                return
            self.reading = Reading(self, iterator, self._counters)
            skipper = Skipper(self)
            del iterator
            while self._idle >= _IDLE or skipper.skip():
                if self._idle >= _IDLE:
                    yield from self._while_idle()
                if (drawn := self.reading.take()) is None:
                    return
                self._begin(drawn)
                yield self.reading.deliver(drawn)
                self._end(END)
        except Exception as error:
            hide_frame(error)
            raise
        finally:
            self.close()

    def _counted(self, iterator: Iterator[Any]) -> Iterator[Any]:
        """With `--steps N` or `all`, a loop only tells how long the job is."""
        for box in boxed(iterator):
            yield box.pop()
            self.index += 1
            if self.index & (self.index - 1) == 0:
                self._plan()

    def _while_idle(self) -> Iterator[Any]:
        self.tree.is_idle = True
        before = rule.activity()
        for box in self.reading.unwatched():
            yield box.pop()
            self.index += 1
            if rule.activity() != before:
                break
        self._idle = 0

    @property
    def stack(self) -> int:
        if self._stack is None:
            site = self.site
            self._stack = native.intern_stack([(site.file, site.function, site.first_line)])
        return self._stack

    @property
    def left(self) -> int | None:
        return None if self.length is None or self.index > self.length else self.length - self.index

    @property
    def may_skip(self) -> bool:
        return self.has_called or (self.is_counting and self._runs >= _MANY and self._idle == 0)

    def _open(self) -> None:
        self.depth = len(active.loops)
        self._was_tracing = active.is_tracing()
        self._parent = active.loops[-1] if self._was_tracing else None
        self._steps_at_start = self._steps_before = rule.steps()
        if SKIPS:
            self._connect()
            pairings = self.tree.pairings if self._parent or not self.site.is_users else None
            ceiling = None if self.site.is_users else self.ceilings[self.site]
            self.rule = rule.Rule(self.stack, pairings, ceiling)
        active.loops.append(self)
        active.trace(False)
        self._is_open, self._is_running = True, False

    def _connect(self) -> None:
        outer = active.loops[-1] if active.loops else None
        self.variables: Variables = outer.variables if outer else Variables()
        self.buffers: draws.Buffers = outer.buffers if outer else draws.Buffers()
        self.path_numbers: Iterator[int] = outer.path_numbers if outer else itertools.count(1)
        self.ceilings: dict[LoopSite, rule.Ceiling] = (
            outer.ceilings if outer and not outer.site.is_users else defaultdict(rule.Ceiling)
        )
        node = self._parent.cursor.step(self.site) if self._parent else None
        self.tree: Tree = (node and node.tree) or Tree(self.site, self.variables)
        if self._parent and node:
            node.tree = self.tree
            self._parent.cursor.observe(node, [(self._start, None), (self.length or 0, None)])
            inputs.merge(self._parent.cursor.sizes, {2 * self.tree.index + 1: self.length or 0})
        else:
            self._parent = None
        self.tree.start = self._start
        self.tree.is_sized = self.length is not None
        self.tree.exit_steps = 0
        self.variables.clock += 1
        self.began_at = self.variables.clock
        self.variables.sources.add(self.tree.index)
        self.variables.counters.add(self.tree.index)
        self.variables.values[self.tree.index] = 0

    def _begin(self, drawn: draws.Drawn) -> None:
        variables, tree = self.variables, self.tree
        variables.clock += 1
        self._iteration_began_at = variables.clock
        variables.values[tree.index] = self.index
        self.cursor = Cursor(tree, variables, self.buffers)
        self._item = tree.item = self.reading.described(drawn)
        self.cursor.take(self._item, as_sizes=False)
        for slot, value in itertools.islice(self._item.values.items(), self._counters):
            if type(value) is int and self.index < 2:
                first = tree.counters[slot][0] if self.index and slot in tree.counters else value
                stride = value - first if self.index else tree.counters.get(slot, (0, 1))[1]
                tree.counters[slot] = first, stride
        self.inner_paths = self._inner_steps = 0
        self._drawn_sizes: dict[int, int] = {}
        self._is_blind = self._item.is_blind
        self._steps_before = rule.steps()
        self._before = rule.calls(), rule.activity(), rule.collectives(), coverage.lines_reached
        self.rule.begin()
        self._is_running = True
        active.trace(True)

    def note_drawn(self, node: Node) -> None:
        """Adds a draw's sizes to each running loop whose forecast can repeat that draw."""
        for loop in active.loops:
            if (
                loop._is_running
                and node.source
                and (loop is self or node.source.outlives(loop.depth))
            ):
                inputs.merge_draw(loop._drawn_sizes, node.given.sizes)
                loop._is_blind = loop._is_blind or node.given.is_blind

    def note_end_of_data(self) -> None:
        self.reading.passes += 1

    def _end(self, how: object) -> None:
        while active.loops[-1] is not self:
            active.loops[-1].close()
        active.trace(False)
        self._is_running = False
        calls, activity, collectives, lines = self._before
        works = rule.calls() != calls
        self.has_called = self.has_called or works
        self._idle = self._idle + 1 if rule.activity() == activity and not self.has_called else 0
        self.site.idle_iterations = self.site.idle_iterations + 1 if self._idle else -math.inf
        self.is_shared = self.is_shared or rule.collectives() != collectives

        for fit, slot in self.disputes:
            fit.settle(slot, self._iteration_began_at, self.depth)
        self.disputes = ()
        node = self.cursor.step(how)
        assert node is not None
        node.number = node.number or next(self.path_numbers)
        node.steps = max(rule.steps() - self._steps_before - self._inner_steps, 0)
        node.works = node.works or works
        self.tree.last_paths.append(self.cursor.path)
        path = path_of(node.number, self.inner_paths)
        if (
            self.expected > 0
            and self.expected & ~path == 0
            and number_of(self.expected) == node.number
        ):
            path = self.expected  # It did all that was forecast, and perhaps more.
        sizes = self.cursor.sizes | self._drawn_sizes | self._item.sizes
        ordered = tuple(sorted(sizes.items()))
        is_new = coverage.lines_reached != lines or self.cursor.has_new_store
        tells = how is END and self._idle == 0
        paths = self.previous, path * tells, node.number
        self.rule.end(self.index, paths, ordered, is_new, self._is_blind)
        if is_new:
            self.reading.begin_again()
        self.previous, self.previous_sizes, self.expected = path, ordered, 0
        self.pass_up(
            self.inner_paths | (node.works and how is END) << node.number, self.cursor.sizes
        )
        if how is EXIT:
            self.tree.exit_steps = 0 if self.tree.is_sized else node.steps
            return
        self.index += 1
        self._runs += 1
        if self._runs & (self._runs - 1) == 0:
            self._plan()

    def pass_up(self, paths: int, sizes: dict[int, int]) -> None:
        if self._parent is not None:
            self._parent.inner_paths |= paths
            inputs.merge(self._parent.cursor.sizes, sizes)

    def _plan(self) -> None:
        """Records how long the job is, and what lies ahead, in case it is cut short."""
        done = rule.steps()
        if done <= self._steps_at_start and not self.has_called:
            return
        coverage.record(coverage.ahead(self.site), coverage.Reason.AHEAD)
        to_come, is_whole = 0.0, True
        for loop in reversed(active.loops):
            begun = loop.index + (loop is not self)
            each = max(done + to_come - loop._steps_at_start, 0) / begun
            to_come += each * max((loop.length or 0) - begun, 0)
            is_whole = is_whole and loop.length is not None
        rule.plan_steps(min(done + round(to_come), 1 << 62), is_whole)

    def close(self) -> None:
        if not self._is_open or self._process != os.getpid():
            return
        if self._is_running:
            self._end(EXIT)
        while active.loops[-1] is not self:
            active.loops[-1].close()
        self._is_open = False
        active.loops.pop()
        if SKIPS:
            self.reading.close()
            self.rule.close()
            self.tree.length = self.index
            is_few = self.site.is_users and self.index <= tables.FEW_OBJECTS
            self.site.is_brief = is_few and rule.steps() == self._steps_at_start
            # A skip may leave this loop's index and item stale, so no operand may copy them.
            self.variables.sources -= {self.tree.index, *self.tree.item.values}
            self.variables.counters.discard(self.tree.index)
            if self._parent is not None and not self.tree.is_idle:
                self._parent._inner_steps += max(rule.steps() - self._steps_at_start, 0)
            del self.reading
        active.trace(self._was_tracing and bool(active.loops) and active.loops[-1]._is_running)
