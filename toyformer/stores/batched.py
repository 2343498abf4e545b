"""The plumbing that the built-in stores share, so that their own files hold only mathematics.

It checks the arguments, merges their batch dimensions into one, and works in at least float32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor

from toyformer.stores.base import Store, identity_values
from toyformer.stores.options import Bounds
from toyformer.stores.shapes import (
    Keys,
    Memories,
    PerMemory,
    Queries,
    Recalled,
    Values,
    Weights,
    batch_shape,
    broadcast,
    is_traced,
    moved,
    one_batch,
    require_in_range,
    widened,
)
from toyformer.stores.states import Inputs, State, StateShapes, appended, columns

_STAND_INS = ("recall_in_layer", "state_shapes", "state_after", "recall_from", "recall_after")


@dataclass(frozen=True)
class BatchedStore(Store):
    """A subclass writes `_recall` and `_weights`. With a compact state, also the four after."""

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        """The fast form."""
        raise NotImplementedError

    def _weights(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        """The definition, where the weights have a formula."""
        identity = identity_values(memories.keys).expand(len(queries), -1, -1)
        return self._recall(queries, memories._replace(values=identity), causal)

    def _state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        """Unless a store knows better, its state is the keys, values, strengths and keeps."""
        return [(None, dim), (None, value_dim), (None, 1), (None, 1)]

    def _write(self, state: State, memories: Memories) -> State:
        """A new state that holds these memories too."""
        return appended(state, memories.keys, memories.values, memories.strength, memories.keep)

    def _read(self, state: State, queries: Queries) -> Recalled:
        """Recall among all that a state holds."""
        return self._recall(queries, Memories.kept_in(state), False)

    def _continue(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        """Causal recall of a sequence that follows what a state holds."""
        return self._recall(
            queries, Memories.kept_in(BatchedStore._write(self, state, memories)), True
        )

    def _own_keep(self, dim: int) -> float | None:
        """The keep of every memory, where `recall` is given none."""
        return None

    def __init_subclass__(cls) -> None:
        """A user's own `recall` is the rule, so nothing that stands in for ours is inherited."""
        if cls.recall is not BatchedStore.recall:
            for name in _STAND_INS:
                setattr(cls, name, vars(cls).get(name, getattr(Store, name)))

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
        return self._apply(self._recall, queries, keys, values, causal, strength, keep, True)

    def weights(  # type: ignore[override]
        self,
        queries: Queries,
        keys: Keys,
        *,
        causal: bool = False,
        strength: PerMemory | None = None,
        keep: PerMemory | None = None,
    ) -> Weights:
        return self._apply(self._weights, queries, keys, None, causal, strength, keep, True)

    def recall_in_layer(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, inputs: Inputs
    ) -> Recalled:
        strength, keep = inputs.get("strength"), inputs.get("keep")
        return self._apply(self._recall, queries, keys, values, causal, strength, keep, False)

    def _apply(
        self,
        rule: Callable[[Queries, Memories, bool], Tensor],
        queries: Queries,
        keys: Keys,
        values: Values | None,
        causal: bool,
        strength: PerMemory | None,
        keep: PerMemory | None,
        checked: bool,
    ) -> Tensor:
        """Recall or, with no values, the weights."""
        weighing, values = values is None, keys if values is None else values
        batch = batch_shape(queries, keys, values, strength, causal, keep)
        inputs = {name: x for name, x in [("strength", strength), ("keep", keep)] if x is not None}
        if checked:
            require_in_range(inputs)
        shape = (*batch, queries.shape[-2], keys.shape[-2] if weighing else values.shape[-1])
        if keys.shape[-2] == 0 or 0 in shape:
            nothing = keys.mT if weighing else keys.mT @ values
            return (queries @ nothing.to(queries)).to(values.dtype).expand(shape)
        if (
            not causal
            and keys.ndim == values.ndim == 2
            and all(x.ndim < 2 for x in inputs.values())
        ):
            # The whole batch reads the same memories, as in an MLP: do not copy them.
            queries, batch = queries.flatten(0, -2), torch.Size()
        wide = widened(values)
        memories = self._memories(keys, wide, inputs, batch, wide, checked)
        with _in_full_precision(wide):
            result = rule(one_batch(queries, batch).to(wide.dtype), memories, causal)
        return result.reshape(shape).to(values.dtype)

    def state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        return self._state_shapes(dim, value_dim)

    def state_after(
        self, state: State, keys: Keys, values: Values, inputs: Inputs, checked: bool = False
    ) -> State:
        batch, flat = _flattened(state)
        memories = self._memories(keys, values, inputs, batch, flat[0], checked)
        with _in_full_precision(flat[0]):
            return tuple(x.reshape(*batch, *x.shape[1:]) for x in self._write(flat, memories))

    def recall_from(self, state: State, queries: Queries) -> Recalled:
        batch = broadcast([queries.shape[:-2], state[0].shape[:-2]])
        if state[0].ndim == 2:
            asking, flat = queries.flatten(0, -2)[None], _flattened(state)[1]
        else:
            asking, flat = one_batch(queries, batch), _flattened(state, batch)[1]
        with _in_full_precision(flat[0]):
            recalled = self._read(flat, moved(asking, flat[0]))
        return moved(recalled, queries).reshape(*batch, queries.shape[-2], recalled.shape[-1])

    def recall_after(
        self, state: State, queries: Queries, keys: Keys, values: Values, inputs: Inputs
    ) -> Recalled:
        batch, flat = _flattened(state)
        memories = self._memories(keys, values, inputs, batch, flat[0], False)
        with _in_full_precision(flat[0]):
            recalled = self._continue(flat, moved(one_batch(queries, batch), flat[0]), memories)
        return moved(recalled, values).reshape(values.shape)

    def _memories(
        self,
        keys: Keys,
        values: Values,
        inputs: Inputs,
        batch: torch.Size,
        like: Tensor,
        checked: bool,
    ) -> Memories:
        keys, values = (moved(one_batch(x, batch), like) for x in (keys, values))
        strength, keep = (
            None if x is None else moved(one_batch(x, batch), like)
            for x in columns(inputs, ["strength", "keep"])
        )
        if keep is None and (own := self._own_keep(keys.shape[-1])) is not None:
            keep = keys.new_full((*keys.shape[:2], 1), own)
            # A memory that is left out does not age the others.
            keep = keep if strength is None else torch.where(strength > 0, keep, 1)
        return Memories(keys, values, strength, keep, checked and not is_traced())


@dataclass(frozen=True)
class Fading(BatchedStore):
    """Gives a store a keep of its own: 1 − 1/d unless it is given. A layer learns it instead."""

    keep: Annotated[float | None, Bounds(low=0, high=1)] = None
    family: ClassVar[str] = "fading"
    token_inputs: ClassVar[dict[str, float]] = {"keep": 4.0}
    forgets: ClassVar[bool] = True

    def _own_keep(self, dim: int) -> float:
        return 1 - 1 / dim if self.keep is None else self.keep


def _flattened(state: State, batch: torch.Size | None = None) -> tuple[torch.Size, State]:
    batch = state[0].shape[:-2] if batch is None else batch
    return batch, tuple(widened(one_batch(x, batch)) for x in state)


def _in_full_precision(like: Tensor) -> torch.autocast:
    return torch.autocast("cpu" if like.is_meta else like.device.type, enabled=False)
