"""A job on several cards: the fullest in full, and the others in groups that are alike."""

import itertools
from collections.abc import Iterable
from typing import Final, cast

from rich.console import RenderableType

from memfit._report.schema import Device, DeviceFacts, DeviceWithPeak, Report
from memfit._report.text import device_name, grid, size

_GROUPS_SHOWN = 8
_COLUMNS: Final = (
    "peak_allocated_bytes",
    "peak_reserved_bytes",
    "peak_total_bytes",
    "headroom_bytes",
)


def fullest(report: Report) -> Device:
    return report["devices"][report["groups"][0][0]]


def fullest_with_peak(report: Report) -> DeviceWithPeak:
    """For a report that has figures."""
    return shown_in_full(report)[0]


def needed(device: DeviceFacts) -> int | None:
    """What the card must hold: the peak without its spare cache."""
    total = device["peak_total_bytes"]
    return total and total - (device["spare_cache_bytes"] or 0)


def has_many_cards(report: Report) -> bool:
    kinds = [device["kind"] for device in report["devices"]]
    return len(set(kinds)) < len(kinds)


def shown_in_full(report: Report) -> list[DeviceWithPeak]:
    """The fullest of each kind: a measured job may have used the CPU and a card."""
    first_of_kind: dict[str, Device] = {}
    for group in report["groups"]:
        device = report["devices"][group[0]]
        first_of_kind.setdefault(device["kind"], device)
    return [cast(DeviceWithPeak, device) for device in first_of_kind.values() if device["peak"]]


def name(report: Report, device: DeviceFacts) -> str:
    if report["world_size"] == 1:
        return device_name(device)
    cards = sum(other["rank"] == device["rank"] for other in report["devices"])
    return f"rank {device['rank']}" + (f", {device_name(device)}" if cards > 1 else "")


def title(report: Report, device: DeviceFacts) -> list[RenderableType]:
    if has_many_cards(report):
        return [f"The fullest: {name(report, device)}"]
    if report["world_size"] > 1:
        return [f"Rank {device['rank']:,} of {report['world_size']:,}"]
    return [device_name(device)] if len(report["devices"]) > 1 else []


def culprit(report: Report, rank: int, device: int | None = None) -> str:
    """The opening words for a failure or for growth."""
    if report["world_size"] > 1:
        return f"rank {rank}, "
    return f"cuda:{device}, " if has_many_cards(report) and device is not None else ""


def overview(report: Report) -> list[RenderableType]:
    rows = [("", "Allocated", "Reserved", "Total", "Headroom")]
    for group in report["groups"][:_GROUPS_SHOWN]:
        members = [report["devices"][place] for place in group]
        allocated, reserved, total, headroom = (size(members[0][key]) for key in _COLUMNS)
        rows.append((_members(report, members), allocated, reserved, total, headroom))
    if others := sum(map(len, report["groups"][_GROUPS_SHOWN:])):
        rows.append((f"{others:,} that need less", "", "", "", ""))
    if fullest(report)["headroom_bytes"] is None:
        rows = [(*row[:-1], "") for row in rows]
    heading = f"Each card's peak ({fullest(report)['basis'].replace('-', ' ')})"
    return [heading, grid(rows, "left", *["right"] * 4)]


def _members(report: Report, members: list[Device]) -> str:
    if len(members) == 1:
        return name(report, members[0])
    if report["world_size"] > 1:
        return "ranks " + _ranges(device["rank"] for device in members)
    return "cuda:" + _ranges(device["index"] for device in members)


def _ranges(numbers: Iterable[int]) -> str:
    ordered = enumerate(sorted(set(numbers)))
    runs = ([n for _, n in run] for _, run in itertools.groupby(ordered, lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
