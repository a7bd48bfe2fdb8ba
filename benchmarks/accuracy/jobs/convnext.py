"""Four training steps of a ConvNeXt-T that allocates as torchvision's does."""

import argparse

import torch
from torch import Tensor, nn

STAGES = {96: 3, 192: 3, 384: 9, 768: 3}
LAST_DROP_RATE = 0.1


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Block(nn.Module):
    def __init__(self, width: int, drop_rate: float) -> None:
        super().__init__()
        self.survival = 1 - drop_rate
        self.gain = nn.Parameter(torch.full((width, 1, 1), 1e-6))
        self.spatial = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.pointwise = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        branch = self.gain * self.pointwise(self.spatial(x).movedim(1, -1)).movedim(-1, 1)
        if self.survival < 1:
            kept = x.new_empty(len(x), 1, 1, 1).bernoulli_(self.survival)
            branch = branch * kept.div_(self.survival)
        return branch.add_(x)


def convnext_tiny() -> nn.Module:
    drop_rates = iter(torch.linspace(0, LAST_DROP_RATE, sum(STAGES.values())).tolist())
    layers: list[nn.Module] = [nn.Conv2d(3, 96, 4, stride=4), ChannelNorm(96)]
    for width, depth in STAGES.items():
        if width // 2 in STAGES:
            layers += [ChannelNorm(width // 2), nn.Conv2d(width // 2, width, 2, stride=2)]
        layers += [Block(width, next(drop_rates)) for _ in range(depth)]
    head = [nn.AdaptiveAvgPool2d(1), ChannelNorm(768), nn.Flatten(), nn.Linear(768, 1000)]
    return nn.Sequential(*layers, *head)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=200)
parser.add_argument("--optimizer", choices=["AdamW", "SGD"], default="AdamW")
parser.add_argument("--late-zero-grad", action="store_true", help="just before the backward pass")
arguments = parser.parse_args()

model = convnext_tiny().cuda()
optimizer = getattr(torch.optim, arguments.optimizer)(model.parameters())
for _ in range(4):
    if not arguments.late_zero_grad:
        optimizer.zero_grad()
    images, labels = torch.rand(arguments.batch, 3, 86, 86), torch.randint(1000, (arguments.batch,))
    images, labels = images.cuda(), labels.cuda()
    logits = model(images)
    loss = nn.functional.cross_entropy(logits, labels)
    if arguments.late_zero_grad:
        optimizer.zero_grad()
    loss.backward()
    optimizer.step()
