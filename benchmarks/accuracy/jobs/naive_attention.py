"""One forward and backward pass of attention written out in full."""

import json
import math

import torch
from allocator_state import allocator_state
from torch import Tensor


def softmax(scores: Tensor) -> Tensor:
    largest = scores.max(-1, keepdim=True).values
    powers = (scores - largest).exp()
    return powers / powers.sum(-1, keepdim=True)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    scores = torch.einsum("...qd,...kd->...qk", query, key)
    scores = scores / math.sqrt(query.size(-1))
    return torch.einsum("...qk,...kd->...qd", softmax(scores), value)


inputs = [torch.randn(8, 4096, 16, device="cuda", requires_grad=True) for _ in range(3)]
output = attend(*inputs)
loss = output.sum()
loss.backward()
print(json.dumps(allocator_state()))
