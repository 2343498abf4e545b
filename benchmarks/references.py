"""flash-linear-attention's plain PyTorch forms, as peers for the benchmarks and the tests."""

import functools
import importlib.util
from importlib import metadata
from typing import Any

from torch import Tensor

RIDGE = 0.1


@functools.cache
def fla(operation: str) -> Any:
    """Loaded by path, since importing the package's operations needs Triton."""
    path = metadata.distribution("fla-core").locate_file(f"fla/ops/{operation}/naive.py")
    spec = importlib.util.spec_from_file_location(operation, str(path))
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def reference(name: str, *inputs: Tensor, chunked: bool = False) -> Tensor:
    """A store's causal recall, from queries, keys, values, strength and log keep in our layout."""
    return in_own_layout(name, *(x.transpose(1, 2) for x in inputs), chunked=chunked).transpose(
        1, 2
    )


def in_own_layout(name: str, *inputs: Tensor, chunked: bool = False) -> Tensor:
    """The same with tokens before heads. The two attentions take no strength."""
    q, k, v, strength, g = inputs
    form, (heads, dim) = "chunk" if chunked else "recurrent", q.shape[2:]
    if name == "mamba2":
        rule = getattr(fla("simple_gla"), f"naive_{form}_simple_gla")
        return rule(q, k, v if strength is None else v * strength[..., None], g, scale=1)[0]
    if name == "gated-deltanet":
        rule = getattr(fla("gated_delta_rule"), f"naive_{form}_gated_delta_rule")
        return rule(q, k, v, beta=strength, g=g, scale=1)[0]
    if name == "gla":  # whose reference always scales the queries
        return fla("gla").naive_recurrent_gla(q * dim**0.5, k, v * strength[..., None], g)[0]
    if name == "kda":
        return getattr(fla("kda"), f"naive_{form}_kda")(q, k, v, g, strength, scale=1)[0]
    if name == "mesanet":
        ridge = q.new_full((heads, dim), RIDGE)
        return fla("mesa_net").naive_mesa_net_exact(q, k, v, g, ridge, strength)[0]
    size = dim if name == "window" else None
    return fla("forgetting_attn").naive_forgetting_attn(q, k, v, g, dim**0.5, size)
