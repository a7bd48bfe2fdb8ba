"""Writes a snapshot of a training run of any length, laid out as `pickle.dump` lays out PyTorch's.

It is written as a stream, since ten million events as Python objects would take 8 GB.
"""

import random
from pathlib import Path

from memfit import _cards
from memfit._core import allocator

_TORCH = "/venv/lib/python3.11/site-packages/torch"
_LAYERS = 48
_TENSORS_PER_LAYER = 12
_NATIVE_FRAMES = 24  # With the Python frames, about 35 to a stack: the published ones have 5 to 45.
_BATCH = 1000
_MIB = 1 << 20

Frames = tuple[tuple[str, int, str], ...]


def _number(value: int) -> bytes:
    return (
        b"\x8a\x08" + value.to_bytes(8, "little")
        if value >> 31
        else b"J" + value.to_bytes(4, "little")
    )


class _Pickler:
    """Texts and frames are shared. Each event has its own dict and list, as PyTorch's have."""

    def __init__(self) -> None:
        self._memo = 0
        self._known: dict[object, bytes] = {}

    def fresh(self, opcode: bytes) -> bytes:
        self._memo += 1
        return opcode + b"\x94"

    def _remember(self, key: object) -> None:
        short = self._memo < 256
        self._known[key] = (
            b"h" + bytes([self._memo]) if short else b"j" + self._memo.to_bytes(4, "little")
        )

    def text(self, text: str) -> bytes:
        if text in self._known:
            return self._known[text]
        self._remember(text)
        return self.fresh(b"\x8c" + bytes([len(text)]) + text.encode())

    def fields(self, **values: int | str) -> bytes:
        return b"".join(
            self.text(key) + (self.text(value) if isinstance(value, str) else _number(value))
            for key, value in values.items()
        )

    def _frame(self, frame: tuple[str, int, str]) -> bytes:
        if frame in self._known:
            return self._known[frame]
        self._remember(frame)
        opening = self.fresh(b"}")
        return opening + b"(" + self.fields(filename=frame[0], line=frame[1], name=frame[2]) + b"u"

    def record(self, frames: Frames, **values: int | str) -> bytes:
        head = (
            self.fresh(b"}") + b"(" + self.fields(**values) + self.text("frames") + self.fresh(b"]")
        )
        body = self._known.get(frames)
        if body is None:
            body = b"".join(map(self._frame, frames))
            self._known[frames] = b"".join(map(self._frame, frames))
        return head + b"(" + body + b"eu"


def _stack(operator: int, *python: tuple[str, int, str]) -> Frames:
    native = [("??", 0, f"at::op{operator}::level{n}()") for n in range(_NATIVE_FRAMES)]
    return (*native, *python, ("train.py", 80, "<module>"))


def write(path: Path, events: int) -> int:
    """Writes whole steps until it has that many events, and gives the allocated peak.

    One step in the middle has a single high moment, which a page must not lose.
    """
    model = allocator.model(_cards.choose("h200"), "2.14")
    call = (f"{_TORCH}/nn/modules/module.py", 1790, "_call_impl")
    outer = (call, ("model.py", 90, "forward"), call) * 3
    forward = [
        _stack(n, ("model.py", 10 + n, "forward"), *outer, ("train.py", 50, "main"))
        for n in range(_TENSORS_PER_LAYER)
    ]
    backward = _stack(20, (f"{_TORCH}/_tensor.py", 630, "backward"), ("train.py", 51, "main"))
    update = _stack(21, (f"{_TORCH}/optim/optimizer.py", 520, "wrapper"), ("train.py", 52, "main"))
    out, generator = _Pickler(), random.Random(1)
    segments: list[tuple[int, int]] = []
    count = peak = 0

    with path.open("wb") as file:

        def note(action: str, address: int, size: int, frames: Frames) -> None:
            nonlocal count
            count += 1
            time = 1_750_000_000_000_000 + count
            file.write(
                out.record(frames, action=action, addr=address, size=size, stream=0, time_us=time)
            )
            file.write(b"" if count % _BATCH else b"e(")

        def allocate(size: int, frames: Frames) -> tuple[allocator.Block, int]:
            nonlocal peak
            reserved = model.reserved
            block = model.allocate(size)
            assert block is not None
            if model.reserved > reserved:
                segments.append((block.address, model.reserved - reserved))
                note("segment_alloc", *segments[-1], frames)
            note("alloc", block.address, size, frames)
            peak = max(peak, model.allocated)
            return block, size

        def free(tensor: tuple[allocator.Block, int], frames: Frames) -> None:
            model.free(tensor[0])
            for action in ("free_requested", "free_completed"):
                note(action, tensor[0].address, tensor[1], frames)

        file.write(b"\x80\x04" + out.fresh(b"}") + b"(" + out.text("device_traces"))
        file.write(out.fresh(b"]") + out.fresh(b"]") + b"(")
        spiked = False
        while count < events:
            tokens = generator.randrange(900, 1024)
            saved = [
                allocate(tokens * 4096 * (1 + n % 4), forward[n])
                for _ in range(_LAYERS)
                for n in range(_TENSORS_PER_LAYER)
            ]
            if count > events / 2 and not spiked:
                spiked = True
                free(allocate(3000 * _MIB, backward), backward)
            gradients = []
            while saved:
                free(allocate(saved[-1][1], backward), backward)
                free(saved.pop(), backward)
                if len(saved) % 4 == 0:
                    gradients.append(allocate(12 * _MIB, backward))
            for gradient in gradients:
                free(allocate(gradient[1], update), update)
                free(gradient, update)

        file.write(b"ea" + out.text("segments") + out.fresh(b"]") + b"(")
        for address, size in segments:
            file.write(
                out.fresh(b"}") + b"(" + out.fields(device=0, address=address, total_size=size)
            )
            file.write(out.text("blocks") + out.fresh(b"]"))
            file.write(out.record((), address=address, size=size, state="inactive") + b"au")
        file.write(b"eu.")
    return peak
