"""What several verbs have in common."""

import argparse
from collections.abc import Callable

EXIT_CODES = {"fits": 0, "oom": 1, "grows": 1, "unknown": 3}
MOST_RANKS = 1 << 20
GPUS_IN_A_NODE = 8


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or len(text) > 20 or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {least} to {most}")
        return int(text)

    return parse
