"""Recall by age, and the scenarios in which forgetting wins."""

import numpy as np
import pytest
import torch
from PIL import Image

from toyformer import InputError, make_store
from toyformer.commands import report
from toyformer.config import GlyphSource
from toyformer.data.glyphs import load_glyph_set
from toyformer.data.scenarios import Scenario
from toyformer.demos import forgetting, interference, recall
from toyformer.experiments.forgetting import add_writing_animation, measure_forgetting
from toyformer.experiments.glyph_trial import GlyphTrial
from toyformer.experiments.setup import Setup

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def han():
    return load_glyph_set(GlyphSource())


def legible(drawn, stored):
    return ((drawn > 127) == (stored > 127)).all((-1, -2))


@pytest.mark.parametrize(
    ("dim", "count", "trials"), [pytest.param(16, 64, 4000, marks=pytest.mark.long), (64, 256, 200)]
)
def test_isr_by_age_is_within_a_tenth_of_its_prediction(dim, count, trials):
    ages = [age for age in (4, 6, 8, 12, 16, 24, 32, 48, 64, 80, 96, 128) if age < count]
    names = ["mamba2", "delta", "gated-deltanet"]
    glyphs = load_glyph_set(GlyphSource(charset="latin"))
    setup = Setup(names, [count], ages, "a", dim=dim, trials=trials, glyphs=glyphs)
    table = measure_forgetting(setup).table
    for _, rows in table.groupby("store"):
        beyond = (rows["isr_predicted"] >= 3).tolist().index(True)
        until = rows.iloc[: beyond + 1]
        np.testing.assert_allclose(until["isr"], until["isr_predicted"], rtol=0.1)


def test_a_window_recalls_its_last_memories_and_no_others():
    stores = ["window:size=8:beta=30", "softmax:beta=30"]
    results = forgetting.run(stores=stores, ages="8,0,7", char="記憶", memories=32, trials=10)
    table = results.table.set_index(["store", "age"])
    assert table["exact"].tolist() == [1, 1, 0, 1, 1, 1]
    assert table["isr"][stores[0], 8] == 1e9
    drawn = results.animation(stores[0])
    assert [legible(drawn[age], results.pictures["stored"]).sum() for age in drawn] == [2, 2, 0]
    assert not drawn[8].any()
    assert not results.pictures[f"written/{stores[0]}"][-1].any()
    assert set(results.figures) == {"grid", "curves"}
    frames = results.pictures["writing/memories"]
    assert Image.open(results.folder / "animation.gif").n_frames == len(frames)
    assert (frames[0], frames[1], frames[-1]) == (1, 2, 32)
    again = report.run(folders=results.folder).folder
    for name in ("grid.png", "animation.gif"):
        assert (again / name).read_bytes() == (results.folder / name).read_bytes()


def test_the_text_is_written_a_character_at_a_time(han):
    name, text = "window:size=2:beta=30", "山川山記"
    setup = Setup([name], [5], char=text, glyphs=han)
    results = measure_forgetting(setup)
    add_writing_animation(results, setup)
    recalled = legible(results.pictures[f"written/{name}"], results.pictures["writing/text"])
    assert ["".join(np.where(frame, list(text), "·")) for frame in recalled] == [
        *("山···", "山川··", "·川山·", "··山記", "···記")
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"ages": [16], "memories": [16]}, "the oldest has age 15"),
        ({"ages": [-1]}, "ages should be greater than or equal to 0"),
        ({"memories": [16, 32]}, "give --memories a single number"),
        ({"memories": [500], "charset": "kana"}, r"there are only 1\d\d glyphs"),
        ({"memories": [2], "char": "abc"}, "3 characters do not fit in 2 memories"),
    ],
)
def test_what_forgetting_refuses(flags, message):
    with pytest.raises(InputError, match=message):
        forgetting.run(**flags)


@pytest.mark.usefixtures("undrawn")
def test_overwriting_turns_the_ranking_over():
    flags = {"stores": "softmax,gated-deltanet", "memories": [1024]}
    table = recall.run(scenario="overwrite", **flags).table
    assert table["identified"][0] < 0.1 < 0.95 < table["identified"][1]
    assert table["isr_predicted"].isna().all()
    isr = interference.run(scenario="overwrite", trials=2, **flags).table["isr"]
    assert isr[0] == pytest.approx(127**0.5, 0.1)  # each key's 127 other values weigh as much
    assert isr[1] < 1


@pytest.mark.usefixtures("undrawn")
def test_recent_memories_are_like_any_others_unless_a_store_forgets():
    results = interference.run(scenario="recent", memories=[1024], trials=10)
    table = results.table.set_index("store")
    assert table["isr"]["outer"] == pytest.approx(table["isr_predicted"]["outer"], 0.1)
    assert table["isr"]["mamba2"] < 0.9
    assert table["isr"]["mamba2"] == pytest.approx(table["isr_predicted"]["mamba2"], 0.1)
    assert interference.run(config=results.folder).table.equals(results.table)


class Reversed(Scenario):
    def arrange(self, keys, random):
        return keys.flip(0), torch.tensor([len(keys) - 1, 0])


def test_a_users_scenario_places_the_pictured_glyphs(han):
    results = recall.run(scenario=Reversed(), stores="window:size=1", char="山川", memories=[16])
    drawn = results.animation("window:size=1")[16]
    assert legible(drawn, results.pictures["stored"]).tolist() == [True, False]
    assert results.table["exact"].item() == 0.5
    with pytest.raises(InputError, match="asks for 2 of the memories, so at most 2 different"):
        recall.run(scenario=Reversed(), char="山川記", memories=[16])
    with pytest.raises(InputError, match="--scenario does not apply with --cue"):
        recall.run(scenario="recent", cue="masked")


def test_a_trial_draws_what_the_store_recalls(han):
    trial, store = (
        GlyphTrial(Setup(scenario="overwrite", glyphs=han), 0, 40, han.rows("記")),
        make_store("delta"),
    )
    keys, values, asked = trial.written_memories(40)
    weight, interference, wanted = trial.recall(store, 40, torch.arange(8))
    assert torch.equal(wanted[0], (han.pixels[han.rows("記")] - han.mean).flatten())
    torch.testing.assert_close(
        weight * wanted + interference, store.recall(keys[asked], keys, values), atol=1e-4, rtol=0
    )
