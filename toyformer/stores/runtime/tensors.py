"""The tensors that stores exchange, and their precision."""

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
"""Those of `strength`, `keep` and a store's own inputs that are in use, with a row per memory."""
State = tuple[Tensor, ...]
"""What a store keeps between writes. It is never changed in place."""


def at_least_float32(tensor: Tensor) -> Tensor:
    """In at least float32. A running sum in half precision soon stops taking new memories in."""
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


def to_like(tensor: Tensor, like: Tensor) -> Tensor:
    """`tensor.to(like)` in two steps. To or from MPS, a single copy has a faulty backward pass."""
    if tensor.dtype == like.dtype and tensor.device == like.device:
        return tensor
    if like.is_mps:
        return tensor.to(like.dtype).to(like.device)
    return tensor.to(like.device).to(like.dtype)


def to_float64(tensor: Tensor) -> Tensor:
    """Apple's MPS has no float64, so such work moves to the CPU."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()
