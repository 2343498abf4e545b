"""Results are replaced only when that is asked for, and nothing else ever is."""

from pathlib import Path

import pytest
import torch
import wandb

from tests.helpers import TINY, weights_of
from toyformer import GatedStore, InputError
from toyformer.commands import glyphs
from toyformer.demos import recall, weights
from toyformer.train import compare

OFFLINE = {"mode": "offline"}


class Cube(GatedStore):
    def gate(self, similarity):
        return similarity**3


@pytest.mark.slow
def test_a_run_is_replaced_whole_and_only_when_asked(tiny):
    tiny(out="x", model={"context_store": Cube()}, wandb=OFFLINE)
    Path("x/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        weights.run(out="x")
    with pytest.raises(InputError, match="not in the font"):
        tiny(out="x", overwrite=True, char="😀")
    assert Path("x/model.safetensors").exists()
    weights.run(out="x", overwrite=True)
    left = {path.stem for path in Path("x").iterdir()}
    ours = {"config", "summary", "results", "pictures", "weights", "report", "toyformer-files"}
    assert left == {"notes", "sum", *ours}


@pytest.mark.usefixtures("undrawn")
def test_the_users_own_layers_and_wandb_runs_stay():
    Path("layers").mkdir()
    Path("layers/mine.py").write_text("mine")
    with wandb.init(mode="offline", dir=".", reinit="create_new") as unrelated:
        kept = Path(unrelated.dir).parent.resolve()
    weights.run(out=".", wandb=OFFLINE)
    weights.run(out=".", overwrite=True)
    assert Path("layers/mine.py").read_text() == "mine"
    assert [path.resolve() for path in Path("wandb").glob("offline-run-*")] == [kept]


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["softmax", "tuning/softmax-lr0.1"])
@pytest.mark.usefixtures("undrawn")
def test_a_comparison_leaves_a_model_that_is_in_its_way(tiny, name, resume):
    before = weights_of(tiny(out=f"x/{name}", seed=7).folder)
    with pytest.raises(InputError, match="holds results of another command"):
        compare.run(**TINY, stores=["softmax"], lrs=[0.01, 0.1], out="x", resume=resume)
    assert weights_of(f"x/{name}") == before


@pytest.mark.usefixtures("undrawn")
def test_a_glyph_table_is_not_replaced_by_the_run_that_reads_it():
    glyphs.run(charset="kana", out="x")
    with pytest.raises(InputError, match="would replace"):
        recall.run(font="x", out="x", overwrite=True)
    assert Path("x/glyphs.parquet").exists()


class InNumpy(GatedStore):
    def gate(self, similarity):
        return torch.from_numpy(similarity.numpy().clip(0))


@pytest.mark.usefixtures("undrawn")
def test_a_layer_that_cannot_learn_replaces_nothing(tiny):
    before = weights_of(tiny(out="x").folder)
    with pytest.raises(InputError, match="InNumpy fails in a training step"):
        tiny(out="x", overwrite=True, model={"context_store": InNumpy()})
    assert weights_of("x") == before


@pytest.mark.parametrize(("flag", "name"), [("style", "paper"), ("charset", "kana")])
def test_a_built_in_name_is_no_input_though_the_folder_is_called_the_same(flag, name, program):
    for _ in range(2):
        program("glyphs", "--text", "ab", f"--{flag}", name, "--out", name, "--overwrite")
    assert Path(name, "results.csv").exists()
    output = program("glyphs", "--font", name, "--out", name, "--overwrite", status=2)
    assert "which is being read" in output.err
