"""Built-in layers spelt out as plain modules, with PyTorch's default initialisation."""

import math

import torch
from torch import nn
from torch.nn.functional import logsigmoid, normalize, rms_norm


class Twin(nn.Module):
    def __init__(self, width, key_dim):
        super().__init__()
        self.query = nn.Linear(width, key_dim, bias=False)
        self.key = nn.Linear(width, key_dim, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.strength = nn.Linear(width, 1)

    def forward(self, x):
        q, k = normalize(self.query(x), dim=-1), normalize(self.key(x), dim=-1)
        recalled = self.recall(x, q, k, self.value(x), self.strength(x))
        return self.output(rms_norm(recalled, recalled.shape[-1:], eps=1e-6))


class Outer(Twin):
    def recall(self, x, q, k, v, strength):
        return (q @ (k * strength.sigmoid()).mT).tril() @ v


class Softmax(Twin):
    def __init__(self, width, key_dim):
        super().__init__(width, key_dim)
        self.log_beta = nn.Parameter(torch.tensor(math.log(10)))

    def recall(self, x, q, k, v, strength):
        scores = self.log_beta.exp() * q @ k.mT + logsigmoid(strength).mT
        return (scores + torch.full_like(scores[0], -math.inf).triu(1)).softmax(-1) @ v


class GatedDeltaNet(Twin):
    def __init__(self, width, key_dim):
        super().__init__(width, key_dim)
        self.keep = nn.Linear(width, 1)
        self.rate = nn.Parameter(torch.tensor(0.0))

    def recall(self, x, q, k, v, strength):
        """Each write adds k ⊗ u, where u = β(v − what k recalls). Those u solve a linear system."""
        beta = self.rate.sigmoid() * strength.sigmoid()
        log_kept = logsigmoid(self.keep(x) + 4).cumsum(-2)
        decay = (log_kept - log_kept.mT).clamp(-30, 0).exp()
        system = (beta * decay * (k @ k.mT)).tril(-1)
        writes = torch.linalg.solve_triangular(system, beta * v, upper=False, unitriangular=True)
        return (decay * (q @ k.mT)).tril() @ writes
