"""Stores by name: `relu2`, `softmax:beta=2` or `my_module.MyStore`."""

import dataclasses
from typing import Any, get_args

from toyformer.errors import InputError
from toyformer.stores.base import Store
from toyformer.stores.channels import Gla, Kda
from toyformer.stores.delta import Delta, GatedDeltaNet
from toyformer.stores.learning import check_learned_options
from toyformer.stores.least_squares import LeastSquares, MesaNet
from toyformer.stores.linear import Mamba2, Outer, RandomFeatures
from toyformer.stores.mlp import ReluPower, SwiGLU
from toyformer.stores.positions import RotarySoftmax
from toyformer.stores.selective import ForgettingAttention, TopK, Window
from toyformer.stores.series import ExpSeries
from toyformer.stores.softmax import (
    LogNSoftmax,
    ScalableSoftmax,
    Softmax,
    YarnSoftmax,
)
from toyformer.support import plugins

BUILT_IN: dict[str, Store] = {
    "outer": Outer(),
    "least-squares": LeastSquares(),
    "delta": Delta(),
    "relu": ReluPower(power=1),
    "relu2": ReluPower(power=2),
    "swiglu": SwiGLU(),
    "relu3": ReluPower(power=3),
    "exp2": ExpSeries(terms=2),
    "exp3": ExpSeries(terms=3),
    "exp4": ExpSeries(terms=4),
    "softmax": Softmax(),
    "softmax-su": ScalableSoftmax(),
    "softmax-qwen": LogNSoftmax(),
    "softmax-yarn": YarnSoftmax(),
    "random-features": RandomFeatures(),
    "mamba2": Mamba2(),
    "gated-deltanet": GatedDeltaNet(),
    "mesanet": MesaNet(),
    "forgetting-attention": ForgettingAttention(),
    "window": Window(),
    "top-k": TopK(),
    "gla": Gla(),
    "kda": Kda(),
    "softmax-rope": RotarySoftmax(),
}
STORES = tuple(BUILT_IN)


def make_store(spec: str | Store) -> Store:
    """Return the store called `name[:option=value]...`, built in or imported as `module.Class`.

    >>> make_store("softmax:beta=2")
    Softmax(beta=2)
    """
    if isinstance(spec, Store):
        check_learned_options(spec)
        name_of(spec)  # This registers the object, so that a saved model that names it finds it.
        return spec
    if not isinstance(spec, str):
        raise InputError(f"a store is a name or an instance of a Store, not {spec!r}")
    name, options = plugins.parse_spec(spec)
    if name in BUILT_IN:
        _check_options(name, options)
        return BUILT_IN[name].with_options(**options)
    store = plugins.make_plugin(Store, spec, STORES)
    check_learned_options(store)
    return store


def name_of(store: object) -> str:
    """Return the name under which results list a store, and from which `make_store` rebuilds it."""
    if isinstance(store, str):
        return store.strip()
    changes = {
        name: {k: v for k, v in vars(store).items() if v != getattr(built_in, k)}
        for name, built_in in BUILT_IN.items()
        if type(built_in) is type(store)
    }
    if not changes:
        return plugins.name_of(store)
    closest = min(changes, key=lambda name: len(changes[name]))
    return plugins.format_spec(closest, changes[closest])


def _check_options(name: str, options: dict[str, Any]) -> None:
    fields = dataclasses.fields(BUILT_IN[name])
    bounds = {field.name: get_args(field.type)[1] for field in fields if get_args(field.type)}
    for option, value in options.items():
        if option not in bounds:
            raise InputError(
                f"{name} has no option {option!r}: it has {', '.join(bounds) or 'none'}"
            )
        if not bounds[option].allows(value):
            raise InputError(f"{option} of {name} must be {bounds[option]}, not {value}")
