"""Helpers for code that `torch.compile`, `torch.export` or `torch.func` may trace."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor

F = TypeVar("F")


def is_traced() -> bool:
    """Return whether `torch.compile`, `torch.export` or `torch.func` is tracing the code."""
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def assume_constant_result(function: F) -> F:
    """Do what `torch.compiler.assume_constant_result` does, without its second of import time."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def cached_constant(make_array: Callable[..., NDArray[Any]]) -> Callable[..., Tensor]:
    """Cache a function's array, and return it as a tensor that tracers treat as a constant.

    The cache holds NumPy arrays: a tensor made during a trace might be a fake one.
    """
    cached = functools.lru_cache(maxsize=8)(make_array)

    # The compiler fails if it is given the same constant tensor twice, so it is given lists.
    @assume_constant_result
    def as_lists(*sizes: int) -> Any:
        return cached(*sizes).tolist()

    def as_tensor(*sizes: int) -> Tensor:
        if torch.compiler.is_dynamo_compiling():
            return torch.tensor(as_lists(*sizes))
        return torch.from_numpy(cached(*sizes))

    vars(as_tensor)["cache_clear"] = cached.cache_clear
    return as_tensor
