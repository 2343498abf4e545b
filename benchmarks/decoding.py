"""What one more token costs a layer, in time and in state, against attention with a cache.

`python -m benchmarks.decoding` prints the table for every store.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.timing import Row, alternate, seconds
from toyformer import STORES, ContextMemory, make_store
from toyformer.randomness import generator

WIDTH, HEADS, KEY_DIM = 64, 4, 16
SHORT, LONG = 256, 16384
Decoder = tuple[Callable[[], Any], int]
"""A function that decodes one token, and the numbers in the state that it starts from."""


def _tokens(count: int, device: str) -> Tensor:
    return torch.randn(1, count, WIDTH, generator=generator("benchmark")).to(device)


def _layer_after(name: str, count: int, device: str) -> Decoder:
    layer = ContextMemory(name, WIDTH, heads=HEADS, key_dim=KEY_DIM).to(device)
    state = layer.step(_tokens(count, device))[1]
    return functools.partial(layer.step, _tokens(1, device), state), sum(map(torch.numel, state))


def _attention_after(count: int, device: str) -> Decoder:
    """The same projections around SDPA, with a cache that is written in place."""
    project = nn.Linear(WIDTH, 3 * WIDTH, bias=False, device=device)
    output, x = nn.Linear(WIDTH, WIDTH, bias=False, device=device), _tokens(1, device)
    cache = torch.randn(2, 1, HEADS, count + 1, KEY_DIM, device=device)

    def step() -> Tensor:
        parts = project(x).view(3, 1, HEADS, 1, KEY_DIM)
        cache[..., -1:, :] = parts[1:]
        return output(scaled_dot_product_attention(parts[0], *cache).view(1, 1, WIDTH))

    return step, cache[..., :-1, :].numel()


def _times(*decoders: Decoder) -> list[float]:
    return alternate(*(functools.partial(seconds, step) for step, _ in decoders), rounds=201)


@torch.no_grad()
def decoding(device: str) -> Iterator[Row]:
    """Every store whose state has stopped growing by the shorter length."""
    for name in STORES:
        size = make_store(name).state_size
        if size(SHORT, KEY_DIM, WIDTH // HEADS) == size(LONG, KEY_DIM, WIDTH // HEADS):
            times = _times(*(_layer_after(name, count, device) for count in (LONG, SHORT)))
            yield Row(f"a decoded token after {LONG:,}: `{name}`", f"after {SHORT}", *times, 1.2)


@torch.no_grad()
def table(device: str) -> Iterator[str]:
    """Time and state for every store, as lines of Markdown."""
    lengths = f"after {SHORT} | after {LONG:,}"
    yield f"| Store | µs {lengths} | The latter over SDPA's | State {lengths} |"
    yield "|---|--:|--:|--:|--:|--:|"
    peer = _attention_after(LONG, device)
    for name in (None, *STORES):
        after = functools.partial(_layer_after, name) if name else _attention_after
        decoders = [after(count, device) for count in (SHORT, LONG)]
        # One at a time, since a long cache would push a short one out of the processor's.
        short, long, peers = (_times(decoder)[0] for decoder in (*decoders, peer))
        cells = [
            f"`{name}`" if name else "SDPA with a cache",
            *(f"{1e6 * t:,.0f}" for t in (short, long)),
        ]
        cells += [f"{long / peers:.2f}", *(f"{numbers:,}" for _, numbers in decoders)]
        yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    for line in table("cpu"):
        print(line, flush=True)
