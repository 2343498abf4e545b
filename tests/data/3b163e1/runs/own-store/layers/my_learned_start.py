"""A user's store, written against the manual of release 3b163e1. Runs hold a digest of this file,
so it is never edited.
"""

from typing import ClassVar

import torch
from my_constants import RATE

import toyformer


class Primed(toyformer.RecurrentStore):
    """The delta rule, from a first state that a layer learns."""

    learns_start = True
    token_inputs: ClassVar = {"keep": 4.0}

    def start(self, dim, value_dim):
        return 0.1 * torch.eye(dim, value_dim)

    def write(self, W, key, value, strength=1.0, keep=1.0):
        W = keep * W
        return W + RATE * strength * torch.outer(key, value - key @ W)
