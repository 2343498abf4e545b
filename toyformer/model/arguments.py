"""Checks of the arguments that a layer is given."""

import operator

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from toyformer.errors import InputError
from toyformer.stores.runtime.checks import describe_shape

Tokens = Float[Tensor, "batch tokens width"]
Mask = Bool[Tensor, "batch tokens"]


def validate_tokens(x: Tokens, mask: Mask | None, width: int) -> tuple[Tokens, Mask | None]:
    """Check the tokens and the mask, and set the padding, which may hold anything, to zero."""
    if x.ndim < 2 or x.shape[-1] != width:
        raise InputError(f"x must have shape (batch, tokens, {width}), not {describe_shape(x)}")
    if mask is None:
        return x, None
    if not isinstance(mask, Tensor) or mask.shape != x.shape[:-1]:
        raise InputError(
            f"mask must have shape {tuple(x.shape[:-1])}, one for each token of x, "
            f"not {describe_shape(mask)}"
        )
    if mask.is_floating_point():
        raise InputError("mask must hold True for a token and False for padding, not floats")
    mask = mask.bool()
    return x.where(mask[..., None], 0), mask


def validate_memory_count(memories: int, x: Tokens) -> int:
    """Check the number of tokens that write, and return it as an integer."""
    try:
        if not isinstance(memories, int | torch.SymInt):
            memories = operator.index(memories)
    except TypeError:
        raise InputError(
            "memories must be a single integer for the whole batch: for sequences of different "
            "lengths, pass mask too"
        ) from None
    if not 0 <= memories <= x.shape[-2]:
        raise InputError(f"memories must be from 0 to the {x.shape[-2]} tokens, not {memories}")
    return memories


def check_sizes(width: int, heads: int, **others: int) -> None:
    for name, size in {"width": width, "heads": heads, **others}.items():
        if not size > 0:
            raise InputError(f"{name} must be above 0, not {size}")
    if width % heads:
        raise InputError(f"heads ({heads}) must divide width ({width})")
