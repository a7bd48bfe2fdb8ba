"""A sweep's table, in words for the terminal and the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from memfit._report import notes, serving, verdict
from memfit._report.schema import Cell, Report
from memfit._report.text import counted, printable, size

_AT_LEAST = "It needs at least this much."
_WHY_NOT = {
    "fragmentation": "It runs out through fragmentation.",
    "host": "It runs out of the host's RAM.",
}
_WORDS = {"fits": "fits", "oom": "no", "grows": "grows", "unknown": "unknown"}
_STYLES = {"fits": "green", "oom": "red", "grows": "red", "unknown": "yellow"}


@dataclass(frozen=True)
class Table:
    head: list[str]
    rows: list[list[Text]]
    footnotes: list[str]  # The cells refer to them by number, from 1.


def remarks(report: Report | None) -> list[str]:
    """What must stand beside a cell's verdict. There is no report of one that was never run."""
    if report is None:
        return ["The sweep was interrupted before this run."]
    if report["verdict"] == "unknown" or report["verdict"] == "grows":
        return [verdict.headline(report).plain]
    if report["verdict"] == "oom" and serving.has_own_verdict(report):
        return [serving.refusal(report) or verdict.headline(report).plain]
    if report["verdict"] == "oom" and (oom := report["oom"]):
        why = [_WHY_NOT[oom["cause"]]] if oom["cause"] in _WHY_NOT else []
        return why + [_AT_LEAST] * oom["needed_is_lower_bound"]
    return [*notes.warnings(report), *notes.bearing_on_verdict(report)]


def headline(report: Report) -> Text:
    cells = report["sweep"]
    fitting = sum(cell["verdict"] == "fits" for cell in cells)
    unknown = sum(cell["verdict"] == "unknown" for cell in cells)
    style = "bold green" if fitting else "bold yellow" if unknown else "bold red"
    rest = f" of {counted(len(cells), 'set-up')} {'fits' if fitting == 1 else 'fit'}"
    return Text.assemble((str(fitting), style), rest, f", and {unknown} unknown" * bool(unknown))


def basis(report: Report) -> str:
    if any(cell["kv_cache_tokens"] for cell in report["sweep"]):
        return "Tokens are the low end of the KV cache's modelled range."
    if any(cell["needed_bytes"] != cell["peak_total_bytes"] for cell in report["sweep"]):
        return "Each figure is the peak on the fullest card, less any spare cache: modelled."
    return (
        "Each figure is the peak on the fullest card: modelled on the tracer, and predicted with "
        "modelled overhead on the virtual GPU."
        if "model" in report
        else "Each figure is the peak on the fullest card: predicted, with modelled overhead."
    )


def set_up(cell: Cell) -> str:
    values = [f"{name}={value}" for name, value in cell["values"].items() if value is not None]
    return " ".join([*values, "on", _card(cell)])


def progress(cell: Cell) -> str:
    return f"{set_up(cell)}: {_figure(cell, None).plain}"


def table(report: Report) -> Table:
    cells, sought = report["sweep"], report["largest"] and report["largest"]["name"]
    cards = list(dict.fromkeys(map(_card, cells)))
    names = [name for name in cells[0]["values"] if name != sought]
    footnotes = list(dict.fromkeys(remark for cell in cells for remark in cell["remarks"]))
    rows = [
        [Text(printable(str(cells[start]["values"][name]))) for name in names]
        + [_with_marks(cell, sought, footnotes) for cell in cells[start : start + len(cards)]]
        for start in range(0, len(cells), len(cards))
    ]
    return Table([*names, *cards], rows, footnotes)


def _card(cell: Cell) -> str:
    return printable(cell["card"] or "any card")


def _figure(cell: Cell, sought: str | None) -> Text:
    word, style = _WORDS[cell["verdict"]], _STYLES[cell["verdict"]]
    if cell["verdict"] == "fits":
        doubts = ["tight"] * cell["tight"] + ["incomplete"] * (not cell["complete"])
        word = ", ".join([f"{sought}={cell['values'][sought]}" if sought else word, *doubts])
        style = "yellow" if doubts else style
    total, reserved = cell["needed_bytes"], cell["peak_reserved_bytes"]
    figure = size(total) if total else f"{size(reserved)} reserved" if reserved else None
    if cell["kv_cache_tokens"] is not None:
        figure = f"{cell['kv_cache_tokens']:,} tokens"
    return Text(", ".join(filter(None, [word, figure])), style)


def _with_marks(cell: Cell, sought: str | None, footnotes: Sequence[str]) -> Text:
    marks = "".join(f" [{footnotes.index(remark) + 1}]" for remark in cell["remarks"])
    return _figure(cell, sought).append(marks)
