"""The model that most of the jobs train. A row takes 128 KiB of output, so 8,192 rows are 1 GiB."""

import torch

model = torch.nn.Sequential(
    torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 32768)
).cuda()
optimizer = torch.optim.AdamW(model.parameters())


def forward(rows=32):
    return model(torch.empty(rows, 64, device="cuda"))


def train(rows=32):
    loss = forward(rows).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


@torch.no_grad()
def evaluate(rows, batches=1):
    for _ in range(batches):
        forward(rows)
