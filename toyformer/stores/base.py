"""What every store can do, whichever kind of rule it has."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import toyformer.stores  # whose other modules build on `Store`, and so are looked up when called
from toyformer.stores.options import Bounds, Learnables, Option
from toyformer.stores.tensors import Keys, PerMemory, Queries, Recalled, Values, Weights

RULE_NAMES = {"gate", "weigh", "start", "write", "read", "learns_start"}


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
        return toyformer.stores.running.by_rule(self, queries, keys, values, causal, inputs)

    def weights(
        self, queries: Queries, keys: Keys, *, causal: bool = False, **inputs: PerMemory | None
    ) -> Weights:
        """How much each memory counts in each recall: `recall == weights @ values`."""
        return toyformer.stores.running.by_rule(self, queries, keys, None, causal, inputs)

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        """How many numbers the store must keep to answer later queries, or NaN if unknown."""
        return toyformer.stores.kernels.form_for(self, True).size(memories, dim, value_dim)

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
        theory = toyformer.stores.theory
        return theory.isr(self, theory.setting.Setting(memories, dim, similarity, mean_share, age))

    def capacity(self, dim: int, *, similarity: float = 1.0) -> float:
        """The first number of memories with a predicted ISR of 1: infinite beyond 2**60, or NaN."""
        return toyformer.stores.theory.capacity(self, dim, similarity)

    # Options

    def usual_inputs(self, dim: int) -> dict[str, Option]:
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
class Fading(Store):
    """Passes the rule a keep for every memory: 1 − 1/d unless it is given.

    A context layer learns it from each token instead.
    """

    keep: Annotated[float | None, Bounds(low=0, high=1)] = None
    family = "fading"
    token_inputs: ClassVar[dict[str, float]] = {"keep": 4.0}
    forgets = True

    def usual_inputs(self, dim: int) -> dict[str, Option]:
        return {"keep": 1 - 1 / dim if self.keep is None else self.keep}


def author_of(store: Store) -> type:
    """The class that last changed the store's rule. Kernels and predictions are looked up by it.

    A subclass with a rule of its own therefore gets none that were made for its parent's.
    """
    for cls in type(store).__mro__:
        if not RULE_NAMES.isdisjoint(cls.__dict__):
            return cls
    return Store


def has_own_recall(store: Store) -> bool:
    """Whether a user wrote `recall`. If so, layers and measurements go by that alone."""
    return type(store).recall is not Store.recall


def sums_over_memories(store: Store) -> bool:
    """Whether a recall is Σ gate(s)·v up to a normaliser, so that memories can be streamed."""
    return "gate" in vars(author_of(store)) and not (store.forgets or has_own_recall(store))
