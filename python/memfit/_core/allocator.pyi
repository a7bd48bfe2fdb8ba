from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memfit._core.catalogue import Card, Catalogue

class SettingsError(Exception): ...

class Block:
    @property
    def address(self) -> int: ...
    @property
    def size(self) -> int: ...

class Allocator:
    def allocate(self, size: int, stream: int = 0) -> Block | None: ...
    def free(self, block: Block, /) -> None: ...
    def empty_cache(self) -> None: ...
    @property
    def allocated(self) -> int: ...
    @property
    def reserved(self) -> int: ...

def model(
    card: Card,
    torch_version: str,
    settings: str = "",
    limited: bool = True,
    segment_addresses: Sequence[int] = (),
) -> Allocator: ...
def advise(
    recording: Path,
    report: dict[str, Any],
    device: dict[str, Any],
    catalogue: Catalogue,
) -> list[dict[str, Any]]: ...
