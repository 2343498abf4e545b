"""The types of the tensors that stores exchange, and conversions between dtypes and devices."""

import torch
from jaxtyping import Float
from torch import Tensor

Queries = Float[Tensor, "... queries dim"]
Keys = Float[Tensor, "... memories dim"]
Values = Float[Tensor, "... memories value_dim"]
PerMemory = Float[Tensor, "... memories"]
PerMemoryColumn = Float[Tensor, "... memories 1"]
Weights = Float[Tensor, "... queries memories"]
Recalled = Float[Tensor, "... queries value_dim"]
Matrix = Float[Tensor, "... dim value_dim"]
Key = Float[Tensor, " dim"]
Value = Float[Tensor, " value_dim"]

TokenInputs = dict[str, PerMemoryColumn]
"""The per-token inputs in use, such as `strength` and `keep`, each with a row per memory."""
State = tuple[Tensor, ...]
"""What a store keeps between writes. It is never changed in place."""


def at_least_float32(tensor: Tensor) -> Tensor:
    """Upcast half precision, in which a running sum soon stops taking in new memories."""
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


def to_like(tensor: Tensor, like: Tensor) -> Tensor:
    """Return `tensor.to(like)` in two steps, as one copy to or from MPS has a faulty backward."""
    if tensor.dtype == like.dtype and tensor.device == like.device:
        return tensor
    if like.is_mps:
        return tensor.to(like.dtype).to(like.device)
    return tensor.to(like.device).to(like.dtype)


def to_float64(tensor: Tensor) -> Tensor:
    """Return the tensor in float64, on the CPU if it was on Apple's MPS, which has no float64."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()
