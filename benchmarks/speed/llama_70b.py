"""An ordinary script: Llama 70B under FSDP2, with mixed precision and checkpointing."""

import os
import sys

import torch
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

if sys.argv[1:] == ["--imports-only"]:
    raise SystemExit

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
config = LlamaConfig(
    vocab_size=128256,
    hidden_size=8192,
    intermediate_size=28672,
    num_hidden_layers=80,
    num_attention_heads=64,
    num_key_value_heads=8,
    use_cache=False,
)
with torch.device("meta"):
    model = LlamaForCausalLM(config)
model.activation_checkpointing_enable()
precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
for part in (*model.model.layers, model):
    fully_shard(part, mp_policy=precision)
model.to_empty(device="cuda")
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(100_000):
    tokens = torch.randint(config.vocab_size, (1, 4096)).cuda()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
