"""The peak of each phase of a 3.4B transformer's third training step."""

import argparse
import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from cs336_model import AdamW, Transformer, cross_entropy, random_tokens


@contextmanager
def phase(name: str, peaks: dict[str, int]) -> Iterator[None]:
    torch.cuda.reset_peak_memory_stats()
    yield
    peaks[name] = torch.cuda.max_memory_allocated()


def phase_peaks(length: int, bf16: bool) -> dict[str, int]:
    model = Transformer(length)
    optimizer = AdamW(model.parameters())
    tokens, targets = random_tokens(length), random_tokens(length)
    autocast = torch.autocast("cuda", torch.bfloat16, enabled=bf16)
    for _ in range(2):
        optimizer.zero_grad()
        with autocast:
            logits = model(tokens)
            loss = cross_entropy(logits, targets)
        loss.backward()
        optimizer.step()
    del logits, loss
    torch.cuda.empty_cache()

    peaks: dict[str, int] = {}
    optimizer.zero_grad()
    with phase("forward", peaks), autocast:
        logits = model(tokens)
    with phase("loss", peaks), autocast:
        loss = cross_entropy(logits, targets)
    with phase("backward", peaks):
        loss.backward()
    with phase("optimizer", peaks):
        optimizer.step()
    return peaks | {"step": max(peaks.values())}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("lengths", type=int, nargs="+")
parser.add_argument("--bf16", action="store_true")
arguments = parser.parse_args()

for length in arguments.lengths:
    for name, peak in phase_peaks(length, arguments.bf16).items():
        print(json.dumps({f"seq {length}, {name}": peak}))
    gc.collect()
    torch.cuda.empty_cache()
