"""Timing two things fairly."""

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
    """How long one call takes, with whatever it left a GPU to do."""
    start = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def alternate(*timers: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """The median of each timer. They take turns, so that a drift in speed hits all alike."""
    times = [[timer() for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def race(ours: Callable[[], Any], peer: Callable[[], Any], rounds: int = ROUNDS) -> list[float]:
    """The median seconds of each."""
    return alternate(lambda: seconds(ours), lambda: seconds(peer), rounds=rounds)


def require_agreement(found: torch.Tensor, expected: torch.Tensor, what: str) -> None:
    """A fast wrong answer is no result."""
    error = float((found.detach() - expected.detach()).norm() / expected.detach().norm())
    if not error < 1e-3:
        raise SystemExit(f"{what} differs from its reference by {error:.2g}")
