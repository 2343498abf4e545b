"""Text set in glyphs, its GIF, the pictured sum of a recall, and a trained model's examples."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from toyformer import InputError, load_model, make_store
from toyformer.commands import report
from toyformer.config import Appearance, GlyphSource
from toyformer.data.glyphs import load_glyph_set
from toyformer.data.glyphs.characters import word_lengths
from toyformer.demos import weights
from toyformer.evaluation.evaluate import record_text
from toyformer.experiments.setup import Setup
from toyformer.experiments.weights import add_glyph_sums, measure_weights
from toyformer.reporting.figures.animation import recall_animation
from toyformer.reporting.figures.figure import figure_style
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.glyph_sums import shade_terms, sum_grid
from toyformer.reporting.figures.glyph_text import TextLayout
from toyformer.runs.results import Results, to_ink

SENTENCE = "You could have invented transformers"


def lines_of(text, max_width=None):
    """Set a text with each character's number as its ink, and read the lines back."""
    stored = to_ink(load_glyph_set(GlyphSource(text=text)).pictures_of(text))
    layout, chars = TextLayout(stored, word_lengths(text), max_width), text.replace(" ", "")
    assert layout.render(stored).sum() == stored.sum(), "some ink was cut off"
    assert layout.width <= (max_width or layout.width)
    numbered = np.ones_like(stored) * np.arange(1, len(chars) + 1, dtype=np.uint8)[:, None, None]
    rows = layout.render(numbered)[::16]
    return ["".join(chars[n - 1] for n in np.unique(row) if n) for row in rows]


@pytest.mark.parametrize(
    ("text", "max_width", "lines"),
    [
        (SENTENCE, 300, ["Youcouldhaveinventedtransformers"]),
        (SENTENCE, 200, ["Youcouldhaveinvented", "transformers"]),
        (SENTENCE, None, ["Youcould", "have", "invented", "transformers"]),
        ("transformers", 64, ["transfor", "mers"]),
        ("記憶記憶記憶記憶記憶", None, ["記憶記憶記", "憶記憶記憶"]),
        ("記憶記憶記憶記憶word記憶", 150, ["記憶記憶記憶記憶", "word記憶"]),
    ],
)
def test_lines_break_between_words_and_between_han_characters(text, max_width, lines):
    assert lines_of(text, max_width) == lines


@pytest.mark.parametrize(
    ("appearance", "width"),
    [({"style": "slide"}, 1920), ({"style": "paper"}, 990), ({"figure_width": 4}, 600)],
)
def test_a_gif_is_as_wide_as_the_figure_and_its_sentence_fills_it(appearance, width):
    results = Results("recall")
    record_text(results, load_glyph_set(GlyphSource(text=SENTENCE)), SENTENCE, [64])
    stored = results.pictures["stored"]
    results.add_animation("a store with a long name " * 4, {64: stored, 128: stored // 2})
    with figure_style(Appearance(**appearance)):
        gif = Image.open(io.BytesIO(recall_animation(results)))
    assert (gif.width, gif.n_frames) == (width, 2)
    ink = np.asarray(gif.convert("L")) < 128
    assert not ink[:, [0, -1]].any()
    paper_columns = (np.asarray(gif.convert("L")) == 242).sum(1).max()
    assert paper_columns > 0.7 * width or gif.height > 0.5 * width  # as tall as a slide


@pytest.mark.parametrize("name", ["outer", "relu2", "softmax", "gated-deltanet"])
def test_the_pictured_signal_and_interference_add_up_to_the_stores_recall(name):
    glyphs, setup = load_glyph_set(GlyphSource(charset="kana")), Setup([name], [33], dim=16)
    results, with_glyphs = measure_weights(setup), replace(setup, glyphs=glyphs, char="の")
    add_glyph_sums(results, with_glyphs)
    parts = results.pictures[f"sum/33/{name}"]

    order, target = with_glyphs.glyph_order(0), glyphs.rows("の")
    values = glyphs.subtract_mean(glyphs.pixels[torch.cat([target, order[order != target][:32]])])
    keys, _ = setup.draw_memories(0, 0, 33)
    store, written_keys = make_store(name), keys.roll(16, 0)
    recall = store.recall(keys[:1], written_keys, values.roll(16, 0))[0]
    weight = store.weights(keys[:1], written_keys)[0, 16]
    np.testing.assert_allclose(parts[0].flatten(), values[0], atol=1e-6)
    np.testing.assert_allclose((parts[0] + parts[1]).flatten(), recall / weight, atol=1e-3)

    signal, interference, total = shade_terms(parts).astype(int)
    zero = signal[glyphs.pictures_of("の")[0].numpy() == 0]
    assert zero.min() == zero.max()
    assert np.abs((signal - zero[0]) + (interference - zero[0]) - (total - zero[0])).max() <= 2


@pytest.mark.usefixtures("undrawn")
def test_the_sum_of_a_lost_memory_says_so_and_takes_one_character():
    results = weights.run(stores=["window:size=2"], memories=[16], charset="kana", size=9)
    assert "no signal" in [text.get_text() for text in sum_grid(results).axes[0].texts]
    with pytest.raises(InputError, match="a single character"):
        weights.run(charset="kana", char="あい")


@pytest.mark.usefixtures("undrawn")
def test_a_models_examples_are_its_median_and_its_worst_recall(tiny):
    results = tiny()
    model = load_model(results.folder)
    for count, examples in zip(model.task.memories, results.pictures["examples"], strict=True):
        batch = model.task.eval_batch("test", count, 1024, 4)
        drawn = model.task.logits(model.transformer, batch.inputs).sigmoid()
        errors = (drawn - model.task.glyphs.pixels[batch.target_rows]).square().sum((-2, -1))
        pictured = ((examples[:, 0] / 255 - examples[:, 1] / 255) ** 2).sum((1, 2))
        assert pictured == pytest.approx([errors.median().item(), errors.max().item()], rel=0.01)
    again = report.run(folders=results.folder)
    np.testing.assert_array_equal(again.pictures["examples"], results.pictures["examples"])
    assert "examples" not in tiny(char="あ").pictures


def test_one_wide_label_does_not_wrap_a_row_of_the_heaviest_memories():
    labels = ["wanted", "drawn\n記", *["記\n-1.6%"] * 8, "248 more\n89.9%"]
    cells = [np.zeros((16, 16), np.uint8)] * len(labels)
    with figure_style(Appearance()):
        figure = glyph_grid([cells], ["softmax"], [], "title", "caption", cell_labels=[labels])
    assert len(figure.axes[0].images) == 1
