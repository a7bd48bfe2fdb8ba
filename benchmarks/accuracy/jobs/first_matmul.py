"""What stays allocated after the smallest possible linear layer has run and gone."""

import json

import torch


def run_once() -> None:
    torch.nn.Linear(1, 1, device="cuda")(torch.ones(1, 1, device="cuda"))


run_once()
print(json.dumps({"allocated at end": torch.cuda.memory_allocated()}))
