"""Moves GPT-Neo 125M to the GPU. It is built from its shape, so nothing is downloaded."""

import json

import torch
from transformers import GPTNeoConfig, GPTNeoForCausalLM

config = GPTNeoConfig(
    hidden_size=768, num_layers=12, num_heads=12, attention_types=[[["global", "local"], 6]]
)
model = GPTNeoForCausalLM(config).to("cuda")
print(json.dumps({"allocated at end": torch.cuda.memory_allocated()}))
