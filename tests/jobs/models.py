"""Trains each well-known model in fp32 and under autocast, and prints PyTorch's own peaks."""

import gc
import json

import torch
import transformers
from torch import nn

BATCH, TOKENS = 4, 256


def tokens():
    ids = torch.randint(1000, (BATCH, TOKENS))
    return {"input_ids": ids, "labels": ids}


def images():
    return {"pixel_values": torch.randn(BATCH, 3, 224, 224), "labels": torch.randint(2, (BATCH,))}


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(1000, 256)
        self.lstm = nn.LSTM(256, 512, num_layers=2, dropout=0.1, batch_first=True)
        self.head = nn.Linear(512, 1000)

    def forward(self, input_ids, labels):
        logits = self.head(self.lstm(self.embedding(input_ids))[0])
        return (nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten()),)


LLAMA = transformers.LlamaConfig(
    hidden_size=1024,
    intermediate_size=2816,
    num_hidden_layers=4,
    num_attention_heads=16,
    num_key_value_heads=4,
)
MODELS = {
    "gpt2": (lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config()), tokens),
    "llama": (lambda: transformers.LlamaForCausalLM(LLAMA), tokens),
    "resnet50": (
        lambda: transformers.ResNetForImageClassification(transformers.ResNetConfig()),
        images,
    ),
    "vit": (lambda: transformers.ViTForImageClassification(transformers.ViTConfig()), images),
    "lstm": (Recurrent, tokens),
}


def train(build, batch, autocast):
    with torch.device("cuda"):
        model = build().train()
    optimizer = torch.optim.AdamW(model.parameters())
    half = torch.bfloat16 if torch.cuda.get_device_capability() >= (8, 0) else torch.float16
    torch.cuda.reset_peak_memory_stats()
    for _ in range(2):
        with torch.autocast("cuda", dtype=half, enabled=autocast):
            loss = model(**{name: value.cuda() for name, value in batch().items()})[0]
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return {
        "parameters": sum(parameter.nbytes for parameter in model.parameters()),
        "allocated": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
        "expandable": all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot()),
    }


peaks = {}
for name, (build, batch) in MODELS.items():
    for precision in ("fp32", "autocast"):
        peaks[f"{name} {precision}"] = train(build, batch, precision == "autocast")
        gc.collect()
        torch.cuda.empty_cache()
print(json.dumps(peaks))
