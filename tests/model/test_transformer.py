"""Hybrids, the convolution and the orthogonal initialisation."""

import pytest
import torch
from torch.testing import assert_close

from toyformer import ContextMemory, InputError, load_model
from toyformer.config import ModelConfig
from toyformer.model.transformer import CausalConv

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.mark.parametrize(
    ("stores", "depth", "blocks"),
    [
        ("mamba2+softmax", 1, ["mamba2", "softmax"]),
        ("delta + softmax:beta=1e+3", 3, ["delta", "softmax:beta=1e+3", "delta"]),
        ("softmax:beta=1e+3", 1, ["softmax:beta=1e+3"]),
    ],
)
def test_a_hybrid_has_a_block_for_each_part(stores, depth, blocks):
    config = ModelConfig(context_store=stores, depth=depth)
    assert [block.context_store for block in config.blocks()] == blocks


def test_a_hybrids_state_is_the_sum_of_its_parts(tiny):
    results = tiny(task="causal", model={"context_store": "mamba2+softmax"})
    assert results.summary["state_size"] == 16 * 16 + 2 * 8 * (16 + 16)
    layers = load_model(results.folder).transformer.layers(ContextMemory)
    assert [layer.store.base.forgets for layer in layers] == [True, False]
    for wrong, cause in [("mamba2+", "write a hybrid as"), ("mamba2+sofmax", "did you mean")]:
        with pytest.raises(InputError, match=cause):
            tiny(model={"context_store": wrong})


@pytest.mark.parametrize("tokens", [2, 4])
def test_the_convolution_is_torchs_causal_one(tokens):
    mix, x = CausalConv(3, tokens), torch.randn(2, 7, 3)
    torch.nn.init.normal_(mix.shares)
    expected = torch.conv1d(x.mT, mix.shares.T[:, None], padding=tokens - 1, groups=3)
    assert_close(mix(x), expected[..., :7].mT)


def test_the_convolution_belongs_to_the_causal_task(tiny):
    parameters = [
        tiny(task="causal", model={"convolution": n}).summary["parameters"] for n in (1, 3)
    ]
    assert parameters[1] - parameters[0] == 3 * 16
    with pytest.raises(InputError, match="convolution does not apply"):
        tiny(model={"convolution": 3})
