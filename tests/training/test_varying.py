"""`compare --vary` and `--states` train a model for each variant."""

from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import TINY, leet, weights_of
from toyformer import InputError, load_model
from toyformer.commands import report
from toyformer.train import compare

pytestmark = pytest.mark.usefixtures("undrawn")


def labels(results):
    return sorted(entry["label"] for entry in results.summary["ranking"])


@pytest.mark.slow
def test_every_combination_is_a_variant_named_by_what_differs(tiny, capsys):
    vary = {"model.heads": [1, 2], "flip": [0, 0.3]}
    results = compare.run(**TINY, stores="relu", vary=vary, out="x", wandb={"mode": "offline"})
    expected = [f"relu (heads {heads}, flip {flip})" for heads in (1, 2) for flip in (0.0, 0.3)]
    assert "4 models, 1 at a time." in capsys.readouterr().out
    assert labels(results) == labels(report.run(folders="x")) == expected
    assert not any("like for like" in note for note in results.notes)
    saved = pd.read_csv("x/results.csv").drop_duplicates("label")
    assert saved[["model.heads", "flip"]].to_numpy().tolist() == [
        [1, 0],
        [1, 0.3],
        [2, 0],
        [2, 0.3],
    ]
    logged = [leet("summary", run)["config"].get("label") for run in Path("x/wandb").glob("off*")]
    assert sorted(filter(None, logged)) == expected
    alone = tiny(flip=0, model={"heads": 2, "context_store": "relu"})
    assert weights_of(alone.folder) == weights_of(Path("x", results.summary["members"][2]))
    assert compare.run(out="x", resume=True).table.equals(results.table)


def test_glyphs_can_be_varied():
    settings = {name: value for name, value in TINY.items() if name != "charset"}
    results = compare.run(**settings, stores="outer", vary="charset=kana,greek")
    assert labels(results) == ["outer (charset greek)", "outer (charset kana)"]
    assert "Ω" in load_model(results.folder / results.summary["members"][1]).task.glyphs


@pytest.mark.slow
def test_each_store_gets_the_largest_form_that_fits():
    settings = TINY | {"memories": [16]}
    results = compare.run(**settings, stores=["delta", "window", "softmax"], states=[100, 250])
    rows = {e["label"]: (e["dim"], e["state_size"], e["curve"]) for e in results.summary["ranking"]}
    assert rows == {
        "delta (state 100)": (6, 6 * 16, "delta"),
        "delta (state 250)": (15, 15 * 16, "delta"),
        "window (state 100)": (16, 3 * 32, "window"),
        "window (state 250)": (16, 7 * 32, "window"),
        "softmax (reference)": (16, 16 * 32, "softmax"),
    }
    assert set(results.table["state_size"]) == {96, 240, 224, 512}
    assert any("softmax needs a state of at least 288" in note for note in results.notes)
    assert not any("like for like" in note for note in results.notes)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"vary": "model.haeds=1,2"}, "did you mean model.heads"),
        ({"vary": "model.heads=1,3"}, "must divide"),
        ({"vary": "flip=0,2"}, "flip should be less"),
        ({"vary": "flip"}, "as model.heads=1,2"),
        ({"vary": "seed=1,2"}, "use --seeds"),
        ({"vary": "checkpoint_every=1,2"}, "no result"),
        ({"vary": "model.convolution=1,2"}, "does not apply to the context task"),
        ({"vary": "scenario=all,resent"}, "did you mean recent"),
        ({"vary": "steps=1,2"}, "--steps would have no effect"),
        ({"vary": "lr=0.1,0.2", "lrs": [0.1, 0.3]}, "no effect beside --lrs"),
        ({"states": "4k", "dims": [4, 8]}, "no effect beside --states"),
    ],
)
def test_a_bad_variation_is_refused_before_any_training(flags, cause):
    with pytest.raises(InputError, match=cause):
        compare.run(**TINY, **flags)
    assert not list(Path().iterdir())
