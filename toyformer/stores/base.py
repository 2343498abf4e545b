"""What every store can do, whichever kind of rule it has."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from toyformer.stores import theory
from toyformer.stores.options import Bounds, Learnables, Option
from toyformer.stores.runtime.backends import Backend
from toyformer.stores.runtime.dispatch import checked_recall, select_backend
from toyformer.stores.runtime.tensors import Keys, PerMemory, Queries, Recalled, Values, Weights
from toyformer.stores.theory.setting import Setting


@dataclass(frozen=True)
class Store:
    """A rule for recalling values by key. It holds options, but no memories and no parameters.

    A subclass that writes `recall` alone gets everything else but a prediction.
    """

    family: ClassVar[str] = ""
    """Which stores it is drawn with in figures."""
    token_inputs: ClassVar[dict[str, float]] = {}
    """Keywords of `recall` that a layer learns from each token, each with its starting logit."""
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

        With `causal`, query t sees memories 0 to t. Two `inputs` are common to the stores:

        `strength` (η here, and β in DeltaNet's papers) is how hard each memory is written.
        With 0 it is not written, and fades nothing unless it is given a keep.
        `keep` (their decay, or forget gate): as memory t is written, all before it fade by keep[t].
        """
        return checked_recall(self, queries, keys, values, causal, inputs)

    def weights(
        self, queries: Queries, keys: Keys, *, causal: bool = False, **inputs: PerMemory | None
    ) -> Weights:
        """How much each memory counts in each recall: `recall == weights @ values`."""
        return checked_recall(self, queries, keys, None, causal, inputs)

    # The runtime compares `recall` and `weights` with these to see whether they are overridden.
    builtin_recall = recall
    builtin_weights = weights

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        """How many numbers the store must keep to answer later queries, or NaN if unknown."""
        return select_backend(self, use_kernels=True).size(memories, dim, value_dim)

    def predicted_isr(
        self,
        memories: float,
        dim: int,
        *,
        similarity: float = 1.0,
        mean_share: float = 0.0,
        age: float | None = None,
    ) -> float:
        """The root-mean-square interference-to-signal ratio for random unit keys, or NaN.

        `similarity` is the cosine between a query and its key. `mean_share` is the share of the
        values' squared length that lies in their mean. `age` is how many memories were written
        after the one that is asked for; with none, all ages are pooled.
        """
        return theory.isr(self, Setting(memories, dim, similarity, mean_share, age))

    def capacity(self, dim: int, *, similarity: float = 1.0) -> float:
        """The first number of memories with a predicted ISR of 1: infinite beyond 2**60, or NaN."""
        return theory.capacity(self, dim, similarity)

    # Options

    def default_inputs(self, dim: int) -> dict[str, Option]:
        """The inputs that every memory has where `recall` is not given them."""
        return {}

    def learnable(self, dim: int, unit_keys: bool) -> Learnables:
        """The options that a layer may learn where the user left them unset."""
        return {}

    def with_options(self, **options: Any) -> Self:
        """A copy with other options."""
        return dataclasses.replace(self, **options) if options else self

    def with_defaults(self, **options: Any) -> Self:
        """A copy in which those of these options that the store has, and are unset, are set."""
        unset = {f.name for f in dataclasses.fields(self) if getattr(self, f.name) is None}
        return self.with_options(**{name: options[name] for name in unset & options.keys()})

    def with_defaults_for(self, dim: int, memories: float) -> Self:
        """A copy with the options that depend on the dimension or on the load filled in."""
        return self


@dataclass(frozen=True)
class DecayingStore(Store):
    """Passes the rule a keep for every memory: 1 − 1/d unless it is given.

    A context layer learns it from each token instead.
    """

    keep: Annotated[float | None, Bounds(low=0, high=1)] = None
    family = "fading"
    token_inputs: ClassVar[dict[str, float]] = {"keep": 4.0}
    forgets = True

    def default_inputs(self, dim: int) -> dict[str, Option]:
        return {"keep": 1 - 1 / dim if self.keep is None else self.keep}
