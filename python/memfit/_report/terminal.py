"""The report in a terminal: the answer first, then its causes, then its limits."""

from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from memfit._report import network, notes, problems, ranks, screen
from memfit._report.text import (
    console,
    counted,
    device_name,
    grid,
    is_real,
    mebibyte_range,
    place,
    printable,
    short_path,
    size,
)

_BAR_WIDTH = 24
_HOLDERS_SHOWN = 5
_WRITES_SHOWN = 10
CATEGORY_NAMES = {"optimizer": "optimizer state"}
_TOTAL_NAMES = {
    "cuda": ("Context overhead", "Peak in nvidia-smi"),
    "rocm": ("Context overhead", "Peak in amd-smi"),
    "xpu": ("Context overhead", "Peak in xpu-smi"),
    "mps": ("Metal's overhead", "Peak in Metal"),
    "cpu": ("Rest of the process", "Peak of the process"),
}
PHASES = {
    "setup": "set-up",
    "forward": "forward pass",
    "backward": "backward pass",
    "optimizer": "optimizer step",
    "between": "outside the model",
}

Report = dict[str, Any]
Section = list[RenderableType]


def show(report: Report, extra: Iterable[Section] = (), *, stderr: bool = True) -> None:
    """`extra` comes after the figures and before the notes."""
    bar = "█" if console(stderr=stderr).encoding.startswith("utf") else "#"
    screen.show(_sections(report, extra, bar), stderr=stderr)


def _sections(report: Report, extra: Iterable[Section], bar: str) -> Iterator[Section]:
    if report["largest"]:
        yield [largest_line(report["largest"])]
    causes = cause_rows(report)
    yield [headline(report), *([grid(causes, "left", "left")] if causes else [])]
    devices = ranks.shown_in_full(report)
    for warning in notes.warnings(report) if devices else ():
        yield [Text.assemble(("WARNING ", "bold yellow"), (warning, "yellow"))]
    if devices and ranks.has_many_cards(report):
        yield ranks.overview(report)
    for device in devices:
        yield [*ranks.title(report, device), _figures(device, is_real(report))]
        if device["peak_allocated_bytes"]:
            yield _breakdown(device, bar)
            yield ["Lines that hold most at the peak", _holders(device)]
    yield from extra
    model = report.get("model")
    wants_cards = not model["cards_needed"] if model else report["card"] is None
    if wants_cards and report["cards"] and not is_real(report):
        yield ["Cards that should fit (modelled; confirm with --gpu)", _cards(report["cards"])]
    if report["writes"]:
        yield _writes(report["writes"])
    if refusals := report.get("network_refusals"):
        yield [
            network.REFUSALS_TITLE,
            grid(network.refusal_rows(refusals), "left", "right", "left"),
        ]
    if weightless := list(network.weightless_notes(report)):
        yield [Text(note, style="dim") for note in weightless]
    if devices:
        yield [Text(note, style="dim") for note in notes.notes(report)]


def largest_line(found: dict[str, Any]) -> Text:
    name, value, runs = found["name"], found["value"], found["runs"]
    if value is not None:
        beyond = (
            f"{value + 1} does not fit" if value < found["range"][1] else "the range ends there"
        )
        how = f"{beyond}; {counted(len(runs), 'run')}"
        return Text.assemble(("LARGEST", "bold green"), f" {name}={value} ({how})")
    if runs[-1]["verdict"] != "unknown":
        return Text.assemble(("NO VALUE FITS", "bold red"), f", not even {name}={runs[0]['value']}")
    fitted = [run["value"] for run in runs if run["verdict"] == "fits"]
    so_far = f" ({name}={fitted[-1]} fits)" if fitted else ""
    return Text(f"The search ended at {name}={runs[-1]['value']}{so_far}.")


def headline(report: Report) -> Text:
    verdict, card = report["verdict"], printable(report["card"] or "")
    if verdict == "unknown":
        return Text.assemble(("UNKNOWN", "bold yellow"), ": ", problems.explain(report))
    if is_real(report):
        return _real_headline(report)
    if verdict == "oom":
        return Text.assemble(("DOES NOT FIT", "bold red"), f" on {card or 'any known card'}")
    if verdict == "grows":
        step = report["growth"]["oom_at_step"]
        where = card or "even the largest card"
        return Text.assemble(("GROWS", "bold red"), f": {where} runs out near step {step:,}")
    fullest = ranks.fullest(report)
    many = ranks.has_many_cards(report) or report["world_size"] > 1
    if fullest["peak_total_bytes"] is None:
        capacity, reserved = fullest["capacity_bytes"], fullest["peak_reserved_bytes"]
        spare = f", with at most {size(capacity - reserved)} to spare" if capacity else ""
        where = f" on {card or printable(fullest['name'])}{spare}: it reserves {size(reserved)}"
        return Text.assemble(("FITS", "bold green"), where)
    if fullest["headroom_bytes"] is None:
        fitting = counted(len(report["cards"]), "kind") + " of card"
        needs = size(fullest["peak_total_bytes"]) + (" of each card" if many else "")
        return Text.assemble(("FITS", "bold green"), f" on {fitting}: it needs about {needs}")
    spare = (
        f" on {card or printable(fullest['name'])}, with {size(fullest['headroom_bytes'])} to spare"
    )
    spare += f" on {ranks.name(report, fullest)}" if many else ""
    if report["tight"]:
        warning = ". A larger context, within the range seen on this card, would use that up."
        return Text.assemble(("FITS, BUT TIGHT", "bold yellow"), spare, warning)
    return Text.assemble(("FITS", "bold green"), spare)


def _real_headline(report: Report) -> Text:
    fullest = ranks.fullest(report)
    where = f" on {printable(fullest['name']) or device_name(fullest)}"
    where += f" (rank {report['rank']})" if report["world_size"] > 1 else ""
    if report["verdict"] == "oom":
        return Text.assemble(("OUT OF MEMORY", "bold red"), where)
    if report["verdict"] == "grows":
        step = report["growth"]["oom_at_step"]
        return Text.assemble(("GROWS", "bold red"), f": memory{where} runs out near step {step:,}")
    least = "at least " if fullest["basis"] == "lower-bound" else ""
    peak = size(fullest["peak_allocated_bytes"])
    return Text.assemble(("PEAK", "bold green"), f" {least}{peak} allocated{where}")


def cause_rows(report: Report) -> list[tuple[str, str]]:
    rows = []
    if oom := report["oom"]:
        whole = [d for d in report["devices"] if d["basis"] in ("predicted", "modelled")]
        reserve = max((device["peak_reserved_bytes"] for device in whole), default=None)
        rows += _failure(oom, ranks.culprit(report, oom), reserve)
    if growth := report["growth"]:
        text = f"{size(growth['bytes_per_step'])} a step stays allocated, most from {place(growth)}"
        if report["verdict"] in ("fits", "unknown") and growth["oom_at_step"] is not None:
            text += f"; the device would be full near step {growth['oom_at_step']:,}"
        rows.append(("Growth", f"{ranks.culprit(report, growth)}{text} (modelled)"))
    return rows


def _failure(oom: dict[str, Any], culprit: str, reserve: int | None) -> list[tuple[str, str]]:
    rows = [("Where", f"{culprit}step {oom['step']}, {PHASES[oom['phase']]}, {place(oom)}")]
    if oom["requested_bytes"] is not None:
        held = f"{size(oom['allocated_bytes'])} allocated, {size(oom['reserved_bytes'])} reserved"
        rows.append(("Request", f"{size(oom['requested_bytes'])}, with {held}"))
    if oom["own_limit"]:
        cause = "capacity: the job limits itself to a fraction of the card"
    elif oom["requested_bytes"] is None:
        cause = "capacity: the peak exceeds the card"
    elif oom["cause"] == "fragmentation":
        cause = "fragmentation: live memory and the request would have fitted"
    else:
        cause = "capacity: live memory and the request exceed the card"
    rows.append(("Cause", cause))
    if oom["caught"]:
        rows.append(("Caught", "the job caught this error and carried on"))
    if oom["needed_bytes"] is None and reserve is not None:
        return [*rows, ("Needs", f"{size(reserve)} and an unknown overhead (modelled)")]
    if oom["needed_bytes"] is None:
        return [*rows, ("Needs", "unknown: that takes a finished prediction without a limit")]
    source = "modelled" if oom["requested_bytes"] is None else "predicted by a run without a limit"
    rows.append(("Needs", f"{size(oom['needed_bytes'])} ({source})"))
    smallest = oom["smallest_card"]
    return [
        *rows,
        ("Smallest card", f"{smallest} (modelled)" if smallest else "none has that much"),
    ]


def _figures(device: dict[str, Any], real: bool) -> RenderableType:
    basis = device["basis"].replace("-", " ")
    rows = [
        ("Peak allocated", size(device["peak_allocated_bytes"]), basis),
        ("Peak reserved", size(device["peak_reserved_bytes"]), basis),
    ]
    if (lagging := device["peak_reserved_lagging_bytes"]) is not None:
        rows.append(
            ("  if streams lag", size(lagging), f"{basis}; the cache yields before an error")
        )
    if device["outside_allocator_bytes"]:
        rows.append(("Outside PyTorch", size(device["outside_allocator_bytes"]), basis))
    if device["other_ranks_bytes"]:
        note = "modelled: their peaks and contexts on this card, as if at once"
        rows.append(("Other ranks", size(device["other_ranks_bytes"]), note))
    if basis == "measured" and not real:
        basis = "modelled"  # What follows is about another card.
    overhead, total = _TOTAL_NAMES[device["kind"]]
    if (extent := device["overhead_range_bytes"]) is None:
        rows.append((overhead, "unknown", ""))
    else:
        source = "measured" if real else f"modelled ({mebibyte_range(*extent)})"
        rows.append((overhead, size(device["overhead_bytes"]), source))
        if device["communication_bytes"]:
            rows.append(("  of which NCCL", size(device["communication_bytes"]), "modelled"))
        rows.append((total, size(device["peak_total_bytes"]), f"{basis}, with the overhead"))
    if device["capacity_bytes"] is not None:
        rows.append(("Capacity", size(device["capacity_bytes"]), printable(device["name"])))
    if (headroom := device["headroom_bytes"]) is not None:
        rows.append(("Headroom" if headroom >= 0 else "Short by", size(abs(headroom)), basis))
    return grid(rows, "left", "right", "left")


def _breakdown(device: dict[str, Any], bar: str) -> list[RenderableType]:
    peak, total = device["peak"], device["peak_allocated_bytes"]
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
    title = f"At the peak: step {peak['step']}, {PHASES[peak['phase']]}, {place(peak)}"
    if peak["input_shapes"]:
        title += ", inputs " + " and ".join("x".join(map(str, s)) for s in peak["input_shapes"])
    return [title, grid(rows, "left", "right", "right", "left")]


def _holders(device: dict[str, Any]) -> RenderableType:
    rows = [
        (size(line["bytes"]), CATEGORY_NAMES.get(line["category"], line["category"]), place(line))
        for line in device["holders"][:_HOLDERS_SHOWN]
    ]
    return grid(rows, "right", "left", "left")


def _cards(cards: list[dict[str, Any]]) -> RenderableType:
    rows = [
        (card["id"], f"{size(card['headroom_bytes'])} to spare", "tight" if card["tight"] else "")
        for card in cards
    ]
    return grid(rows, "left", "right", "left")


def _writes(writes: list[dict[str, Any]]) -> list[RenderableType]:
    rows = [(change["kind"], short_path(change["path"])) for change in writes[:_WRITES_SHOWN]]
    if len(writes) > len(rows):
        rows.append(("", f"and {len(writes) - len(rows):,} more, which --json lists"))
    return ["Writes that were discarded (--allow-writes keeps them)", grid(rows, "left", "left")]
