"""RMS normalisation with a hand-written backward pass.

On a CPU, PyTorch's own is a chain of elementwise operations, and the backward passes of a model's
four norms took a sixth of a training step.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm

from toyformer.stores.runtime.tracing import is_traced

EPSILON = 1e-6


def rms_norm(x: Tensor, weight: Tensor | None = None) -> Tensor:
    """Return `torch.nn.functional.rms_norm` over the last dimension."""
    if x.is_cpu and x.requires_grad and x.dtype == torch.float32 and not is_traced():
        apply: Callable[..., Tensor] = _RMSNorm.apply
        return apply(x, weight)
    return torch.rms_norm(x, x.shape[-1:], weight, EPSILON)


class RMSNorm(nn.RMSNorm):
    """`nn.RMSNorm` with the quicker backward pass."""

    def __init__(self, width: int) -> None:
        super().__init__(width, EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight)


def _inverse_rms(x: Tensor) -> Tensor:
    mean_square: Tensor = vector_norm(x, dim=-1, keepdim=True).square() / x.shape[-1]
    return (mean_square + EPSILON).rsqrt()


class _RMSNorm(torch.autograd.Function):
    """With n = x / rms(x) and g the gradient of n, that of x is (g − n · mean(g n)) / rms(x)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor | None) -> Tensor:
        scale = _inverse_rms(x)
        ctx.save_for_backward(x, weight, scale)
        return x * scale if weight is None else (x * scale).mul_(weight)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor | None]:
        x, weight, scale = ctx.saved_tensors
        if torch.is_grad_enabled():  # A second derivative must see how the scale depends on x.
            scale = _inverse_rms(x)
        with torch.autocast("cpu", enabled=False):
            product = grad_output * x
            if weight is None:
                grad, grad_weight, along_x = grad_output, None, product.sum(-1)
            else:
                grad, along_x = grad_output * weight, product @ weight
                grad_weight = scale.flatten() @ product.reshape(-1, len(weight))
        along_x = along_x[..., None] * scale.square() / x.shape[-1]
        return grad.addcmul(x, along_x, value=-1) * scale, grad_weight
