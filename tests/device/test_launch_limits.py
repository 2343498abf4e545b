"""What CUDA's fused attention would be asked to launch, as seen on the CPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from toyformer import ContextMemory


def test_a_windows_chunks_lie_in_the_batch_dimension_since_cuda_limits_the_heads():
    shapes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if "scaled_dot_product" in operation.__name__:
                shapes.extend(x.shape[:2] for x in args[:3])
            return operation(*args, **kwargs or {})

    batch, heads, chunks = 2, 3, 5
    layer = ContextMemory("window", 24, heads=heads, key_dim=8)
    with Watch():
        layer(torch.randn(batch, 64 * chunks, 24))
    assert set(shapes) == {(batch * heads * chunks, 1)}
