"""One recall among more memories than can be held, which arrive a piece at a time."""

import torch
from torch import Tensor

from toyformer.limits import require_memory
from toyformer.stores.base import Store
from toyformer.stores.gated import GatedStore
from toyformer.stores.memory import Memory
from toyformer.stores.shapes import Keys, Queries, Recalled, Values
from toyformer.stores.softmax import Softmax
from toyformer.stores.states import Inputs

PROBES = 64


class Stream:
    """Stands in for a layer's store. Each call adds a piece, and the last returns the recall.

    The queries are the same in every call, and query i is for memory `targets[i]`.
    """

    def __init__(self, store: Store, memories: int, targets: Tensor) -> None:
        self.store, self.memories, self.targets = store, memories, targets
        self.signal = self.noise = torch.zeros(())
        """For each head and query: the squared weight on its target, and the sum of the others."""
        self._seen, self._memory = 0, Memory(store)
        self._total = self._normaliser = torch.zeros(())
        self._nearest = torch.tensor(-1.0)
        self._random = torch.Generator().manual_seed(0)

    def recall_in_layer(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, inputs: Inputs
    ) -> Recalled:
        here = self.targets.to(keys.device) - self._seen
        asking = ((here >= 0) & (here < keys.shape[-2])).nonzero()[:, 0]
        self._seen += keys.shape[-2]
        if self.store.sums_over_memories and not inputs:
            return self._add_to_sum(queries, keys, values, asking, here[asking])
        return self._write(queries, keys, values, inputs, asking, here[asking])

    def _add_to_sum(
        self, queries: Queries, keys: Keys, values: Values, asking: Tensor, asked: Tensor
    ) -> Recalled:
        store, similarity = self.store.at(keys.shape[-1], self.memories), queries @ keys.mT
        assert isinstance(store, GatedStore)
        earlier = torch.ones(())
        if normalised := isinstance(store, Softmax):
            # Weights are relative to the nearest key so far, or a sharp softmax would underflow.
            nearest = similarity.amax(-1, keepdim=True).maximum(self._nearest)
            earlier, self._nearest = store.gate(1 + self._nearest - nearest), nearest
            similarity += 1 - nearest
        weights = store.gate_in_place(similarity)
        if normalised:
            torch.threshold_(weights, 1e-18, 0)  # far smaller numbers slow a processor down
            self._normaliser = earlier * self._normaliser + weights.sum(-1, keepdim=True)
        self._total = earlier * self._total + weights @ values

        on_target = torch.zeros_like(weights[..., :1])
        on_target[..., asking, 0] = weights[..., asking, asked]
        weights[..., asking, asked] = 0
        self.signal = earlier**2 * self.signal + on_target**2
        self.noise = earlier**2 * self.noise + weights.square_().sum(-1, keepdim=True)
        if not normalised or self._seen < self.memories:
            return self._total
        self.signal, self.noise = (x / self._normaliser**2 for x in (self.signal, self.noise))
        return self._total / self._normaliser

    def _write(
        self,
        queries: Queries,
        keys: Keys,
        values: Values,
        inputs: Inputs,
        asking: Tensor,
        asked: Tensor,
    ) -> Recalled:
        """A state does not show its weights, so each value carries probes that reveal them.

        For each of the first queries, one column is 1 at its target alone, and recalls the weight
        there. Another is 0 there and ±1 elsewhere; its recall's mean square is the other weights'.
        """
        count, (dim, width) = min(PROBES, len(self.targets)), (keys.shape[-1], values.shape[-1])
        state = self.store.state_size(self.memories, dim, width + 2 * count)
        require_memory(
            4 * keys[..., 0, 0].numel() * state, "this store's state", "use fewer --memories"
        )
        marks = values.new_zeros(keys.shape[-2], count)
        marks[asked[asking < count], asking[asking < count]] = 1
        signs = 2 * torch.randint(2, marks.shape, generator=self._random).to(marks) - 1
        probes = torch.cat([marks, signs * (1 - marks)], -1).expand(*values.shape[:-1], -1)
        self._memory.write(keys, torch.cat([values, probes], -1), **inputs)
        if self._seen < self.memories:
            return values.new_zeros(*queries.shape[:-1], width)
        recalled: Recalled
        recalled, *probed = self._memory.read(queries).split([width, count, count], -1)
        self.signal, self.noise = (x.diagonal(0, -2, -1)[..., None] ** 2 for x in probed)
        return recalled
