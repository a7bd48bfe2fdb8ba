"""A CPU training loop that makes one round of steps for each line of input, and prints its cost."""

import contextlib
import sys
import time

if sys.argv[2] == "tracking":
    import memfit

import torch
from torch import nn


def transformer():
    layers = (nn.TransformerEncoderLayer(128, 4, 512, batch_first=True) for _ in range(4))
    model = nn.Sequential(nn.Embedding(2000, 128), *layers, nn.Linear(128, 2000))
    return model, torch.randint(2000, (8, 64)), torch.randint(2000, (512,))


def mlp():
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    return model, torch.randn(64, 784), torch.randint(10, (64,))


def tiny():
    return nn.Linear(8, 2), torch.randn(4, 8), torch.randint(2, (4,))


def watching(way):
    if way == "profiler":
        return torch.profiler.profile(profile_memory=True, record_shapes=True, with_stack=True)
    if way == "profiler-without-stacks":
        return torch.profiler.profile(profile_memory=True)
    return memfit.track() if way == "tracking" else contextlib.nullcontext()


def main(name, way):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, inputs, targets = globals()[name]()
    optimizer = torch.optim.AdamW(model.parameters())
    for line in sys.stdin:
        with watching(way):
            # The profiler's work at its end, which is most of its cost, is left out.
            start = time.process_time()
            for _ in range(int(line)):
                logits = model(inputs)
                nn.functional.cross_entropy(logits.flatten(0, -2), targets).backward()
                optimizer.step()
                optimizer.zero_grad()
            seconds = time.process_time() - start
        print(seconds, flush=True)


main(*sys.argv[1:])
