"""A whole prediction: one run, and a second where the first leaves a question open."""

import contextlib
import dataclasses
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memfit import _cards
from memfit._advice import advise
from memfit._core.prediction import RecordingError, judge
from memfit._errors import MemfitError
from memfit._hub.server import Hub
from memfit._predict.guard import GuardError
from memfit._predict.launch import Deadline, launch
from memfit._predict.request import Request
from memfit._report.progress import ProgressLog


@dataclass(frozen=True, slots=True)
class Prediction:
    report: dict[str, Any]
    recording: Path | None  # Of the run on the card. It lasts as long as the `with` block.


@contextlib.contextmanager
def predict(request: Request, timeout_seconds: float, log: ProgressLog) -> Iterator[Prediction]:
    deadline = Deadline(timeout_seconds)
    with deadline.catching_signals(), _work_folder() as folder:
        try:
            hub = Hub(folder / "hub", request.network, log.warn)
            with hub.serving():
                prediction = _run(request, folder, hub, deadline, log)
        except (GuardError, RecordingError) as error:
            raise MemfitError(str(error)) from error
        except OSError as error:
            raise MemfitError(
                f"cannot work in {folder.parent}: {error.strerror}. Set TMPDIR to another folder."
            ) from error
        yield prediction


def _run(
    request: Request, folder: Path, hub: Hub, deadline: Deadline, log: ProgressLog
) -> Prediction:
    first = launch(request, folder / "1", hub, deadline, log.update, log.warn)
    report, recording = judge(first.run, None, _cards.catalogue())
    changes = _second_run(report, request, log) if request.thorough else {}
    if changes and not deadline.reached():
        again = dataclasses.replace(request, allowed_writes=[], quiet=True, **changes)
        second = launch(again, folder / "2", hub, deadline, log.update, log.warn)
        report, recording = judge(first.run, second.run, _cards.catalogue())
    report["card"] = request.card.id if request.limited else None
    report["shares_host_memory"] = request.card.integrated
    report["writes"] = [dataclasses.asdict(change) for change in first.changes]
    report["guard_weaknesses"] = first.weaknesses
    report["network_refusals"] = [dataclasses.asdict(refusal) for refusal in first.refusals]
    report["weightless_files"] = [dataclasses.asdict(file) for file in hub.stand_ins.files()]
    furthest = report.pop("unlimited_recording", recording)
    report["advice"] = advise(report, furthest) if request.thorough else []
    return Prediction(report, recording)


def _second_run(report: dict[str, Any], request: Request, log: ProgressLog) -> dict[str, Any]:
    """How the next run differs from the first, if the report needs one."""
    if report["oom"] and request.limited:
        log.say(f"out of memory in step {report['oom']['step']}; running again without a limit")
        return {"limited": False}
    if report["verdict"] == "fits" and report["job"]["several_streams"]:
        log.say("tensors are shared between streams; running again as on a busy card")
        if report["coverage"]["stopped_by"] == "settled" and request.until_settled:
            return {"lagging_events": True, "until_settled": False, "max_steps": report["steps"]}
        return {"lagging_events": True}
    return {}


@contextlib.contextmanager
def _work_folder() -> Iterator[Path]:
    try:
        # LD_PRELOAD and its like have no way to quote a separator.
        parent = Path(tempfile.gettempdir()).resolve()
        folder = tempfile.mkdtemp(
            prefix="memfit-", dir="/tmp" if re.search(r"[\s:;$]", str(parent)) else parent
        )
    except OSError as error:
        raise MemfitError(
            f"cannot create a temporary folder: {error.strerror}. Set TMPDIR to another."
        ) from error
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
