from collections.abc import Mapping, Sequence
from typing import Any

class Reading:
    def as_json(self) -> dict[str, Any]: ...
    def budget(self, kind: str | None, margin: float) -> dict[int | str, int | str]: ...

def read(
    only: str | None, torch_devices: Mapping[str, Sequence[tuple[str | None, str | None, int]]]
) -> Reading: ...
