"""MesaNet: the one matrix that recalls all the memories with the least squared error."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor
from torch.linalg import cholesky_ex, solve_ex, solve_triangular

from toyformer.errors import InputError
from toyformer.stores import blocks, fading
from toyformer.stores.batched import BatchedStore, Fading
from toyformer.stores.options import Bounds, Learnable, Option
from toyformer.stores.outer import Outer
from toyformer.stores.predictions import Setting, pooled_isr
from toyformer.stores.shapes import (
    Column,
    Keys,
    Memories,
    Queries,
    Recalled,
    Weights,
    from_chunks,
    in_chunks,
    in_float64,
    lower_triangle,
    moved,
    sum_of_earlier,
)
from toyformer.stores.states import State, StateShapes

FLOAT32_RIDGE = 0.01
"""The smallest ridge, relative to a key's squared length, that float32 solves accurately."""
ROUNDING = 16 * torch.finfo(torch.float32).eps
"""Directions of float32 keys that are this much shorter than the longest are rounding errors."""


@dataclass(frozen=True)
class LeastSquares(BatchedStore):
    """W minimises ‖KW − V‖² + λ‖W‖². With no ridge λ, it is the pseudoinverse: W = K⁺V.

    for k, v, η, g in zip(keys, values, strength, keep):
        H = g * H + η * outer(k, k)
        G = g * G + η * outer(k, v)
    W = inverse(H + λI) @ G
    """

    ridge: Annotated[Option | None, Bounds(low=0)] = None
    family: ClassVar[str] = "linear"
    about: ClassVar[str] = (
        "The one matrix that recalls all the memories with the least error. It holds about "
        "twice as many as a plain linear layer."
    )

    def learnable(self, dim: int, unit_keys: bool) -> dict[str, Learnable]:
        return {"ridge": Learnable(0.1)}

    def _ridge(self) -> Option | None:
        """None if there is none."""
        return self.ridge if isinstance(self.ridge, Tensor) else self.ridge or None

    def _inverse(self, keys: Keys) -> Tensor:
        """The definition, in float64: (KᵀK + λI)⁻¹Kᵀ."""
        tolerance = None if keys.dtype == torch.float64 else ROUNDING
        keys, ridge = in_float64(keys), self._ridge()
        if ridge is None:  # lstsq's default CPU driver misjudges the rank
            return torch.linalg.pinv(keys, rtol=tolerance)  # type: ignore[no-any-return]
        return _solve(keys.mT @ keys + _eye(ridge, keys, keys.shape[-1]), keys.mT)

    def _weights(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        if causal:
            return super()._weights(queries, memories, causal)
        root = _root_of_weight(memories, fade=True)
        inverse = self._inverse(root * memories.keys)
        return moved(in_float64(queries) @ inverse, queries) * root.mT

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        if causal:
            return self._continue((), queries, memories)
        keys, values, *_ = _weighted(memories, fade=True)
        matrix = self._inverse(keys) @ in_float64(values)
        return moved(in_float64(queries) @ matrix, queries)

    # The state is H and G, in float64.

    def state_size(self, memories: int, dim: int, value_dim: int) -> int:
        return dim * (dim + value_dim)

    def _state_shapes(self, dim: int, value_dim: int) -> StateShapes:
        return [(dim, dim), (dim, value_dim)]

    def _write(self, state: State, memories: Memories) -> State:
        keys, values = (in_float64(x) for x in _weighted(memories, fade=True)[:2])
        gram, sums = (in_float64(fading.faded_by_all(x, memories.keep)) for x in state)
        return gram + keys.mT @ keys, sums + keys.mT @ values

    def _read(self, state: State, queries: Queries) -> Recalled:
        (gram, sums), ridge = state, self._ridge()
        if ridge is None:
            inverse: Tensor = torch.linalg.pinv(gram, rtol=ROUNDING**2, hermitian=True)
            return queries @ inverse @ sums
        return _solve(gram + _eye(ridge, gram, gram.shape[-1]), queries.mT).mT @ sums

    def _continue(self, state: State, queries: Queries, memories: Memories) -> Recalled:
        if (ridge := self._ridge()) is None:
            raise InputError(
                "causal least-squares needs a ridge above zero, as in least-squares:ridge=0.1"
            )
        keys, values, _, keep, checked = _weighted(memories, fade=False)
        large = checked and ridge >= 0.99 * FLOAT32_RIDGE * keys.detach().square().sum(-1).max()
        if large and keep is None:
            try:
                return _recall_in_chunks(
                    state, queries, Memories(keys, values, checked=True), ridge
                )
            except torch.linalg.LinAlgError:
                pass  # a long run of near-equal keys: float64 below
        keep = None if keep is None else in_float64(keep)
        precise = Memories(in_float64(keys), in_float64(values), None, keep, checked)
        rule = _recall_in_chunks if keep is None else _recall_token_by_token
        return moved(
            rule(tuple(map(in_float64, state)), in_float64(queries), precise, ridge), queries
        )

    # Weights are as often negative as positive, so the values' mean adds nothing to the ISR.

    def _predicted_isr(self, setting: Setting) -> float:
        memories, dim, similarity = setting.memories, setting.dim, setting.similarity
        ridge, keep = self._ridge(), self._own_keep(dim)
        if setting.sample is not None or (ridge is None and keep not in (None, 1)):
            return math.nan
        if memories == 1:
            return 0.0
        if similarity == 0:
            return math.inf
        noise = (1 - similarity**2) / similarity**2
        if ridge is not None:
            return _isr_with_ridge(setting, float(ridge), 1.0 if keep is None else keep, noise)
        if memories == dim:
            return math.inf if noise else 0.0
        if memories < dim:
            return math.sqrt(noise * memories / (dim - memories))
        return math.sqrt(memories / dim - 1 + noise * memories**2 / (dim * (memories - dim)))


@dataclass(frozen=True)
class MesaNet(Fading, LeastSquares):
    """`least-squares` with a keep. Its ridge, 0.1 unless it is given, does not fade."""

    about: ClassVar[str] = (
        "The one matrix with the least error, where errors on old memories count for less and "
        "less, as in MesaNet."
    )

    def _ridge(self) -> Option | None:
        return 0.1 if self.ridge is None else super()._ridge()


def _root_of_weight(memories: Memories, fade: bool) -> Column:
    """Strength and fade multiply a squared error, so their root multiplies a key and its value."""
    root, strength, keep = torch.ones_like(memories.keys[..., :1]), memories.strength, memories.keep
    if strength is not None:  # the inner `where` keeps the gradient finite at 0
        root = torch.where(strength > 0, torch.where(strength > 0, strength, 1).sqrt(), 0)
    if fade and keep is not None:
        root = root * (fading.sum_of_later(fading.safe_log(keep)) / 2).exp()
    return root


def _weighted(memories: Memories, fade: bool) -> Memories:
    if memories.strength is None and (memories.keep is None or not fade):
        return memories
    root = _root_of_weight(memories, fade)
    return memories._replace(keys=root * memories.keys, values=root * memories.values)


def _eye(scale: Option, like: Tensor, size: int) -> Tensor:
    identity = torch.eye(size, dtype=like.dtype, device=like.device)
    return identity * (scale.to(like.device) if isinstance(scale, Tensor) else scale)


def _solve(matrices: Tensor, right: Tensor) -> Tensor:
    solved: Tensor = solve_ex(matrices, right)[0]  # `solve` would make a GPU wait for its check
    return solved


def _recall_in_chunks(
    state: State, queries: Queries, memories: Memories, ridge: Option
) -> Recalled:
    """The exact solution at every position, with two Cholesky factors a chunk and no loop.

    Whitened by the keys of all earlier chunks, a chunk is a ridge regression with λ = 1 on what
    their matrix gets wrong. The factor of I + KKᵀ is triangular, so that it solves that
    regression for every prefix of the chunk at once.
    """
    queries, keys, values = (in_chunks(x) for x in (queries, memories.keys, memories.values))
    chunk, dim = keys.shape[-2:]

    def inverse_factor(matrices: Tensor, size: int) -> Tensor:
        factor = cholesky_ex(matrices, check_errors=memories.checked)[0]
        inverse: Tensor = solve_triangular(factor, _eye(1.0, factor, size), upper=False)
        return inverse

    grams, sums = sum_of_earlier(keys.mT @ keys), sum_of_earlier(keys.mT @ values)
    if state:
        grams, sums = grams + state[0][:, None], sums + state[1][:, None]
    whiten = inverse_factor(grams + _eye(ridge, keys, dim), dim)
    matrix, queries, keys = whiten @ sums, queries @ whiten.mT, keys @ whiten.mT

    solve = inverse_factor(keys @ keys.mT + _eye(1.0, keys, chunk), chunk)
    weights = lower_triangle(queries @ (solve @ keys).mT)
    recalled = queries @ matrix + weights @ (solve @ (values - keys @ matrix))
    return from_chunks(recalled, memories.count)


def _recall_token_by_token(
    state: State, queries: Queries, memories: Memories, ridge: Option
) -> Recalled:
    """With a keep, H fades and λI does not, so every token needs a solve of its own.

    What the solve gives, q(H + λI)⁻¹, is then an ordinary query to the outer-product store G.
    """
    assert memories.keep is not None
    batch, _, dim = queries.shape
    keys, fades = in_chunks(memories.keys), fading.chunk_fades(memories.keep)
    start = state[0] if state else keys.new_zeros(batch, dim, dim)
    grams = fading.carried(start, (keys * fades.to_end).mT @ keys, fades.whole)

    def solve(asking: Tensor, own: Tensor, gram: Tensor, shares: Tensor, eye: Tensor) -> Tensor:
        """Each token's H + λI is a mix of its chunk's outer products, the earlier H, and λI."""
        squares = own[..., None] * own[..., None, :]
        terms = torch.cat([squares, gram[:, None], eye.expand(len(own), 1, -1, -1)], 1)
        matrices = (shares @ terms.flatten(2)).unflatten(2, (dim, dim))
        return _solve(matrices, asking[..., None])[..., 0]

    shares = torch.cat([fades.between, fades.from_start, torch.ones_like(fades.from_start)], -1)
    chunks = [x.flatten(0, 1) for x in (in_chunks(queries), keys, grams, shares)]
    step = max(1, blocks.block_size(keys) // (keys.shape[-2] * dim**2))
    parts: list[blocks.Index] = [(slice(n, n + step),) for n in range(0, len(chunks[0]), step)]
    grid = [[[part, part, part, part, ()]] for part in parts]
    solved = blocks.recomputed(solve, grid, [*chunks, _eye(ridge, keys, dim)])
    solved = from_chunks(solved.view_as(keys), memories.count)
    if state:
        return Outer()._continue(state[1:], solved, memories)
    return Outer()._recall(solved, memories, True)


def _isr_with_ridge(setting: Setting, ridge: float, keep: float, noise: float) -> float:
    """For large d, (H + λI)⁻¹ acts on a new key as a number m, whatever the other keys are.

    With fades w of the other memories, m is the root of 1/m = λ + Σ w / (1 + wm) / d.
    """
    from scipy.optimize import brentq  # slow to import, and needed only here

    ages, counts = setting.all_ages()
    fades, share = keep**ages, counts * (1 - 1 / setting.memories) / setting.dim

    def excess(log_m: float) -> float:
        m = math.exp(log_m)
        return m * (ridge + float(share @ (fades / (1 + fades * m)))) - 1

    m = math.exp(
        brentq(excess, -math.log(ridge + setting.memories) - 1, min(1 - math.log(ridge), 300))
    )
    crowding = share @ (fades * m / (1 + fades * m)) ** 2
    ages, counts = setting.asked_ages()
    own = keep**ages * m
    interference = crowding / (1 - crowding).clamp(min=1e-15) * (1 / (1 + own) ** 2 + noise)
    return pooled_isr(interference, (own / (1 + own)) ** 2, counts)
