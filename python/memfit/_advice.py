"""What would make a job need less memory (docs/advice.md)."""

from pathlib import Path
from typing import Any

from memfit import _cards
from memfit._core import allocator


def advise(report: dict[str, Any], recording: Path | None) -> list[dict[str, Any]]:
    """The report's `advice`, best first, for the device that ran out or else is fullest.

    A recording that ends at an out-of-memory error gives only lower bounds, so pass that of the
    run without a limit where there is one.
    """
    oom = report["oom"]
    devices = [d for d in report["devices"] if d["peak"] and d["rank"] == report["rank"]]
    if oom:
        devices = [d for d in devices if d["index"] == oom["device"]] or devices
    else:
        devices = [device for device in devices if device["basis"] != "lower-bound"]
    if recording is None or not devices:
        return []
    device = max(devices, key=lambda device: device["peak_reserved_bytes"])
    if oom and oom["own_limit"]:
        device = device | {"capacity_bytes": None}  # The job's limit is not on record.
    if device["other_ranks_bytes"]:
        device = device | {"capacity_bytes": None, "overhead_bytes": None}  # They would change too.
    return allocator.advise(recording, report, device, _cards.catalogue())
