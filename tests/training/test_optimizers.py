"""Muon, weight decay and the curriculum."""

import pytest
import torch

from tests.helpers import TINY, weights_of
from tests.twins import Softmax
from toyformer import load_model
from toyformer.config import Recipe
from toyformer.stores import name_of
from toyformer.support.randomness import generator
from toyformer.tasks import make_task
from toyformer.train import compare
from toyformer.training.optimizers import Muon, make_optimizer, orthogonalize

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.mark.parametrize("shape", [(16, 256), (256, 16), (64, 96)])
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_newton_schulz_keeps_the_directions_and_levels_their_sizes(shape, scale):
    U, _, Vh = torch.linalg.svd(torch.randn(shape, generator=generator("")), full_matrices=False)
    matrix = scale * U * torch.logspace(0, -1.5, min(shape)) @ Vh
    found = U.T @ orthogonalize(matrix) @ Vh.T
    torch.testing.assert_close(found, found.diag().diag(), atol=1e-3, rtol=0)
    assert 0.65 < found.diag().min() < found.diag().max() < 1.25


def test_a_matrix_with_no_gradient_stays_finite():
    assert not orthogonalize(torch.zeros(8, 9)).any()


def test_muon_moves_as_pytorchs_muon_and_adamw_do():
    ours, theirs = ([torch.ones(16, 48), torch.ones(5)] for _ in range(2))
    options = {"lr": 0.01, "weight_decay": 0.5}
    groups = [{"params": ours[:1], "muon": True}, {"params": ours[1:], "muon": False}]
    optimizers = [
        Muon(groups, **options),
        torch.optim.Muon(theirs[:1], adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW(theirs[1:], **options),
    ]
    for step in range(10):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn(mine.shape, generator=generator("", step))
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours[1], theirs[1])
    # Both leave the singular values only near 1, so what is not weight decay differs a little.
    moved, expected = (matrix - (1 - 0.005) ** 10 for matrix in (ours[0], theirs[0]))
    assert (moved - expected).norm() < 0.25 * expected.norm()


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_weight_decay_spares_what_is_marked(optimizer):
    model = {"context_store": "gated-deltanet", "width": 16}
    recipe = Recipe(charset="kana", optimizer=optimizer, weight_decay=10, lr=0.01, model=model)
    transformer = make_task(recipe).new_model()
    before = {name: x.clone() for name, x in transformer.named_parameters()}
    for parameter in transformer.parameters():
        parameter.grad = torch.zeros_like(parameter)
    make_optimizer(transformer, recipe).step()
    spared = {n for n, x in transformer.named_parameters() if hasattr(x, "_no_weight_decay")}
    assert any("rate" in name for name in spared)
    for name, parameter in transformer.named_parameters():
        torch.testing.assert_close(parameter, before[name] * (1 if name in spared else 0.9))


def test_without_a_head_start_a_module_is_trained_as_its_twin_is():
    def settings_by_shape(store):
        model = {"context_store": store, "width": 32, "orthogonal": False, "head_start": False}
        recipe = Recipe(task="causal", charset="kana", optimizer="muon", model=model)
        groups = make_optimizer(make_task(recipe).new_model(), recipe).param_groups
        return sorted((x.shape, g["lr"], g["muon"]) for g in groups for x in g["params"])

    assert settings_by_shape(name_of(Softmax)) == settings_by_shape("softmax")


@pytest.mark.parametrize("precision", ["bf16-mixed", "64"])
def test_muon_trains_in_other_precisions(tiny, precision):
    changed, plain = (
        load_model(tiny(optimizer="muon", trainer={"precision": p}).folder).transformer
        for p in (precision, "32")
    )
    start = make_task(load_model(tiny().folder).task.recipe).new_model().to_pixels.weight
    moved, expected = (model.to_pixels.weight - start for model in (changed, plain))
    assert 0 < (moved - expected).norm() < 0.3 * expected.norm()


def test_a_comparison_varies_the_optimiser():
    results = compare.run(**TINY, stores=["outer"], vary={"optimizer": ["adam", "muon"]}, jobs=1)
    assert list(results.table["optimizer"].unique()) == ["adam", "muon"]
    folders = [path.parent for path in results.folder.glob("*/model.safetensors")]
    assert len(set(map(weights_of, folders))) == 2


def test_a_curriculum_lengthens_the_sequences():
    task = make_task(Recipe(charset="kana", curriculum=0.5, train_memories=64))

    def longest(progress):
        batches = (task.batch(generator("", index), progress) for index in range(60))
        return max(batch.inputs.keys.shape[1] for batch in batches)

    assert longest(0) == 4
    assert 12 < longest(0.25) <= 16
    assert 48 < longest(0.5) == longest(1) <= 64
