import collections

import torch
from common import train

buffer = collections.deque(maxlen=3000)
for step in range(8000):
    buffer.append((torch.empty(1 << 18, device="cuda"), step))
    if len(buffer) >= 1000 and step % 4 == 0:
        train()
