"""Models before and after training."""

import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from tests.helpers import ROOT, TINY, run
from toyformer import ContextMemory, GatedStore, InputError, Store, load_model, make_store
from toyformer.config import Recipe
from toyformer.data.glyphs import load_glyph_set
from toyformer.demos import recall
from toyformer.evaluation.evaluate import evaluate_model
from toyformer.evaluation.metrics import glyph_scores
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.reporting.tables import ranking_table
from toyformer.tasks import make_task
from toyformer.train import compare, train


def test_an_untrained_model_scores_chance():
    task = make_task(Recipe(memories=[4, 64]), load_glyph_set(Recipe()))
    table = evaluate_model(TrainedModel(task.new_model(), task)).table
    assert table["identified"].max() < 0.005
    assert table["exact"].max() == 0


@pytest.mark.slow
def test_a_short_training_learns_to_recall_what_is_in_the_context(smoke_comparison):
    model = load_model(smoke_comparison.folder / "softmax")
    (queries, keys, rows), answers, _ = model.task.eval_batch("test", 16, 256)
    pixels = model.task.glyphs.pixels[rows]
    assert not torch.isin(answers, model.task.train_rows).any()
    with torch.no_grad():
        right, swapped = (model.recall(queries, keys, x) for x in (pixels, pixels.roll(1, 0)))
    assert glyph_scores(right, answers, model.task.glyphs)["identified"] > 0.4
    assert glyph_scores(swapped, answers, model.task.glyphs)["identified"] < 0.02


@pytest.mark.slow
def test_a_model_draws_any_text_and_recalls_any_batch(smoke_comparison):
    model = load_model(smoke_comparison.folder / "softmax")
    drawn = model.draw("記A記", memories=32)
    assert drawn.shape == (3, 16, 16)
    assert 0 <= drawn.min() < drawn.max() <= 1
    assert_close(drawn[0], drawn[2])
    assert not torch.equal(drawn, model.draw("記A記", memories=32, seed=1))
    keys, pixels = normalize(torch.randn(5, 16), dim=-1), torch.rand(5, 16, 16)
    assert_close(
        model.recall(keys[:2], keys, pixels), model.recall(keys[None, :2], keys, pixels)[0]
    )
    for complaint, call in {
        "not in the font": lambda: model.draw("😀"),
        "empty": lambda: model.draw(" "),
        "there are only 20,991": lambda: model.draw("記", memories=30000),
        "divide": lambda: model.recall(keys, keys, 255 * pixels),
        "is a comparison": lambda: load_model(smoke_comparison.folder),
    }.items():
        with pytest.raises(InputError, match=complaint):
            call()


@pytest.mark.slow
def test_opening_a_model_imports_neither_lightning_nor_wandb(smoke_comparison):
    code = (
        "import sys, toyformer; toyformer.load_model(sys.argv[1]).draw('記'); print(*sys.modules)"
    )
    modules = run(sys.executable, "-c", code, smoke_comparison.folder / "outer").stdout.split()
    assert "torch" in modules
    assert not {"lightning", "wandb", "matplotlib"} & set(modules)


@pytest.mark.slow
def test_the_recall_demo_of_trained_models(smoke_comparison):
    results = recall.run(run=smoke_comparison.folder, char="記憶", memories=[4, 16])
    saved = smoke_comparison.table.query("memories <= 16")
    assert results.table["identified"].tolist() == saved["identified"].tolist()
    assert results.animation("softmax")[16].shape == (2, 16, 16)
    assert (results.folder / "animation.gif").exists()
    with pytest.raises(InputError, match="would replace"):
        recall.run(run=smoke_comparison.folder, out=smoke_comparison.folder, overwrite=True)
    with pytest.raises(InputError, match="--dim does not apply"):
        recall.run(run=smoke_comparison.folder, dim=8)


@pytest.mark.usefixtures("undrawn")
def test_the_recall_demo_shows_each_setting_and_one_seed_of_it(tiny):
    for out, changes in {"a": {}, "b": {"seed": 1}, "c": {"steps": 7}}.items():
        tiny(out=f"all/{out}", **changes)
    table = recall.run(run="all", memories=[4]).table
    assert table["label"].tolist() == ["softmax (steps 6)", "softmax (steps 7)"]
    assert table["seed"].tolist() == [0, 0]


@pytest.mark.parametrize("task", ["context", "causal"])
def test_a_beta_rule_starts_where_training_sequences_end(task):
    recipe = Recipe(
        task=task, charset="kana", train_memories=4, model={"context_store": "softmax-su"}
    )
    task = make_task(recipe, load_glyph_set(recipe))
    model, (inputs, _) = task.new_model(), task.batch(torch.Generator())
    writers = model.tokens(*inputs).shape[1] if model.causal else inputs[1].shape[1]
    assert model.blocks[0].context.store().length == writers


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_glyphs_stored_in_the_weights(capsys):
    results = train.run(config="weights", memories=[64], steps=150)
    assert results.table["exact"].item() == 1
    assert results.summary["parameters"] < 100_000
    shown = recall.run(run=results.folder, char="記A")
    assert "Never stored in the model of 64 glyphs: A (U+0041)" in capsys.readouterr().out
    right = (shown.animation("relu2")[64] > 127) == (shown.pictures["stored"] > 127)
    assert right.all((1, 2)).tolist() == [True, False]


@pytest.mark.usefixtures("undrawn")
def test_bits_are_counted_for_random_bitmaps():
    results = train.run(config="weights-random", charset="kana", memories=[32], steps=150)
    everything = 32 * 8 * 8 / results.summary["parameters"]
    assert results.summary["bits_per_parameter"] == pytest.approx(everything, 0.01)
    assert load_model(results.folder).task.glyphs.pixels.mean() == pytest.approx(0.5, 0.02)


@pytest.mark.usefixtures("undrawn")
def test_the_smallest_model_stores_the_pictured_glyph():
    recipe = Recipe(task="weights", charset="greek", memories=[1])
    task = make_task(recipe, load_glyph_set(recipe))
    assert task.train_rows.tolist() == task.glyphs.rows(task.showcase()).tolist()


def test_tuning_stores_other_glyphs_than_testing():
    glyphs = load_glyph_set(Recipe())
    final, tuning = (
        make_task(Recipe(task="weights", tuning=t), glyphs).train_rows for t in (False, True)
    )
    assert not torch.isin(final, tuning).any()


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_grey_glyphs_train():
    results = train.run(config="weights", charset="greek", size=11, memories=[16], steps=300)
    assert results.table["identified"].item() == 1
    assert results.table["pixel_accuracy"].item() > 0.98


MODULES = """
from torch import nn
class Recurrent(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gru = nn.GRU(width, width, batch_first=True)
    def forward(self, x):
        return self.gru(x)[0]
class Peeking(Recurrent):
    def forward(self, x):
        return x.flip(1)
class Quiet(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.output = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.output.weight)
    def forward(self, x):
        return self.output(x.flip(1))
"""


@pytest.mark.usefixtures("undrawn")
def test_a_users_module_is_checked_saved_and_missed(tiny, capsys):
    Path("my_layers.py").write_text(MODULES)
    for cheat in ("my_layers.Peeking", "my_layers.Quiet"):
        with pytest.raises(InputError, match="not causal"):
            tiny(task="causal", model={"context_store": cheat})
    with pytest.raises(InputError, match="needs --config causal"):
        tiny(model={"context_store": "my_layers.Recurrent"})
    folder = tiny(task="causal", model={"context_store": "my_layers.Recurrent"}).folder
    Path("my_layers.py").unlink()
    del sys.modules["my_layers"]
    with pytest.raises(
        InputError, match=r"my_layers.Recurrent, which is missing.*layers/my_layers.py"
    ):
        load_model(folder)
    Path("my_layers.py").write_text((folder / "layers/my_layers.py").read_text())
    assert load_model(folder).draw("あ").shape == (1, 16, 16)
    assert "has changed" not in capsys.readouterr().err
    Path("my_layers.py").write_text(MODULES.replace("[0]", "[0].neg()"))
    load_model(folder)
    assert "the source of my_layers.Recurrent has changed" in capsys.readouterr().err


class NotCausal(Store):
    def recall(self, queries, keys, values):
        return queries @ keys.mT @ values


class LooksAhead(Store):
    def recall(self, queries, keys, values, **ignored):
        return queries @ keys.mT @ values


class WithParameter(GatedStore):
    def __init__(self):
        self.slope = torch.nn.Parameter(torch.ones(()))


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        (NotCausal, "must take the keyword causal"),
        (LooksAhead, "is not causal"),
        (WithParameter, "slope would never be trained"),
    ],
)
def test_a_store_that_would_be_compared_unfairly_is_refused(tiny, store, cause):
    with pytest.raises(InputError, match=cause):
        tiny(task="causal", model={"context_store": store})


@dataclass(frozen=True)
class Powers(GatedStore):
    powers: tuple = (1,)

    def gate(self, similarity):
        return sum(similarity**power for power in self.powers)


OPEN_IN_A_NEW_PROCESS = """
import sys
import pytest
from toyformer import InputError, load_model, make_store

root, folder = sys.argv[1:]
sys.path.insert(0, root)
from tests.evaluation.test_trained import Powers

with pytest.raises(InputError, match="create the same object"):
    load_model(folder)
make_store(Powers((2, 3)))
print(load_model(folder).transformer.blocks[0].context.store().powers)
"""


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_objects_that_differ_in_a_tuple_are_kept_apart(tiny):
    table = recall.run(stores=[Powers(), Powers((2, 3)), Powers((5,))], memories=[16]).table
    assert table["isr"].nunique() == 3
    folder = tiny(model={"context_store": Powers((2, 3))}).folder
    opened = run(sys.executable, "-c", OPEN_IN_A_NEW_PROCESS, ROOT, folder)
    assert opened.stdout.strip() == "(2, 3)"


@pytest.mark.usefixtures("undrawn")
def test_a_hook_on_a_context_layer_fires(tiny):
    model, outputs = load_model(tiny().folder), []
    (layer,) = model.transformer.layers(ContextMemory)
    layer.register_forward_hook(lambda layer, inputs, output: outputs.append(output.shape))
    model.draw("あい")
    assert outputs == [(1, 2, 16)]


def test_a_state_that_is_not_known_is_left_blank():
    results = compare.run(**TINY, stores=[NotCausal(), "outer", "relu"])
    header, rows = ranking_table(results)
    assert [row[header.index("state")] for row in rows if "NotCausal" in row[0]] == [""]
    legend = results.figures["state"].legends[0]
    assert {text.get_text() for text in legend.get_texts()} == {
        "outer",
        "relu",
        f"Not shown (no state size): {__name__}.NotCausal",
    }


def test_two_classes_of_one_name_are_refused():
    def made(power):
        return type("Mine", (GatedStore,), {"gate": lambda self, similarity: similarity**power})()

    with pytest.raises(InputError, match="Mine"):
        recall.run(stores=[made(2), made(3)])


CELL = """
import toyformer
class Edited(toyformer.GatedStore):
    def gate(self, similarity):
        return similarity**{power}
"""


@pytest.mark.usefixtures("undrawn")
def test_a_class_that_is_edited_in_a_notebook_is_the_one_that_its_name_gives(monkeypatch):
    notebook = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)

    def isr(store):
        return recall.run(stores=[store], charset="kana", memories=64).table["isr"].item()

    exec(CELL.format(power=1), vars(notebook))
    assert isr(notebook.Edited()) == isr("Edited") == pytest.approx(isr("outer"), 1e-3)
    exec(CELL.format(power=3), vars(notebook))
    assert isr("Edited") < isr("outer") / 2
    assert type(make_store("Edited")) is notebook.Edited
