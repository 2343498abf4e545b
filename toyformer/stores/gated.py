"""List stores: they keep every key and value (the KV cache), and their rule weighs each memory."""

from dataclasses import dataclass

from toyformer.errors import InputError
from toyformer.stores.base import Store
from toyformer.stores.memories import Memories
from toyformer.stores.tensors import Queries, Weights


@dataclass(frozen=True)
class GatedStore(Store):
    """recall(x) = Σ gate(kᵢ·x) vᵢ. A subclass writes `gate` alone.

    >>> class Cube(GatedStore):
    ...     def gate(self, similarity):
    ...         return similarity**3
    >>> round(Cube().capacity(16))
    385
    """

    def gate(self, similarity: Weights) -> Weights:
        """A memory's weight. It must be elementwise, and depend on nothing but the options."""
        raise InputError(f"{type(self).__name__} must define gate(self, similarity)")

    def weigh(self, queries: Queries, memories: Memories) -> Weights:
        """The weight of each memory for each query. The recall is these weights @ values."""
        similarity = queries @ memories.keys.mT
        gate = self.with_defaults_for(memories.dim, memories.length).gate
        return gate(similarity) * memories.presence()
