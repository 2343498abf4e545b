"""The tensors that stores exchange, and their precision."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

Queries = Float[Tensor, "... queries dim"]
Keys = Float[Tensor, "... memories dim"]
Values = Float[Tensor, "... memories value_dim"]
PerMemory = Float[Tensor, "... memories"]
Column = Float[Tensor, "... memories 1"]
Weights = Float[Tensor, "... queries memories"]
Recalled = Float[Tensor, "... queries value_dim"]
Matrix = Float[Tensor, "... dim value_dim"]
Key = Float[Tensor, " dim"]
Value = Float[Tensor, " value_dim"]
F = TypeVar("F")

Inputs = dict[str, Column]
"""Those of `strength`, `keep` and a store's own inputs that are in use, with a row per memory."""
State = tuple[Tensor, ...]
"""What a store keeps between writes. It is never changed in place."""


def is_traced() -> bool:
    """Whether `torch.compile`, `torch.export` or `torch.func` is following the code."""
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def widened(tensor: Tensor) -> Tensor:
    """In at least float32. A running sum in half precision soon stops taking new memories in."""
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


def moved(tensor: Tensor, like: Tensor) -> Tensor:
    """`tensor.to(like)` in two steps. To or from MPS, a single copy has a faulty backward pass."""
    if tensor.dtype == like.dtype and tensor.device == like.device:
        return tensor
    if like.is_mps:
        return tensor.to(like.dtype).to(like.device)
    return tensor.to(like.device).to(like.dtype)


def in_float64(tensor: Tensor) -> Tensor:
    """Apple's MPS has no float64, so such work moves to the CPU."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()


def fixed_for_the_compiler(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without the second that it takes to import."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def constant(table: Callable[..., NDArray[Any]]) -> Callable[..., Tensor]:
    """Cache a function's table, and give it as a tensor that tracers take for a constant.

    The cache holds NumPy arrays: a tensor made during a trace might be a fake one.
    """
    cached = functools.lru_cache(maxsize=8)(table)

    @fixed_for_the_compiler  # which fails if it is given a tensor twice, so it is given lists
    def as_lists(*sizes: int) -> Any:
        return cached(*sizes).tolist()

    def as_tensor(*sizes: int) -> Tensor:
        if torch.compiler.is_dynamo_compiling():
            return torch.tensor(as_lists(*sizes))
        return torch.from_numpy(cached(*sizes))

    vars(as_tensor)["cache_clear"] = cached.cache_clear
    return as_tensor
