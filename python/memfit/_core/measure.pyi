from collections.abc import Sequence
from pathlib import Path

def workers(recordings: Sequence[Path], /) -> list[Path]: ...
