"""Building the two layers of a block from the names in a model's configuration."""

import copy
import inspect
from typing import Any

import torch
from torch import nn

from toyformer.config import ModelConfig
from toyformer.config.recipe import split_hybrid
from toyformer.errors import InputError, as_input_error
from toyformer.model.layers import UNTIED_SWIGLU, ContextMemory, WeightMemory
from toyformer.stores import STORES, Store, make_store
from toyformer.stores.runtime.dispatch import backend_for
from toyformer.stores.runtime.references import RecurrentReference
from toyformer.support import plugins
from toyformer.support.randomness import generator


def make_context_layer(config: ModelConfig, length: int, causal: bool) -> nn.Module | None:
    """Return a ContextMemory, a user's own module or None. `length` is the training length."""
    name = config.context_store
    if name == "none":
        return None
    key_dim, _ = config.head_sizes
    module = users_class(name)
    if module is None or not issubclass(module, nn.Module):
        store = make_store(name).with_defaults(length=length)
        write_gate = causal if config.write_gate is None else config.write_gate
        memory = ContextMemory(
            store,
            config.width,
            heads=config.heads,
            key_dim=key_dim,
            write_gate=write_gate,
            copy_queries=config.head_start,
        )
        # A recurrent rule is always causal. Testing it would use up random numbers, and so
        # give it a different initialisation from a built-in store's.
        if causal and module is not None and not isinstance(backend_for(store), RecurrentReference):
            backend_for(store).require_inputs(["causal"])
            _require_causal(memory, name, config.width)
        return memory
    layer = plugins.instantiate(module, module_options(name, config), config.width)
    _require_causal(layer, name, config.width)
    return layer


def module_options(spec: str, config: ModelConfig) -> dict[str, Any]:
    """Return the keywords of a user's module: the sizes that it accepts, and its own options."""
    accepted = inspect.signature(users_class(spec) or nn.Module).parameters
    sizes = {"heads": config.heads, "key_dim": config.head_sizes[0]}
    return {k: v for k, v in sizes.items() if k in accepted} | plugins.parse_spec(spec)[1]


def modules_in(config: ModelConfig) -> list[str]:
    """Return the context layers that are whole modules of the user's, rather than stores."""
    specs = split_hybrid(config.context_store)
    return [spec for spec in specs if issubclass(users_class(spec) or Store, nn.Module)]


def make_weight_layer(config: ModelConfig) -> WeightMemory | None:
    """Return a WeightMemory or None. With no context layer, it takes the heads and key size."""
    if config.weight_store == "none":
        return None
    has_no_context = config.context_store == "none"
    heads, key_dim = (config.heads, config.key_dim) if has_no_context else (1, None)
    layer = WeightMemory(
        config.weight_store, config.width, config.weight_memories, heads=heads, key_dim=key_dim
    )
    nn.init.zeros_(layer.values)  # The block then starts by leaving each token as it is.
    return layer


def users_class(spec: str) -> type | None:
    """Return the user's class that `spec` names, or None if it names a built-in."""
    name = plugins.parse_spec(spec)[0]
    return None if name in (*STORES, "none", UNTIED_SWIGLU) else plugins.find_class(name)


def is_a_store(spec: str) -> bool:
    """Return whether `spec` names a store, as opposed to a user's module or no layer."""
    return spec != "none" and issubclass(users_class(spec) or Store, Store)


@torch.no_grad()
def _require_causal(layer: nn.Module, name: str, width: int) -> None:
    """Raise an InputError if later tokens change earlier outputs, which would be an unfair win."""
    tokens = torch.randn(2, 9, width)
    changed = torch.cat([tokens[:, :5], torch.randn(2, 4, width)], 1)
    start, noise = copy.deepcopy(layer.state_dict()), generator("trial")
    # The second pass perturbs the weights, since an output layer that starts at zero hides a leak.
    for _ in range(2):
        with as_input_error(f"{name} fails on a (batch, tokens, width) input", Exception):
            before, after = layer.eval()(tokens), layer(changed)
        if not isinstance(before, torch.Tensor) or before.shape != tokens.shape:
            raise InputError(f"{name} must return one tensor, shaped (batch, tokens, width)")
        if not torch.allclose(before[:, :5], after[:, :5], atol=1e-4, rtol=1e-3, equal_nan=True):
            raise InputError(f"{name} is not causal: later tokens change its earlier outputs")
        for parameter in layer.parameters():
            parameter.add_(0.1 * torch.randn(parameter.shape, generator=noise))
    layer.train().load_state_dict(start)
