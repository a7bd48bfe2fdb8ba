"""The card catalogue in a terminal."""

from rich.table import Table

from memfit._core.catalogue import Card
from memfit._report.text import console, mebibyte_range, printable, size


def show_catalogue(cards: list[Card]) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("Name", no_wrap=True)
    table.add_column("Card")
    for heading in ("CC", "Capacity", "Overhead"):
        table.add_column(heading, justify="right", no_wrap=True)
    for card in cards:
        name = card.name + (" (shares host RAM)" if card.integrated else "")
        table.add_row(
            card.id, name, card.compute_capability, size(card.total_bytes), _overhead(card)
        )
    screen = console(stderr=False)
    screen.print(table)
    screen.print(
        "\nCapacity is the smallest total that CUDA was seen to report (measured). Overhead is the "
        "context's, modelled from readings. `memfit gpus NAME` gives each figure's source."
    )


def show_card(card: Card) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold", style="dim")
    for label, value, key in (
        ("Compute capability", card.compute_capability, "compute_capability"),
        ("Multiprocessors", str(card.sm_count), "sm_count"),
        ("L2 cache", size(card.l2_bytes), "l2_bytes"),
        ("Capacity", size(card.total_bytes), "total_bytes"),
        ("Context overhead", _overhead(card), "overhead_bytes"),
    ):
        table.add_row(label, value, printable(card.sources.get(key, "no source given")))
    screen = console(stderr=False)
    screen.print(printable(f"{card.id}: {card.name}"), style="bold")
    screen.print(table)


def _overhead(card: Card) -> str:
    return mebibyte_range(card.overhead_low_bytes, card.overhead_high_bytes)
