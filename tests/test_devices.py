"""A GPU's troubles, as far as a machine without one can show them."""

import pytest
import torch

from toyformer import devices
from toyformer.demos import weights
from toyformer.errors import RunError


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose CUDA fails")
def test_a_gpu_that_is_found_and_fails_is_left_for_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.warns(UserWarning, match="the GPU cannot be used"):
        assert devices.choose_device("auto") == "cpu"


def test_a_full_gpu_is_a_message(monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(weights, "measure_weights", full)
    with pytest.raises(RunError, match="--device cpu"):
        weights.run()
