"""The kernels of the MLP activations, which are `GateKernel` with in-place arithmetic on a tile."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import silu

from toyformer.stores.kernels.gates import GateKernel
from toyformer.stores.runtime.tensors import Weights


class ReluPowerKernel(GateKernel):
    """The kernel of `relu`, `relu2` and `relu3`."""

    @staticmethod
    def gate_in_place(store: Any, similarity: Weights) -> Weights:
        rectified = (similarity.sub_(store.threshold) if store.threshold else similarity).relu_()
        return rectified if store.power == 1 else rectified.pow_(store.power)

    @staticmethod
    def gate_with_backward(
        store: Any, similarity: Weights
    ) -> tuple[Weights, Callable[[Weights], Weights]]:
        if store.power != 2 or store.threshold:
            return GateKernel.gate_with_backward(store, similarity)
        rectified, zero = similarity.relu_(), similarity.new_zeros(())
        # `addcmul` computes 2 · rectified · gradient in one pass.
        return rectified * rectified, lambda x: torch.addcmul(zero, x, rectified, value=2, out=x)


class SwiGLUKernel(GateKernel):
    """The kernel of `swiglu`."""

    @staticmethod
    def gate_in_place(store: Any, similarity: Weights) -> Weights:
        return silu(similarity).mul_(similarity)
