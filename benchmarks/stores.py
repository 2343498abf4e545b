"""The stores' kernels against fused attention and flash-linear-attention's PyTorch code.

The peers are its plain chunked implementations, not its GPU code, and for `mesanet` its exact
reference.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.references import RIDGE, load_fla_module, reference, reference_in_fla_layout
from benchmarks.timing import Row, median_seconds, require_agreement
from toyformer import STORES, make_store
from toyformer.stores.runtime.introspection import sums_over_memories
from toyformer.support.randomness import generator, unit_vectors

DIM = 64
GATED = [name for name in STORES if sums_over_memories(make_store(name))]
BY_CHANNEL = ("gla", "kda")
Recall = Callable[..., Tensor]


def long_inputs(device: str = "cpu") -> list[Tensor]:
    """Return 256 queries, and 2²⁰ keys and values."""
    rng = generator("benchmark")
    return [unit_vectors(rng, 1, 1, count, DIM).to(device) for count in (256, 2**20, 2**20)]


def causal_inputs(tokens: int, device: str = "cpu") -> list[Tensor]:
    """Return queries, keys and values for a batch of 2 with 4 heads."""
    drawn = unit_vectors(generator("benchmark"), 3, 2, 4, tokens, DIM).to(device)
    return [x.clone().requires_grad_() for x in drawn]


def forward_and_backward(recall: Recall, inputs: list[Tensor]) -> Tensor:
    """Return the output and the gradients, flattened into one row."""
    output = recall(*inputs)
    gradients = torch.autograd.grad(output, inputs, inputs[2].detach())
    return torch.cat([x.detach().flatten() for x in (output, *gradients)])


def _backward_step(recall: Recall, inputs: list[Tensor]) -> Callable[[], Any]:
    return lambda: torch.autograd.grad(recall(*inputs), inputs, inputs[2].detach())


def causal_recall(name: str) -> Recall:
    """Return the named store's causal recall as a function."""
    spec = f"{name}:ridge={RIDGE}" if name == "least-squares" else name
    return functools.partial(make_store(spec).recall, causal=True)


_attention = functools.partial(scaled_dot_product_attention, scale=DIM**0.5)


def long_recall(device: str) -> Iterator[Row]:
    queries, keys, values = long_inputs(device)
    for name in GATED:
        store = make_store(name)
        expected = store.weights(queries[..., :8, :].cpu().double(), keys.cpu().double())
        ours = functools.partial(store.recall, queries, keys, values)
        require_agreement(ours()[..., :8, :].cpu(), expected @ values.cpu().double(), name)
        times = median_seconds(ours, lambda: _attention(queries, keys, values))
        yield Row(
            f"256 queries, 2²⁰ memories: `{name}`", "SDPA", *times, 1.1 if name == "relu2" else 1.6
        )


def causal(device: str) -> Iterator[Row]:
    inputs, peer = causal_inputs(4096, device), functools.partial(_attention, is_causal=True)
    targets = {"relu2": 1.2, "softmax": 1.2, "outer": 0.2, "delta": 0.4, "least-squares": 1.0}
    references: dict[str, Recall] = {
        "relu2": lambda q, k, v: make_store("relu2").weights(q, k, causal=True) @ v,
        "softmax": peer,
        "outer": lambda q, k, v: (q @ k.mT).tril() @ v,
        "delta": _fla_delta,
        "least-squares": _solve_per_token,
    }
    for name, target in targets.items():
        found = forward_and_backward(causal_recall(name), inputs)
        require_agreement(found, forward_and_backward(references[name], inputs), name)
        times = median_seconds(
            _backward_step(causal_recall(name), inputs), _backward_step(peer, inputs), rounds=11
        )
        yield Row(f"causal, forward and backward, 4,096 tokens: `{name}`", "SDPA", *times, target)


def chunked(device: str) -> Iterator[Row]:
    inputs = causal_inputs(1024, device)
    # The peer is given its own layout, so that it is not charged for a transpose.
    fla_layout = [x.detach().transpose(1, 2).contiguous().requires_grad_() for x in inputs]
    outer, delta = (
        load_fla_module("linear_attn").naive_chunk_linear_attn,
        load_fla_module("delta_rule").delta_rule_chunkwise,
    )
    rates = inputs[0].new_ones(inputs[0].shape[:-1])
    cases: list[tuple[str, str, Recall, Callable[[], Any], float, int]] = [
        ("outer", "flash-linear-attention", _fla_outer, _backward_step(outer, fla_layout), 1.0, 41),
        (
            "delta",
            "flash-linear-attention",
            _fla_delta,
            _backward_step(lambda *x: delta(*x, rates)[0], inputs),
            0.7,
            21,
        ),
        (
            "least-squares",
            "a solve per token",
            _solve_per_token,
            _backward_step(_solve_per_token, inputs),
            0.1,
            7,
        ),
    ]
    for name, peer_name, expected, peer, target, rounds in cases:
        found = forward_and_backward(causal_recall(name), inputs)
        require_agreement(found, forward_and_backward(expected, inputs), name)
        times = median_seconds(_backward_step(causal_recall(name), inputs), peer, rounds)
        yield Row(f"the same, 1,024 tokens: `{name}`", peer_name, *times, target)


def forgetting(device: str) -> Iterator[Row]:
    """Time stores in which, as in a layer, each token has a decay that needs a gradient."""
    inputs, peer = causal_inputs(4096, device), functools.partial(_attention, is_causal=True)
    targets = {"mamba2": 0.2, "window": 0.2, "gated-deltanet": 0.4, "forgetting-attention": 1.5}
    for name, target in targets.items():
        timed_inputs = inputs if name == "window" else with_log_keep(inputs)
        one_head = [x[:1, :1].detach().requires_grad_() for x in timed_inputs]
        both = (
            forward_and_backward(f(name), one_head) for f in (decaying_recall, _fla_decaying_recall)
        )
        require_agreement(*both, name)
        times = median_seconds(
            _backward_step(decaying_recall(name), timed_inputs),
            _backward_step(peer, inputs),
            rounds=11,
        )
        yield Row(f"causal, forward and backward, 4,096 tokens: `{name}`", "SDPA", *times, target)


def forgetting_chunked(device: str) -> Iterator[Row]:
    inputs = with_log_keep(causal_inputs(1024, device))
    for name, target in {"mamba2": 1.0, "gated-deltanet": 0.7}.items():
        yield _compare_with_fla(name, inputs, "the same, 1,024 tokens", target, rounds=21)
    # The exact reference's backward pass copies every token's matrix once for each token.
    one_head = [x[:1, :1].detach().requires_grad_() for x in inputs]
    yield _compare_with_fla("mesanet", one_head, "the same, 1,024 tokens, one head", 1.0, rounds=3)
    with torch.no_grad():
        times = median_seconds(
            lambda: decaying_recall("mesanet")(*inputs),
            lambda: _fla_decaying_recall("mesanet")(*inputs),
        )
    yield Row("causal, forward only, 1,024 tokens: `mesanet`", "flash-linear-attention", *times, 1)


def channels(device: str) -> Iterator[Row]:
    """Time the stores that have a decay for each token and channel."""
    inputs, peer = causal_inputs(4096, device), functools.partial(_attention, is_causal=True)
    timed_inputs = with_log_keep(inputs, per_channel=True)
    for name in BY_CHANNEL:
        short = [x[:1, :1, :512].detach().requires_grad_() for x in timed_inputs]
        require_agreement(
            *(
                forward_and_backward(f(name), short)
                for f in (decaying_recall, _fla_decaying_recall)
            ),
            name,
        )
        times = median_seconds(
            _backward_step(decaying_recall(name), timed_inputs),
            _backward_step(peer, inputs),
            rounds=11,
        )
        yield Row(f"causal, forward and backward, 4,096 tokens: `{name}`", "SDPA", *times, 0.8)
    shorter = with_log_keep(causal_inputs(1024, device), per_channel=True)
    yield _compare_with_fla("kda", shorter, "the same, 1,024 tokens", 0.15, rounds=5)


def with_log_keep(inputs: list[Tensor], per_channel: bool = False) -> list[Tensor]:
    """Return the inputs and a log decay that is scattered around a layer's initial value."""
    shape = inputs[0].shape if per_channel else inputs[0].shape[:-1]
    logits = 4 + torch.randn(shape, generator=generator("keep"))
    return [*inputs, logits.sigmoid().log().to(inputs[0].device).requires_grad_()]


def decaying_recall(name: str) -> Recall:
    """Return the named store's causal recall as a function that also takes a log decay."""
    keyword = "channel_keep" if name in BY_CHANNEL else "keep"
    return lambda q, k, v, g=None: causal_recall(name)(
        q, k, v, **{keyword: None if g is None else g.exp()}
    )


def _fla_decaying_recall(name: str) -> Recall:
    def recall(q: Tensor, k: Tensor, v: Tensor, g: Tensor | None = None) -> Tensor:
        ones = q.new_ones(q.shape[:-1])
        return reference(name, q, k, v, ones, ones.log() if g is None else g, chunked=True)

    return recall


def _compare_with_fla(
    name: str, inputs: list[Tensor], work: str, target: float, rounds: int
) -> Row:
    require_agreement(
        *(forward_and_backward(f(name), inputs) for f in (decaying_recall, _fla_decaying_recall)),
        name,
    )
    fla_layout = [x.detach().transpose(1, 2).contiguous().requires_grad_() for x in inputs]
    strength = None if name == "mamba2" else torch.ones_like(fla_layout[0][..., 0])

    def peer(q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> Tensor:
        return reference_in_fla_layout(name, q, k, v, strength, g, chunked=True)

    times = median_seconds(
        _backward_step(decaying_recall(name), inputs), _backward_step(peer, fla_layout), rounds
    )
    return Row(f"{work}: `{name}`", "flash-linear-attention", *times, target)


def _fla_outer(*inputs: Tensor) -> Tensor:
    output: Tensor = load_fla_module("linear_attn").naive_chunk_linear_attn(
        *(x.transpose(1, 2) for x in inputs)
    )
    return output.transpose(1, 2).mul(DIM**0.5)


def _fla_delta(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    rates = keys.new_ones(keys.shape[:-1])
    output: Tensor = load_fla_module("delta_rule").delta_rule_chunkwise(
        queries, keys, values, rates
    )[0]
    return output.mul(DIM**0.5)


def _solve_per_token(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    grams = (keys[..., None] * keys[..., None, :]).cumsum(-3)
    ridge = RIDGE * torch.eye(DIM, device=keys.device)
    whitened: Tensor = torch.linalg.solve(grams + ridge, queries)
    return (whitened @ keys.mT).tril() @ values
