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
DECAYING = {
    "mamba2": "outer",
    "gated-deltanet": "delta",
    "mesanet": "least-squares",
    "forgetting-attention": "softmax",
}


def spec(name):
    """Return the name to compare a store under, with a ridge or a length that the tests exceed."""
    if name == "least-squares":
        return f"{name}:ridge={RIDGE}"
    return f"{name}:length={LENGTH}" if name in list(SHARPENING)[1:] else name


def apply_rope(vectors, positions):
    """Apply RoPE as a product of complex numbers."""
    dim, half = vectors.shape[-1], vectors.shape[-1] // 2
    pairs = torch.complex(vectors[..., :half], vectors[..., half : 2 * half])
    pairs = pairs * torch.exp(1j * (positions * 10_000 ** (-2 * torch.arange(half).double() / dim)))
    return torch.cat([pairs.real, pairs.imag, vectors[..., 2 * half :]], -1)


def recall_with_channel_decay(name, queries, keys, values, strength, causal, keep):
    dim = keys.shape[-1]
    spans = torch.tensor([dim / 8 * 64 ** (c / (dim - 1)) for c in range(dim)], dtype=torch.float64)
    matrix, outputs = torch.zeros(dim, values.shape[-1]).double(), []
    for t in range(keys.shape[-2]):
        key, value, step = keys[..., [t], :], values[..., [t], :], strength[..., t, None, None]
        matrix = (
            keep[..., t, None, None]
            * torch.where(step > 0, (-1 / spans).exp()[:, None], 1)
            * matrix
        )
        matrix = matrix + step * key.mT @ (value - key @ matrix if name == "kda" else value)
        outputs.append(queries[..., [t], :] @ matrix if causal else None)
    return torch.cat(outputs, -2) if causal else queries @ matrix


def recall_one(name, query, keys, values, strength, decay):
    """Recall for a query (..., 1, d) from keys (..., M, d), with strength and decay (..., 1, M)."""
    dim, written = keys.shape[-1], strength > 0
    if name == "softmax-rope":
        keys = apply_rope(keys, 1 - written.flip(-1).cumsum(-1).flip(-1).mT)
    similarity, strength = query @ keys.mT, strength * decay
    if name in GATES:
        return (strength * GATES[name](similarity, dim)) @ values
    if name == "least-squares":
        weighted = keys.mT * strength
        return (
            query
            @ torch.inverse(weighted @ keys + RIDGE * torch.eye(dim).double())
            @ weighted
            @ values
        )
    if name == "random-features":
        a, b = torch.randn(2, dim, 4 * dim, generator=torch.Generator().manual_seed(0)).double()
        features = [(x @ a) * (x @ b) / math.sqrt(4 * dim) for x in (query, keys)]
        return (strength * (features[0] @ features[1].mT)) @ values
    seen = written.sum(-1, keepdim=True).clamp(min=1).double()
    beta = math.sqrt(dim) * seen.apply_(SHARPENING.get(name, SHARPENING["softmax"]))
    weights = strength * torch.exp(beta * similarity)
    if name == "window":
        weights = weights * (written.flip(-1).cumsum(-1).flip(-1) <= dim)
    if name == "top-k":
        nearer = (similarity[..., None, :] > similarity[..., None]) & (strength > 0)[..., None, :]
        weights = weights * (nearer.sum(-1) < 4)
    total = weights.sum(-1, keepdim=True)
    return weights / torch.where(total > 0, total, 1) @ values


def recall(name, queries, keys, values, strength, causal, keep=None):
    if keep is None:
        default_keep = 1 - 1 / keys.shape[-1] if name in DECAYING else 1
        keep = torch.where(strength > 0, torch.full_like(strength, default_keep), 1)
    if name in ("gla", "kda"):
        return recall_with_channel_decay(name, queries, keys, values, strength, causal, keep)
    name, strength, keep = DECAYING.get(name, name), strength[..., None, :], keep[..., None, :]
    matrix, outputs = torch.zeros(keys.shape[-1], values.shape[-1]).double(), []
    decay = keep[..., :0]
    for t in range(keys.shape[-2]):
        now, so_far = slice(t, t + 1), slice(t + 1)
        decay = torch.cat([decay * keep[..., now], torch.ones_like(keep[..., now])], -1)
        if name == "delta":
            key, matrix = keys[..., now, :], keep[..., now] * matrix
            matrix = matrix + strength[..., now] * key.mT @ (values[..., now, :] - key @ matrix)
        if causal or t == keys.shape[-2] - 1:
            query = queries[..., now, :] if causal else queries
            seen = keys[..., so_far, :], values[..., so_far, :], strength[..., so_far], decay
            outputs.append(query @ matrix if name == "delta" else recall_one(name, query, *seen))
    return torch.cat(outputs, -2)
