"""Linear attention: all memories summed into one matrix."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

from torch import Tensor

from toyformer.stores.gated import GatedStore
from toyformer.stores.shapes import (
    Keys,
    Matrix,
    Queries,
    Recalled,
    Values,
    Weights,
    from_chunks,
    in_chunks,
    sum_of_earlier,
)


@runtime_checkable
class KeepsOneMatrix(Protocol):
    """A store whose whole state is a matrix W, so that recall is `queries @ W`."""

    def write(self, matrix: Matrix, keys: Keys, values: Values) -> Matrix:
        """The matrix after these memories too."""


@dataclass(frozen=True)
class Outer(GatedStore):
    """A write adds the outer product of key and value, so a weight is the similarity itself."""

    family: ClassVar[str] = "linear"

    def gate(self, similarity: Weights) -> Weights:
        return similarity

    def write(self, matrix: Matrix, keys: Keys, values: Values) -> Matrix:
        """W + KᵀV."""
        return matrix + keys.mT @ values

    def _recall(
        self, queries: Queries, keys: Keys, values: Values, causal: bool, strength: Tensor | None
    ) -> Recalled:
        if strength is not None:
            keys = strength * keys
        if not causal:
            return queries @ (keys.mT @ values)
        # Earlier chunks are read through their matrix, and a query's own chunk by the definition.
        tokens = queries.shape[1]
        queries, keys, values = in_chunks(queries), in_chunks(keys), in_chunks(values)
        recalled = queries @ sum_of_earlier(keys.mT @ values)
        return from_chunks(recalled.add_((queries @ keys.mT).tril_() @ values), tokens)

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return dim * value_dim
