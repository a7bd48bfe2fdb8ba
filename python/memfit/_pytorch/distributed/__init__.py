"""Follows a predicted job across ranks (docs/distributed.md)."""

import os

from .. import native


def watch() -> None:
    for name in ("RANK", "WORLD_SIZE"):
        if os.environ.get(name, "").isdecimal():
            native.describe(name.lower().encode(), os.environ[name].encode())
