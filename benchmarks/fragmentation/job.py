"""Jobs whose batches have random sizes: `job.py KIND SEED`."""

import random
import sys

import torch
from torch import nn

STEPS = 400


def build(kind: str) -> nn.Module:
    if kind == "images":
        blocks = [nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.GELU()) for _ in range(4)]
        return nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), *blocks, nn.Conv2d(64, 20, 1))
    layer = nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    classes = 10 if kind == "encoder" else 64000
    return nn.Sequential(
        nn.Embedding(64000, 768), nn.TransformerEncoder(layer, 2), nn.Linear(768, classes)
    )


def main(kind: str, seed: str) -> None:
    random.seed(int(seed))
    model = build(kind).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for size in [random.randint(64, 1024) for _ in range(STEPS)]:
        shape, dtype = ((4, 3, size, size), None) if kind == "images" else ((16, size), torch.long)
        with torch.set_grad_enabled(kind != "inference"):
            output = model(torch.empty(shape, dtype=dtype, device="cuda"))
        if kind != "inference":
            output.log_softmax(-1).mean().backward()
            optimizer.step()
            optimizer.zero_grad()


if __name__ == "__main__":
    main(*sys.argv[1:])
