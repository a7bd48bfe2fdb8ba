import torch
from common import evaluate, train

loader = torch.utils.data.DataLoader(torch.zeros(100, 3), 8, shuffle=True)
for epoch in range(200):
    for batch in loader:
        train(len(batch))
    evaluate(1000, batches=5)
    if (epoch + 1) % 70 == 0:
        evaluate(60_000)
