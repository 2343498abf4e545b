"""Sparse attention: only the nearest few keys count, so the rest cannot interfere."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from torch import Tensor

from toyformer.stores import blocks
from toyformer.stores.fading import LOG_ZERO
from toyformer.stores.options import Bounds
from toyformer.stores.predictions import Setting
from toyformer.stores.shapes import Memories, Queries, Recalled, Weights
from toyformer.stores.softmax import Softmax, is_there


@dataclass(frozen=True)
class TopK(Softmax):
    """`softmax` over the `k` keys nearest the query, however weak or faded their memories are."""

    k: Annotated[int, Bounds(low=1, high=2**60, whole=True)] = 4
    family: ClassVar[str] = "selective"
    about: ClassVar[str] = (
        "Softmax attention over the few keys nearest the query. It keeps every memory, but the "
        "rest cannot interfere."
    )

    def _scores(self, queries: Queries, memories: Memories, causal: bool) -> Weights:
        scores = super()._scores(queries, memories, causal)
        nearness = scores.detach()
        if memories.strength is not None or memories.keep is not None:
            nearness = (queries @ memories.keys.mT).detach().where(is_there(scores), -math.inf)
        nearest = nearness.topk(min(self.k, memories.count), sorted=False).indices
        chosen = scores.gather(-1, nearest).clamp(min=LOG_ZERO)
        return torch.full_like(scores, -math.inf).scatter(-1, nearest, chosen)

    def _recall(self, queries: Queries, memories: Memories, causal: bool) -> Recalled:
        return blocks.recall_by_rows(self, queries, memories, causal)

    @property
    def sums_over_memories(self) -> bool:
        return False

    def _predicted_isr(self, setting: Setting) -> float:
        """The law for any gate, where a memory counts only if fewer than k others are nearer."""
        others, weighed = setting.memories - 1, self.k - 1
        if others <= weighed:
            return super()._predicted_isr(setting)
        cosines, log_chance = setting.cosines()
        chance, order = log_chance.exp(), cosines[0].argsort(descending=True)
        nearer = (chance[:, order].cumsum(1) - chance[:, order] / 2)[:, order.argsort()]
        beats_target = cosines > setting.similarity
        share = _at_most(weighed - 1 + beats_target.int(), others - 1, nearer)
        found = float(_at_most(torch.tensor(weighed), others, (chance * beats_target).sum()))
        pairs = others**2 * (1 - 1 / max(weighed, 1))
        isr = self._gate_law(setting, others, pairs, share.log())
        return isr / math.sqrt(found) if found else math.inf


def _at_most(successes: Tensor, trials: float, chance: Tensor) -> Tensor:
    """The binomial distribution function, for a number of trials that need not be whole."""
    from scipy.special import betaincc  # slow to import, and needed only here

    most = successes.double()
    tail = betaincc((most + 1).numpy(), (trials - most).numpy(), chance.clamp(0, 1).numpy())
    return torch.where(most < 0, 0, torch.where(most >= trials, 1, torch.tensor(tail)))
