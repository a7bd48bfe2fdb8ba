import torch
from common import forward, train

for _ in range(100):
    train()
labels, predictions = torch.zeros(4003), []
with torch.no_grad():
    for batch in torch.utils.data.DataLoader(labels, 4):
        predictions.extend(forward(len(batch)).argmax(1).tolist())
print(sum(p == label for p, label in zip(predictions, labels, strict=True)))
