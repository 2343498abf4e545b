"""The kernel of `least-squares` and `mesanet`. It works in float64 wherever float32 would fail."""

import contextlib

import torch
from torch import Tensor
from torch.linalg import cholesky_ex, solve_ex, solve_triangular

from toyformer.errors import InputError
from toyformer.stores.kernels import blocks
from toyformer.stores.kernels.chunks import (
    Fades,
    carried,
    chunk_fades,
    faded_by_all,
    from_chunks,
    in_chunks,
    lower_triangle,
    scaled,
)
from toyformer.stores.kernels.linear import Adding
from toyformer.stores.loop import ByLoop
from toyformer.stores.memories import Memories, safe_log, sum_of_later
from toyformer.stores.options import Option
from toyformer.stores.tensors import (
    Column,
    Keys,
    Queries,
    Recalled,
    State,
    Values,
    Weights,
    in_float64,
    moved,
)

FLOAT32_RIDGE = 0.01
"""The smallest ridge, relative to a key's squared length, that float32 solves accurately."""
ROUNDING = 16 * torch.finfo(torch.float32).eps
"""Directions of float32 keys that are this much shorter than the longest are rounding errors."""


class Solving(ByLoop):
    """Strength and fade multiply a squared error, so their root multiplies a key and its value."""

    def write(self, state: State, memories: Memories) -> State:
        root = _root_of_weight(memories, memories.keep)
        keys, values = in_float64(root * memories.keys), in_float64(root * memories.values)
        H, G = (in_float64(faded_by_all(part, memories.keep)) for part in state)
        return H + keys.mT @ keys, G + keys.mT @ values

    def read(self, state: State, queries: Queries) -> Recalled:
        H, G = state
        if not self._has_ridge():
            inverse: Tensor = torch.linalg.pinv(H, rtol=ROUNDING**2, hermitian=True)
            return queries @ inverse @ G
        return _solve(self._with_ridge(H), queries.mT).mT @ G

    def scan(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        if not self._has_ridge():
            raise InputError(
                "causal least-squares needs a ridge above zero, as in least-squares:ridge=0.1"
            )
        ridge, keep = self.store.penalty(), memories.keep
        root = None if memories.strength is None else _root_of_weight(memories, None)
        tensors = *state, queries, scaled(memories.keys, root), scaled(memories.values, root)
        if memories.checked and keep is None:
            longest = tensors[3].detach().square().sum(-1).max()
            # A long run of near-equal keys can fail here too, and is then left to float64.
            with contextlib.suppress(torch.linalg.LinAlgError):
                if ridge >= 0.99 * FLOAT32_RIDGE * longest:
                    return _recall_in_chunks(*tensors, ridge=ridge, check_errors=True)
        precise = map(in_float64, tensors)
        if keep is None:
            recalled = _recall_in_chunks(*precise, ridge=ridge, check_errors=memories.checked)
        else:
            recalled = _recall_token_by_token(*precise, ridge=ridge, keep=in_float64(keep))
        return moved(recalled, queries)

    def recall(self, queries: Queries, memories: Memories) -> Recalled:
        if memories.causal_queries:
            return super().recall(queries, memories)
        matrix = self._inverse(memories) @ in_float64(memories.values)
        return moved(in_float64(queries) @ matrix, queries)

    def weights(self, queries: Queries, memories: Memories) -> Weights:
        if memories.causal_queries:
            return super().weights(queries, memories)
        return moved(in_float64(queries) @ self._inverse(memories), queries)

    def _has_ridge(self) -> bool:
        """A learned ridge is above zero, and must not be looked at."""
        return isinstance(self.store.penalty(), Tensor) or self.store.penalty() > 0

    def _inverse(self, memories: Memories) -> Tensor:
        """(KᵀK + λI)⁻¹Kᵀ, in float64: what the values are multiplied by to give W."""
        tolerance = None if memories.keys.dtype == torch.float64 else ROUNDING
        root = in_float64(_root_of_weight(memories, memories.keep))
        keys = root * in_float64(memories.keys)
        if self._has_ridge():
            return _solve(self._with_ridge(keys.mT @ keys), keys.mT) * root.mT
        # Not `lstsq`, whose default CPU driver misjudges the rank.
        return torch.mul(torch.linalg.pinv(keys, rtol=tolerance), root.mT)

    def _with_ridge(self, H: Tensor) -> Tensor:
        return H + _eye(self.store.penalty(), H)


def _root_of_weight(memories: Memories, keep: Column | None) -> Column:
    log_weight = safe_log(memories.strengths())
    if keep is not None:
        log_weight = log_weight + sum_of_later(safe_log(keep))
    return (log_weight / 2).exp()


def _eye(scale: Option, like: Tensor) -> Tensor:
    """A multiple of the identity, as wide as `like`."""
    identity = torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)
    return identity * (scale.to(like.device) if isinstance(scale, Tensor) else scale)


def _solve(matrices: Tensor, right: Tensor) -> Tensor:
    solved: Tensor = solve_ex(matrices, right)[0]  # `solve` would make a GPU wait for its check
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
    """The exact solution at every position, with two Cholesky factors a chunk and no loop.

    Whitened by the keys of all earlier chunks, a chunk is a ridge regression with λ = 1 on what
    their matrix gets wrong. The factor of I + KKᵀ is triangular, so that it solves that
    regression for every prefix of the chunk at once.
    """
    tokens = keys.shape[1]
    queries, keys, values = map(in_chunks, (queries, keys, values))

    def inverse_factor(gram: Tensor, penalty: Option) -> Tensor:
        factor = cholesky_ex(gram + _eye(penalty, gram), check_errors=check_errors)[0]
        inverse: Tensor = solve_triangular(factor, _eye(1.0, factor), upper=False)
        return inverse

    grams, sums = carried(H, keys.mT @ keys, Fades()), carried(G, keys.mT @ values, Fades())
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
    keep: Column,
) -> Recalled:
    """With a keep, H fades and λI does not, so every token needs a solve of its own.

    What the solve gives, q(H + λI)⁻¹, is then an ordinary query to the outer-product store G.
    """
    memories, dim = Memories(keys, values, {"keep": keep}), keys.shape[-1]
    keys, fades = in_chunks(keys), chunk_fades(keep)
    assert fades.from_start is not None
    grams = carried(H, scaled(keys, fades.to_end).mT @ keys, fades)

    def solve(asking: Tensor, own: Tensor, gram: Tensor, shares: Tensor, eye: Tensor) -> Tensor:
        """Each token's H + λI is a mix of its chunk's outer products, the earlier H, and λI."""
        squares = own[..., None] * own[..., None, :]
        terms = torch.cat([squares, gram[:, None], eye.expand(len(own), 1, -1, -1)], 1)
        matrices = (shares @ terms.flatten(2)).unflatten(2, (dim, dim))
        return _solve(matrices, asking[..., None])[..., 0]

    shares = torch.cat([fades.between, fades.from_start, torch.ones_like(fades.from_start)], -1)
    chunks = [x.flatten(0, 1) for x in (in_chunks(queries), keys, grams, shares)]
    step = max(1, blocks.block_size(keys) // (keys.shape[-2] * dim**2))
    parts: list[blocks.Block] = [
        [(some,)] * 4 + [()] for some in blocks.spans(len(chunks[0]), step)
    ]
    solved = blocks.recomputed(solve, parts, [*chunks, _eye(ridge, keys)])
    return Adding(None).scan((G,), from_chunks(solved.view_as(keys), memories.length), memories)
