"""The figures that a memory snapshot holds."""

import torch


def allocator_state() -> dict[str, int]:
    stats = torch.cuda.memory_stats()
    return {
        "peak requested": stats["requested_bytes.all.peak"],
        "allocated at end": stats["allocated_bytes.all.current"],
        "segments at end": stats["segment.all.current"],
    }
