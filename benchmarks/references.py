"""flash-linear-attention's plain PyTorch implementations, as peers for benchmarks and tests."""

import functools
import importlib.util
from importlib import metadata
from typing import Any

from torch import Tensor

RIDGE = 0.1


@functools.cache
def load_fla_module(operation: str) -> Any:
    """Load an operation's naive.py by its path, since importing it normally needs Triton."""
    path = metadata.distribution("fla-core").locate_file(f"fla/ops/{operation}/naive.py")
    spec = importlib.util.spec_from_file_location(operation, str(path))
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def reference(name: str, *inputs: Tensor, chunked: bool = False) -> Tensor:
    """Return a causal recall from queries, keys, values, strength and log decay, in our layout."""
    return reference_in_fla_layout(
        name, *(x.transpose(1, 2) for x in inputs), chunked=chunked
    ).transpose(1, 2)


def reference_in_fla_layout(name: str, *inputs: Tensor, chunked: bool = False) -> Tensor:
    """Do the same with tokens before heads. The two softmax stores take no write strength."""
    q, k, v, strength, g = inputs
    variant, (heads, dim) = "chunk" if chunked else "recurrent", q.shape[2:]
    if name == "mamba2":
        rule = getattr(load_fla_module("simple_gla"), f"naive_{variant}_simple_gla")
        return rule(q, k, v if strength is None else v * strength[..., None], g, scale=1)[0]
    if name == "gated-deltanet":
        rule = getattr(load_fla_module("gated_delta_rule"), f"naive_{variant}_gated_delta_rule")
        return rule(q, k, v, beta=strength, g=g, scale=1)[0]
    if name == "gla":  # Its reference always scales the queries.
        return load_fla_module("gla").naive_recurrent_gla(
            q * dim**0.5, k, v * strength[..., None], g
        )[0]
    if name == "kda":
        return getattr(load_fla_module("kda"), f"naive_{variant}_kda")(
            q, k, v, g, strength, scale=1
        )[0]
    if name == "mesanet":
        ridge = q.new_full((heads, dim), RIDGE)
        return load_fla_module("mesa_net").naive_mesa_net_exact(q, k, v, g, ridge, strength)[0]
    size = dim if name == "window" else None
    return load_fla_module("forgetting_attn").naive_forgetting_attn(q, k, v, g, dim**0.5, size)
