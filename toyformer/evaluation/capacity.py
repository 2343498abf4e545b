"""The capacity: the number of memories at which the ISR first reaches 1."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from toyformer.evaluation.isr import ISR, LOST_ISR


class Capacity(NamedTuple):
    """A capacity and its standard error.

    The value is +∞ if it lies above the tested numbers of memories, and −∞ if it lies below them.
    """

    value: float
    error: float = math.nan

    def at_least(self, most_memories: int) -> float:
        """Return the capacity, or its lower bound if it lies above the test, or else NaN."""
        return min(self.value, most_memories) if self.value > -math.inf else math.nan


def read_capacity(memories: Sequence[float], curve: Sequence[ISR]) -> Capacity:
    """Read the capacity off a curve, between the two tested points on either side of 1."""
    full = next((index for index, isr in enumerate(curve) if not isr.value < 1), None)
    if full is None:
        return Capacity(math.inf)
    if math.isnan(curve[full].value):
        return Capacity(math.nan)
    if full == 0:
        return Capacity(-math.inf)
    before, after = curve[full - 1], curve[full]
    if after.value >= LOST_ISR:  # A cliff has no slope to interpolate along.
        return Capacity(memories[full - 1], 0.0)
    # Each memory adds the same to the squared interference, so ISR² is linear in M.
    rise, run = after.value**2 - before.value**2, memories[full] - memories[full - 1]
    share = (1 - before.value**2) / rise
    error = math.hypot(
        (1 - share) * 2 * before.value * before.error, share * 2 * after.value * after.error
    )
    return Capacity(memories[full - 1] + share * run, error * run / rise)


def capacity_of_table(table: pd.DataFrame) -> Capacity:
    """Return the capacity of one curve in a table of results, whose rows are in the order of M."""
    curve = list(map(ISR, table["isr"], table["isr_error"]))
    return read_capacity(table["memories"].tolist(), curve)
