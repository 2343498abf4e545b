"""The stores' fast forms against fused attention and flash-linear-attention's PyTorch forms."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.timing import Row, race, require_agreement
from toyformer import STORES, GatedStore, make_store
from toyformer.randomness import generator, unit_vectors

DIM = 64
GATED = [name for name in STORES if isinstance(make_store(name), GatedStore)]
RIDGE = 0.1
Recall = Callable[[Tensor, Tensor, Tensor], Tensor]


def long_inputs(device: str = "cpu") -> list[Tensor]:
    """256 queries, and 2²⁰ keys and values."""
    random = generator("benchmark")
    return [unit_vectors(random, 1, 1, count, DIM).to(device) for count in (256, 2**20, 2**20)]


def causal_inputs(tokens: int, device: str = "cpu") -> list[Tensor]:
    """Queries, keys and values for a batch of 2 with 4 heads."""
    drawn = unit_vectors(generator("benchmark"), 3, 2, 4, tokens, DIM).to(device)
    return [x.clone().requires_grad_() for x in drawn]


def forward_and_backward(recall: Recall, inputs: list[Tensor]) -> Tensor:
    """The output and the three gradients, stacked."""
    output = recall(*inputs)
    return torch.stack([output.detach(), *torch.autograd.grad(output, inputs, inputs[2].detach())])


def _step(recall: Recall, inputs: list[Tensor]) -> Callable[[], Any]:
    return lambda: torch.autograd.grad(recall(*inputs), inputs, inputs[2].detach())


def causally(name: str) -> Recall:
    """A store's causal recall."""
    spec = f"{name}:ridge={RIDGE}" if name == "least-squares" else name
    return functools.partial(make_store(spec).recall, causal=True)


_attention = functools.partial(scaled_dot_product_attention, scale=DIM**0.5)


def long_recall(device: str) -> Iterator[Row]:
    queries, keys, values = long_inputs(device)
    for name in GATED:
        store = make_store(name)
        defined = store.weights(queries[..., :8, :].cpu().double(), keys.cpu().double())
        ours = functools.partial(store.recall, queries, keys, values)
        require_agreement(ours()[..., :8, :].cpu(), defined @ values.cpu().double(), name)
        times = race(ours, lambda: _attention(queries, keys, values))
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
        found = forward_and_backward(causally(name), inputs)
        require_agreement(found, forward_and_backward(references[name], inputs), name)
        times = race(_step(causally(name), inputs), _step(peer, inputs), rounds=11)
        yield Row(f"causal, forward and backward, 4,096 tokens: `{name}`", "SDPA", *times, target)


def chunked(device: str) -> Iterator[Row]:
    inputs = causal_inputs(1024, device)
    # The peer is given its own layout, so that it is not charged for a transpose.
    own_layout = [x.detach().transpose(1, 2).contiguous().requires_grad_() for x in inputs]
    outer, delta = (
        _fla("linear_attn").naive_chunk_linear_attn,
        _fla("delta_rule").delta_rule_chunkwise,
    )
    rates = inputs[0].new_ones(inputs[0].shape[:-1])
    cases: list[tuple[str, str, Recall, Callable[[], Any], float, int]] = [
        ("outer", "flash-linear-attention", _fla_outer, _step(outer, own_layout), 1.0, 41),
        (
            "delta",
            "flash-linear-attention",
            _fla_delta,
            _step(lambda *x: delta(*x, rates)[0], inputs),
            0.7,
            21,
        ),
        (
            "least-squares",
            "a solve per token",
            _solve_per_token,
            _step(_solve_per_token, inputs),
            0.1,
            7,
        ),
    ]
    for name, peer_name, reference, peer, target, rounds in cases:
        found = forward_and_backward(causally(name), inputs)
        require_agreement(found, forward_and_backward(reference, inputs), name)
        times = race(_step(causally(name), inputs), peer, rounds)
        yield Row(f"the same, 1,024 tokens: `{name}`", peer_name, *times, target)


@functools.cache
def _fla(operation: str) -> Any:
    """Loaded by path, since importing the package's operations needs Triton."""
    path = metadata.distribution("fla-core").locate_file(f"fla/ops/{operation}/naive.py")
    spec = importlib.util.spec_from_file_location(operation, str(path))
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _fla_outer(*inputs: Tensor) -> Tensor:
    output: Tensor = _fla("linear_attn").naive_chunk_linear_attn(
        *(x.transpose(1, 2) for x in inputs)
    )
    return output.transpose(1, 2).mul(DIM**0.5)


def _fla_delta(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    rates = keys.new_ones(keys.shape[:-1])
    output: Tensor = _fla("delta_rule").delta_rule_chunkwise(queries, keys, values, rates)[0]
    return output.mul(DIM**0.5)


def _solve_per_token(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    grams = (keys[..., None] * keys[..., None, :]).cumsum(-3)
    ridge = RIDGE * torch.eye(DIM, device=keys.device)
    whitened: Tensor = torch.linalg.solve(grams + ridge, queries)
    return (whitened @ keys.mT).tril() @ values
