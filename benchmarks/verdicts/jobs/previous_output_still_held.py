import random

import torch
from common import forward

lengths = [random.randint(100, 9000) for _ in range(2000)]
with torch.no_grad():
    for rows in lengths:
        output = forward(rows)
