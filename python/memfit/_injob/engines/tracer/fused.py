"""Layers that are one kernel on a GPU, but on meta a chain of operators that keep their results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ... import native
from . import library
from .storages import Storages

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, source: Tensor, weight: Tensor | None, dims: int) -> Tensor:
        output = source.new_empty(source.shape)
        scales = source.new_empty(source.shape[:-dims], dtype=torch.float32)
        context.save_for_backward(source, weight, scales)
        return output

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return *_gradients_for(context.saved_tensors[:2], context.needs_input_grad), None


def cell(name: str, source: Tensor, state: Any, weights: Any, biases: Any) -> Any:
    hidden = state[0] if name == "lstm_cell" else state
    gates = source @ weights[0].t(), hidden @ weights[1].t()
    if name == "lstm_cell":
        return torch.ops.aten._thnn_fused_lstm_cell(*gates, state[1], *biases)[:2]
    return torch.ops.aten._thnn_fused_gru_cell(*gates, state, *biases)[0]


def recurrent(storages: Storages, name: str, source: Tensor, argument: Callable[[str], Any]) -> Any:
    """As cuDNN runs it, by the model of its buffers in src/models/rnn_layout.hpp."""
    states = argument("hx") if name == "lstm" else [argument("hx")]
    _flatten(argument("params"))
    operands = [source, *states, *argument("params")]
    if torch.is_autocast_enabled("cuda"):
        operands = [operand.half() for operand in operands]
    directions, positions = 1 + argument("bidirectional"), source.numel() // source.size(-1)
    widths = source.size(-1), states[-1].size(-1), states[0].size(-1)
    layout = GATES[name], directions, *widths, argument("num_layers")
    reserve, workspace = library.recurrent_buffers(layout, positions, operands[0].itemsize)
    layer = _Layer(
        storages,
        states=len(states),
        width=directions * states[0].size(-1),
        batch_first=bool(argument("batch_first")),
        reserve=reserve if argument("train") else 0,
        workspace=workspace,
    )
    output, *states = _Recurrent.apply(layer, *operands)
    return output.transpose(0, 1) if layer.batch_first else output, *states


@dataclass(frozen=True)
class _Layer:
    storages: Storages
    states: int
    width: int
    batch_first: bool
    reserve: int
    workspace: int


class _Recurrent(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: _Layer, source: Tensor, *others: Tensor) -> Any:
        in_order = _by_position(layer, source)
        output = source.new_empty(*in_order.shape[:-1], layer.width)
        states = [torch.empty_like(state) for state in others[: layer.states]]
        workspace = layer.storages.allocate_workspace(layer.workspace, modelled=True)
        reserve = source.new_empty(layer.reserve, dtype=torch.uint8)
        library.label_buffer(layer.storages.address_of(reserve), native.Category.ACTIVATIONS, True)
        layer.storages.free(workspace)
        context.layer = layer
        context.save_for_backward(output, reserve, source, *others)
        return output, *states

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        layer, (_, _, source, *others) = context.layer, context.saved_tensors
        copies = [_by_position(layer, source), gradients[0].contiguous()]
        states, weights = others[: layer.states], others[layer.states :]
        found = [t.new_empty(t.shape) for t in (source, *states)]  # Made, needed or not.
        layer.storages.free(layer.storages.allocate_workspace(layer.workspace, modelled=True))
        copies.clear()
        if not any(context.needs_input_grad[-len(weights) :]):
            return None, *found, *[None] * len(weights)
        copies.append(_by_position(layer, source))  # A second call makes the weights' gradients.
        found += _in_one_buffer(weights)
        layer.storages.free(layer.storages.allocate_workspace(layer.workspace, modelled=True))
        return None, *found


def _by_position(layer: _Layer, source: Tensor) -> Tensor:
    return (source.transpose(0, 1) if layer.batch_first else source).contiguous()


def _flatten(weights: list[Tensor]) -> None:
    """Moves them into one buffer, as `flatten_parameters` does on a card."""
    are_apart = weights[0].untyped_storage().nbytes() == weights[0].nbytes
    if are_apart and all(type(weight) is torch.nn.Parameter for weight in weights):
        with torch.inference_mode(False), torch.no_grad():
            for weight, part in zip(weights, _in_one_buffer(weights), strict=True):
                weight.data = part


def _in_one_buffer(weights: list[Tensor]) -> list[Tensor]:
    counts = [weight.numel() for weight in weights]
    parts = weights[0].new_empty(sum(counts)).split(counts)
    return [part.view(weight.shape) for part, weight in zip(parts, weights, strict=True)]


def _gradients_for(tensors: Any, needed: Any) -> list[Any]:
    pairs = zip(tensors, needed, strict=False)
    return [tensor.new_empty(tensor.shape) if is_needed else None for tensor, is_needed in pairs]
