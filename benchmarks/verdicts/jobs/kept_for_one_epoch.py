import torch
from common import forward, train

for _ in range(6):
    outputs = []
    for _ in range(1500):
        train()
        outputs.append(forward(16).detach())
    torch.cat(outputs)
