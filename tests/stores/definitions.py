"""Every store as plainly as it can be written: one query at a time, sharing no code with them."""

import math

import torch

RIDGE = 0.1


def series(terms):
    return lambda s, d: sum((math.sqrt(d) * s) ** n / math.factorial(n) for n in range(terms))


GATES = {
    "outer": lambda s, d: s,
    "relu": lambda s, d: s.clamp(min=0),
    "relu2": lambda s, d: s.clamp(min=0) ** 2,
    "swiglu": lambda s, d: s**2 / (1 + torch.exp(-s)),
    "relu3": lambda s, d: s.clamp(min=0) ** 3,
    "exp2": series(2),
    "exp3": series(3),
    "exp4": series(4),
}
LENGTH = 16
SHARPENING = {
    "softmax": lambda m: 1,
    "softmax-su": lambda m: math.log(m) / math.log(LENGTH),
    "softmax-qwen": lambda m: max(1, math.log(m) / math.log(LENGTH)),
    "softmax-yarn": lambda m: max(1, 1 + 0.1 * math.log(m / LENGTH)) ** 2,
}


def spec(name):
    """The options under which a store is compared: a ridge, and a length that tests exceed."""
    if name == "least-squares":
        return f"{name}:ridge={RIDGE}"
    return f"{name}:length={LENGTH}" if name.startswith("softmax-") else name


def recall_one(name, query, keys, values, strength):
    """Query (..., 1, d) against keys (..., M, d), with strength (..., 1, M) above zero."""
    memories, dim = keys.shape[-2:]
    similarity = query @ keys.mT
    if name in GATES:
        return (strength * GATES[name](similarity, dim)) @ values
    if name in SHARPENING:
        weights = strength * torch.exp(math.sqrt(dim) * SHARPENING[name](memories) * similarity)
        return weights / weights.sum(-1, keepdim=True) @ values
    if name == "least-squares":
        weighted = keys.mT * strength
        return (
            query
            @ torch.inverse(weighted @ keys + RIDGE * torch.eye(dim).double())
            @ weighted
            @ values
        )
    assert name == "random-features"
    a, b = torch.randn(2, dim, 4 * dim, generator=torch.Generator().manual_seed(0)).double()
    features = [(x @ a) * (x @ b) / math.sqrt(4 * dim) for x in (query, keys)]
    return (strength * (features[0] @ features[1].mT)) @ values


def recall(name, queries, keys, values, strength, causal):
    strength = strength[..., None, :]
    if name == "delta":
        matrix, outputs = torch.zeros(keys.shape[-1], values.shape[-1]).double(), []
        for t in range(keys.shape[-2]):
            key, value = keys[..., t : t + 1, :], values[..., t : t + 1, :]
            matrix = matrix + strength[..., t : t + 1] * key.mT @ (value - key @ matrix)
            outputs.append(queries[..., t : t + 1, :] @ matrix)
        return torch.cat(outputs, -2) if causal else queries @ matrix
    if not causal:
        return recall_one(name, queries, keys, values, strength)
    seen = [
        (keys[..., :t, :], values[..., :t, :], strength[..., :t])
        for t in range(1, keys.shape[-2] + 1)
    ]
    return torch.cat(
        [recall_one(name, queries[..., t : t + 1, :], *s) for t, s in enumerate(seen)], -2
    )
