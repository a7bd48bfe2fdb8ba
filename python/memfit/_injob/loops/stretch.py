"""Skips a run of iterations, and leaves the job's variables as running them would have."""

import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import native
from . import collecting, coverage, inputs, rule
from .cursor import RESIZABLE
from .lookout import Ahead, Lookout, Mark
from .paths import Node, number_of, path_of
from .rule import Decision, Sizes
from .writer import DISPUTES, INNER_PATHS, KEPT, STEPS, Forecast

if TYPE_CHECKING:
    from .loop import Loop

State = dict[int, Any]

ENDLESS = 1 << 62
# After this many iterations or steps with nothing new, the rest are extrapolated.
_HORIZON = 10_000_000
_PERIODIC_HORIZON = 1_000_000  # The same where every test is like `step % n`.
_LONGEST_PLAN_SECONDS = 0.1
# Iterations in one plan if their items are plain numbers. With batches it is one.
_MOST_HELD = 4096
_MOST_BATCHES = 256
_MOST_VERDICTS = 1 << 16
# Slots of the state beside the forecast's own, for the two parts of `rule.HostBytes`.
_TENSORS, _HEAP = DISPUTES - 1, DISPUTES - 2
_PEAK = DISPUTES - 3  # The highest new peak that a later iteration is to pass.
_FARTHEST = 20_000  # Iterations, in the search for that one.


class _Plan(NamedTuple):
    """Iterations that could be skipped, and how things would stand after them."""

    length: int
    state: State
    path: int
    sizes: Sizes
    projected: int


class _TooMuchDataError(Exception):
    pass


class Stretch:
    """The iterations that are skipped between two that run."""

    def __init__(self, loop: "Loop", forecast: Forecast) -> None:
        self.count = 0
        self.is_hopeless = False  # An iteration draws too much to be forecast.
        self._loop = loop
        self._forecast = forecast
        self._uses_ceiling = not loop.site.is_users and not forecast.follows_users_code
        self._uses_ceiling &= bool(forecast.draws) or not loop.is_counting
        self._is_open = functools.cache(functools.partial(loop.tree.pairings.is_open, drifts=True))
        values = loop.variables.values
        find = loop.variables.finder()
        self._lists = {slot: find(loop.variables.lists[slot]) for slot in forecast.lists}
        for slot, held in self._lists.items():
            # Another object may have got the address of a list that is gone.
            is_list = type(held) in RESIZABLE
            if is_list and (slot not in forecast.restarted or len(held) == values[slot]):
                values[slot] = len(held)
            else:
                self._lists[slot] = None
        # A list gets entries like its last. With none to copy, it must stay as long as it is.
        self._unfillable = [
            slot
            for slot, growth in forecast.lists.items()
            if growth
            and not self._lists[slot]
            and (self._lists[slot] is not None or growth.entry_bytes)
        ]
        self._first = {slot: values[slot] for slot in forecast.slots}
        self._first |= dict.fromkeys((STEPS, KEPT, _TENSORS, _HEAP), 0)
        self._now = _Plan(0, self._first, loop.previous, loop.previous_sizes, 0)
        self._step = forecast.function(draw=self._draw, look_up=self._look_up)
        self._verdicts: dict[Any, rule.Judgement] = {}
        self._entries: dict[Any, tuple[Any, inputs.Input]] = {}  # Looked up in short tables.
        self._lookout = Lookout()
        self._most_growth = 0
        self._inner_paths = 0
        self._has_data = bool(forecast.draws) or forecast.looks_up or not loop.is_counting
        self._reads = False
        self._queues: dict[int, Any] = {}  # By the slot that counts what a plan has drawn.

    def close(self) -> None:
        """Breaks the stretch's reference cycle, which would keep the job's lists alive."""
        self._forecast.constants.clear()
        vars(self).clear()

    def run(self, most: int) -> bool:
        """Returns False if the loop would go on for ever, with nothing new."""
        loop, forecast = self._loop, self._forecast
        iterations, self._most_growth = loop.rule.stretch(collecting.may_copy())
        most = min(most, iterations)
        if loop.left is not None:  # The last one runs, and with varying sizes the one before.
            most = min(most, loop.left - 1 - loop.rule.varied())
        chunk = 1
        while True:
            spare = loop.reading.spare() if self._has_data else ENDLESS
            self._reads = spare == 0
            limit = int(min(most - self.count, self._batch() if self._reads else min(chunk, spare)))
            started = time.monotonic()
            is_past_horizon = spare >= ENDLESS and self._is_past_horizon()
            plan = self._extrapolate(most - self.count) if is_past_horizon else self._plan(limit)
            agreed = (
                rule.agree(loop.index + self.count, plan.length) if loop.is_shared else plan.length
            )
            if agreed < plan.length:
                plan = (
                    self._plan(agreed)._replace(length=agreed)
                    if agreed
                    else plan._replace(length=0)
                )
            elif is_past_horizon and plan.length:
                coverage.record(
                    forecast.pending if loop.left is None or forecast.tests else (),
                    coverage.Reason.UNDECIDED,
                )
                if plan.length >= ENDLESS // 2:
                    return False
            if plan.length == 0:
                return True
            self._accept(plan, seconds := time.monotonic() - started)
            chunk = (
                chunk * 4 if seconds < _LONGEST_PLAN_SECONDS / 4 and plan.length == chunk else chunk
            )
            if not rule.goes_on(loop.stack):
                return True

    def _batch(self) -> int:
        is_plain = all(node.given.is_plain for node in self._forecast.draws)
        is_light = is_plain and self._loop.tree.item.is_plain and not self._forecast.looks_up
        return min(self.count + 1, _MOST_HELD) if is_light else 1

    def _is_past_horizon(self) -> bool:
        forecast, done = self._forecast, max(self.count, self._now.state[STEPS])
        if forecast.tests == 0 and not forecast.has_sizes and not forecast.cuts_lists:
            return self.count >= 4
        is_periodic = forecast.periodic_tests == forecast.tests and self._loop.left is None
        return done >= (_PERIODIC_HORIZON if is_periodic else _HORIZON)

    def _extrapolate(self, length: int) -> _Plan:
        """Plans `length` iterations by extending each integer at its mean rate in this stretch."""
        now = self._now
        if (growth := now.state[KEPT] + now.projected) > 0:
            is_bounded = any(g and g.longest for g in self._forecast.lists.values())
            length = min(length, (self._most_growth - growth) * self.count // growth)
            # The last turn of a rare branch has the highest peak, so the end is gone through.
            length -= _PERIODIC_HORIZON if self._forecast.tests else 0
            if is_bounded or self._forecast.cuts_lists or length <= 0:
                return self._plan(min(max(length, 0), self.count))

        def onwards(first: Any, value: Any) -> Any:
            is_count = type(value) is int and type(first) is int
            return value + (value - first) * length // self.count if is_count else value

        state = {slot: onwards(self._first.get(slot), value) for slot, value in now.state.items()}
        state[INNER_PATHS] = now.state[INNER_PATHS]
        return _Plan(length, state, now.path, now.sizes, onwards(0, now.projected))

    def _plan(self, limit: int) -> _Plan:
        """Forecasts `limit` iterations and one more, which may need its predecessor to run."""
        loop, step, verdicts = self._loop, self._step, self._verdicts
        _, state, previous, previous_sizes, projected = self._now
        accepted = waiting = self._now._replace(length=0)
        index, first = loop.tree.index, loop.index + self.count
        reads_items = self._reads and not loop.is_counting
        looks_ahead = not self._reads or all(
            n.source and n.source.can_look_ahead() for n in self._forecast.draws
        )
        is_deferred, most_growth = False, self._most_growth
        for position in range(limit + 1 if limit > 0 else 0):
            if not looks_ahead and position > 0:
                accepted = accepted if is_deferred else waiting
                if position == limit or is_deferred:
                    break
            state = state.copy()
            state[index], state[INNER_PATHS], state[DISPUTES] = first + position, 0, ()
            found: dict[int, int] = {}
            start = state[KEPT] + projected
            live = rule.live_bytes() if self._reads and position == 0 else 0
            try:
                path = self._item(state, found, position) if reads_items else 1
                path = path and step(state, found)
            except Exception as error:
                self.is_hopeless |= position == 0 and isinstance(error, _TooMuchDataError)
                path = 0
            if first + position == loop.index:
                loop.disputes = state[DISPUTES]
            if path <= 0 or state[DISPUTES]:
                break
            if live and looks_ahead:  # A second batch on the device would add to the peak.
                looks_ahead = not self._is_on_device(rule.live_bytes() - live)
            if state[INNER_PATHS]:
                path = path_of(path, state[INNER_PATHS])
            sizes = tuple(sorted(found.items())) if found else ()
            key = previous, path, previous_sizes, sizes
            decision, growth, on_host, outlook = verdicts.get(key) or self._judge(key)
            end = state[KEPT] + projected + growth
            peak = max(start + outlook.most_from_start, end + outlook.most_from_end)
            if (peak > outlook.seen or start > outlook.fullest) and not decision:
                mark = Mark(first + position, start, peak if peak > outlook.seen else -1)
                ahead = functools.partial(self._ahead, mark, state, path, projected + growth)
                if self._lookout.is_outdone(path, mark, ahead):
                    state[_PEAK] = max(state.get(_PEAK, 0), mark.peak)
                else:
                    decision = Decision.RUN_AFTER_PREVIOUS
            if on_host:
                state[_TENSORS] += on_host[0]
                state[_HEAP] += on_host[1]
            if position == 0:
                loop.expected = path
            if decision == Decision.RUN_AFTER_PREVIOUS and not is_deferred:
                break
            if is_deferred and not (path == previous and _is_no_smaller(found, previous_sizes)):
                break
            accepted, projected = waiting, projected + growth
            is_deferred = decision == Decision.RUN_UNLESS_LARGER
            if (decision and not is_deferred) or state[KEPT] + projected > most_growth:
                break
            if self._unfillable and any(state[s] > self._first[s] for s in self._unfillable):
                break
            waiting = _Plan(position + 1, state, path, sizes, projected)
            previous, previous_sizes = path, sizes
        return accepted

    def _ahead(self, here: Mark, state: State, previous: int, projected: int) -> Ahead:
        """Forecasts what follows an iteration, from how things stand after it. Reads no data."""
        loop, forecast, index = self._loop, self._forecast, here.iteration
        if forecast.branches_on_data:
            return
        if loop.left is not None:
            reach = loop.index + loop.left - index - 1
        else:  # Data of unknown length may end at any item.
            reach = _FARTHEST if loop.is_counting and not forecast.draws else 1
        state = state.copy()
        for distance in range(1, min(reach, _FARTHEST) + 1):
            start = state[KEPT] + projected
            state[loop.tree.index], state[INNER_PATHS] = index + distance, 0
            reads, self._reads = self._reads, False
            try:
                path = self._step(state, {})
            except Exception:
                return
            finally:
                self._reads = reads
            if path <= 0 or state[DISPUTES]:
                return
            path = path_of(path, state[INNER_PATHS])
            key = previous, path, (), ()
            _, growth, _, outlook = self._verdicts.get(key) or self._judge(key)
            previous, projected = path, projected + growth
            yield path, Mark(index + distance, start, outlook.least(start, state[KEPT] + projected))

    def _is_on_device(self, fetched_bytes: int) -> bool:
        self._loop.fetches_much |= fetched_bytes > self._loop.rule.peak() // 1000
        return self._loop.fetches_much

    def _judge(self, key: tuple[int, int, Sizes, Sizes]) -> rule.Judgement:
        if len(self._verdicts) >= _MOST_VERDICTS:
            self._verdicts.clear()
        by_ceiling = self._uses_ceiling and not self._is_open(number_of(key[1]))
        verdict = self._verdicts[key] = self._loop.rule.judge(*key, by_ceiling)
        return verdict

    def _item(self, state: State, sizes: dict[int, int], position: int) -> int:
        drawn = self._loop.reading.peek(position)
        if drawn.error is not None:
            return 0
        given = self._loop.reading.described(drawn)
        state.update(given.values)
        sizes.update(given.sizes)
        return 1

    def _draw(self, state: State, sizes: dict[int, int], node: Node, args: tuple[Any, ...]) -> None:
        source, loop = node.source, self._loop
        if source is None or (source.function is next and not self._reads):
            return
        queue = loop.buffers.of(source.key)
        slot = loop.variables.slot(("drawn", source.key))
        self._queues[slot] = queue
        position = state[slot] = state.get(slot, 0) + 1
        if position > len(queue):
            if position > (_MOST_HELD * _MOST_BATCHES if node.given.is_plain else _MOST_BATCHES):
                raise _TooMuchDataError
            args = (source.iterator(),) if source.function is next else args
            if args and args[0] is None:
                raise LookupError("the iterator is gone")
            if source.function is next:
                _note_early_fetch()
            queue.append(loop.reading.fetch(source.function, args, source.keywords))
        if queue[position - 1].error is not None:
            raise LookupError("the iterator has ended")
        given = queue[position - 1].described(node.site, loop.variables)
        state.update(given.values)
        inputs.merge_draw(sizes, given.sizes)

    def _look_up(
        self, state: State, sizes: dict[int, int], site: Any, find: Callable[[], Any], *flags: bool
    ) -> None:
        is_size, is_data = flags
        if is_data and not self._reads:
            return
        try:
            found = find()
        except LookupError:  # A list that only the skipped iterations would have made long enough.
            return
        if known := self._entries.get((site, id(found))):
            given = known[1]
        else:
            given = inputs.describe(found, site, self._loop.variables)
            if not (is_data or given.is_plain) and len(self._entries) < _MOST_BATCHES:
                self._entries[site, id(found)] = found, given
        state.update(given.values)
        inputs.merge(sizes, given.sizes if is_size else {})

    def _accept(self, plan: _Plan, seconds: float) -> None:
        reading = self._loop.reading
        draws = [
            queue.popleft()
            for slot, queue in self._queues.items()
            for _ in range(plan.state.pop(slot, 0))
        ]
        if self._reads:
            reading.note(plan.length, seconds, plan.sizes, draws)
        elif self._has_data:
            reading.coast(plan.length)
            if not reading.has_seen_all:
                coverage.record(self._forecast.pending_on_data, coverage.Reason.UNDECIDED)
        if self._loop.is_counting:
            reading.advance(plan.length)
        self._inner_paths |= plan.state[INNER_PATHS]
        self._now = plan
        self.count += plan.length

    def commit(self) -> None:
        loop, variables = self._loop, self._loop.variables
        _, state, loop.previous, loop.previous_sizes, projected = self._now
        loop.index += self.count
        variables.skipped_at = variables.clock
        forecast, first = self._forecast, self._first
        moved = {slot: state[slot] for slot in forecast.slots if state[slot] != first[slot]}
        twins = {slot: moved[leader] for slot, leader in forecast.twins.items() if leader in moved}
        for slot, value in (moved | twins).items():
            variables.set(slot, value)
        variables.write({slot: moved[slot] for slot in moved.keys() & forecast.stores} | twins)
        resizes, real, collected = [], 0, 0
        for slot, growth in self._forecast.lists.items():
            if (held := self._lists[slot]) is not None:
                added = max(state[slot] - len(held), 0)
                copies = collecting.copies_for(added, growth) if growth else 0
                real += copies * (growth.entry_bytes if growth else 0)
                collected += (added - copies) * (growth.entry_bytes if growth else 0)
                resizes.append((held, state[slot], growth, copies))
        on_host = state[_TENSORS], state[_HEAP]
        kept = real, collected, projected, state.get(_PEAK, 0)
        loop.rule.skipped(self.count, state[STEPS], kept, on_host, self._uses_ceiling)
        loop.pass_up(self._inner_paths, {})
        for resize in resizes:
            collecting.resize(*resize)


@functools.cache
def _note_early_fetch() -> None:
    """The job's iterator runs before the lines above its `next`, which can make the job fail."""
    native.describe(b"fetched_early", b"1")


def _is_no_smaller(sizes: dict[int, int], others: Sizes) -> bool:
    return all(sizes.get(key, 0) >= size for key, size in others)
