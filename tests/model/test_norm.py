"""The hand-written backward pass of the RMS norm."""

import pytest
import torch

from toyformer.model.norm import EPSILON, rms_norm
from toyformer.support.randomness import generator


@pytest.mark.parametrize("has_weight", [False, True])
def test_values_and_two_derivatives_equal_pytorchs(has_weight):
    x, direction = torch.randn(2, 3, 5, 8, generator=generator(""))
    x[0, 0] = 0  # as padding is
    inputs = [x, 1 + direction[0, 0]] if has_weight else [x]
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]

    def derivatives(norm):
        output = norm(*inputs)
        plain = torch.autograd.grad(output, inputs, direction, retain_graph=True)
        first = torch.autograd.grad(output, inputs, direction, create_graph=True)
        second = torch.autograd.grad(sum(grad.sin().sum() for grad in first), inputs)
        return output, plain, first, second

    expected = derivatives(lambda x, weight=None: torch.rms_norm(x, [8], weight, EPSILON))
    torch.testing.assert_close(derivatives(rms_norm), expected, rtol=1e-3, atol=1e-4)
