"""The peak of a 3.4B transformer's second training step, with checkpointed groups of layers."""

import argparse
import gc
import json

import torch
from cs336_model import AdamW, Transformer, cross_entropy, random_tokens


def start_afresh() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def second_step_peak(length: int, group: int) -> int:
    start_afresh()
    model = Transformer(length, group)
    optimizer = AdamW(model.parameters())
    tokens, targets = random_tokens(length), random_tokens(length)

    def step() -> None:
        optimizer.zero_grad()
        logits = model(tokens)
        cross_entropy(logits, targets).backward()
        optimizer.step()

    step()
    start_afresh()
    step()
    return torch.cuda.max_memory_allocated()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--length", type=int, required=True)
parser.add_argument("groups", type=int, nargs="+", help="layers in a checkpoint")
arguments = parser.parse_args()

for group in arguments.groups:
    print(json.dumps({f"groups of {group}": second_step_peak(arguments.length, group)}))
