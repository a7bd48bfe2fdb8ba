from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memfit._core.catalogue import Catalogue

class RecordingError(Exception): ...

class Run:
    def __init__(
        self,
        recordings: Sequence[Path],
        exit_code: int | None,
        signal: int | None,
        cut_short: str | None,
        detail: str,
        awaited_rank: int | None = None,
        bystanders: Sequence[int] = ...,
    ) -> None: ...

class Progress:
    def update(self, path: Path, /) -> None: ...
    @property
    def steps(self) -> int: ...
    @property
    def peak_reserved_bytes(self) -> int: ...
    @property
    def over(self) -> bool: ...

def judge(
    run: Run, second: Run | None, catalogue: Catalogue
) -> tuple[dict[str, Any], Path | None]: ...
def recorded_size(path: Path, /) -> int: ...
def judge_saved(
    recordings: Sequence[Path], catalogue: Catalogue
) -> tuple[dict[str, Any], Path | None]: ...
