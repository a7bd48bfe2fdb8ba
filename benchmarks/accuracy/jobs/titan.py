"""Llama 3.1 8B as torchtitan's benchmark of December 2024 describes it, on 8 ranks.

FSDP2 in bfloat16 with float32 reduction, 2 sequences of 8,192 tokens a rank, and selective
checkpointing that keeps attention and every other matrix product.
"""

import itertools
import os

import torch
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

WIDTH, HIDDEN, HEAD, HEADS, SHARED_HEADS, LAYERS, VOCABULARY = 4096, 14336, 128, 32, 8, 32, 128256
BATCH, TOKENS = 2, 8192


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        wide = x.float()
        unit = wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()
        return unit.type_as(x) * self.weight


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


def rotate(x, turns):
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(3).type_as(x)


def what_to_keep():
    products = {False: itertools.count(1), True: itertools.count(1)}

    def keeps(context, operator, *_, **__):
        if operator is torch.ops.aten.mm.default:
            return next(products[context.is_recompute]) % 2 == 1
        return operator is torch.ops.aten._scaled_dot_product_flash_attention.default

    return create_selective_checkpoint_contexts(keeps)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.before_attention, self.before_mlp = Norm(), Norm()
        self.query, self.mix = linear(WIDTH, WIDTH), linear(WIDTH, WIDTH)
        self.key, self.value = (linear(WIDTH, SHARED_HEADS * HEAD) for _ in range(2))
        self.gate, self.up = linear(WIDTH, HIDDEN), linear(WIDTH, HIDDEN)
        self.down = linear(HIDDEN, WIDTH)

    def forward(self, x, turns):
        return checkpoint(self.compute, x, turns, use_reentrant=False, context_fn=what_to_keep)

    def compute(self, x, turns):
        x = x + self.attend(self.before_attention(x), turns)
        normed = self.before_mlp(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))

    def attend(self, x, turns):
        q, k, v = (part(x).unflatten(-1, (-1, HEAD)) for part in (self.query, self.key, self.value))
        q, k = rotate(q, turns), rotate(k, turns)
        k, v = (t.repeat_interleave(HEADS // SHARED_HEADS, dim=2) for t in (k, v))
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):  # The default on an H100 at the time.
            heads = (t.transpose(1, 2) for t in (q, k, v))
            mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.mix(mixed.transpose(1, 2).flatten(2))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm, self.head = Norm(), linear(WIDTH, VOCABULARY)
        self.register_buffer("turns", torch.empty(TOKENS, 1, HEAD // 2, dtype=torch.complex64))

    def forward(self, tokens):
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, self.turns)
        return self.head(self.norm(x))


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
with torch.device("meta"):
    model = Llama()
precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
for part in model.layers:
    fully_shard(part, mp_policy=precision, reshard_after_forward=part is not model.layers[-1])
fully_shard(model, mp_policy=precision).to_empty(device="cuda")
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(5):
    tokens, labels = (torch.randint(VOCABULARY, (BATCH, TOKENS)).cuda() for _ in range(2))
    optimizer.zero_grad()
    logits = model(tokens)
    loss = functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())
    del logits
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimizer.step()
