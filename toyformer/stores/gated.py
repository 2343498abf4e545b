"""List stores: they keep every key and value (the KV cache), and their rule weighs each memory."""

from dataclasses import dataclass

from toyformer.errors import InputError
from toyformer.stores.base import Store
from toyformer.stores.kernels.blocks import BlockwiseKernel
from toyformer.stores.kernels.gates import GateKernel
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import Queries, Weights


@dataclass(frozen=True)
class GatedStore(Store):
    """recall(x) = Σ gate(kᵢ·x) vᵢ. A subclass writes `gate` alone.

    >>> class Cube(GatedStore):
    ...     def gate(self, similarity):
    ...         return similarity**3
    >>> round(Cube().capacity(16))
    385
    """

    builtin_gate_kernel = GateKernel
    builtin_weigh_kernel = BlockwiseKernel

    def gate(self, similarity: Weights) -> Weights:
        """Return a memory's weight. It must be elementwise and depend only on the options."""
        raise InputError(f"{type(self).__name__} must define gate(self, similarity)")

    def weigh(self, queries: Queries, memories: Memories) -> Weights:
        """Return each memory's weight for each query. The recall is these weights @ values."""
        similarity = queries @ memories.keys.mT
        gate = self.with_defaults_for(memories.dim, memories.length).gate
        return gate(similarity) * memories.write_weights()

    # A subclass that defines a new `gate` is weighed by this, whatever `weigh` it inherits.
    weigh_by_gate = weigh
