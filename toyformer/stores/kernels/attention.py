"""The kernel of `softmax` and its relatives: PyTorch's fused attention, wherever it applies."""

import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from toyformer.stores.kernels import blocks, fading_attention
from toyformer.stores.memories import Memories, is_present
from toyformer.stores.softmax import Softmax
from toyformer.stores.tensors import Keys, Queries, Recalled, Values, Weights, is_traced


class Attention(blocks.ByRows):
    """Strength and fade count in the normaliser too, so the state lists them beside the values."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        causal = memories.causal_queries > 0
        fades = causal and memories.keep is not None
        goes_on = 0 < memories.causal_queries < memories.length
        if blocks.fits_one_block(queries, memories.keys) or goes_on or (fades and is_traced()):
            return super().recall(queries, memories)
        if fades:
            return fading_attention.attend(self.sharpened(queries, memories), memories)
        queries, keys = self.with_logs(queries, memories)
        recalled = attend(queries, keys, memories.values, causal)
        if memories.strength is None:
            return recalled
        finds_any = (
            memories.seen() > 0 if causal else is_present(keys[..., -1:]).any(1, keepdim=True)
        )
        return recalled * finds_any

    def sharpened(self, queries: Queries, memories: Memories) -> Queries:
        """The queries times β."""
        beta: Queries = self.store.beta_among(memories.seen().to(queries.dtype), memories.dim)
        return beta * queries

    def with_logs(self, queries: Queries, memories: Memories) -> tuple[Queries, Keys]:
        """Queries and keys whose products are the scores, for a presence that all queries share.

        The log of each memory's presence is appended to its key, and 1 to each query.
        """
        queries = self.sharpened(queries, memories)
        if not memories.inputs:
            return queries, memories.keys
        logs = memories._replace(causal_queries=0).log_presence().mT
        return pad(queries, (0, 1), value=1), torch.cat([memories.keys, logs], -1)


class Turning(Attention):
    """`softmax-rope`: once the queries and keys are turned, the rest is `softmax`."""

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        plain = Attention(Softmax(self.store.beta))
        return plain.recall(*self.store.with_positions(queries, memories))


def attend(
    queries: Queries, keys: Keys, values: Values, causal: bool, bias: Weights | None = None
) -> Recalled:
    """softmax(QKᵀ + bias) V. The bias must need no gradient."""
    dim, value_dim = keys.shape[-1], values.shape[-1]
    # The fused kernel silently forms the whole matrix unless its inputs are 4-D and equally wide.
    width = max(dim, value_dim)
    width += -width % 8  # on CUDA, that width must also be a multiple of 8
    # The batch stays in dimension 0, since CUDA cannot launch more than 65,535 heads.
    queries, keys, values = (
        (x if x.shape[-1] == width else pad(x, (0, width - x.shape[-1]))).contiguous()[:, None]
        for x in (queries, keys, values)
    )
    mask = None if bias is None else bias[:, None]
    attended = scaled_dot_product_attention(queries, keys, values, mask, is_causal=causal, scale=1)
    # A copy, since the kernel's backward pass needs its output, and the caller may add to it.
    return attended[..., :value_dim].squeeze(1).clone()
