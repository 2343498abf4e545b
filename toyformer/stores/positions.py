"""Attention with positional encoding."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from toyformer.stores.kernels.attention import RopeKernel
from toyformer.stores.options import Bounds
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import PerMemoryColumn, Queries, Weights
from toyformer.stores.softmax import Softmax


@dataclass(frozen=True)
class RotarySoftmax(Softmax):
    """`softmax` with rotary positions (RoPE, arXiv 2104.09864): each key is rotated by its age.

    Channels j and j + d/2 form a pair, which rotates back by base^(−2j/d) radians for each later
    memory.
    """

    base: Annotated[float, Bounds(low=1)] = 10_000
    family = "positions"
    about = (
        "This is softmax attention with rotary position embeddings (RoPE), as in most language "
        "models. The older a key is, the further it is rotated from the query, so a query matches "
        "recent keys best."
    )
    forgets = True
    builtin_kernel = RopeKernel

    def weigh(self, queries: Queries, memories: Memories) -> Weights:
        return super().weigh(*self.with_positions(queries, memories))

    def with_positions(self, queries: Queries, memories: Memories) -> tuple[Queries, Memories]:
        """Rotate queries and keys relative to the newest memory, as only their angle matters."""
        newest = memories.position()[:, -1:]
        keys = self.rotate(memories.keys, memories.position() - newest)
        return self.rotate(queries, memories.visible_count() - newest), memories._replace(keys=keys)

    def rotate(self, vectors: Tensor, offsets: PerMemoryColumn) -> Tensor:
        dim, pairs = vectors.shape[-1], vectors.shape[-1] // 2
        angles = offsets * self.base ** (-2 * torch.arange(pairs).to(vectors) / dim)
        x, y, unpaired = vectors.split([pairs, pairs, dim % 2], -1)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([x * cos - y * sin, x * sin + y * cos, unpaired], -1)
