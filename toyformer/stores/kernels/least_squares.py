"""The kernel of `least-squares` and `mesanet`. It works in float64 wherever float32 would fail."""

import contextlib

import torch
from torch import Tensor
from torch.linalg import cholesky_ex, solve_ex, solve_triangular

from toyformer.errors import InputError
from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.chunks import (
    ChunkDecays,
    chunk_decays,
    decay_state,
    from_chunks,
    lower_triangle,
    scale_by,
    states_before_chunks,
    to_chunks,
)
from toyformer.stores.kernels.linear import LinearKernel
from toyformer.stores.options import Option
from toyformer.stores.runtime.log_decay import log_decay_to_end, safe_log
from toyformer.stores.runtime.references import RecurrentReference
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.tensors import (
    Keys,
    PerMemoryColumn,
    Queries,
    Recalled,
    State,
    Values,
    Weights,
    to_float64,
    to_like,
)

MIN_FLOAT32_RIDGE = 0.01
"""The smallest ridge, relative to a key's squared length, that float32 solves accurately."""
RANK_TOLERANCE = 16 * torch.finfo(torch.float32).eps
"""In float32, singular values of the keys below this share of the largest are rounding errors."""


class LeastSquaresKernel(RecurrentReference):
    """Strength and decay weight a squared error, so their square root scales a key and value."""

    def write(self, state: State, memories: Memories) -> State:
        root = _sqrt_write_weight(memories, memories.keep)
        keys, values = to_float64(root * memories.keys), to_float64(root * memories.values)
        H, G = (to_float64(decay_state(part, memories.keep)) for part in state)
        return H + keys.mT @ keys, G + keys.mT @ values

    def read(self, state: State, queries: Queries) -> Recalled:
        H, G = state
        if not self._has_ridge():
            inverse: Tensor = torch.linalg.pinv(H, rtol=RANK_TOLERANCE**2, hermitian=True)
            return queries @ inverse @ G
        return _solve(self._with_ridge(H), queries.mT).mT @ G

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        if not self._has_ridge():
            raise InputError(
                "causal least-squares needs a ridge above zero, as in least-squares:ridge=0.1"
            )
        ridge, keep = self.store.penalty(), memories.keep
        root = None if memories.strength is None else _sqrt_write_weight(memories, None)
        tensors = *state, queries, scale_by(memories.keys, root), scale_by(memories.values, root)
        if memories.may_read_values and keep is None:
            longest = tensors[3].detach().square().sum(-1).max()
            # A long run of near-equal keys can fail here too, and is then left to float64.
            with contextlib.suppress(torch.linalg.LinAlgError):
                if ridge >= 0.99 * MIN_FLOAT32_RIDGE * longest:
                    return _recall_in_chunks(*tensors, ridge=ridge, check_errors=True)
        float64_tensors = map(to_float64, tensors)
        if keep is None:
            recalled = _recall_in_chunks(
                *float64_tensors, ridge=ridge, check_errors=memories.may_read_values
            )
        else:
            recalled = _recall_token_by_token(*float64_tensors, ridge=ridge, keep=to_float64(keep))
        return to_like(recalled, queries)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        if memories.causal_queries:
            return super().recall(queries, memories)
        matrix = self._pseudoinverse(memories) @ to_float64(memories.values)
        return to_like(to_float64(queries) @ matrix, queries)

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        if memories.causal_queries:
            return super().weights(queries, memories)
        return to_like(to_float64(queries) @ self._pseudoinverse(memories), queries)

    def _has_ridge(self) -> bool:
        """Return whether λ > 0. A learned λ always is, and reading its value would stop tracing."""
        return isinstance(self.store.penalty(), Tensor) or self.store.penalty() > 0

    def _pseudoinverse(self, memories: Memories) -> Tensor:
        """Return (KᵀK + λI)⁻¹Kᵀ in float64, which multiplies the values to give W."""
        tolerance = None if memories.keys.dtype == torch.float64 else RANK_TOLERANCE
        root = to_float64(_sqrt_write_weight(memories, memories.keep))
        keys = root * to_float64(memories.keys)
        if self._has_ridge():
            return _solve(self._with_ridge(keys.mT @ keys), keys.mT) * root.mT
        # `lstsq` is avoided because its default CPU driver misjudges the rank.
        return torch.mul(torch.linalg.pinv(keys, rtol=tolerance), root.mT)

    def _with_ridge(self, H: Tensor) -> Tensor:
        return H + _scaled_identity(self.store.penalty(), H)


def _sqrt_write_weight(memories: Memories, keep: PerMemoryColumn | None) -> PerMemoryColumn:
    log_weight = safe_log(memories.strength_or_ones())
    if keep is not None:
        log_weight = log_weight + log_decay_to_end(safe_log(keep))
    return (log_weight / 2).exp()


def _scaled_identity(scale: Option, like: Tensor) -> Tensor:
    """Return a multiple of the identity matrix that is as wide as `like`."""
    identity = torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
    return identity * (scale.to(like.device) if isinstance(scale, Tensor) else scale)


def _solve(matrices: Tensor, right: Tensor) -> Tensor:
    solved: Tensor = solve_ex(matrices, right)[0]  # `solve` would synchronise with a GPU.
    return solved


def _recall_in_chunks(
    H: Tensor,
    G: Tensor,
    queries: Queries,
    keys: Keys,
    values: Values,
    *,
    ridge: Option,
    check_errors: bool,
) -> Recalled:
    """Return the exact causal recall, with two Cholesky factorisations per chunk and no loop.

    Whitened by the keys of all earlier chunks, a chunk is a ridge regression with λ = 1 on what
    their matrix gets wrong. The factor of I + KKᵀ is triangular, so that it solves that
    regression for every prefix of the chunk at once.
    """
    tokens = keys.shape[1]
    queries, keys, values = map(to_chunks, (queries, keys, values))

    def inverse_factor(gram: Tensor, penalty: Option) -> Tensor:
        factor = cholesky_ex(gram + _scaled_identity(penalty, gram), check_errors=check_errors)[0]
        inverse: Tensor = solve_triangular(factor, _scaled_identity(1.0, factor), upper=False)
        return inverse

    grams, sums = (
        states_before_chunks(H, keys.mT @ keys, ChunkDecays()),
        states_before_chunks(G, keys.mT @ values, ChunkDecays()),
    )
    whiten = inverse_factor(grams, ridge)
    matrix, queries, keys = whiten @ sums, queries @ whiten.mT, keys @ whiten.mT

    solve = inverse_factor(keys @ keys.mT, 1.0)
    weights = lower_triangle(queries @ (solve @ keys).mT)
    recalled = queries @ matrix + weights @ (solve @ (values - keys @ matrix))
    return from_chunks(recalled, tokens)


def _recall_token_by_token(
    H: Tensor,
    G: Tensor,
    queries: Queries,
    keys: Keys,
    values: Values,
    *,
    ridge: Option,
    keep: PerMemoryColumn,
) -> Recalled:
    """Return the causal recall with a solve for each token, since H decays and λI does not.

    What the solve gives, q(H + λI)⁻¹, is then an ordinary query to the outer-product store G.
    """
    memories, dim = Memories(keys, values, {"keep": keep}), keys.shape[-1]
    keys, decays = to_chunks(keys), chunk_decays(keep)
    assert decays.from_start is not None
    grams = states_before_chunks(H, scale_by(keys, decays.to_end).mT @ keys, decays)

    def solve(
        query_block: Tensor, chunk_keys: Tensor, gram: Tensor, coefficients: Tensor, eye: Tensor
    ) -> Tensor:
        """Solve with each token's H + λI, which mixes its chunk's keys, the earlier H and λI."""
        squares = chunk_keys[..., None] * chunk_keys[..., None, :]
        terms = torch.cat([squares, gram[:, None], eye.expand(len(chunk_keys), 1, -1, -1)], 1)
        matrices = (coefficients @ terms.flatten(2)).unflatten(2, (dim, dim))
        return _solve(matrices, query_block[..., None])[..., 0]

    coefficients = torch.cat(
        [decays.pairwise, decays.from_start, torch.ones_like(decays.from_start)], -1
    )
    chunks = [x.flatten(0, 1) for x in (to_chunks(queries), keys, grams, coefficients)]
    step = max(1, blocks.block_size(keys) // (keys.shape[-2] * dim**2))
    parts: list[blocks.BlockIndices] = [
        [(rows,)] * 4 + [()] for rows in blocks.split_range(len(chunks[0]), step)
    ]
    solved = blocks.checkpoint_blocks(solve, parts, [*chunks, _scaled_identity(ridge, keys)])
    return LinearKernel(None).scan(
        (G,), from_chunks(solved.view_as(keys), memories.length), memories
    )
