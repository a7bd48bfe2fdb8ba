"""Will the next depth fit on this Mac?

Grows a GPT, whose width follows its depth, until training no longer fits. The models are built on
`meta`, so nothing is allocated and any machine can ask: name the Mac with --mac.
"""

import argparse
import itertools

import torch
from torch import Tensor, nn

import memfit

VOCABULARY, CONTEXT, HEAD = 32768, 1024, 64


class Gpt(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        width = depth * HEAD
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, depth, 4 * width, 0, batch_first=True, norm_first=True
            )
            for _ in range(depth)
        )
        self.head = nn.Linear(width, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor, targets: Tensor) -> dict[str, Tensor]:
        hidden = self.embedding(tokens)
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT, tokens.device)
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        logits = self.head(hidden).flatten(0, 1)
        return {"loss": nn.functional.cross_entropy(logits, targets.flatten())}


parser = argparse.ArgumentParser(description=__doc__)
here = "mps" if torch.backends.mps.is_available() else "mac-16gb"
parser.add_argument("--mac", default=here, help="mps for this one, or a name from `memfit gpus`")
parser.add_argument("--depth", type=int, default=8, help="where to start")
parser.add_argument("--batch", type=int, default=4)
arguments = parser.parse_args()

tokens = torch.randint(VOCABULARY, (arguments.batch, CONTEXT))
for depth in itertools.count(arguments.depth):
    with torch.device("meta"):
        model = Gpt(depth)
    optimizer = torch.optim.AdamW(model.parameters())
    estimate = memfit.estimate_memory(model, (tokens, tokens), optimizer, device=arguments.mac)
    fits = estimate.fits(arguments.mac)
    print(f"depth {depth}: {estimate.total_mb:,.0f} MiB, {'fits' if fits else 'does not fit'}")
    if not fits:
        break

print(f"\n{estimate}\n")
if depth > arguments.depth:
    print(f"The deepest that fits on {arguments.mac} is {depth - 1}.")
