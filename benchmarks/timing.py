"""Timing two pieces of work fairly against each other."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

ROUNDS = 7


@dataclass
class Row:
    """A line of the table: `ours` over `peer` should be at most `target`."""

    work: str
    peer_name: str
    ours: float
    peer: float
    target: float
    unit: str = "s"

    def markdown(self) -> str:
        ratio = self.ours / self.peer
        verdict = "" if ratio <= self.target else ", missed"
        cells = [self.work, self.peer_name, self._amount(self.ours), self._amount(self.peer)]
        return f"| {' | '.join(cells)} | {ratio:.3g} | {self.target:g}{verdict} |"

    def _amount(self, value: float) -> str:
        if self.unit == "s" and value < 1:
            return f"{1000 * value:.3g} ms"
        return f"{value:.3g} s" if self.unit == "s" else f"{value:,.0f} {self.unit}"


def seconds(work: Callable[[], Any]) -> float:
    """Return how long one call takes, including any work that it queued on a GPU."""
    start = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def interleaved_medians(*timers: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """Return each timer's median. They take turns, so that a drift in speed affects all alike."""
    times = [[timer() for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def median_seconds(
    ours: Callable[[], Any], peer: Callable[[], Any], rounds: int = ROUNDS
) -> list[float]:
    """Return the median time of our work and of the peer's."""
    return interleaved_medians(lambda: seconds(ours), lambda: seconds(peer), rounds=rounds)


def require_agreement(found: torch.Tensor, expected: torch.Tensor, what: str) -> None:
    """Exit if a result differs from its reference, since timing a wrong answer is pointless."""
    error = float((found.detach() - expected.detach()).norm() / expected.detach().norm())
    if not error < 1e-3:
        raise SystemExit(f"{what} differs from its reference by {error:.2g}")
