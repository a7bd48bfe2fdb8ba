"""Meta kernels for operators where PyTorch's is missing, or allocates otherwise than a device's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .rules import has_flash_on_mps

_NO_REDUCTION = 0
# Later releases give these losses a scalar of their own. All devices share the code that decides.
_PAIR = torch.zeros(2, dtype=torch.float32, device="cpu")
_MEAN_KEEPS_LOSSES = torch.nn.functional.mse_loss(_PAIR, _PAIR).untyped_storage().nbytes() > 4


def _grouped_product(
    left: Tensor, right: Tensor, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Tensor:
    """PyTorch's takes half precision alone."""
    size = [left.size(-2), right.size(-1)]
    if left.dim() == right.dim():
        size.insert(0, len(offs if left.dim() == 2 else left))
    return left.new_empty(size, dtype=out_dtype)


def _elementwise_loss(source: Tensor, target: Tensor, reduction: int = 1, *_: Any) -> Tensor:
    """The mean is written over the losses of the elements, and keeps all their memory."""
    size = torch.broadcast_shapes(source.shape, target.shape)
    losses = source.new_empty(size, dtype=torch.result_type(source, target))
    return losses if reduction == _NO_REDUCTION else losses.resize_(())


def _weighted_loss(
    source: Tensor, target: Tensor, weight: Any = None, reduction: int = 1
) -> Tensor:
    return _elementwise_loss(source, target, reduction)


def _ctc_backward(gradient: Tensor, log_probs: Tensor, *_: Any) -> Tensor:
    return log_probs.new_empty(log_probs.shape)


def _gru_cell(gates: Tensor, _: Tensor, state: Tensor, *biases: Any) -> tuple[Tensor, Tensor]:
    return torch.empty_like(state), state.new_empty(len(state), 5 * state.size(1))


def _gru_cell_backward(gradient: Tensor, saved: Tensor, has_bias: bool) -> tuple[Any, ...]:
    batch, gates = len(gradient), 3 * gradient.size(1)
    sizes = [(batch, gates), (batch, gates), gradient.shape]
    biases = [gradient.new_empty(gates) if has_bias else None for _ in range(2)]
    return *map(gradient.new_empty, sizes), *biases


def _attention_on_mps(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Any:
    """The output and the scores, which the flash kernel never holds."""
    rows = query.shape[:-1]
    is_flash = has_flash_on_mps(query.size(-2), query.size(-1), value.size(-1))
    scores = (0,) if is_flash else (*rows, key.size(-2))
    return query.new_empty(*rows, value.size(-1)), query.new_empty(scores)


def _squared_error_backward(_: Tensor, source: Tensor, target: Tensor, *__: Any) -> Tensor:
    """Contiguous, where PyTorch's meta kernel keeps the strides of the input."""
    return source.new_empty(torch.broadcast_shapes(source.shape, target.shape))


KERNELS: dict[str, Callable[..., Any]] = {
    "aten::_grouped_mm": _grouped_product,
    "aten::_scaled_dot_product_attention_math_for_mps": _attention_on_mps,
    "aten::binary_cross_entropy": _weighted_loss,
    "aten::mse_loss_backward": _squared_error_backward,
    "aten::_ctc_loss_backward": _ctc_backward,
    "aten::_thnn_fused_gru_cell": _gru_cell,
    "aten::_thnn_fused_gru_cell_backward": _gru_cell_backward,
}
if _MEAN_KEEPS_LOSSES:
    KERNELS |= dict.fromkeys(("aten::mse_loss", "aten::smooth_l1_loss"), _elementwise_loss)
