"""Stores by name: `relu2`, `softmax:beta=2` or `my_module.MyStore`."""

import dataclasses
from collections.abc import Iterable
from typing import Any, get_args

from toyformer import plugins
from toyformer.errors import InputError
from toyformer.files import digest
from toyformer.stores.base import Store
from toyformer.stores.delta import Delta, GatedDeltaNet
from toyformer.stores.least_squares import LeastSquares, MesaNet
from toyformer.stores.mlp import ReluPower, SwiGLU
from toyformer.stores.outer import Mamba2, Outer
from toyformer.stores.random_features import RandomFeatures
from toyformer.stores.series import ExpSeries
from toyformer.stores.softmax import (
    ForgettingAttention,
    LogNSoftmax,
    ScalableSoftmax,
    Softmax,
    YarnSoftmax,
)
from toyformer.stores.top_k import TopK
from toyformer.stores.window import Window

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
}
STORES = tuple(BUILT_IN)

_given_as_objects: dict[str, Store] = {}
"""Settings hold names alone, so that they can be saved. This leads back to a caller's objects."""
OBJECT = ":object=#"
"""Starts the end of such a name, where it cannot spell out all the object's options."""


def make_store(spec: str | Store) -> Store:
    """The store called `name[:option=value]...`, built in or imported as `module.Class`.

    >>> make_store("softmax:beta=2")
    Softmax(beta=2)
    """
    if isinstance(spec, Store):
        if not _name_is_enough(spec):
            name_of(spec)  # so that a saved model that names this object can find it
        return spec
    if not isinstance(spec, str):
        raise InputError(f"a store is a name or an instance of a Store, not {spec!r}")
    if spec in _given_as_objects:
        return _given_as_objects[spec]
    if OBJECT in spec:
        raise InputError(
            f"{spec} was a Python object with options that a name cannot hold: "
            "make the same object, and pass it to toyformer.make_store first"
        )
    name, options = plugins.parse_spec(spec)
    if name in BUILT_IN:
        _check_options(name, options)
        return BUILT_IN[name].with_options(**options)
    return plugins.make_own(Store, name, options, STORES)


def name_of(store: str | Store | type) -> str:
    """The name under which results list a store, and from which `make_store` makes it again."""
    if isinstance(store, str):
        return store.strip()
    if isinstance(store, type):
        _given_as_objects.pop(plugins.class_name(store), None)
        return plugins.class_name(store)
    relatives = [name for name, base in BUILT_IN.items() if type(base) is type(store)]
    if relatives:
        changes = {
            name: {k: v for k, v in vars(store).items() if v != getattr(BUILT_IN[name], k)}
            for name in relatives
        }
        closest = min(relatives, key=lambda name: len(changes[name]))
        return plugins.format_spec(closest, changes[closest])
    name = plugins.format_spec(plugins.class_name(type(store)), _plain_options(store))
    name += "" if _name_is_enough(store) else OBJECT + _fingerprint(store)
    _given_as_objects[name] = store
    return name


def require_distinct_names(given: Iterable[object]) -> None:
    """Refuse two classes of one name, as a factory or an edited notebook cell makes them."""
    classes: dict[str, type] = {}
    for store in given:
        if isinstance(store, Store | type):
            name, cls = name_of(store), store if isinstance(store, type) else type(store)
            if classes.setdefault(name, cls) is not cls:
                raise InputError(
                    f"two different classes are called {name}: give each its own __name__"
                )


def _plain_options(store: Store) -> dict[str, Any]:
    return {k: v for k, v in vars(store).items() if isinstance(v, int | float | str)}


def _name_is_enough(store: Store) -> bool:
    """Whether the options that a name cannot hold, such as a tuple, are at their defaults."""
    plain, defaults = _plain_options(store), type(store)
    return type(store) in map(type, BUILT_IN.values()) or all(
        name in plain or value is getattr(defaults, name, dataclasses.MISSING)
        for name, value in vars(store).items()
    )


def _fingerprint(store: Store) -> str:
    in_full = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in vars(store).items()}
    return digest(repr(in_full))[:6]


def _check_options(name: str, options: dict[str, Any]) -> None:
    fields = dataclasses.fields(BUILT_IN[name])
    known = {field.name: get_args(field.type)[1] for field in fields if get_args(field.type)}
    for option, value in options.items():
        if option not in known:
            raise InputError(
                f"{name} has no option {option!r}: it has {', '.join(known) or 'none'}"
            )
        if not known[option].allow(value):
            raise InputError(f"{option} of {name} must be {known[option]}, not {value}")
