"""The page's words and tables. They are those of the terminal, and need no script."""

from collections.abc import Iterator

from rich.text import Text

from memfit._report import (
    advice,
    changes,
    coverage,
    fragmentation,
    host,
    ledger,
    message,
    notes,
    owners,
    ranks,
    serving,
    sweep,
    verdict,
)
from memfit._report.page.markup import Markup, button, card, table, tag
from memfit._report.schema import (
    Comparison,
    DeviceWithPeak,
    Fragmentation,
    Host,
    Ledger,
    Report,
    known,
)
from memfit._report.text import is_real, printable, size

_ENGINES = {
    "virtual-gpu": "virtual GPU",
    "tracer": "shape tracer",
    "measured": "real run",
    "snapshot": "PyTorch snapshot",
}
_MODULES_SHOWN = 12
_TONES = {"green": "good", "red": "bad", "yellow": "unsure"}
_TWO_RUNS = "The run on the card, up to the error. The peaks above are from a run without a limit."
_TIMELINE_KEYS = (
    ("← →", "move"),
    ("PgUp PgDn", "by a step"),
    ("+ -", "zoom"),
    ("0", "whole run"),
    ("P", "peak"),
)


def headline(report: Report) -> Text:
    return message.headline(report) if message.is_log(report) else verdict.headline(report)


def all_of(report: Report, *, has_charts: bool) -> Iterator[Markup | None]:
    yield _masthead(report)
    yield _sweep(report) if report["sweep"] else None
    yield _verdict(report)
    if rows := serving.figure_rows(report):
        yield card(serving.title(report), table(rows, ("name", "number", "wide")), id="serving")
    yield _changes(comparison) if (comparison := report.get("comparison")) else None
    if has_charts:
        yield from _charts(report)
    yield tag(
        "div.columns",
        None if message.is_log(report) else _advice(report),
        *(part for device in ranks.shown_in_full(report) for part in _owners(report, device)),
        _host(report["host"]) if ranks.shown_in_full(report) and report["host"] else None,
        _notes(report),
        *(_ledger(entry) for entry in report["ledgers"] if entry["rows"]),
        *map(_pinned, report["fragmentation"]),
        _ranks(report),
    )


def _sweep(report: Report) -> Markup:
    found = sweep.table(report)
    shown = next(sweep.set_up(cell) for cell in report["sweep"] if cell["reported"])
    rows = [
        [
            tag(".".join(["span", *filter(None, [_TONES.get(str(cell.style))])]), cell.plain)
            for cell in row
        ]
        for row in found.rows
    ]
    return card(
        sweep.headline(report).plain,
        table(rows, ["name"] * len(found.head), found.head),
        *(tag("p.detail", f"[{n}] {note}") for n, note in enumerate(found.footnotes, 1)),
        tag("p.detail", f"{sweep.basis(report)} The rest of this page is about the run {shown}."),
    )


def _masthead(report: Report) -> Markup:
    facts = ["log" if message.is_log(report) else _ENGINES[report["engine"]]]
    if report.get("source"):
        facts.insert(0, report["source"]["name"])
    if report["torch_version"]:
        facts.append(f"torch {report['torch_version']}")
    return tag(
        "header.masthead",
        tag("span.brand", "memfit"),
        *(tag("span.fact", printable(fact)) for fact in facts),
        button("Switch theme", "theme"),
    )


def _toned(name: str, words: Text) -> Markup:
    span = words.spans[0]
    tone = _TONES.get(str(span.style).split()[-1], "plain")
    return tag(name, tag(f"strong.{tone}", words.plain[: span.end]), words.plain[span.end :])


def _verdict(report: Report) -> Markup:
    is_log = message.is_log(report)
    causes = message.cause_rows(report) if is_log else verdict.cause_rows(report)
    shown = ranks.shown_in_full(report)
    return tag(
        "section.verdict",
        tag("p.largest", verdict.largest_line(report["largest"]).plain)
        if report["largest"]
        else None,
        _toned("h1", headline(report)),
        tag("dl", *(tag("div", tag("dt", name), tag("dd", text)) for name, text in causes)),
        *(tag("p.warning", warning) for warning in (notes.warnings(report) if shown else ())),
        *(_tiles(report, device) for device in shown),
    )


def _owners(report: Report, device: DeviceWithPeak) -> Iterator[Markup]:
    whose = f" of {ranks.name(report, device)}" if len(report["devices"]) > 1 else ""
    rows = [
        (size(count), tag("div", name, tag("small", parts)))
        for name, count, parts in owners.by_module(device)[:_MODULES_SHOWN]
    ]
    if rows:
        yield card(f"The peak{whose} by module", table(rows, ("number", "wide")), id="modules")
    if kept := [(size(each["bytes"]), owners.keeper_text(each)) for each in device["keepers"]]:
        yield card(f"What keeps the peak{whose} alive", table(kept, ("number", "wide")))


def _host(figures: Host) -> Markup:
    rows = [(count, name) for name, count in host.parts(figures)]
    rows += [(count, f"of these from {where}") for count, _, where in host.lines(figures)]
    return card(
        f"Host RAM: {size(figures['peak_bytes'])}",
        tag("p.moment", host.summary(figures)),
        table(rows, ("number", "wide")),
        id="host",
    )


def _tiles(report: Report, device: DeviceWithPeak) -> Markup:
    basis = device["basis"].replace("-", " ")
    headroom = device["headroom_bytes"]
    if report["oom"] and (headroom or 0) > 0:
        headroom = None  # It was too little for the request.
    overhead = "measured" if is_real(report) else "modelled"
    is_adjusted = device["projected_bytes"] or device["spare_cache_bytes"]
    with_overhead = overhead if basis == "measured" or is_adjusted else basis
    reserve_basis = "lower bound" if coverage.reserve_is_lower_bound(report) else basis
    figures = [
        ("Peak allocated", device["peak_allocated_bytes"], basis),
        ("Peak reserved", device["peak_reserved_bytes"], reserve_basis),
        ("Projected growth", device["projected_bytes"] or None, "modelled"),
        (
            "With the overhead",
            device["peak_total_bytes"],
            f"{size(device['overhead_bytes'])} of it {overhead}",
        ),
        ("Spare cache", device["spare_cache_bytes"], "modelled, freed on a fuller card"),
        ("Reserved on a warm cache", device["peak_reserved_warm_bytes"], basis),
        ("Host's share", device["host_share_bytes"] or None, "modelled, of the shared pool"),
        ("Capacity", device["capacity_bytes"], printable(known(device["name"]))),
        (
            "Short by" if (headroom or 0) < 0 else "Headroom",
            headroom and abs(headroom),
            with_overhead,
        ),
    ]
    whose = f" · {ranks.name(report, device)}" if len(report["devices"]) > 1 else ""
    tiles = [
        tag("div.tile", tag("span", name + whose), tag("b", size(count)), tag("small", note))
        for name, count, note in figures
        if count is not None
    ]
    return tag("div.tiles", *tiles)


def _charts(report: Report) -> Iterator[Markup]:
    oom = report["oom"]
    ran_twice = oom and oom["requested_bytes"] and oom["needed_bytes"]
    keys = [tag("span", tag("kbd", key), f" {action}") for key, action in _TIMELINE_KEYS]
    strips = [
        tag("span", tag(f"i.{phase}"), phase) for phase in ("forward", "backward", "optimizer")
    ]
    phases = tag("span", *strips, id="phases")
    canvas = tag(
        "canvas", id="timeline", tabindex="0", role="slider", aria_label="Moment in the run"
    )
    yield card(
        "Memory over time",
        tag("p.moment", _TWO_RUNS) if ran_twice else None,
        tag("div.chart", canvas, tag("div", id="readout")),
        tag("p.hint", tag("span", "Click to choose a moment, drag to zoom."), *keys, phases),
        tag("noscript", "The charts need JavaScript."),
        tools=[
            tag("span", id="devices"),
            button("Peak", "to-peak"),
            button("Where it ran out", "to-failure", hidden=""),
            button("\N{MINUS SIGN}", "zoom-out", aria_label="Zoom out"),
            button("+", "zoom-in", aria_label="Zoom in"),
            button("Whole run", "zoom-reset"),
        ],
    )
    flame = tag("div", id="flame", role="group", aria_label="Flame graph")
    yield card(
        "What is allocated",
        tag("p.moment", id="flame-moment"),
        tag(
            "div.chart",
            tag("div", flame, tag("p.detail", id="flame-detail")),
            tag("div", id="lines"),
        ),
        tools=[button("All frames", "all-frames", aria_pressed="false")],
    )
    yield card(
        "Segments",
        tag("p.moment", id="segments-moment"),
        tag("canvas", id="segments", tabindex="0", role="slider", aria_label="Segment"),
        tag("p.detail", id="segments-detail"),
        id="segments-card",
    )


def _changes(comparison: Comparison) -> Markup:
    kinds, head = ("name", "number", "number", "number"), ("before", "after", "change")
    figures = [*changes.figure_rows(comparison), *changes.category_rows(comparison)]
    lines = list(changes.line_rows(comparison))
    return card(
        "What changed",
        _toned("p", changes.headline(comparison)),
        tag(
            "div.columns",
            tag("div", table(figures, kinds, ("", *head))),
            tag("div", table(lines, ("path", *kinds[1:]), ("line", *head)) if lines else None),
        ),
    )


def _advice(report: Report) -> Markup | None:
    items = [
        tag("li", tag("b", action), tag("span.good" if entry["fixes"] else "span", outcome))
        for entry in advice.worth_offering(report)
        for action, outcome in [advice.describe(entry)]
    ]
    return card("What would help (modelled)", tag("ol.advice", *items)) if items else None


def _ranks(report: Report) -> Markup | None:
    if message.is_log(report) or not ranks.has_many_cards(report):
        return None
    rows = [
        (
            ranks.name(report, device),
            size(device["peak_allocated_bytes"]),
            size(device["peak_reserved_bytes"]),
        )
        for device in report["devices"]
    ]
    return card(
        "Each card's peak", table(rows, ("name", "number", "number"), ("", "allocated", "reserved"))
    )


def _ledger(entry: Ledger) -> Markup:
    rows = [
        tag(
            "tr" if line.kind else "tr.sum",
            tag("td.name", line.name),
            tag("td.number", size(line.bytes)),
            tag("td.note", line.note),
        )
        for line in ledger.lines(entry)
    ]
    return card(ledger.title(entry), tag("table.ledger", tag("tbody", *rows)))


def _pinned(entry: Fragmentation) -> Markup | None:
    rows = [
        (
            size(segment["stranded_bytes"]),
            tag(
                "div",
                fragmentation.pinned_by(segment),
                *(
                    tag("small", fragmentation.holder(line))
                    for line in segment["holders"][: fragmentation.HOLDERS_SHOWN]
                ),
            ),
        )
        for segment in fragmentation.notable(entry)
    ]
    if not entry["pinned"]:
        return None
    return card(
        f"Fragmentation of {entry['device']} {ledger.moment(entry)}",
        tag("p.moment", fragmentation.summary(entry)),
        table(rows, ("number", "wide")),
    )


def _notes(report: Report) -> Markup | None:
    if message.is_log(report):
        found = list(message.notes(report))
    else:
        has_figures = bool(ranks.shown_in_full(report))
        found = [*notes.about_the_layout(report), *notes.notes(report)] if has_figures else []
    return (
        card("Assumptions and limits", tag("ul.notes", *(tag("li", n) for n in found)))
        if found
        else None
    )
