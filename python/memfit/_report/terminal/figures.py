"""The parts of the terminal's report that give figures."""

from pathlib import Path

from rich.console import RenderableType

from memfit._report import coverage, host, owners
from memfit._report.schema import DeviceWithPeak, Host, Report, Write, known
from memfit._report.text import (
    CATEGORY_NAMES,
    PHASES,
    grid,
    is_real,
    mebibyte_range,
    printable,
    short_path,
    size,
)

_BAR_WIDTH = 24
_WRITES_SHOWN = 10
_MODULES_SHOWN = 10
_TOTAL_NAMES = {
    "cuda": ("Context overhead", "Peak in nvidia-smi"),
    "rocm": ("Context overhead", "Peak in amd-smi"),
    "xpu": ("Context overhead", "Peak in xpu-smi"),
    "mps": ("Metal's overhead", "Peak in Metal"),
    "cpu": ("Rest of the process", "Peak of the process"),
}

Section = list[RenderableType]


def levels(report: Report, device: DeviceWithPeak, *, verbose: bool) -> RenderableType:
    real, varied = is_real(report), coverage.reserve_is_lower_bound(report)
    basis = device["basis"].replace("-", " ")
    rows = [
        ("Peak allocated", size(device["peak_allocated_bytes"]), basis),
        ("Peak reserved", size(device["peak_reserved_bytes"]), "lower bound" if varied else basis),
    ]
    if (lagging := device["peak_reserved_lagging_bytes"]) is not None:
        how = "lower bound" if report["coverage"]["steps_skipped"] else basis
        rows.append(("  if streams lag", size(lagging), f"{how}; the cache yields before an error"))
    if (warm := device["peak_reserved_warm_bytes"]) is not None:
        allocated = size(device["peak_allocated_warm_bytes"])
        rows.append(("  on a warm cache", size(warm), f"{basis}, with {allocated} allocated"))
    if real and device["between_steps_bytes"] is not None:
        rows.append(("Between steps", size(device["between_steps_bytes"]), "allocated, measured"))
    if device["outside_allocator_bytes"]:
        rows.append(("Outside PyTorch", size(device["outside_allocator_bytes"]), basis))
    if device["other_ranks_bytes"]:
        note = "modelled: their peaks and contexts on this card, as if at once"
        others = "Other processes" if report["job"]["processes"] else "Other ranks"
        rows.append((others, size(device["other_ranks_bytes"]), note))
    if device["projected_bytes"]:
        note = "modelled: what the skipped iterations would keep"
        rows.append(("Projected growth", size(device["projected_bytes"]), note))
        basis = "modelled" if basis == "predicted" else basis
    if basis == "measured" and not real:
        basis = "modelled"  # What follows is about another card.
    overhead, total = _TOTAL_NAMES[device["kind"]]
    if device["host_share_bytes"]:
        note = "modelled: what the job's processes add to the shared pool's peak"
        rows.append(("Host's share", size(device["host_share_bytes"]), note))
        total = "Peak in the pool"
    extent, capacity = device["overhead_range_bytes"], device["capacity_bytes"]
    source = "measured" if real or not extent else f"modelled ({mebibyte_range(*extent)})"
    of_total = "lower bound" if varied and basis == "predicted" else basis
    spare = []
    if device["spare_cache_bytes"]:
        note = "modelled: PyTorch would free it on a fuller card"
        spare, basis = [("  spare cache", size(device["spare_cache_bytes"]), note)], "modelled"
    if extent is None:
        rows.append((overhead, "unknown", ""))
    elif verbose:
        rows.append((overhead, size(device["overhead_bytes"]), source))
        if device["communication_bytes"]:
            rows.append(("  of which NCCL", size(device["communication_bytes"]), "modelled"))
        rows.append((total, size(device["peak_total_bytes"]), f"{of_total}, with the overhead"))
        rows += spare
    else:
        note = f"{of_total}, with {size(device['overhead_bytes'])} of {source.split()[0]} overhead"
        of = "" if capacity is None else f"of {size(capacity)}; "
        rows.append((total, size(device["peak_total_bytes"]), of + note))
        return grid(rows + spare, "left", "right", "left")
    if capacity is not None:
        rows.append(("Capacity", size(capacity), printable(known(device["name"]))))
    if (headroom := device["headroom_bytes"]) is not None:
        rows.append(("Headroom" if headroom >= 0 else "Short by", size(abs(headroom)), basis))
    return grid(rows, "left", "right", "left")


def breakdown(device: DeviceWithPeak, bar: str) -> list[RenderableType]:
    total = device["peak_allocated_bytes"]
    rows = [
        (
            CATEGORY_NAMES.get(category, category),
            size(count),
            f"{count / total:.0%}",
            bar * round(_BAR_WIDTH * count / total),
        )
        for category, count in device["at_peak"].items()
        if count
    ]
    return [peak_title(device), grid(rows, "left", "right", "right", "left")]


def peak_title(device: DeviceWithPeak) -> str:
    peak = device["peak"]
    title = f"At the peak: step {peak['step']}, {PHASES[peak['phase']]}, "
    title += owners.with_library(peak, peak["in_library"])
    if peak["input_shapes"]:
        title += ", inputs " + " and ".join("x".join(map(str, s)) for s in peak["input_shapes"])
    return title


def holders(device: DeviceWithPeak, count: int) -> RenderableType:
    rows = [
        (
            size(line["bytes"]),
            CATEGORY_NAMES.get(line["category"], line["category"]),
            owners.holder_text(line),
        )
        for line in device["holders"][:count]
    ]
    return grid(rows, "right", "left", "left")


def modules(device: DeviceWithPeak) -> Section:
    found = owners.by_module(device)
    rows = [(size(count), name, parts) for name, count, parts in found[:_MODULES_SHOWN]]
    if rest := found[_MODULES_SHOWN:]:
        rows.append((size(sum(count for _, count, _ in rest)), f"{len(rest)} more", ""))
    return ["By module", grid(rows, "right", "left", "left")] if rows else []


def host_section(figures: Host) -> Section:
    section: Section = [f"Host RAM: {size(figures['peak_bytes'])}, {host.summary(figures)}"]
    section.append("  " + ", ".join(f"{name} {count}" for name, count in host.parts(figures)))
    if lines := host.lines(figures):
        section.append(grid(lines, "right", "left", "left"))
    return section


def cards_title(report: Report) -> str:
    any_sure = any(card["complete"] for card in report["cards"])
    title = "Cards that should fit" if any_sure else "Cards that hold what was seen of the job"
    return f"{title} (modelled; confirm with --gpu)"


def cards_section(report: Report) -> Section:
    cards = report["cards"]
    any_sure = any(card["complete"] for card in cards)
    rows = []
    for card in cards:
        marks = ["tight"] * card["tight"] + ["incomplete"] * (any_sure and not card["complete"])
        rows.append((card["id"], f"{size(card['headroom_bytes'])} to spare", ", ".join(marks)))
    section: Section = [cards_title(report), grid(rows, "left", "right", "left")]
    if untried := report["cards_not_tried"]:
        section.append(f"  Not known, since their kernels differ: {', '.join(untried)}")
    return section


def discarded(writes: list[Write]) -> Section:
    # What lies in a new folder comes last, so that one library's cache does not fill the list.
    new = {Path(change["path"]) for change in writes if change["kind"] == "created"}
    chosen = sorted(writes, key=lambda change: len(new.intersection(Path(change["path"]).parents)))
    rows: list[tuple[str, str]] = [
        (change["kind"], short_path(change["path"]))
        for change in sorted(chosen[:_WRITES_SHOWN], key=writes.index)
    ]
    if len(writes) > len(rows):
        rows.append(("", f"and {len(writes) - len(rows):,} more, which --json lists"))
    return ["Writes that were discarded (--allow-writes keeps them)", grid(rows, "left", "left")]
