"""What the tabs show, and that their commands draw the same."""

import dataclasses
import itertools
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from tests.evaluation.test_users_rules import Latest
from tests.helpers import RELEASED
from tests.stores.manual import DeltaProduct, Rwkv7, Sigmoid
from tests.stores.test_recurrent import GatedDelta
from toyformer import STORES, cli, make_store
from toyformer.app import rendering
from toyformer.app.choices import STORE_LISTS
from toyformer.app.download import download
from toyformer.app.tabs import TABS, command_for, draw_picture
from toyformer.commands.app import AppFlags, load_app_context
from toyformer.config import validate_settings
from toyformer.errors import InputError
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.log_scales import abbreviate_count
from toyformer.stores import name_of

BAD_GATES = """
import toyformer

class Raises(toyformer.GatedStore):
    def gate(self, similarity):
        raise ZeroDivisionError("no <luck>")

class NotANumber(toyformer.GatedStore):
    def gate(self, similarity):
        return similarity.sqrt()
"""
WITH_STORES = [name for name in TABS if name != "trained"]


def start_app(**flags):
    return load_app_context(
        validate_settings(AppFlags, {"charset": "kana", "device": "cpu"} | flags)
    )


@pytest.fixture(scope="module")
def kana():
    return start_app()


def choices_with(context, stores=None, **changes):
    lists = dict.fromkeys(STORE_LISTS, tuple(stores)) if stores is not None else {}
    return dataclasses.replace(context.defaults, **lists, **changes)


def picture_with(context, **changes):
    return draw_picture(context, choices_with(context, **changes))


def run_its_command(context, picture, monkeypatch):
    """The results, without the files of its figures, which would take most of the time."""
    monkeypatch.setattr("toyformer.cli.job.Job.publish", lambda job, results, *_: results)
    _, *words = shlex.split(command_for(context, picture))
    command = cli.load_command(" ".join(words[:2])).run
    return command(**command.parse(words[2:]))


@pytest.mark.parametrize("text", ["あ", "--", "-x  'a'", "$(a) `b`;", "null"])
def test_the_recall_command_draws_the_same_glyphs(kana, text, monkeypatch):
    picture = picture_with(kana, text=text, memories=50, dim=24, beta=3, similarity=0.9)
    results = run_its_command(kana, picture, monkeypatch)
    assert results.summary["text"] == text.replace(" ", "")
    for card, store in zip(picture.cards[1:], results.summary["animations"], strict=True):
        np.testing.assert_array_equal(card.glyphs, results.animation(store)[50])


def test_the_forgetting_command_has_room_for_its_text(kana, monkeypatch):
    picture = picture_with(kana, tab="forgetting", stores=["mamba2"], text="あいうえ", memories=2)
    assert run_its_command(kana, picture, monkeypatch).table["memories"].max() == 4


def test_a_drawing_is_taken_for_itself_even_if_it_is_one_of_the_glyphs(kana):
    ink = kana.glyphs.pictures_of("あ").flatten().tolist()
    copied = f"{sum(1 << pixel for pixel, dark in enumerate(ink) if dark):x}"
    for drawing in (copied, "f" * 20):
        picture = picture_with(kana, mode="drawn", drawing=drawing, stores=["softmax"], memories=20)
        assert picture.cards[1].captions[-1] == "taken for yours"
        assert not command_for(kana, picture)


def test_the_rubbed_out_command_draws_the_same_for_the_lower_half(kana, monkeypatch):
    picture = picture_with(kana, mode="rubbed", rubbed="f" * 32 + "0" * 32, memories=50)
    results = run_its_command(kana, picture, monkeypatch)
    for card, store in zip(picture.cards[2:], results.summary["animations"], strict=True):
        np.testing.assert_array_equal(card.glyphs, results.animation(store)[50])


@pytest.mark.slow
@pytest.mark.parametrize("tab", ["weights", "interference", "capacity", "forgetting"])
def test_a_charts_command_draws_the_same_chart(kana, tab, monkeypatch):
    stores = ["least-squares", "mamba2", "softmax"]
    picture = picture_with(
        kana, tab=tab, stores=stores, memories=40, dim=12, beta=3, similarity=0.9
    )
    results = run_its_command(kana, picture, monkeypatch)
    _, first = next(iter(cli.load_command(f"demo {tab}").VIEW.figures(results)))
    ours, theirs = plotted_arrays(picture.chart()), plotted_arrays(first)
    assert len(ours) == len(theirs) >= 3
    for mine, its in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, its, rtol=1e-4, atol=1e-6)


def plotted_arrays(figure):
    return [
        np.asarray(numbers, float)
        for axes in figure.axes
        for numbers in [
            *(
                line.get_xydata()[np.argsort(line.get_xdata(), kind="stable")]
                for line in axes.lines
                if axes.axison  # A grid's only line is its divider, which moves with the labels.
            ),
            *(bars.get_segments() for bars in axes.collections),
            *(image.get_array() for image in axes.images),
        ]
    ]


@pytest.mark.parametrize("name", ["context", "causal", "weights", "comparison"])
def test_the_trained_command_draws_the_same_glyphs(name, monkeypatch):
    context = start_app(run=shutil.copytree(RELEASED / name, "my run"))
    picture = picture_with(context, tab="trained", text="記憶", memories=4)
    results = run_its_command(context, picture, monkeypatch)
    assert len(picture.cards) == 1 + len(results.summary["animations"])
    for card in picture.cards[1:]:
        (drawn,) = results.animation(card.title.partition(" ")[2]).values()
        np.testing.assert_array_equal(card.glyphs, drawn)


def test_models_are_ranked_and_a_missing_one_is_named(capsys):
    folder = shutil.copytree(RELEASED / "comparison", "x")
    scores = (
        pd.read_csv("x/results.csv").groupby("store")[["identified", "exact"]].mean().mean(axis=1)
    )
    picture = picture_with(start_app(run=folder), tab="trained")
    assert not picture.problems
    assert [card.captions[1] for card in picture.cards[1:]] == [
        f"test score {score:.3f}" for score in sorted(scores, reverse=True)
    ]
    assert picture.captions == ["The models are ranked by score."]  # as these old runs are
    for remove in (Path("x/delta/model.safetensors").unlink, lambda: shutil.rmtree("x/delta")):
        remove()
        picture = picture_with(start_app(run=folder), tab="trained")
        assert [card.title for card in picture.cards] == ["stored", "1. least-squares"]
        assert "delta" in picture.problems[0]
        assert "delta" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("tab", WITH_STORES)
def test_every_store_has_a_place(kana, tab):
    picture = picture_with(kana, tab=tab, stores=STORES, dim=4, memories=16)
    assert not picture.problems
    assert [name.partition(":")[0] for name in picture.flags["stores"]] == list(STORES)


@pytest.mark.parametrize("tab", WITH_STORES)
def test_a_users_bad_gate_gets_a_message_of_its_own(tab):
    Path("my_gates.py").write_text(BAD_GATES, "utf-8")
    context = start_app(stores=["my_gates.Raises", "outer", "my_gates.NotANumber"])
    picture = picture_with(context, tab=tab, stores=context.initial_stores, dim=4)
    assert picture.flags["stores"] == ["outer"]
    raises, not_a_number = picture.problems
    assert "my_gates.Raises" in raises
    assert "no <luck>" in raises
    assert "my_gates.NotANumber" in not_a_number
    assert "NaN" in not_a_number


@pytest.mark.slow
def test_a_rubbed_out_glyph_is_judged_by_its_pixels():
    stores = ["outer", "least-squares", "softmax"]
    picture = picture_with(start_app(charset="han"), mode="rubbed", memories=20991, stores=stores)
    stored = picture.cards[0].glyphs > 127
    for card in picture.cards[2:]:
        wrong = ((card.glyphs > 127) != stored).sum()
        assert card.captions[0].split()[0] == str(wrong or "no")
        assert card.failing == (wrong > 0)
    assert {card.failing for card in picture.cards[2:]} == {True, False}


def test_the_caption_and_the_curve_agree_on_a_capacity(kana):
    picture = picture_with(kana, tab="interference", stores=["least-squares"], similarity=0.99)
    assert "least-squares holds 63" in picture.captions[0]
    for line in picture.chart().axes[0].lines:
        if len(line.get_xdata()) > 2:  # measured or predicted, and not the line at 1
            assert 0.5 < dict(line.get_xydata())[63] < 2


def test_a_store_that_forgets_holds_what_its_oldest_memory_allows(kana):
    picture = picture_with(kana, tab="capacity", stores=["window", "forgetting-attention"])
    assert "window with β = √d = 8 holds 64 (predicted: 64)" in picture.captions[0]
    assert picture.captions[0].endswith("(predicted: 337).")
    at_64 = [dict(line.get_xydata()).get(64) for line in picture.chart().axes[0].lines]
    measured_and_predicted = sorted(filter(None, at_64))
    assert measured_and_predicted == pytest.approx([64, 64, 336, 336], 0.1)


def test_no_store_is_left_out_of_the_caption():
    Path("my_rule.py").write_text(
        "import toyformer\nclass Mine(toyformer.Store):\n"
        "    def recall(self, q, k, v): return q @ k.mT @ v\n",
        "utf-8",
    )
    context = start_app(stores=["outer", "softmax-yarn", "my_rule.Mine"])
    (predicted,) = picture_with(context, tab="interference").captions
    assert predicted.endswith(
        "outer holds 65; softmax-yarn with β = 8 never fills; my_rule.Mine has no formula."
    )
    (measured,) = picture_with(context, tab="capacity").captions
    assert "more than 8,192 (predicted never to fill)" in measured
    assert re.search(r"my_rule.Mine holds [67]\d ± \d+ \(no prediction\)", measured)


def test_a_capacity_is_given_with_its_beta(kana):
    captions = {
        tab: picture_with(kana, tab=tab, stores=["softmax"], dim=9, beta=2).captions[0]
        for tab in ("interference", "capacity")
    }
    at_slider, at_default = (make_store(f"softmax:beta={beta}").capacity(9) for beta in (2, 3))
    assert f"softmax with β = 2 holds {at_slider:,.0f}." in captions["interference"]
    assert "softmax with β = √d = 3 holds" in captions["capacity"]
    assert f"(predicted: {at_default:,.0f})" in captions["capacity"]


def test_forgetting_follows_beta_and_says_that_its_numbers_are_medians(kana):
    def isr_of_newest(beta):
        picture = picture_with(kana, tab="forgetting", stores=["softmax"], memories=8, beta=beta)
        texts = texts_in(picture.chart())
        assert "softmax" in texts
        return float(texts[texts.index("median ISR:") + 1])

    assert isr_of_newest(8) < 0.01 < 0.5 < isr_of_newest(1)


def test_the_weights_tab_gives_the_targets_share(kana):
    choices = choices_with(kana, tab="weights", stores=["softmax", "window"], memories=4096)
    page = " ".join(rendering.render_view(kana, choices, 900))
    # The target's weight is e⁸, and each other weight is e^(8² / 2d) on average.
    assert round(100 / (1 + 4095 * np.exp(0.5 - 8))) == 31
    assert "31% in softmax and 0% in window" in page
    assert "nearly all" not in page


def test_stores_that_outlast_the_search_keep_their_looks_and_stand_apart(kana):
    stores = ["relu2", "relu3", "softmax"]
    figure = picture_with(kana, tab="capacity", stores=stores, dim=256).chart()
    figure.render("png")
    at_the_limit = {
        (line.get_color(), line.get_marker()): line.get_transform().transform((256, 8192))[0]
        for line in figure.axes[0].lines
        if line.get_xydata().tolist() == [[256, 8192]] and isinstance(line.get_marker(), str)
    }
    styles = [kana.line_styles[name] for name in stores]
    assert list(at_the_limit) == [(style.colour, style.marker[0]) for style in styles]
    assert np.diff(list(at_the_limit.values())).min() > 5


def test_only_a_power_of_two_is_abbreviated_on_an_axis():
    counts = [0, 512, 4096, 278_528, 2**21]
    assert list(map(abbreviate_count, counts)) == ["0", "512", "4k", "278,528", "2M"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"text": " "}, "Type from 1 to 16 characters."),
        ({"text": "記憶😀"}, "😀 (U+1F600): not in the font"),
        ({"beta": None}, "β must be a number from 0.5 to 32."),
        ({"memories": 0}, "Memories must be a number from 1 to"),
        ({"memories": None, "tab": "weights"}, "Memories must be a number from 1 to 4,096."),
        ({"stores": []}, "Choose at least one store."),
        ({"mode": "drawn"}, "Draw something on the pad."),
    ],
)
def test_bad_input_gets_a_true_message(kana, changes, message):
    (problem,) = picture_with(kana, **changes).problems
    assert problem.startswith(message)
    with pytest.raises(InputError, match=re.escape(message)):
        download(kana, choices_with(kana, **changes), "png")


def texts_in(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.long
def test_the_forgetting_tab_teaches_its_lesson_as_it_opens():
    figure = picture_with(start_app(charset="han"), tab="forgetting").chart()
    texts = texts_in(figure)
    outer, softmax, mamba2, window = (
        texts[at + 1 : at + 6] for at, text in enumerate(texts) if text == "median ISR:"
    )
    assert list(map(float, outer)) == pytest.approx([2] * 5, rel=0.05)
    assert max(map(float, [*softmax, *window[:3]])) < 0.02
    assert window[3:] == ["no signal"] * 2
    fading = list(map(float, mamba2))
    assert fading == sorted(fading)
    assert fading[0] < 1 < 10 < fading[-1]
    assert "window size = d" in figure.title


def test_a_text_that_is_cut_says_so(kana):
    cut, whole = (
        picture_with(kana, tab="forgetting", stores=["outer"], text=t) for t in ("Hello", "Hell")
    )
    assert "first 4 characters" in cut.captions[0]
    assert not whole.captions


@pytest.mark.parametrize("mode", ["typed", "drawn", "rubbed"])
def test_a_lost_memory_is_an_empty_card(kana, mode):
    card = picture_with(kana, mode=mode, drawing="ff", stores=["window:size=4"]).cards[-1]
    assert not card.glyphs.any()
    assert (card.captions, card.failing) == (["no signal", "recall fails"], True)


@pytest.mark.parametrize(
    ("text", "memories", "verdict"),
    [
        ("あいう", 4, "3 of 3"),
        ("あいう", 5, "2 of 3"),
        ("あ いあ", 5, "1 of 3"),
        ("あい", 9, "0 of 2"),
    ],
)
def test_each_character_counts_in_the_verdict(kana, text, memories, verdict):
    card = picture_with(kana, text=text, memories=memories, stores=["window:size=4"]).cards[-1]
    assert card.captions[1] == f"{verdict} recalled"
    assert card.failing == (verdict != "3 of 3")


def test_a_text_that_is_half_lost_shows_neither_a_cap_nor_a_guess(kana):
    card = picture_with(kana, text="あい", memories=5, stores=["window:size=4"]).cards[-1]
    assert card.glyphs.any((1, 2)).tolist() == [False, True]
    assert card.captions == ["worst has no signal", "1 of 2 recalled", "taken for ·い"]


def test_the_weights_of_a_lost_target_show_no_cap(kana):
    figure = picture_with(kana, tab="weights", stores=["window", "mamba2:keep=0.5"]).chart()
    for axes in figure.axes:
        assert "no signal" in axes.get_title("left")
        assert axes.get_xlabel().endswith("age is 127")
        assert max(map(abs, axes.get_ylim())) < 2


def test_a_store_keeps_its_look_and_its_plain_name(kana):
    def line_styles(stores):
        (axes,) = picture_with(kana, tab="interference", stores=stores, dim=4).chart().axes
        return {
            x.get_label(): (x.get_color(), x.get_marker(), x.get_linestyle()) for x in axes.lines
        }

    both = line_styles(["softmax", "softmax-su"])
    assert both["softmax"] == line_styles(["softmax"])["softmax"]
    assert both["softmax-su"] == line_styles(["softmax-su"])["softmax-su"] != both["softmax"]


@pytest.mark.long
@pytest.mark.parametrize("tab", WITH_STORES)
def test_a_users_rule_works_and_one_with_no_weights_has_a_note(tab):
    weighted, unweighted = name_of(GatedDelta()), name_of(Latest())
    context = start_app(stores=[weighted, unweighted])
    for stores in ([unweighted], context.initial_stores):
        picture = picture_with(context, tab=tab, stores=stores, dim=4, memories=8)
        assert not picture.problems
        notes = sum("not a weighted sum" in caption for caption in picture.captions)
        assert notes == (tab == "weights")  # The other tabs measure its ISR from its output.
        texts = [*picture.captions, *(text for card in picture.cards for text in card.captions)]
        texts += texts_in(picture.chart()) if picture.chart else []
        assert not re.search(r"\bnan\b|no signal", " ".join(texts))
        assert all(card.glyphs.any() for card in picture.cards)


@pytest.mark.long
@pytest.mark.parametrize("tab", WITH_STORES)
def test_learned_options_and_extra_keys_work_in_every_tab(tab):
    stores = [name_of(store) for store in (Sigmoid(), DeltaProduct(), Rwkv7())]
    picture = picture_with(start_app(stores=stores), tab=tab, stores=stores, dim=2, memories=8)
    assert not picture.problems
    assert picture.flags["stores"] == stores


def test_the_captions_of_a_download_stand_apart(kana, monkeypatch):
    monkeypatch.setattr(Figure, "render", lambda figure, kind: figure)
    figure = download(kana, choices_with(kana, text="あ", memories=8), "png")
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    gaps = [right.x0 - left.x1 for left, right in itertools.pairwise(boxes) if right.x0 > left.x0]
    assert min(gaps) > figure.dpi * figure.axes[0].texts[0].get_fontsize() / 72
    figure = download(kana, choices_with(kana, tab="weights", memories=8), "png")
    title, _, shares = figure.get_suptitle().split("\n\n")
    assert (title, shares.startswith("The target's share")) == (figure.title, True)


def test_a_hidden_control_blocks_nothing(kana):
    assert picture_with(kana, mode="rubbed", dim=None).cards


def test_the_heading_counts_the_memories_that_are_there(kana):
    assert picture_with(kana, memories=1).heading == "Among 1 memory"
    assert picture_with(kana, memories=1, text="あい").heading.startswith(
        "Among 2 memories, the fewest"
    )
    assert picture_with(kana).heading.startswith(f"Among {len(kana.glyphs)} memories, the most")


def test_the_first_look_says_that_outer_is_a_linear_layer(kana):
    _, notes = rendering.render_view(kana, kana.defaults, 900)
    assert re.search(r"<dt>outer</dt>\s*<dd>[^<]*linear layer", notes)


def test_users_text_stays_text_on_the_page(kana):
    for page in rendering.render_view(
        kana, choices_with(kana, text='<q x="', memories=8, dim=256), 900
    ):
        assert "&lt;q x=&#34;" in page
        assert "<q" not in page


def test_the_style_and_width_reach_the_download_and_the_command():
    context = start_app(style="paper", figure_width=3.3)
    assert command_for(context, picture_with(context)).endswith("--style paper --figure-width 3.3")
    for tab in ("recall", "weights"):
        assert b"/MediaBox [ 0 0 237.6 " in download(context, choices_with(context, tab=tab), "pdf")
    with pytest.raises(InputError, match="choose from screen"):
        start_app(style="papyrus")
