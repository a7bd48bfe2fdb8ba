"""HTML in which every string is text unless it was built here."""

import html
from collections.abc import Iterable, Sequence


class Markup(str):
    __slots__ = ()


def join(parts: Iterable[str | None]) -> Markup:
    return Markup("".join(p if isinstance(p, Markup) else html.escape(p) for p in parts if p))


def tag(name: str, *children: str | None, **attributes: str) -> Markup:
    """`name` may carry classes, as in "p.note". Underscores in attributes become hyphens."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    pairs = "".join(f' {k.replace("_", "-")}="{html.escape(v)}"' for k, v in attributes.items())
    return Markup(f"<{name}{pairs}>{join(children)}</{name}>")


def table(rows: Iterable[Sequence[str]], kinds: Sequence[str], head: Sequence[str] = ()) -> Markup:
    """`kinds` gives each column's class."""

    def row(cell: str, values: Sequence[str]) -> Markup:
        return tag("tr", *(tag(f"{cell}.{k}", v) for k, v in zip(kinds, values, strict=True)))

    heading = tag("thead", row("th", head)) if head else None
    return tag("table", heading, tag("tbody", *(row("td", values) for values in rows)))


def card(
    title: str, *children: str | None, tools: Iterable[Markup] = (), **attributes: str
) -> Markup:
    header = tag("header", tag("h2", title), tag("div.tools", *tools))
    return tag("section.card", header, *children, **attributes)


def button(label: str, identifier: str, **attributes: str) -> Markup:
    return tag("button", label, type="button", id=identifier, **attributes)
