"""What one more token costs a layer, in time and in state, against attention with a cache.

`python -m benchmarks.decoding` prints the table for every store.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, rms_norm, scaled_dot_product_attention

from benchmarks.timing import Row, interleaved_medians, median_seconds, require_agreement, seconds
from toyformer import STORES, ContextMemory, make_store
from toyformer.support.randomness import generator

WIDTH, HEADS, KEY_DIM = 64, 4, 16
SHORT, LONG = 256, 16384


class Decoder(NamedTuple):
    """One decoding step, ready to be timed."""

    step: Callable[[], Any]
    state_size: int


def _tokens(count: int, device: str) -> Tensor:
    return torch.randn(1, count, WIDTH, generator=generator("benchmark")).to(device)


def _layer_decoder(name: str, count: int, device: str) -> Decoder:
    layer = ContextMemory(name, WIDTH, heads=HEADS, key_dim=KEY_DIM).to(device)
    state = layer.step(_tokens(count, device))[1]
    step = functools.partial(layer.step, _tokens(1, device), state)
    return Decoder(step, sum(map(torch.numel, state)))


def _attention_decoder(count: int, device: str) -> Decoder:
    """Return the same projections around SDPA, with a KV cache that is written in place."""
    project = nn.Linear(WIDTH, 3 * WIDTH, bias=False, device=device)
    output, x = nn.Linear(WIDTH, WIDTH, bias=False, device=device), _tokens(1, device)
    cache = torch.randn(2, 1, HEADS, count + 1, KEY_DIM, device=device)

    def step() -> Tensor:
        parts = project(x).view(3, 1, HEADS, 1, KEY_DIM)
        cache[..., -1:, :] = parts[1:]
        return output(scaled_dot_product_attention(parts[0], *cache).view(1, 1, WIDTH))

    return Decoder(step, cache[..., :-1, :].numel())


def _hand_written_step(layer: ContextMemory, x: Tensor, state: Tensor) -> Callable[[], Tensor]:
    """Return the step of `outer`, `mamba2`, `delta` or `gated-deltanet`, with no checks."""
    query, key, value, output = layer.query, layer.key, layer.value, layer.output
    rate, keep = layer.store.values().get("rate"), None
    if "keep" in layer.gates:
        keep = nn.Linear(WIDTH, HEADS, device=x.device)
        keep.load_state_dict(layer.gates["keep"].state_dict())

    def step() -> Tensor:
        q = normalize(query(x).view(1, HEADS, 1, -1), dim=-1)
        k = normalize(key(x).view(1, HEADS, 1, -1), dim=-1)
        v = value(x).view(1, HEADS, 1, -1)
        W = state if keep is None else keep(x).sigmoid().view(1, HEADS, 1, 1) * state
        if rate is not None:
            v = rate * (v - k @ W)
        W = W + k.mT @ v
        return output(rms_norm(q @ W, v.shape[-1:], eps=1e-6).view(1, 1, WIDTH))

    return step


@torch.no_grad()
def against_hand_written(device: str) -> Iterator[Row]:
    for name in ("outer", "mamba2", "delta", "gated-deltanet"):
        layer = ContextMemory(name, WIDTH, heads=HEADS, key_dim=KEY_DIM).to(device)
        x, state = _tokens(1, device), layer.step(_tokens(SHORT, device))[1]
        ours, peer = functools.partial(layer.step, x, state), _hand_written_step(layer, x, state[0])
        require_agreement(ours()[0], peer(), name)
        yield Row(
            f"a decoded token: `{name}`", "by hand", *median_seconds(ours, peer, rounds=1001), 1.5
        )


def _times(*decoders: Decoder) -> list[float]:
    return interleaved_medians(
        *(functools.partial(seconds, step) for step, _ in decoders), rounds=201
    )


@torch.no_grad()
def decoding(device: str) -> Iterator[Row]:
    """Time every store whose state has stopped growing by the shorter length."""
    for name in STORES:
        size = make_store(name).state_size
        if size(SHORT, KEY_DIM, WIDTH // HEADS) == size(LONG, KEY_DIM, WIDTH // HEADS):
            times = _times(*(_layer_decoder(name, count, device) for count in (LONG, SHORT)))
            yield Row(f"a decoded token after {LONG:,}: `{name}`", f"after {SHORT}", *times, 1.2)


@torch.no_grad()
def table(device: str) -> Iterator[str]:
    """Yield the time and state size of every store, as lines of Markdown."""
    lengths = f"after {SHORT} | after {LONG:,}"
    yield f"| Store | µs {lengths} | The latter over SDPA's | State {lengths} |"
    yield "|---|--:|--:|--:|--:|--:|"
    peer = _attention_decoder(LONG, device)
    for name in (None, *STORES):
        after = functools.partial(_layer_decoder, name) if name else _attention_decoder
        decoders = [after(count, device) for count in (SHORT, LONG)]
        # They run one at a time, since a long KV cache would evict a short one from the CPU cache.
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
