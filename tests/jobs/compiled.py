"""Trains with torch.compile in the given mode, and prints the peak of a warm step."""

import json
import sys

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(256, 4096), nn.Linear(4096, 256)

    def forward(self, x):
        hidden = self.up(x)
        output = self.down((hidden.sin() * hidden.cos() + hidden.sigmoid()).tanh())
        return output.square().mean(), output.argmax(1)


mode = sys.argv[1]
model = Model().cuda()
optimizer = torch.optim.AdamW(model.parameters())
forward = model if mode == "eager" else torch.compile(model, mode=mode, fullgraph=True)
for _ in range(5):
    torch.cuda.reset_peak_memory_stats()
    loss, choices = forward(torch.randn(8192, 256, device="cuda"))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    assert loss.item() >= 0 and 0 <= choices.max().item() < 256  # read
graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
print(json.dumps({"allocated": torch.cuda.max_memory_allocated(), "graphs": graphs}))
