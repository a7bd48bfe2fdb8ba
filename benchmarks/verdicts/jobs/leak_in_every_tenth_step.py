import torch
from common import forward, train

samples = []
for step in range(1, 5001):
    train()
    if step % 10 == 0:
        with torch.no_grad():
            samples.append(forward(512))
