"""The models. Scale 1 gives the main six their published sizes, and a larger one divides them."""

import types

import torch
import transformers
from torch import nn


def _text(model, scale):
    tokens = torch.randint(1000, (4, 512 // scale), device="cpu")
    return model, {"input_ids": tokens, "labels": tokens.clone()}


def _images(model, scale):
    batch = 32 // scale
    pixels = torch.zeros(batch, 3, 224, 224, device="cpu")
    return model, {"pixel_values": pixels, "labels": torch.arange(batch, device="cpu")}


def _encoder(scale):
    return {
        "hidden_size": 768 // scale,
        "intermediate_size": 3072 // scale,
        "num_attention_heads": max(12 // scale, 2),
        "num_hidden_layers": _layers(12, scale),
    }


def _layers(published, scale):
    return published if scale == 1 else 2


def gpt2(scale):
    config = transformers.GPT2Config(vocab_size=50257 // scale, **_encoder(scale))
    return _text(transformers.GPT2LMHeadModel(config), scale)


def llama(scale):
    """TinyLlama 1.1B."""
    config = transformers.LlamaConfig(
        vocab_size=32000 // scale,
        hidden_size=2048 // scale,
        intermediate_size=5632 // scale,
        num_hidden_layers=_layers(22, scale),
        num_attention_heads=32 // scale,
        num_key_value_heads=max(4 // scale, 1),
    )
    return _text(transformers.LlamaForCausalLM(config), scale)


def bert(scale):
    config = transformers.BertConfig(vocab_size=30522 // scale, **_encoder(scale))
    model, inputs = _text(transformers.BertForMaskedLM(config), scale)
    batch, tokens = inputs["input_ids"].shape
    lengths = torch.linspace(tokens // 2, tokens, batch, device="cpu")
    return model, inputs | {"attention_mask": torch.arange(tokens, device="cpu") < lengths[:, None]}


def t5(scale):
    config = transformers.T5Config(
        vocab_size=32128 // scale,
        d_model=512 // scale,
        d_ff=2048 // scale,
        num_heads=8 // scale,
        num_layers=_layers(6, scale),
        decoder_start_token_id=0,
    )
    return _text(transformers.T5ForConditionalGeneration(config), scale)


def vit(scale):
    config = transformers.ViTConfig(num_labels=1000, **_encoder(scale))
    return _images(transformers.ViTForImageClassification(config), scale)


def resnet50(scale):
    config = transformers.ResNetConfig(
        embedding_size=64 // scale,
        hidden_sizes=[width // scale for width in (256, 512, 1024, 2048)],
        depths=[3, 4, 6, 3] if scale == 1 else [1, 2, 1, 1],
        num_labels=1000,
    )
    return _images(transformers.ResNetForImageClassification(config), scale)


def mixtral(scale):
    config = transformers.MixtralConfig(
        vocab_size=32000 // scale,
        hidden_size=1024 // scale,
        intermediate_size=3584 // scale,
        num_hidden_layers=_layers(4, scale),
    )
    return _text(transformers.MixtralForCausalLM(config), scale)


class _Layer(nn.Module):
    """One of PyTorch's layers between a linear one and a loss, on a batch of sequences."""

    def __init__(self, layer, call):
        super().__init__()
        self.first, self.layer, self.call = nn.Linear(64, _WIDTH), layer, call

    def forward(self, x):
        output = self.call(self.layer, self.first(x))
        return types.SimpleNamespace(loss=nn.functional.mse_loss(output, torch.ones_like(output)))


def _layer(make, call):
    return lambda scale: (
        _Layer(make(), call),
        {"x": torch.zeros(64 // scale, 512, 64, device="cpu")},
    )


_WIDTH = 512
MAIN = {build.__name__: build for build in (gpt2, llama, bert, t5, vit, resnet50)}
# For the rules that those do not reach.
OTHERS = {
    "mixtral": mixtral,
    "lstm": _layer(lambda: nn.LSTM(_WIDTH, _WIDTH, 2, batch_first=True), lambda f, x: f(x)[0]),
    "frozen-lstm": _layer(
        lambda: nn.LSTM(_WIDTH, _WIDTH, 2).requires_grad_(False), lambda f, x: f(x)[0]
    ),
    "gru-cell": _layer(lambda: nn.GRUCell(_WIDTH, _WIDTH), lambda f, x: f(x.flatten(0, 1))),
    "attention": _layer(lambda: nn.MultiheadAttention(_WIDTH, 8), lambda f, x: f(x, x, x)[0]),
    "rms-norm": _layer(lambda: nn.RMSNorm(_WIDTH), lambda f, x: f(x.float()).std(1)),
}
BUILDERS = MAIN | OTHERS
