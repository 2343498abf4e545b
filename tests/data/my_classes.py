"""A user's classes, written against the manual of release 103ae72. Runs hold a digest of this file,
so it is never edited.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

import toyformer


def built_in(name):
    return type(toyformer.make_store(name))


@dataclass(frozen=True)
class Odd(toyformer.GatedStore):
    power: int = 3

    def gate(self, similarity):
        return similarity**self.power


class FadingGate(toyformer.GatedStore):
    token_inputs: ClassVar = {"keep": 4.0}

    def gate(self, similarity):
        return similarity.exp() - 1


class Bare(toyformer.Store):
    """It takes no keyword."""

    def recall(self, queries, keys, values):
        return (3 * queries @ keys.mT).softmax(-1) @ values


class InverseDistance(toyformer.Store):
    """It takes every keyword, and has a state size."""

    token_inputs: ClassVar = {"keep": 4.0}

    def recall(self, queries, keys, values, *, causal=False, strength=None, keep=None):
        weights = (1.5 - queries @ keys.mT) ** -2
        if strength is not None:
            weights = weights * strength[..., None, :]
        if keep is not None:
            weights = weights * keep[..., None, :]
        if causal:
            weights = weights.tril()
        return weights @ values

    def state_size(self, memories, dim, value_dim):
        return memories * (dim + value_dim + 1)


class Thresholded(built_in("relu2")):
    def gate(self, similarity):
        return super().gate(similarity - 0.2)


class Squashed(built_in("outer")):
    def gate(self, similarity):
        return similarity.tanh()


class Opposite(built_in("softmax")):
    def recall(self, queries, keys, values, **keywords):
        return super().recall(-queries, keys, values, **keywords)


class Negated(built_in("delta")):
    def recall(self, queries, keys, values, **keywords):
        return -super().recall(queries, keys, values, **keywords)


class Pessimist(built_in("mamba2")):
    def predicted_isr(self, *sizes, **keywords):
        return 2 * super().predicted_isr(*sizes, **keywords)

    def state_size(self, memories, dim, value_dim):
        return 2 * super().state_size(memories, dim, value_dim)


class Oldest(toyformer.Scenario):
    def arrange(self, keys, random):
        order = torch.randperm(len(keys), generator=random)
        return keys[order], torch.arange(min(3, len(keys)))


class RunningMean(nn.Module):
    def __init__(self, width, heads, key_dim):
        super().__init__()
        self.into = nn.Linear(width, heads * key_dim)
        self.back = nn.Linear(heads * key_dim, width)

    def forward(self, x):
        counts = torch.arange(1, x.shape[1] + 1, device=x.device)
        return self.back(self.into(x).cumsum(1) / counts[:, None])

    def state_size(self, tokens):
        return self.into.out_features
