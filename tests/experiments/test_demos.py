"""The demos' numbers, with the published points as a reference."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from tests.helpers import ROOT
from toyformer import STORES, GatedStore, InputError, Store, make_store
from toyformer.config import GlyphSource
from toyformer.data.glyphs import load_glyph_set
from toyformer.data.glyphs.characters import word_lengths
from toyformer.data.keys import load_keys
from toyformer.demos import (
    capacity,
    forgetting,
    gradient,
    interference,
    long_context,
    recall,
    weights,
)
from toyformer.evaluation.isr import measure_isr, split_recall
from toyformer.experiments.curves import isr_curves
from toyformer.experiments.setup import Setup
from toyformer.reporting.figures.glyph_images import tile_glyphs
from toyformer.support.randomness import unit_vectors

PUBLISHED = pd.read_csv(ROOT / "tests/data/published_isr.csv")


def by_setting(results, column):
    return results.table.set_index(["store", "memories"])[column]


@pytest.mark.parametrize("experiment", ["short", "long"])
@pytest.mark.slow
def test_the_published_points(experiment):
    counts = [2**n for n in range(4, 15)]
    results = interference.run() if experiment == "short" else long_context.run(memories=counts)
    points = PUBLISHED.query("experiment == @experiment and memories <= 16384")
    assert len(points) == {"short": 117, "long": 44}[experiment]
    for point in points.itertuples():
        found = by_setting(results, "isr")[point.store, point.memories]
        tolerance = 0.1 if point.memories >= 256 else 0.35
        assert found == (
            pytest.approx(point.isr, tolerance) if point.isr else pytest.approx(0, abs=1e-4)
        ), point
    assert experiment == "long" or {"linear", "powers", "series"} < set(results.figures)


@pytest.mark.parametrize("name", ["relu2", "softmax-su", "softmax:beta=300"])
@pytest.mark.parametrize("threads", [1, 2])
def test_streaming_measures_what_recall_does(name, threads, monkeypatch):
    """Of 2,000 memories 16 are asked for, and the rest arrive in blocks."""
    monkeypatch.setattr("toyformer.experiments.curves.NUMBERS_IN_A_BLOCK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    # Real keys and glyphs are the same memories whether they are drawn whole or in blocks.
    rows = unit_vectors(torch.Generator().manual_seed(0), 2000, 8)
    np.save("keys.npy", rows.numpy())
    memories = {"keys": load_keys("keys.npy"), "glyphs": load_glyph_set(GlyphSource())}
    setup = Setup([name], dim=8, similarity=0.9, queries=16, **memories)
    keys, values = setup.draw_memories(0, 0, 2000)
    (streamed,) = isr_curves(setup, [2000])[name]
    torch.set_num_threads(1)
    whole = (x.double() for x in (setup.make_queries(0, keys[:16]), keys, values))
    held = split_recall(make_store(name), *whole, torch.arange(16))
    assert streamed.value == pytest.approx(measure_isr([held.angles()]).value, rel=1e-3, abs=0)


@pytest.mark.usefixtures("undrawn")
def test_noisy_queries_make_least_squares_peak_at_the_dimension():
    results = interference.run(stores="least-squares,outer", similarity=0.8, trials=4)
    isr = by_setting(results, "isr")
    assert isr["least-squares"].loc[:512].idxmax() in (63, 64, 65)
    assert isr["least-squares", 64] > 3 * isr["outer", 64]
    assert isr["outer", 256] == pytest.approx(
        by_setting(results, "isr_predicted")["outer", 256], 0.05
    )


def test_delta_forgets_with_age():
    results = interference.run(stores=["delta"], memories=[512], trials=3)
    ages, measured, predicted = results.pictures["age/delta"]
    by_age = dict(zip(ages, measured, strict=True))
    assert by_age[0] < 1e-4
    assert by_age[511] > 100
    assert "age" in results.figures
    assert predicted[-1] == pytest.approx(results.table["isr_predicted"].item(), 0.05)
    assert predicted[-1] > 100


@pytest.mark.slow
def test_recall_of_real_glyphs():
    results = recall.run()
    large = results.table.query("memories >= 256")
    np.testing.assert_allclose(large["isr"], large["isr_predicted"], rtol=0.2)
    exact, identified = by_setting(results, "exact"), by_setting(results, "identified")
    assert exact["least-squares"].loc[:64].tolist() == [1, 1, 1]
    assert max(identified["outer", 2048], identified["relu", 2048]) < 0.1
    assert (identified["relu2", 2048] > 0.95, exact["relu2", 2048], exact["softmax", 2048]) == (
        True,
        0,
        1,
    )
    assert ((results.animation("softmax")[2048] > 127) == (results.pictures["stored"] > 127)).all()
    assert (
        Image.open(results.folder / "animation.gif").n_frames
        == len(results.animation("outer"))
        > 10
    )
    assert all(
        (results.folder / f"{n}.{e}").stat().st_size
        for n in ("grid", "curves")
        for e in ("png", "svg", "pdf")
    )


@pytest.mark.usefixtures("undrawn")
def test_uncentred_pixels_have_their_own_prediction():
    table = recall.run(stores=["relu", "relu2"], memories=[512], centre=False).table
    np.testing.assert_allclose(table["isr"], [15.9, 2.5], rtol=0.1)
    np.testing.assert_allclose(table["isr"], table["isr_predicted"], rtol=0.1)


@pytest.mark.parametrize("cue", ["masked", "noisy"])
@pytest.mark.usefixtures("undrawn")
def test_a_damaged_glyph_is_completed(cue):
    results = recall.run(stores=["softmax:beta=64"], memories=[64], cue=cue)
    assert (results.pictures["cue"] != results.pictures["stored"]).mean() > 0.08
    assert results.table["exact"].item() > 0.9
    assert math.isnan(results.table["isr_predicted"].item())


@pytest.mark.usefixtures("undrawn")
def test_any_character_and_a_small_set():
    results = recall.run(stores=["softmax"], text="abcdefghij", char="Ω$Ω")
    assert results.table["memories"].max() == 12
    drawn = results.animation("softmax")[12]
    assert ((drawn > 127) == (results.pictures["stored"] > 127)).all()
    assert (drawn[0] == drawn[2]).all()
    with pytest.raises(InputError, match="there are only 10 glyphs"):
        recall.run(text="abcdefghij", memories=[11])


@pytest.mark.usefixtures("undrawn")
def test_grey_glyphs_are_scored():
    results = recall.run(stores=["least-squares"], charset="greek", size=11, memories=[32])
    assert len(np.unique(results.pictures["stored"])) > 2
    assert results.table[["identified", "exact"]].to_numpy().tolist() == [[1, 1]]


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_capacity_is_measured_near_its_prediction(capsys):
    table = capacity.run(dims=[16], limit=2048).table.set_index("store")
    assert len(table) == len(STORES)
    assert table["capacity_predicted"].isna().sum() == 2
    table = table.drop(["kda", "softmax-rope"])  # which have no formula
    assert table["more_than"]["top-k"] == 2048 < table["capacity_predicted"]["top-k"]
    # A fifth in M is a tenth in ISR on a usual curve. This one is so flat that the ISR is compared.
    flat = make_store("softmax-su").predicted_isr(table["capacity"]["softmax-su"], 16, median=True)
    assert flat == pytest.approx(1, 0.1)
    table = table.drop(["top-k", "softmax-su"])
    np.testing.assert_allclose(table["capacity"], table["capacity_predicted"], rtol=0.2)
    table = capacity.run(stores=["relu2", "softmax"], dims=[32], limit=2048).table
    assert table["capacity"][0] == pytest.approx(726, 0.1)
    assert math.isnan(table["capacity"][1])
    assert "more than 2,048" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_capacity_with_noisy_queries():
    table = capacity.run(stores=["least-squares", "outer"], dims=[32, 64], similarity=0.8).table
    np.testing.assert_allclose(table["capacity"], table["capacity_predicted"], rtol=0.1)
    deaf = capacity.run(stores=["relu:threshold=0.5"], dims=[16], similarity=0.4).table
    assert deaf["capacity"].item() < 2


@pytest.mark.usefixtures("undrawn")
def test_identification_outlasts_an_isr_of_one():
    table = capacity.run(stores=["outer"], dims=[32, 64], criterion="identified", trials=5).table
    assert table["capacity"][1] > 4 * 65
    assert table["capacity"][1] > 2.5 * table["capacity"][0]


@pytest.mark.usefixtures("undrawn")
def test_weights_are_relative_to_the_target(capsys):
    results = weights.run(stores=["relu", "softmax"], memories=[16, 512])
    few, many = (results.pictures[f"weights/{count}/relu"] for count in (16, 512))
    assert (many[0], many.min()) == (1, 0)
    np.testing.assert_allclose(few, many[:16], atol=1e-6)
    assert capsys.readouterr().out.count("recall fails") == 1


@pytest.mark.usefixtures("undrawn")
def test_a_trained_layer_is_an_outer_product_store():
    results = gradient.run(stores=["outer", "relu"], steps=64)
    error = by_setting(results, "error")
    assert error["outer"].max() < 1e-5 < 0.1 < error["relu"].iloc[-1]
    assert sum("言" <= char <= "讟" for char in results.summary["heaviest"][0]) >= 3  # 記's radical


class Square(GatedStore):
    def gate(self, similarity):
        return similarity**2


class Nearest(Store):
    def recall(self, queries, keys, values):
        return (20 * queries @ keys.mT).softmax(-1) @ values


@pytest.mark.parametrize(
    ("demo", "flags"),
    [
        (recall, {"charset": "kana", "memories": [4, 16], "trials": 2}),
        (interference, {"memories": [4, 16], "trials": 1}),
        (long_context, {"memories": [4, 300], "trials": 1}),
        (capacity, {"dims": [4], "limit": 16, "trials": 1}),
        (weights, {"memories": [8]}),
        (forgetting, {"charset": "kana", "memories": [8], "dim": 4, "char": "の", "trials": 2}),
        (gradient, {"charset": "kana", "steps": 2}),
    ],
)
@pytest.mark.slow
def test_every_store_and_a_users_own_in_every_demo(demo, flags):
    results = demo.run(stores=[*STORES, Square(), Nearest()], similarity=0.9, **flags)
    assert list(results.table["store"].unique()) == [
        *STORES,
        f"{__name__}.Square",
        f"{__name__}.Nearest",
    ]
    for column in results.table.columns.intersection(["isr", "error"]):
        assert np.isfinite(results.table[column]).all()
    for column in results.table.columns.intersection(["isr_predicted", "capacity_predicted"]):
        empty = set(results.table.loc[results.table[column].isna(), "store"])
        assert empty == {f"{__name__}.Nearest", "kda", "softmax-rope"}
    assert results.figures


@pytest.mark.parametrize("demo", [interference, long_context, weights, capacity])
@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_glyphs_in_the_place_of_random_values(demo):
    flags = {"stores": ["outer", "least-squares"], "charset": "kana"}
    if demo is capacity:
        table = demo.run(**flags, dims=[16, 256]).table
        assert table["capacity"][0] == pytest.approx(17, 0.2)
        assert 150 < table["more_than"].max() < 200
        return
    table = demo.run(**flags).table.query("store == 'outer'")
    assert 150 < table["memories"].max() < 200
    np.testing.assert_allclose(table["isr"], table["isr_predicted"], rtol=0.35)
    with pytest.raises(InputError, match=r"there are only 1\d\d glyphs"):
        demo.run(**flags, memories=[200])


@pytest.mark.slow
def test_a_saved_config_repeats_the_run_to_the_byte():
    first = recall.run(stores="relu,softmax:beta=2", charset="kana", seed=3, char="の")
    again, other = (
        recall.run(config=first.folder / "config.yaml"),
        recall.run(config=first.folder, seed=4),
    )
    for name in ("results.csv", "grid.png", "grid.svg", "curves.pdf", "animation.gif"):
        assert (first.folder / name).read_bytes() == (again.folder / name).read_bytes(), name
    assert not first.table["isr"].equals(other.table["isr"])


@pytest.mark.usefixtures("undrawn")
def test_middle_grey_is_no_coin_flip():
    table = recall.run(charset="kana", size=24, stores=["outer", "softmax"], memories=[128]).table
    assert table["exact"].tolist() == [0, 1]


def test_text_keeps_its_spaces_and_breaks_between_words():
    glyphs = np.arange(1, 10, dtype=np.uint8).reshape(9, 1, 1)
    assert tile_glyphs(glyphs, word_lengths("a be  seen\nup")).tolist() == [
        [1, 0, 2, 3],
        [4, 5, 6, 7],
        [8, 9, 0, 0],
    ]


@pytest.mark.usefixtures("undrawn")
def test_bars_stand_in_the_order_of_writing():
    relative = weights.run(stores=["delta"], memories=[256]).pictures["weights/256/delta"]
    later, earlier = np.abs(relative[1:128]), np.abs(relative[128:])
    assert later.mean() > 1.3 * earlier.mean()
    assert earlier[-32:].mean() > earlier[:32].mean()
