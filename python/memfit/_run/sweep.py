"""Predicts a job for every combination of cards and values, side by side where that is quicker."""

import itertools
import os
import queue
import resource
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from memfit._core import machine
from memfit._report import ranks
from memfit._report import sweep as wording
from memfit._report.schema import Additions, Cell
from memfit._report.text import counted
from memfit._run.largest import Range, search
from memfit._run.result import Result
from memfit._run.session import Session

MOST_CELLS = 256
_RAM_MARGIN = 0.2
_WORK_FOR_A_LANE = 3  # Times its imports.

Values = Mapping[str, str]
# Gets a lane's session, the place of a card, the values, and whether to be thorough.
Predict = Callable[[Session, int, Values, bool], Result]


@dataclass(frozen=True, kw_only=True)
class Sweep:
    cards: Sequence[str | None]  # Their ids. None stands for no limit.
    axes: Mapping[str, Sequence[str]]
    largest: Range | None  # It is searched for in each cell.
    predict: Predict
    may_overlap: bool  # False if two runs at once would disturb each other.

    @property
    def cells(self) -> list[tuple[int, Values]]:
        rows = [
            dict(zip(self.axes, row, strict=True)) for row in itertools.product(*self.axes.values())
        ]
        return [(card, values) for values in rows for card in range(len(self.cards))]


def run(sweep: Sweep, session: Session) -> Result:
    """Gives the result of the fullest cell that fits, with the key `sweep` filled in."""
    cells, results = sweep.cells, dict[int, Result]()
    lanes: queue.SimpleQueue[Session] = queue.SimpleQueue()

    def predict(number: int, lane: Session) -> None:
        if not (session.interrupted.is_set() and results):
            results[number] = _of_cell(sweep, lane, *cells[number])
            cell = _entry(sweep, *cells[number], results[number])
            session.log.say(f"{len(results)} of {len(cells)}: {wording.progress(cell)}")

    def in_free_lane(number: int) -> None:
        lane = lanes.get()
        try:
            predict(number, lane)
        finally:
            lanes.put(lane)

    session.log.say(f"trying {counted(len(cells), 'set-up')}")
    with session.catching_signals():
        # The first runs alone. It fetches the data, and shows what a run takes.
        first, began = session.lane(forks=True), time.monotonic()
        predict(0, first)
        seconds = time.monotonic() - began
        count = _lanes(first, results[0], seconds, len(cells) - 1) if sweep.may_overlap else 1
        for lane in (first, *(session.lane(forks=True) for _ in range(count - 1))):
            lanes.put(lane)
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(in_free_lane, range(1, len(cells))))
        # Such a run may have wanted a port that another had, or minded being a fork.
        for number in [number for number, result in results.items() if _has_failed(result)]:
            if count > 1 or first.template is not None:
                predict(number, session.lane(forks=False))

    entries = [_entry(sweep, *cell, results.get(number)) for number, cell in enumerate(cells)]
    best = max(results, key=lambda number: _standing(results[number]))
    entries[best]["reported"] = True
    return results[best].adding(Additions(sweep=entries))


def _of_cell(sweep: Sweep, lane: Session, card: int, values: Values) -> Result:
    if (sought := sweep.largest) is None:
        return sweep.predict(lane, card, values, True)

    def probe(value: int) -> Result:
        given = {**values, sought.name: str(value)}
        return sweep.predict(lane, card, given, value == sought.least)

    return search(sought, probe, lane.log)


def _lanes(first: Session, result: Result, seconds: float, cells_left: int) -> int:
    """As many as the cores and the RAM allow, if each gets enough work to repay its imports."""
    template = first.template
    resident = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10
    most = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1, cells_left)
    if template is not None:
        resident = max(resident, template.most_resident_bytes)
        imports = template.import_seconds
        most = min(most, int(cells_left * (seconds - imports) / (_WORK_FOR_A_LANE * imports)))
    need = resident * max(len(result.report["devices"]), 1)
    room = machine.read(None, {}).budget(None, _RAM_MARGIN)["cpu"]
    return max(min(most, room // max(need, 1)), 1) if isinstance(room, int) else 1


def _has_failed(result: Result) -> bool:
    problem = result.report["problem"]
    return problem is not None and problem["kind"] in ("exception", "exit", "signal", "hang")


def _standing(result: Result) -> tuple[bool, bool, bool, int]:
    """The best one's exit code is the sweep's. Of cells that do not fit, that is the smallest."""
    report, (total, _) = result.report, result.analysis.peak or (0, None)
    fits = report["verdict"] == "fits"
    is_sure = fits and not report["tight"] and report["coverage"]["complete"]
    return is_sure, fits, report["verdict"] == "unknown", total if fits else -total


def _entry(sweep: Sweep, card: int, values: Values, result: Result | None) -> Cell:
    shown: dict[str, int | str | None] = {
        name: int(text) if text.isdecimal() and len(text) < 16 and str(int(text)) == text else text
        for name, text in values.items()
    }
    report = result.report if result else None
    if sweep.largest is not None:
        found = report and report["largest"]
        shown[sweep.largest.name] = found["value"] if found else None
    verdict = report["verdict"] if report else "unknown"
    # A server that does not fit has stopped short of its peak.
    has_peak = verdict == "fits" or (verdict != "unknown" and not (report and report["serving"]))
    devices = report["devices"] if report and has_peak else []
    server = report["serving"] if report and verdict == "fits" else None
    return Cell(
        card=sweep.cards[card],
        values=shown,
        verdict=verdict,
        tight=bool(report and report["tight"]),
        complete=bool(report and report["coverage"]["complete"]),
        peak_total_bytes=_most(device["peak_total_bytes"] for device in devices),
        needed_bytes=_most(map(ranks.needed, devices)),
        peak_reserved_bytes=_most(device["peak_reserved_bytes"] for device in devices),
        kv_cache_tokens=server["kv_cache_tokens"] if server else None,
        remarks=wording.remarks(report),
        reported=False,
    )


def _most(sizes: Iterable[int | None]) -> int | None:
    return max(filter(None, sizes), default=None)
