"""The interface that all stores share, whichever kind of rule they have."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from torch import Tensor

from toyformer.stores import learning, theory
from toyformer.stores.options import Bounds, ExtraKey, ExtraValue, Option
from toyformer.stores.runtime.backends import Backend
from toyformer.stores.runtime.dispatch import checked_recall, select_backend
from toyformer.stores.runtime.introspection import has_custom_weigh
from toyformer.stores.runtime.tensors import (
    Keys,
    PerMemory,
    Queries,
    Recalled,
    Values,
    Weights,
    to_like,
)
from toyformer.stores.theory.setting import Setting


@dataclass(frozen=True)
class Store:
    """A rule for recalling values by key. It holds options, but no memories and no parameters.

    A subclass that writes `recall` alone gets everything else but a prediction.
    """

    family: ClassVar[str] = ""
    """The group of stores that this one is drawn with in figures."""
    token_inputs: ClassVar[Mapping[str, float | ExtraKey | ExtraValue]] = {}
    """The keywords of `recall` that a layer makes from each token. Numbers are initial logits."""
    forgets: ClassVar[bool] = False
    """Whether a recall depends on a memory's age."""
    needs_unit_keys: ClassVar[bool] = False

    # These names start with `builtin_` so that they cannot collide with a user's own attributes.
    builtin_kernel: ClassVar[type[Backend]]
    """The rule's fast kernel. It counts only on the class that defines the rule."""
    builtin_formula: ClassVar[Callable[..., float]]
    """The formula for the rule's ISR. It too counts only on the class that defines the rule."""
    builtin_loop: ClassVar[type[Backend] | None] = None
    """The backend for any `write`, which `RecurrentStore` sets."""
    builtin_gate_kernel: ClassVar[type[Backend] | None] = None
    """The kernel for any `gate`, which `GatedStore` sets."""
    builtin_weigh_kernel: ClassVar[type[Backend]]
    """The kernel for any `weigh`, which `GatedStore` sets."""
    builtin_tensor_options: ClassVar[dict[str, learning.LearnedOption]] = {}
    """The learned options whose bare values depend on a recall's sizes."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.builtin_tensor_options = {
            name: option
            for name, option in learning.declared_options(cls).items()
            if isinstance(option.default, learning.BareTensor)
        }
        # A user calls their own `recall` directly, so nothing else could fill in those options.
        for name in ("recall", "weights") if cls.builtin_tensor_options else ():
            if (method := getattr(cls, name)) is not getattr(Store, name):
                setattr(cls, name, learning.filling_bare_tensors(method))

    def recall(
        self,
        queries: Queries,
        keys: Keys,
        values: Values,
        *,
        causal: bool = False,
        **inputs: PerMemory | None,
    ) -> Recalled:
        """Answer each query from the keys and values. Nothing is normalised or scaled.

        With `causal`, query t sees memories 0 to t. All the built-in stores accept two `inputs`.

        The write strength (`strength`) is η here and β in DeltaNet's papers. A memory with a
        strength of 0 is not written, and does not decay the others unless it is given a `keep`.

        The decay (`keep`) is also known as the forget gate. When memory t is written, all the
        earlier memories are multiplied by keep[t].
        """
        return checked_recall(self, queries, keys, values, causal, inputs)

    def weights(
        self, queries: Queries, keys: Keys, *, causal: bool = False, **inputs: PerMemory | None
    ) -> Weights:
        """Return each memory's weight in each recall, so that `recall == weights @ values`."""
        return checked_recall(self, queries, keys, None, causal, inputs)

    # The runtime compares `recall` and `weights` with these to see whether they are overridden.
    builtin_recall = recall
    builtin_weights = weights

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        """Return how many numbers the store keeps to answer later queries, or NaN if unknown."""
        return select_backend(self, use_kernels=True).state_size(memories, dim, value_dim)

    def predicted_isr(
        self,
        memories: float,
        dim: int,
        *,
        similarity: float = 1.0,
        mean_share: float = 0.0,
        age: float | None = None,
        median: bool = False,
    ) -> float:
        """Return the interference-to-signal ratio for random unit keys, or NaN if unknown.

        `similarity` is the cosine between a query and its key. `mean_share` is the share of the
        values' squared length that lies in their mean. `age` is how many memories were written
        after the one that is asked for, which by default is the oldest. The result is a ratio of
        root mean squares or, with `median`, a prediction of the median over recalls.
        """
        if has_custom_weigh(self):  # The formula for a gate would ignore it.
            return math.nan
        return theory.isr(self, Setting(memories, dim, similarity, mean_share, age, median))

    def capacity(self, dim: int, *, similarity: float = 1.0) -> float:
        """Return the smallest number of memories at which the oldest one's predicted ISR is 1.

        The result is infinite beyond 2**60 memories, and NaN if the store has no prediction.
        """
        return theory.capacity(self, dim, similarity)

    # Options

    def default_inputs(self, dim: int) -> dict[str, Option]:
        """Return the inputs that every memory has when `recall` is not given them."""
        return {}

    def has_bare_tensors(self) -> bool:
        """Return whether a learned option still waits for the sizes of a recall."""
        return any(
            isinstance(getattr(self, name), learning.BareTensor)
            for name in self.builtin_tensor_options
        )

    def with_bare_tensors(self, dim: int, value_dim: int, like: Tensor | None = None) -> Self:
        """Return a copy whose learned options have their bare tensors, converted to suit `like`."""
        options = {}
        for name, option in self.builtin_tensor_options.items():
            if isinstance(getattr(self, name), learning.BareTensor):
                value = option.bare_value(dim, value_dim)
                if like is not None and isinstance(value, Tensor):
                    value = to_like(value, like)
                options[name] = value
        return self.with_options(**options)

    def with_options(self, **options: Any) -> Self:
        """Return a copy with these options changed."""
        return dataclasses.replace(self, **options) if options else self

    def with_defaults(self, **options: Any) -> Self:
        """Return a copy with these options set, skipping any that it lacks or has set already."""
        unset = {f.name for f in dataclasses.fields(self) if getattr(self, f.name) is None}
        return self.with_options(**{name: options[name] for name in unset & options.keys()})

    def with_defaults_for(self, dim: int, memories: float) -> Self:
        """Return a copy with the options that depend on `dim` or `memories` filled in."""
        return self.with_bare_tensors(dim, dim)  # A gate sees no values, so their size is moot.


@dataclass(frozen=True)
class DecayingStore(Store):
    """A store whose rule gets a decay (`keep`) with every memory, which is 1 − 1/d by default.

    A context layer learns the decay from each token instead.
    """

    keep: Annotated[float | None, Bounds(low=0, high=1)] = None
    family = "fading"
    token_inputs: ClassVar = {"keep": 4.0}
    forgets = True

    def default_inputs(self, dim: int) -> dict[str, Option]:
        return {"keep": 1 - 1 / dim if self.keep is None else self.keep}
