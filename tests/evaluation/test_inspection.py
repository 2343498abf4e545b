"""The weights that `inspect` gives are the ones that the model used."""

import numpy as np
import pytest
import torch
from torch.nn.functional import rms_norm
from torch.testing import assert_close

from tests.helpers import RELEASED
from toyformer import ContextMemory, InputError, WeightMemory, load_model
from toyformer.commands import report
from toyformer.config import Recipe, validate_settings
from toyformer.demos import recall, weights
from toyformer.evaluation.inspection import COLUMNS
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.reporting.figures.inspection import top_memories_strips
from toyformer.tasks import load_recipe_glyphs, make_task


def perturbed_model(task, scenario="all", **model):
    """An untrained model in which no weight is still at its tidy starting value."""
    shape = {"width": 16, "depth": 2, "heads": 2, "weight_memories": 12} | model
    settings = {"task": task, "charset": "kana", "model": shape, "scenario": scenario}
    recipe = validate_settings(Recipe, settings | {"memories": [16]})
    task, random = make_task(recipe, load_recipe_glyphs(recipe)), torch.Generator().manual_seed(0)
    transformer = task.new_model().eval().requires_grad_(False)
    for parameter in transformer.parameters():
        parameter += 0.1 * torch.randn(parameter.shape, generator=random)
    return TrainedModel(transformer, task)


def record_layer_calls(model, kind, **prompt):
    """Each such layer, with its input and its last token's output while の is drawn."""
    seen = []
    for layer in model.transformer.layers(kind):
        layer.register_forward_hook(lambda it, x, y: seen.append((it, x[0][0], y[0, -1])))
    model.draw("の", **prompt)
    return list(seen)


def weights_in(table, layer):
    own = table[table["layer"] == layer].pivot(index="head", columns="position", values="weight")
    return torch.tensor(own.to_numpy(), dtype=torch.float32)


@pytest.mark.parametrize("task", ["context", "causal"])
@pytest.mark.parametrize(
    "store", ["softmax", "relu2", "gated-deltanet", "mesanet", "window:size=5", "mamba2+top-k"]
)
def test_weights_times_values_are_the_layers_recall(task, store):
    model = perturbed_model(task, context_store=store)
    table = model.inspect("の", memories=12, seed=3)
    assert list(table) == COLUMNS
    layers = record_layer_calls(model, ContextMemory, memories=12, seed=3)
    assert len(layers) == table["layer"].nunique() == 2
    for index, (layer, x, output) in enumerate(layers):
        weights = weights_in(table, index)
        values = layer.value(x[: weights.shape[1]]).view(-1, 2, 8)
        recalled = rms_norm(torch.einsum("hm,mhd->hd", weights, values), [8], eps=1e-6)
        assert_close(layer.output(recalled.flatten()), output, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("store", ["relu2", "softmax", "swiglu-untied"])
def test_hidden_units_times_values_are_the_mlps_output(store):
    model = perturbed_model("weights", context_store="none", weight_store=store)
    table, layers = model.inspect("の"), record_layer_calls(model, WeightMemory)
    assert len(layers) == 2
    for index, (layer, _, output) in enumerate(layers):
        recalled = weights_in(table, index)[:, None] @ layer.values.view(2, 12, 8)
        assert_close(recalled.flatten(), output, atol=1e-4, rtol=1e-3)


def test_a_hidden_unit_is_drawn_as_what_it_adds():
    model = perturbed_model("weights", context_store="none", weight_store="relu2", depth=1)
    seen = model.inspect_recall("の", None, 0)
    row = seen.table.loc[seen.table.query("head == 1")["weight"].idxmax()]
    transformer = model.transformer
    transformer.blocks[0].weight.values[12 + row["position"]] *= 1e6  # it drowns all else
    added = transformer(*model.task.prompt("の", None, 0)).flatten() - transformer.to_pixels.bias
    picture = 2 * seen.pictures[row["picture"]].flatten() - 1
    assert_close(picture, added / added.abs().max(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("task", "positions"), [("context", [4]), ("causal", [8, 9])])
def test_each_row_names_the_glyph_that_is_stored_there(task, positions):
    model = perturbed_model(task, "recent", context_store="softmax")
    table = model.inspect("記", memories=12).query("layer == 1 and head == 0")
    assert table[table["is_target"]]["position"].tolist() == positions
    glyphs, stored = model.task.with_extra_glyphs("記").glyphs, model.task.prompt("記", 12, 0)[2][0]
    named = "".join(table["char"])[:: len(positions)]
    assert (named[4], torch.equal(glyphs.rows(named), stored)) == ("記", True)
    with pytest.raises(InputError, match="a single character"):
        model.inspect("記憶")


@pytest.mark.parametrize("task", ["context", "causal"])
def test_the_rest_and_the_sum_account_for_every_memory(task):
    model = perturbed_model(task, context_store="outer")
    seen, glyphs = model.inspect_recall("の", 40, 0), model.task.glyphs
    table, pictures = seen.top_weights()
    for head, rows in table.groupby(["layer", "head"]):
        tokens = seen.table.set_index(["layer", "head"]).loc[head].query("char != ''")
        by_char = tokens.groupby("char")["weight"].sum()
        terms = {c: w * (glyphs.pictures_of(c)[0] - glyphs.mean) for c, w in by_char.items()}
        signal, interference, _ = torch.from_numpy(seen.sums_by_head(glyphs.mean)[head])
        assert_close(signal, terms["の"])
        assert_close(signal + interference, sum(terms.values()), atol=1e-4, rtol=1e-4)

        assert rows["others"].tolist() == [0] * 8 + [32 + (task == "causal")]
        rest = sum(term for char, term in terms.items() if char not in set(rows["char"]))
        drawn = pictures[rows.index[-1]] - 0.5
        assert_close(drawn / drawn.norm(), rest / rest.norm(), atol=1e-4, rtol=1e-3)
        if task == "context":  # A causal memory's two tokens can cancel in its signed share.
            assert rows["share"].abs().sum() == pytest.approx(1)


@pytest.mark.slow
def test_the_demo_shows_the_heaviest_of_what_inspect_gives(smoke_comparison, capsys):
    results = weights.run(run=smoke_comparison.folder, char="の", memories=[32])
    model = load_model(smoke_comparison.folder / "softmax")
    whole = model.inspect("の", memories=32).query("layer == 0 and head == 0")
    rows = results.table.query("store == 'softmax' and layer == 0 and head == 0")
    shown, rest = rows[:-1], rows.iloc[-1]
    assert rest["others"] == 24
    assert rest["share"] == pytest.approx(whole["weight"].nsmallest(24).sum(), rel=1e-3)
    assert "sum" in results.figures
    heaviest = whole.nlargest(8, "weight")
    assert shown["char"].tolist() == heaviest["char"].tolist()
    np.testing.assert_allclose(shown["share"], heaviest["weight"], rtol=1e-4)
    glyphs = model.task.with_extra_glyphs("の").glyphs
    wanted = 255 * glyphs.pixels[glyphs.rows("".join(shown["char"]))]
    np.testing.assert_array_equal(results.pictures["heaviest"][shown.index], wanted)
    assert "target's share" in capsys.readouterr().out
    again = report.run(folders=results.folder).folder
    for name in ("weights.png", "sum.png"):
        assert (again / name).read_bytes() == (results.folder / name).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["causal", "weights"])
def test_released_models_can_be_looked_into(name):
    assert "weights" in weights.run(run=RELEASED / name).figures
    seen = load_model(RELEASED / name).inspect_recall("記", None, 0)
    assert len(top_memories_strips(seen)) == seen.table.groupby(["layer", "head"]).ngroups


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_trained_model_is_recalled_under_another_scenario(smoke_comparison):
    flags = {"run": smoke_comparison.folder, "stores": "softmax", "memories": [64]}
    usual, overwritten = recall.run(**flags), recall.run(**flags, scenario="overwrite")
    assert overwritten.table["isr"].item() > 2 > usual.table["isr"].item()
