"""Trains a little with PyTorch's own history on, and saves snapshots of it in a folder."""

import json
import pickle
import sys

import torch

folder = sys.argv[1]
torch.cuda.memory._record_memory_history(stacks="python")
model = torch.nn.Sequential(
    torch.nn.Linear(700, 1500), torch.nn.GELU(), torch.nn.Linear(1500, 700)
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for step, batch in enumerate((900, 7001, 333, 5003, 6007)):
    if step == 2:
        torch.cuda.empty_cache()
        whole = torch.cuda.memory_stats()
        earlier = len(torch.cuda.memory._snapshot()["device_traces"][0])
        torch.cuda.reset_peak_memory_stats()
    loss = model(torch.ones(batch, 700, device="cuda")).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

snapshot = torch.cuda.memory._snapshot()
with open(f"{folder}/whole.pickle", "wb") as file:
    pickle.dump(snapshot, file)
del snapshot["device_traces"][0][:earlier]
with open(f"{folder}/late.pickle", "wb") as file:
    pickle.dump(snapshot, file)
keys = ("allocated_bytes.all.peak", "reserved_bytes.all.peak")
late = torch.cuda.memory_stats()
peaks = {"whole": [max(whole[k], late[k]) for k in keys], "late": [late[k] for k in keys]}
print(
    json.dumps(
        peaks | {"segments": [(s["address"], s["total_size"]) for s in snapshot["segments"]]}
    )
)
