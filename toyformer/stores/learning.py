"""`learned`, which declares an option that a layer learns on its store's behalf."""

import functools
import inspect
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from toyformer.errors import InputError, as_input_error
from toyformer.stores.options import Option
from toyformer.support import plugins
from toyformer.support.randomness import seeded_global_rng

Initialiser = Option | Callable[[int, int], Option]
"""A number or a tensor, or a function of `(dim, value_dim)` that returns one."""
_SAME_AS_START: Any = object()


def learned(
    start: "Initialiser | StartByLayer",
    *,
    bare: Initialiser | None = _SAME_AS_START,
    positive: bool = False,
    fraction: bool = False,
) -> Any:
    """Declare a dataclass field that a layer learns from `start`, and that is `bare` elsewhere.

    Either may be a function of `(dim, value_dim)` that returns a tensor. While it is learned, a
    `positive` option stays above 0, and a `fraction` between 0 and 1. An option that is given a
    value, even its default one, is fixed.

    >>> import toyformer
    >>> @dataclass(frozen=True)
    ... class Exp(toyformer.GatedStore):
    ...     beta: float = learned(10.0, positive=True)
    >>> Exp(), Exp(beta=10.0), Exp().beta / 2
    (Exp(beta=learned(10.0)), Exp(beta=10.0), 5.0)
    """
    return LearnedOption(start, start if bare is _SAME_AS_START else bare, positive, fraction)


@dataclass(frozen=True)
class StartByLayer:
    """Two starts for an option, since only a context layer scales its queries to length 1."""

    context: Initialiser
    weight: Initialiser


class BareNumber(float, plugins.UnsetOption):
    """The value of a learned option that was not given. Its type tells it from a fixed number."""

    def __repr__(self) -> str:
        return f"learned({float(self)})"

    def __str__(self) -> str:
        return str(float(self))


@dataclass(frozen=True, repr=False)
class BareTensor(plugins.UnsetOption):
    """A placeholder for a learned option's tensor, until a recall tells its sizes and dtype."""

    def __repr__(self) -> str:
        return "learned(...)"


class LearnedOption(plugins.OptionDeclaration):
    """What `learned` returns: a descriptor that gives a dataclass the field's default."""

    def __init__(self, start: Any, bare: Any, positive: bool, fraction: bool) -> None:
        self.start, self.bare, self.positive, self.fraction = start, bare, positive, fraction
        self.name = self.qualified_name = "a learned option"
        if not (callable(start) or isinstance(start, StartByLayer)):
            self._require_in_range(self._evaluate(start, 0, 0))
        self.default: BareNumber | BareTensor | None = None
        if callable(bare) or isinstance(bare, Tensor):
            self.default = BareTensor()
        elif bare is not None:
            self.default = BareNumber(self._evaluate(bare, 0, 0))
        self.bare_value = functools.lru_cache(maxsize=16)(self._draw_bare_value)

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.name, self.qualified_name = owner, name, f"{owner.__name__}.{name}"

    def __get__(self, store: object, owner: type) -> BareNumber | BareTensor | None:
        # A dataclass's instance holds its own value, so only a faulty class's gets this far.
        if store is not None:
            self.require_field()
        return self.default

    def __reduce__(self) -> tuple[Any, ...]:
        # A notebook's class is sent to a worker process by value, and the cache cannot be.
        names = {key: vars(self)[key] for key in ("owner", "name", "qualified_name")}
        return type(self), (self.start, self.bare, self.positive, self.fraction), names

    def __repr__(self) -> str:
        start, bare = (
            plugins.source_of(x).strip() if inspect.isfunction(x) else x
            for x in (self.start, self.bare)
        )
        return f"learned({start}, bare={bare}, positive={self.positive}, fraction={self.fraction})"

    def require_field(self) -> None:
        """Raise an InputError unless `@dataclass` has made this option a field."""
        is_dataclass = "__dataclass_fields__" in vars(self.owner)
        if not is_dataclass or self.name not in inspect.get_annotations(self.owner):
            raise InputError(
                f"{self.qualified_name} is learned, so it must be a field: put "
                f"@dataclass(frozen=True) above the class, and write {self.name}: float = ..."
            )

    def initial_value(self, dim: int, value_dim: int, in_context: bool) -> Option:
        """Return the value that a layer starts from. A random one follows the model's seed."""
        start = self.start
        if isinstance(start, StartByLayer):
            start = start.context if in_context else start.weight
        return self._require_in_range(self._evaluate(start, dim, value_dim))

    def _draw_bare_value(self, dim: int, value_dim: int) -> Option:
        def draw() -> Option:
            with seeded_global_rng(f"option {self.name}"):
                return self._evaluate(self.bare, dim, value_dim)

        # The value is cached, so it must not be made under the caller's tracer or inference mode.
        with ThreadPoolExecutor(1) as other_thread:
            return other_thread.submit(draw).result()

    def _evaluate(self, value: Any, dim: int, value_dim: int) -> Option:
        if callable(value):
            problem = f"{self.qualified_name} needs a function of (dim, value_dim)"
            with as_input_error(problem, TypeError):
                value = value(dim, value_dim)
        if isinstance(value, Tensor):
            return value.detach().to(torch.get_default_dtype())
        if not isinstance(value, int | float):
            raise InputError(f"{self.qualified_name} must be a number or a tensor, not {value!r}")
        return float(value)

    def _require_in_range(self, start: Option) -> Option:
        low = 0 if self.positive or self.fraction else -math.inf
        high = 1 if self.fraction else math.inf
        inside = (start > low) & (start < high)
        if not (inside if isinstance(inside, bool) else inside.is_meta or inside.all()):
            found = "" if isinstance(start, Tensor) else f", not at {start:g}"
            raise InputError(
                f"{self.qualified_name} must start above {low:g} and below {high:g}{found}"
            )
        return start


def declared_options(cls: type) -> dict[str, LearnedOption]:
    """Return the options that a class declares with `learned`, or inherits."""
    attributes = {name: x for base in reversed(cls.__mro__) for name, x in vars(base).items()}
    return {name: x for name, x in attributes.items() if isinstance(x, LearnedOption)}


def options_to_learn(store: object) -> dict[str, LearnedOption]:
    """Return the store's learned options that were not given a value."""
    declared = declared_options(type(store))
    return {name: x for name, x in declared.items() if _is_unset(getattr(store, name))}


def check_learned_options(store: object) -> None:
    """Raise an InputError if a learned option is not a field, or is fixed at a non-number."""
    for name, option in declared_options(type(store)).items():
        option.require_field()
        value = getattr(store, name)
        if not (_is_unset(value) or isinstance(value, int | float | Tensor)):
            raise InputError(f"{option.qualified_name} must be a number or a tensor, not {value!r}")


def _is_unset(value: object) -> bool:
    return value is None or isinstance(value, plugins.UnsetOption)


def filling_bare_tensors(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Wrap a user's own `recall` or `weights`, so that it finds tensors in its learned options."""

    @functools.wraps(method)
    def wrapper(store: Any, *arguments: Any, **keywords: Any) -> Tensor:
        if store.has_bare_tensors():
            bound = inspect.signature(method).bind(store, *arguments, **keywords)
            _, queries, *others = bound.arguments.values()
            values = others[1] if method.__name__ == "recall" else queries
            store = store.with_bare_tensors(queries.shape[-1], values.shape[-1], queries)
        return method(store, *arguments, **keywords)

    return wrapper
