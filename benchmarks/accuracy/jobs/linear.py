"""Three forward passes through one large linear layer."""

import argparse
import json

import torch
from allocator_state import allocator_state

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--no-grad", action="store_true")
arguments = parser.parse_args()

layer = torch.nn.Linear(10_000, 50_000, device="cuda")
with torch.set_grad_enabled(not arguments.no_grad):
    for _ in range(3):
        batch = torch.randn(5_000, 10_000, device="cuda")
        output = layer(batch)
print(json.dumps(allocator_state()))
