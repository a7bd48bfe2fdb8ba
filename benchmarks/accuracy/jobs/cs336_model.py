"""A 3.4B transformer, loss and optimizer that allocate as those of Stanford's CS336 do.

A name that stays bound keeps its tensor alive, so the local variables here are part of the job.
Weights are made on the GPU, in the order in which moving the model there would allocate them.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

VOCABULARY, WIDTH, INNER, LAYERS, HEADS = 10_000, 2560, 10_240, 32, 32
HEAD_WIDTH = WIDTH // HEADS


def weight(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape, device="cuda").normal_(std=0.02))


def project(x: Tensor, matrix: Tensor) -> Tensor:
    return torch.einsum("...i,oi->...o", x, matrix)


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    wide = x.float()
    scale = (wide.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()
    wide = wide * scale
    return (gain * wide).to(x.dtype)


def rotation_table(length: int) -> Tensor:
    rates = 10_000.0 ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    angles = torch.arange(length)[:, None] * rates
    return torch.stack([angles.cos(), angles.sin()]).cuda()


def rotate(x: Tensor, table: Tensor) -> Tensor:
    even, odd = x.unflatten(-1, (-1, 2)).movedim(-1, 0)
    cos, sin = table
    return torch.cat([cos * even - sin * odd, sin * even + cos * odd], -1)


def softmax(scores: Tensor) -> Tensor:
    shifted = scores - scores.max(-1, keepdim=True).values
    powers = shifted.exp()
    return powers / powers.sum(-1, keepdim=True)


def attend(query: Tensor, key: Tensor, value: Tensor, visible: Tensor) -> Tensor:
    scores = torch.einsum("...qd,...kd->...qk", query, key) / math.sqrt(HEAD_WIDTH)
    scores = torch.where(visible, scores, -math.inf)
    return torch.einsum("...qk,...kd->...qd", softmax(scores), value)


def silu(x: Tensor) -> Tensor:
    return x * x.sigmoid()


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (weight(WIDTH, WIDTH) for _ in range(4))
        self.gate = weight(INNER, WIDTH)
        self.down = weight(WIDTH, INNER)
        self.up = weight(INNER, WIDTH)
        self.attention_gain, self.feed_forward_gain = weight(WIDTH), weight(WIDTH)

    def attention(self, x: Tensor, table: Tensor) -> Tensor:
        query, key, value = (
            project(x, matrix).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for matrix in (self.query, self.key, self.value)
        )
        query = rotate(query, table)
        key = rotate(key, table)
        positions = torch.arange(x.size(1), device=x.device)
        mixed = attend(query, key, value, positions[:, None] >= positions)
        mixed = mixed.transpose(1, 2).flatten(2)
        return project(mixed, self.out)

    def feed_forward(self, x: Tensor) -> Tensor:
        return project(silu(project(x, self.gate)) * project(x, self.up), self.down)

    def forward(self, x: Tensor, table: Tensor) -> Tensor:
        attended = self.attention(rms_norm(x, self.attention_gain), table)
        x = x + attended
        return x + self.feed_forward(rms_norm(x, self.feed_forward_gain))


class Transformer(nn.Module):
    def __init__(self, length: int, layers_per_checkpoint: int | None = None) -> None:
        super().__init__()
        self.group = layers_per_checkpoint
        self.embedding = nn.ParameterList([weight(VOCABULARY, WIDTH)])
        self.table = rotation_table(length)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        # In a list, so that the optimizer comes to them last.
        self.head = nn.ParameterList([weight(WIDTH), weight(VOCABULARY, WIDTH)])

    def run_layers(self, x: Tensor, first: int, count: int) -> Tensor:
        for layer in self.layers[first : first + count]:
            x = layer(x, self.table)
        return x

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding[0][tokens, :]
        if self.group is None:
            x = self.run_layers(x, 0, LAYERS)
        else:
            for first in range(0, LAYERS, self.group):
                x = checkpoint(self.run_layers, x, first, self.group, use_reentrant=False)
        gain, matrix = self.head
        x = rms_norm(x, gain)
        return project(x, matrix)


def log_softmax(logits: Tensor) -> Tensor:
    shifted = logits - logits.max(-1, keepdim=True).values
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return (-log_softmax(logits)).gather(-1, targets[..., None]).mean()


class AdamW(torch.optim.Optimizer):
    """Updates one parameter at a time, and makes new moments in place of changing the old."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {})
        self.steps = 0

    @torch.no_grad()
    def step(self) -> None:
        self.steps += 1
        rate = 1e-3 * math.sqrt(1 - 0.999**self.steps) / (1 - 0.9**self.steps)
        for parameter in self.param_groups[0]["params"]:
            gradient, moments = parameter.grad, self.state[parameter]
            parameter -= 1e-5 * parameter
            old_mean = moments.get("mean", torch.zeros_like(gradient))
            old_square = moments.get("square", torch.zeros_like(gradient))
            mean = 0.9 * old_mean + 0.1 * gradient
            square = 0.999 * old_square + 0.001 * gradient.square()
            parameter -= rate * mean / (square.sqrt() + 1e-8)
            moments.update(mean=mean, square=square)


def random_tokens(length: int) -> Tensor:
    return torch.randint(VOCABULARY, (4, length), device="cuda")
