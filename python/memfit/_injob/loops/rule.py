"""The entry points of src/recorder/prediction/loops_api.cpp, which decides what may be skipped."""

import enum
import itertools
import weakref
from ctypes import c_bool, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

import torch

from ..native import declare

Sizes = tuple[tuple[int, int], ...]
HostBytes = tuple[int, int]  # In CPU tensors, and in the rest of the heap.
_LARGEST = (1 << 62) - 1


# These two mirror src/recorder/loops/skip_rule.hpp.
class Decision(enum.IntEnum):
    SKIP = 0
    RUN = 1
    RUN_AFTER_PREVIOUS = 2
    RUN_UNLESS_LARGER = 3


class Conditions(enum.IntEnum):
    KNOWN = 0
    ERRATIC = 1
    NEVER_HOLD = 2
    UNKNOWN = 3
    HIDDEN_SIZES = 4


class Doubt(enum.IntEnum):
    """Mirrors src/recording/records.hpp."""

    UNREAD_DATA = 1


class Outlook(NamedTuple):
    """Mirrors src/recorder/loops/skip_rule.hpp. All 0 if no such iteration has run."""

    most_from_start: int
    most_from_end: int
    least_from_start: int
    least_from_end: int
    seen: int
    fullest: int

    def least(self, start: int, end: int) -> int:
        """The lowest peak with that much more kept at the iteration's start and end."""
        return min(start + self.least_from_start, end + self.least_from_end) if self.seen else 0


Judgement = tuple[int, int, HostBytes | None, Outlook]

in_phase = declare("in_phase", c_bool)
steps = declare("steps", c_uint64)
calls = declare("calls", c_uint64)
activity = declare("activity", c_uint64)
live_bytes = declare("live_bytes", c_uint64)
collect = declare("collect", c_uint64, c_uint64)
uncollect = declare("uncollect", None, c_uint64)
imitate = declare("imitate", None, c_uint64)
goes_on = declare("goes_on", c_bool, c_uint32)
stop_endless = declare("stop_endless", None, c_uint32)
plan_steps = declare("plan_steps", None, c_uint64, c_bool)
sampled_data = declare("sampled_data", None, c_uint32, c_uint64, c_uint64)
doubt = declare("doubt", None, c_uint32, c_int)
has_ample_room = declare("has_ample_room", c_bool, c_uint64)
skipped_tokens = declare("skipped_tokens", None, c_uint64)
agree = declare("agree_to_skip", c_uint64, c_uint64, c_uint64, keeps_gil=False)
_nccl_calls = declare("nccl_calls", c_uint64)
_open_ceiling = declare("ceiling_open", c_void_p)
_close_ceiling = declare("ceiling_close", None, c_void_p)
_open_pairings = declare("pairings_open", c_void_p)
_close_pairings = declare("pairings_close", None, c_void_p)
_pairing_is_open = declare("pairing_is_open", c_bool, c_void_p, c_uint64, c_bool)
_pairing_room = declare("pairing_room", c_int64, c_void_p, c_uint64)
_open = declare("loop_open", c_void_p, c_uint32, c_void_p, c_void_p)
_close = declare("loop_close", None, c_void_p)
_begin = declare("iteration_begin", None, c_void_p)
_end = declare("iteration_end", None, c_void_p, *[c_uint64] * 4, c_void_p, c_size_t, *[c_bool] * 2)
_ready = declare("loop_ready", c_bool, c_void_p, c_int64, c_int)
_judge = declare(
    "loop_judge", c_int, c_void_p, c_uint64, c_uint64, *[c_void_p, c_size_t] * 2, c_bool
)
_growth = declare("loop_growth", c_int64, c_void_p, c_uint64, c_uint64, c_void_p)
_outlook = declare(
    "loop_outlook", None, c_void_p, c_uint64, c_uint64, *[c_void_p, c_size_t] * 2, c_void_p
)
_stretch = declare("loop_stretch", None, c_void_p, c_bool, c_void_p)
_peak = declare("loop_peak", c_uint64, c_void_p)
_varied = declare("loop_varied", c_bool, c_void_p)
_is_trusted = declare("loop_is_trusted", c_bool, c_void_p)
_skipped = declare(
    "loop_skipped", None, c_void_p, c_uint64, c_uint64, *[c_int64] * 4, c_void_p, c_bool
)


def collectives() -> int:
    """Rises whenever this process talks to other ranks."""
    distributed: Any = torch.distributed
    if not distributed.is_available() or not distributed.is_initialized():
        return 0
    from ..distributed import c10d, links, simulated_peers

    if simulated_peers.ARE_ON:  # A stage's own collectives are answered without the other stages.
        return links.transfers
    return int(_nccl_calls()) + c10d.gloo_collectives()


class Ceiling:
    """For all executions of a framework's loop. See src/recorder/loops/ceiling.hpp."""

    def __init__(self) -> None:
        self.handle = _open_ceiling()
        weakref.finalize(self, _close_ceiling, self.handle).atexit = False


class Pairings:
    """For all executions of a loop. See src/recorder/loops/pairings.hpp."""

    def __init__(self) -> None:
        self.handle = _open_pairings()
        weakref.finalize(self, _close_pairings, self.handle).atexit = False

    def is_open(self, number: int, drifts: bool) -> bool:
        return bool(_pairing_is_open(self.handle, number, drifts))

    def room_for_lists(self, number: int) -> int:
        return int(_pairing_room(self.handle, number))


class Rule:
    """For one execution of a loop. A path is any positive integer, and 0 is none."""

    def __init__(self, stack: int, pairings: Pairings | None, ceiling: Ceiling | None) -> None:
        self._handle = _open(stack, pairings and pairings.handle, ceiling and ceiling.handle)
        self._parts = pairings, ceiling  # The C++ keeps their addresses.
        self._numbers = {0: 0}

    def close(self) -> None:
        _close(self._handle)

    def begin(self) -> None:
        _begin(self._handle)

    def end(self, index: int, paths: tuple[int, int, int], sizes: Sizes, *flags: bool) -> None:
        """Records an iteration that ran. `paths` are the previous one, its own, and the number of
        its own. `flags` are `ran_new_code` and `blind` of the C++ `Turn`."""
        previous, path, number = paths
        _end(self._handle, index, *self._pair(previous, path), number, *_array(sizes), *flags)

    def ready(self, left: int | None, conditions: Conditions) -> bool:
        return bool(_ready(self._handle, -1 if left is None else min(left, _LARGEST), conditions))

    def judge(
        self, previous: int, path: int, before: Sizes, sizes: Sizes, by_ceiling: bool
    ) -> Judgement:
        """A `Decision`; the bytes that such an iteration keeps, on the device outside the job's
        lists and on the host; and how high it would peak."""
        pair, arrays = self._pair(previous, path), (*_array(before), *_array(sizes))
        decision = _judge(self._handle, *pair, *arrays, by_ceiling)
        growth = _growth(self._handle, *pair, on_host := (c_int64 * 2)())
        _outlook(self._handle, *pair, *arrays, outlook := (c_int64 * len(Outlook._fields))())
        host = (on_host[0], on_host[1]) if any(on_host) else None
        return decision, growth, host, Outlook._make(outlook)

    def stretch(self, real: bool) -> tuple[int, int]:
        """How many iterations may be skipped in a row, and how many bytes they may keep."""
        _stretch(self._handle, real, found := (c_uint64 * 2)())
        return found[0], found[1]

    def skipped(
        self, count: int, steps: int, kept: tuple[int, ...], host: HostBytes, by_ceiling: bool
    ) -> None:
        """`kept` is what the C++ calls `allocated`, `collected`, `projected` and `peak`."""
        figures = [min(figure, _LARGEST >> 4) for figure in (count, steps, *kept)]
        on_host = (c_int64 * 2)(*(max(min(size, _LARGEST), 0) for size in host))
        _skipped(self._handle, *figures, on_host, by_ceiling)

    def peak(self) -> int:
        return int(_peak(self._handle))

    def varied(self) -> bool:
        return bool(_varied(self._handle))

    def is_trusted(self) -> bool:
        """Whether iterations have been skipped for being under its ceiling."""
        return bool(_is_trusted(self._handle))

    def _pair(self, *paths: int) -> list[int]:
        return [self._numbers.setdefault(path, len(self._numbers)) for path in paths]


def _array(sizes: Sizes) -> tuple[Any, int]:
    numbers = [max(0, min(n, _LARGEST)) for n in itertools.chain.from_iterable(sizes)]
    return (c_int64 * len(numbers))(*numbers), len(numbers)
