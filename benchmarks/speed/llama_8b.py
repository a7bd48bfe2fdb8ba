"""An ordinary script: builds a Llama 8B on the CPU, casts it, moves it and trains it."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

if sys.argv[1:] == ["--imports-only"]:
    raise SystemExit

config = LlamaConfig(
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_key_value_heads=8,
)
model = LlamaForCausalLM(config).bfloat16().cuda()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(100_000):
    tokens = torch.randint(config.vocab_size, (1, 2048)).cuda()
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(step, loss.item())
