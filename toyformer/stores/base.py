"""What every store can do, given one rule for recall."""

import dataclasses
import itertools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.limits import require_memory
from toyformer.stores.options import Learnable
from toyformer.stores.shapes import (
    Keys,
    Queries,
    Recalled,
    Strength,
    Values,
    Weights,
    batch_shape,
    one_batch,
)


@dataclass(frozen=True)
class Store:
    """A rule for recalling values by key. It holds options, but no memories and no parameters.

    A subclass that writes `recall` alone gets everything else but a prediction.
    """

    family: ClassVar[str] = ""
    """Which stores it is drawn with in figures."""
    token_inputs: ClassVar[dict[str, float]] = {}
    """Keywords of `recall` that a layer learns from each token, each with its starting logit."""
    needs_unit_keys: ClassVar[bool] = False

    def recall(
        self,
        queries: Queries,
        keys: Keys,
        values: Values,
        *,
        causal: bool = False,
        strength: Strength | None = None,
    ) -> Recalled:
        """Answer each query with a weighted sum of the values.

        With `causal`, query t sees memories 0 to t. `strength` is how hard each memory is
        written; 0 means not written. Nothing is normalised or scaled.
        """
        batch = batch_shape(queries, keys, values, strength, causal)
        shape, dtype = (*batch, queries.shape[-2], values.shape[-1]), values.dtype
        if keys.shape[-2] == 0 or 0 in shape:
            return (queries @ (keys.mT @ values).to(queries)).to(dtype).expand(shape)
        if not causal and keys.ndim == values.ndim == 2 and (strength is None or strength.ndim < 2):
            # The whole batch reads the same memories, as in an MLP: do not copy them.
            queries, batch = queries.flatten(0, -2), torch.Size()

        working = torch.promote_types(dtype, torch.float32)
        queries, keys, values = (one_batch(x, batch).to(working) for x in (queries, keys, values))
        if strength is not None:
            strength = one_batch(strength[..., None], batch).to(working)
        with torch.autocast(queries.device.type, enabled=False):
            recalled = self._recall(queries, keys, values, causal, strength)
        return recalled.reshape(shape).to(dtype)

    def _recall(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, strength: Tensor | None
    ) -> Recalled:
        """A built-in store's fast form: one batch dimension, and `strength` as a column."""
        raise InputError(f"{type(self).__name__} must define recall(queries, keys, values, ...)")

    def weights(self, queries: Queries, keys: Keys, *, causal: bool = False) -> Weights:
        """How much each memory counts in each recall: `recall == weights @ values`."""
        memories = keys.shape[-2]
        require_memory(3 * memories**2, f"weighing {memories:,} memories", "use fewer")
        identity = torch.eye(memories, dtype=keys.dtype, device=keys.device)
        if causal:
            return self.recall(queries, keys, identity, causal=True)
        return self.recall(queries, keys, identity)

    def predicted_isr(
        self, memories: float, dim: int, *, similarity: float = 1.0, mean_share: float = 0.0
    ) -> float:
        """The root-mean-square interference-to-signal ratio for random unit keys, or NaN.

        `similarity` is the cosine between a query and its key. `mean_share` is the share of the
        values' squared length that lies in their mean.
        """
        for name, value, low, high in [
            ("memories", memories, 0, math.inf),
            ("dim", dim, 1, math.inf),
            ("similarity", similarity, -1, 1),
            ("mean_share", mean_share, 0, 1),
        ]:
            if not low <= value <= high:
                raise InputError(f"{name} must lie between {low} and {high}, not {value}")
        return self.at(dim, memories)._predicted_isr(max(memories, 1), dim, similarity, mean_share)

    def _predicted_isr(
        self, memories: float, dim: int, similarity: float, mean_share: float
    ) -> float:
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

    def state_size(self, memories: int, dim: int, value_dim: int) -> float:
        """How many numbers the store must keep to answer later queries, or NaN if unknown."""
        return math.nan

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
