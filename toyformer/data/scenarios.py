"""Scenarios: what is written, in what order, and what is then asked for."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.errors import InputError, as_input_error
from toyformer.stores import Store
from toyformer.support import plugins

FEW = 8
"""The memories that `recent` and `needles` ask for, and the keys that `overwrite` writes to."""
FILLER = 0.5
"""The first entry of a filler's unit key. A needle's is 0."""


class Scenario:
    """A subclass writes `arrange` alone. The same object drives the demos and training."""

    def arrange(
        self, keys: Float[Tensor, "memories dim"], random: torch.Generator
    ) -> tuple[Float[Tensor, "memories dim"], Int[Tensor, " asked"]]:
        """From M random unit keys: the M keys as they are written, and the positions asked for.

        The query for a position is its key, and the right answer is the value written there.
        """
        raise InputError("it must define arrange(self, keys, random)")

    def follows_formula(self, store: Store) -> bool:
        """Whether the store's `predicted_isr` describes this scenario."""
        return False

    def arranged(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """`arrange`, checked, for keys (M, d) or for each sequence of (batch, M, d)."""
        name = type(self).__name__
        count = keys.shape[-2]
        if keys.ndim > 2:
            written, asked = zip(*(self.arranged(each, random) for each in keys), strict=True)
            if len({len(positions) for positions in asked}) > 1:
                raise InputError(f"{name} must ask as many questions each time, among {count:,}")
            return torch.stack(written), torch.stack(asked)
        problem = f"the scenario {name} did not return (keys, positions) for {count:,} memories"
        with as_input_error(problem, Exception):
            ordered, positions = map(torch.as_tensor, self.arrange(keys.clone(), random))
        if ordered.shape != keys.shape or not ordered.isfinite().all():
            raise InputError(
                f"{name} must return finite keys of shape {tuple(keys.shape)}, as it was given; "
                f"it returned {tuple(ordered.shape)}"
            )
        if positions.ndim != 1 or not len(positions) or positions.dtype not in _WHOLE:
            raise InputError(f"{name} must return its positions as one row of whole numbers")
        if positions.min() < 0 or positions.max() >= count:
            wrong = positions[(positions < 0) | (positions >= count)][0]
            raise InputError(f"{name} asks for position {wrong}, and there are 0 to {count - 1}")
        if len(positions.unique()) < len(positions):
            raise InputError(f"{name} asks for a position twice")
        return ordered.to(keys), positions.long()


_WHOLE = (torch.int32, torch.int64)


class _Batched(Scenario):
    """The built-in scenarios arrange a whole batch at once, and need no checking."""

    def arranged(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        return self.arrange(keys, random)


class All(_Batched):
    """Write M memories, and ask for every one."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        return keys, _positions(keys)

    def follows_formula(self, store: Store) -> bool:
        return True


class Recent(_Batched):
    """Write M memories, and ask for the last eight."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        return keys, _positions(keys)[..., -FEW:]

    def follows_formula(self, store: Store) -> bool:
        """To a store that does not forget, the last memories are like any others."""
        return not store.forgets


class Overwrite(_Batched):
    """Make M writes to eight keys, to each at least once, and ask for each key's latest value."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        positions = _positions(keys)
        few = min(FEW, keys.shape[-2])
        shape = positions.shape
        # Which key each write goes to: every key once and then any, in a shuffled order.
        writes = positions.where(positions < few, torch.randint(few, shape, generator=random))
        writes = writes.gather(-1, torch.rand(shape, generator=random).argsort(-1))
        latest = torch.zeros_like(writes[..., :few]).scatter_reduce(-1, writes, positions, "amax")
        return keys.take_along_dim(writes[..., None].to(keys.device), -2), latest


class Needles(_Batched):
    """Write M memories, of which all but eight are marked as filler, and ask for those eight."""

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        if keys.shape[-1] < 2:
            raise InputError("needles marks a key in its first entry, so --dim must be at least 2")
        needles = torch.rand(keys.shape[:-1], generator=random).argsort(-1)[..., :FEW]
        # Needles have no mark of their own: a direction that they shared would make them interfere.
        mark = torch.full(keys.shape[:-1], FILLER).scatter(-1, needles, 0)[..., None].to(keys)
        rest = normalize(keys[..., 1:], dim=-1) * (1 - mark**2).sqrt()
        return torch.cat([mark, rest], -1), needles


@dataclass
class OfAge(_Batched):
    """Write M memories, and ask for the one after which so many were written."""

    age: int

    def arrange(self, keys: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        return keys, _positions(keys)[..., [-1 - self.age]]


def _positions(keys: Tensor) -> Tensor:
    return torch.arange(keys.shape[-2]).expand(keys.shape[:-1])


SCENARIOS: dict[str, Scenario] = {
    "all": All(),
    "recent": Recent(),
    "overwrite": Overwrite(),
    "needles": Needles(),
}


def make_scenario(spec: str) -> Scenario:
    """The scenario of this name: built in, or imported as `module.Class[:option=value]`."""
    return SCENARIOS.get(spec) or plugins.make_own(Scenario, spec, list(SCENARIOS))


def require_questions(characters: int, asked: Tensor, scenario: str) -> None:
    """Each character that is pictured takes one of the scenario's questions."""
    if characters > len(asked):
        raise InputError(
            f"the scenario {scenario} asks for {len(asked)} of the memories, so at most "
            f"{len(asked)} different characters can be pictured, not {characters}"
        )
