"""The peak of one operator's forward and backward pass, at each of several sizes."""

import argparse
import json
import statistics
from collections.abc import Callable

import torch
from torch import Tensor, nn

Pass = Callable[[], None]


class RMSNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        mean_square = wide.pow(2).mean(-1, keepdim=True)
        wide = wide * (mean_square + 1e-6).rsqrt()
        return self.gain * wide.to(x.dtype)


class SwiGLU(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, inner, bias=False, device="cuda")
        self.up = nn.Linear(width, inner, bias=False, device="cuda")
        self.down = nn.Linear(inner, width, bias=False, device="cuda")

    def forward(self, x: Tensor) -> Tensor:
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


def cross_entropy(classes: int) -> Pass:
    logits = torch.randn(16384, classes, device="cuda", requires_grad=True)
    targets = torch.randint(classes, (16384,), device="cuda")
    return lambda: nn.functional.cross_entropy(logits, targets).backward()


def norm(kind: Callable[[int], nn.Module], rows: int, width: int, dtype: torch.dtype) -> Pass:
    # The original keeps the rival implementation's weights on the GPU as well.
    layers = [kind(width).cuda() for _ in range(2)]
    x = torch.randn(rows, width, dtype=dtype, device="cuda", requires_grad=True)
    upstream = torch.randn_like(x)
    return lambda: layers[1](x).backward(upstream, retain_graph=True)


def swiglu(batch: int, tokens: int, width: int, inner: int) -> Pass:
    x = torch.randn(batch, tokens, width, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    layer = SwiGLU(width, inner).bfloat16()

    def run() -> None:
        output = layer(x)
        output.backward(torch.randn_like(output), retain_graph=True)

    return run


OPERATORS: dict[str, Callable[[int], Pass]] = {
    "cross-entropy": cross_entropy,
    "layer-norm": lambda width: norm(nn.LayerNorm, 4096, width, torch.float32),
    "rms-norm": lambda width: norm(RMSNorm, 2048, width, torch.bfloat16),
    "swiglu-large": lambda tokens: swiglu(4, tokens, 4096, 11008),
    "swiglu-small": lambda tokens: swiglu(2, tokens, 2048, 4096),
}


def median_peak(run: Pass) -> int:
    peaks = []
    for _ in range(10):
        torch.cuda.reset_peak_memory_stats()
        run()
        peaks.append(torch.cuda.max_memory_allocated())
    return statistics.median_low(peaks)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("operator", choices=OPERATORS)
parser.add_argument("sizes", type=int, nargs="+")
arguments = parser.parse_args()

for size in arguments.sizes:
    print(json.dumps({f"size {size}": median_peak(OPERATORS[arguments.operator](size))}))
