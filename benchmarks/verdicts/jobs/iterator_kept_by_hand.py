import torch
from common import evaluate, train

loader = torch.utils.data.DataLoader([torch.zeros(10 + n % 40) for n in range(100)], None)
batches = iter(loader)
for step in range(3000):
    try:
        batch = next(batches)
    except StopIteration:
        batches = iter(loader)
        batch = next(batches)
    train(len(batch))
    if step == 2500:
        evaluate(200_000)
