"""The optimisers: Adam, and Muon for the matrices with Adam for the rest."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from toyformer.config import Recipe
from toyformer.model import Transformer
from toyformer.model.learned import high_lr_parameters

HIGH_LR_FACTOR = 10
"""Parameters with far to go, such as the output's gain, learn this many times as fast."""
MIN_MUON_SIDE = 8
"""Muon takes the matrices whose sides are both at least this long. A gate's weights are not one."""
MUON_MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
"""These are Keller Jordan's. They raise small singular values fast, and leave them all near 1."""
NEWTON_SCHULZ_STEPS = 4


def make_optimizer(model: Transformer, recipe: Recipe) -> torch.optim.Optimizer:
    """Return the recipe's optimiser, whose first group has the recipe's own learning rate."""
    if recipe.model.head_start:
        high_lr = set(high_lr_parameters(model))
    else:  # The rule goes by a parameter's shape, so a user's module gets what a store does.
        high_lr = {parameter for parameter in model.parameters() if parameter.numel() == 1}

    groups: dict[tuple[float, float, bool], list[nn.Parameter]] = defaultdict(list)
    for parameter in model.parameters():
        lr = recipe.lr * (HIGH_LR_FACTOR if parameter in high_lr else 1)
        decay = 0.0 if getattr(parameter, "_no_weight_decay", False) else recipe.weight_decay
        is_matrix = parameter.ndim == 2 and min(parameter.shape) >= MIN_MUON_SIDE
        groups[lr, decay, is_matrix and recipe.optimizer == "muon"].append(parameter)
    optimizer = Muon if recipe.optimizer == "muon" else torch.optim.AdamW
    return optimizer(
        [
            {"params": groups[lr, decay, muon], "lr": lr, "weight_decay": decay, "muon": muon}
            for lr, decay, muon in sorted(groups)
        ],
        betas=(0.9, 0.98),
        # In mixed precision, Lightning cannot clip the gradients of a fused optimiser.
        fused="mixed" not in recipe.trainer.precision,
    )


class Muon(torch.optim.AdamW):
    """Muon for the groups that are marked `muon`, and AdamW for the others.

    Muon (Jordan and others, 2024) moves a matrix along its momentum with every singular value set
    to about 1, so that weak directions are learned as fast as strong ones. `torch.optim.Muon` does
    that in bfloat16, which is many times slower on a CPU without instructions for it.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            for matrix in group["params"] if group["muon"] else ():
                if matrix.grad is not None:
                    self._update_matrix(matrix, matrix.grad, group)
                    matrix.grad = None  # AdamW then skips it.
        super().step()
        return loss

    @torch.no_grad()
    def _update_matrix(self, matrix: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[matrix]
        if not state:  # AdamW looks for a step in every state that it loads.
            state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(matrix))
        state["momentum"].lerp_(grad, 1 - MUON_MOMENTUM)
        nesterov = grad.lerp(state["momentum"], MUON_MOMENTUM)
        # This scale gives the update the size of Adam's (Liu and others, arXiv 2502.16982).
        scale = 0.2 * math.sqrt(max(matrix.shape))
        if group["weight_decay"]:
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
        matrix.add_(orthogonalize(nesterov), alpha=-scale * group["lr"])


def orthogonalize(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values brought near 1 by Newton–Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    X: Tensor = matrix / matrix.norm().clamp(min=1e-30)
    gram = X @ X.T
    # The Gram matrix bounds the largest singular value more tightly than the matrix's own norm
    # does. Scaling by that bound does the work of the fifth iteration that is usual.
    bound = gram.norm().clamp(min=1e-30)
    X, gram = X * bound.rsqrt(), gram / bound
    for step in range(NEWTON_SCHULZ_STEPS):
        if step:
            gram = X @ X.T
        X = torch.addmm(X, torch.addmm(gram, gram, gram, beta=b, alpha=c), X, beta=a)
    return X
