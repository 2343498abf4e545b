"""`evaluate`, and `train --start-from`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.helpers import RELEASED
from toyformer import InputError, load_model
from toyformer.commands import report
from toyformer.config import Recipe
from toyformer.data.glyphs import load_glyph_set
from toyformer.tasks import make_task
from toyformer.train import evaluate, train

pytestmark = pytest.mark.usefixtures("undrawn")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.*") if path.is_file()}


@pytest.mark.slow
def test_a_comparison_is_tested_again_and_left_alone(smoke_comparison):
    before = contents(smoke_comparison.folder / "softmax")
    same = evaluate.run(folders=smoke_comparison.folder, out="x")
    np.testing.assert_allclose(same.table["identified"], smoke_comparison.table["identified"])
    assert report.run(folders="x").table["label"].nunique() == 2
    harder = evaluate.run(folders=smoke_comparison.folder / "softmax", similarity=0.5, memories=16)
    easier = same.table.query("store == 'softmax' and memories == 16")
    assert harder.table["identified"].item() < 0.5 * easier["identified"].item()
    assert contents(smoke_comparison.folder / "softmax") == before
    with pytest.raises(InputError, match="would replace"):
        evaluate.run(folders=smoke_comparison.folder, out=smoke_comparison.folder, overwrite=True)


def test_other_glyphs_leave_out_those_trained_on_and_repeat(tiny):
    task = load_model(tiny(out="x").folder).task
    wider = task.with_settings(text="".join(task.glyphs.chars) + "ΩΨ", memories=(64,))
    asked = {
        wider.glyphs.chars[row] for row in wider.eval_batch("test", 64, 64).target_rows.flatten()
    }
    assert asked == {"Ω", "Ψ", *task.unseen_chars("".join(task.glyphs.chars))}
    results = evaluate.run(folders="x", charset="greek", memories=[256], scenario="recent")
    assert any("stored under several keys" in note for note in results.notes)
    assert "\u0370" <= results.summary["text"] <= "\u03ff"
    for flags, cause in [({"size": 8}, "16 pixels"), ({"scenario": "al"}, "did you mean all")]:
        with pytest.raises(InputError, match=cause):
            evaluate.run(folders="x", **flags)
    with pytest.raises(InputError, match="drop --memories"):
        evaluate.run(folders=RELEASED / "weights", memories=[3])


@pytest.mark.parametrize(
    "store", ["softmax:beta=300", "softmax-su", "relu2", "mamba2", "delta", "top-k", "outer+relu"]
)
def test_streaming_gives_what_holding_the_memories_does(store, monkeypatch):
    shape = {"context_store": store, "width": 16, "heads": 2}
    recipe = Recipe(charset="kana", memories=[4], similarity=0.9, model=shape)
    task = make_task(recipe, load_glyph_set(recipe))
    model = task.new_model().requires_grad_(False)
    inputs = task.eval_batch("test", 50, 50, 24).inputs
    whole = task.logits(model, inputs)
    for module in ("context", "streaming"):
        monkeypatch.setattr(f"toyformer.tasks.{module}.STREAM_CHUNK", 16)
    assert_close(task.logits(model, inputs), whole, atol=2e-3, rtol=0)


def test_a_new_run_starts_from_a_models_weights_and_settings(tiny):
    first = load_model(tiny(out="a", dim=5, steps=20, lr=0.01).folder)
    second = load_model(train.run(start_from="a", steps=1, lr=1e-9, charset="greek").folder)
    assert_close(second.state_dict(), first.state_dict(), atol=1e-6, rtol=0)
    assert (second.task.recipe.key_dim, "Ω" in second.task.glyphs) == (5, True)
    further = load_model(train.run(start_from="a").folder)
    assert not torch.equal(further.transformer.to_pixels.weight, first.transformer.to_pixels.weight)
    for flags, cause in [
        ({"dim": 6}, "different architecture"),
        ({"out": "a", "overwrite": True}, "would replace"),
        ({"start_from": "nowhere"}, "no run folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            train.run(**{"start_from": "a"} | flags)


def test_the_printed_command_keeps_a_flag_that_undoes_a_setting_of_the_start(tiny):
    tiny(out="a", flip=0.1)
    (command,) = train.run(start_from="a", flip=0.3).summary["origin"]["commands"]
    assert "--flip 0.3" in command
