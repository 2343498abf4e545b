"""What every store can do, given one rule for recall."""

import dataclasses
import inspect
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.limits import require_memory
from toyformer.stores.options import Learnable
from toyformer.stores.predictions import Setting
from toyformer.stores.shapes import Keys, PerMemory, Queries, Recalled, Values, Weights
from toyformer.stores.states import Inputs, State, StateShapes, appended, columns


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
        strength: PerMemory | None = None,
        keep: PerMemory | None = None,
    ) -> Recalled:
        """Answer each query with a weighted sum of the values. Nothing is normalised or scaled.

        With `causal`, query t sees memories 0 to t. `strength` is how hard each memory is
        written; 0 means not written. As memory t is written, all earlier ones fade by `keep[t]`.
        """
        raise InputError(f"{type(self).__name__} must define recall(queries, keys, values, ...)")

    def weights(
        self,
        queries: Queries,
        keys: Keys,
        *,
        causal: bool = False,
        strength: PerMemory | None = None,
        keep: PerMemory | None = None,
        **others: PerMemory,
    ) -> Weights:
        """How much each memory counts in each recall: `recall == weights @ values`."""
        inputs = {"strength": strength, "keep": keep, **others}
        return self.call(self.recall, queries, keys, identity_values(keys), causal=causal, **inputs)

    def call(self, method: Callable[..., Tensor], *tensors: Tensor, **keywords: Any) -> Tensor:
        """Pass only the keywords that are in use, since a user's method may not take the rest."""
        used = {name: x for name, x in keywords.items() if x is not None and x is not False}
        try:
            return method(*tensors, **used)
        except TypeError:
            self.require_keywords(used, method)
            raise

    def require_keywords(
        self, names: Iterable[str], method: Callable[..., Tensor] | None = None
    ) -> None:
        """Refuse a store whose `recall`, or other method, lacks a keyword that is needed."""
        method = method or self.recall
        for name in names:
            try:
                inspect.signature(method).bind_partial(**{name: None})
            except TypeError:
                raise InputError(
                    f"{type(self).__name__}.{method.__name__} must take the keyword {name} "
                    "to be used in this way"
                ) from None

    @property
    def sums_over_memories(self) -> bool:
        """Whether a recall is Σ gate(s)·v up to a normaliser, so that memories can be streamed."""
        return False

    # Predictions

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
        return self._predict(Setting(memories, dim, similarity, mean_share, age))

    def predicted_isr_from(
        self,
        cosines: Tensor,
        memories: float,
        dim: int,
        *,
        similarity: float = 1.0,
        mean_share: float = 0.0,
        age: float | None = None,
    ) -> float:
        """`predicted_isr` for any unit keys, given a sample of the cosines between two of them."""
        return self._predict(Setting(memories, dim, similarity, mean_share, age, cosines))

    def _predict(self, setting: Setting) -> float:
        store = self.at(setting.dim, setting.memories)
        return store._predicted_isr(dataclasses.replace(setting, memories=max(setting.memories, 1)))

    def _predicted_isr(self, setting: Setting) -> float:
        return math.nan

    def capacity(self, dim: int, *, similarity: float = 1.0) -> float:
        """The first number of memories with a predicted ISR of 1: infinite beyond 2**60, or NaN."""
        from scipy.optimize import brentq  # slow to import, and needed only here

        def excess(memories: float) -> float:
            return min(self.predicted_isr(memories, dim, similarity=similarity), 1e9) - 1

        if math.isnan(excess(2)):
            return math.nan
        # With noisy queries least squares peaks at M = d, so the search must not step over that.
        for low, high in itertools.pairwise(sorted({dim, *(2.0**n for n in range(61))})):
            if excess(high) >= 0:
                return float(brentq(excess, low, high))
        return math.inf

    # What layers and `Memory` use. Knowing only `recall`, a store must keep all that it was given.

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        """How many numbers the store must keep to answer later queries, or NaN if unknown."""
        return math.nan

    def recall_in_layer(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, inputs: Inputs
    ) -> Recalled:
        """`recall`, without the checks that look at the numbers in a tensor."""
        return self.call(self.recall, queries, keys, values, causal=causal, **inputs)

    def state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        """The rows and columns of each tensor of a state."""
        return [(None, dim), (None, value_dim), *[(None, 1)] * len(self._input_names())]

    def state_after(
        self, state: State, keys: Keys, values: Values, inputs: Inputs, checked: bool = False
    ) -> State:
        """A new state that holds these memories too."""
        return appended(state, keys, values, *columns(inputs, self._input_names()))

    def recall_from(self, state: State, queries: Queries) -> Recalled:
        """Recall among all that a state holds."""
        return self.recall_in_layer(queries, state[0], state[1], False, self._inputs_in(state))

    def recall_after(
        self, state: State, queries: Queries, keys: Keys, values: Values, inputs: Inputs
    ) -> Recalled:
        """Causal recall of a sequence that follows what a state holds."""
        earlier, whole = state[0].shape[-2], self.state_after(state, keys, values, inputs)
        # Causal recall needs a query for every memory. The earlier keys stand in for theirs.
        queries = torch.cat([state[0], queries], -2)
        recalled = self.recall_in_layer(queries, whole[0], whole[1], True, self._inputs_in(whole))
        return recalled[..., earlier:, :]

    def _input_names(self) -> list[str]:
        return list(dict.fromkeys(["strength", "keep", *self.token_inputs]))

    def _inputs_in(self, state: State) -> Inputs:
        kept = zip(self._input_names(), state[2:], strict=True)
        return {name: column[..., 0] for name, column in kept if column.shape[-2]}

    # Options

    def at(self, dim: int, memories: float) -> "Store":
        """This store with the options that depend on the dimension or the load filled in."""
        return self

    def learnable(self, dim: int, unit_keys: bool) -> dict[str, Learnable]:
        """The options that a layer may learn where the user left them unset."""
        return {}

    def with_options(self, **options: Any) -> Self:
        """A copy with other options."""
        return dataclasses.replace(self, **options) if options else self

    def with_defaults(self, **options: Any) -> Self:
        """A copy in which those of these options that the store has, and are unset, are set."""
        unset = {f.name for f in dataclasses.fields(self) if getattr(self, f.name) is None}
        return self.with_options(**{name: options[name] for name in unset & options.keys()})


def identity_values(keys: Keys) -> Values:
    """The values whose recall is the weights themselves."""
    memories = keys.shape[-2]
    require_memory(3 * memories**2, f"weighing {memories:,} memories", "use fewer")
    return torch.eye(memories, dtype=keys.dtype, device=keys.device)
