import math

import matplotlib.figure
import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.colors import to_hex

from tests.helpers import RELEASED
from toyformer import InputError, draw_panel
from toyformer.config import Appearance
from toyformer.config.appearance import Selection
from toyformer.reporting import exports
from toyformer.reporting.figures.curves import isr_chart, recall_curves
from toyformer.reporting.figures.figure import figure_style
from toyformer.reporting.figures.palette import line_styles_in
from toyformer.reporting.figures.selection import VariantSelection
from toyformer.reporting.tables import Table, ranking_table
from toyformer.reporting.view import TRAINED_MODELS
from toyformer.runs.results import Results


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label)


def select(results, **selection):
    return VariantSelection(Selection(**selection), [results]).apply(results)


def figures_of(results, **selection):
    return TRAINED_MODELS.draw(select(results, **selection), Appearance())


def isr_results(**columns):
    setting = {"store": "outer", "dim": 8, "similarity": 1, "memories": [4, 8, 16]}
    table = pd.DataFrame(setting | {"isr": [0.2, 0.5, 2], "isr_predicted": math.nan} | columns)
    return Results("interference", table)


def test_seeds_are_a_band_of_one_standard_deviation(three_seeds):
    with figure_style(Appearance()):
        axes = recall_curves(three_seeds).axes[1]
    heights = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == pytest.approx((0.3, 0.5))
    assert line(axes, "delta").get_ydata() == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("columns", "guides"),
    [
        ({}, []),
        ({"isr_predicted": 1e-5}, []),
        ({"isr_predicted": 0.5}, ["predicted"]),
        ({"isr_predicted": 0.5, "isr_random": 0.3}, ["predicted", "predicted for random keys"]),
    ],
)
def test_the_legend_lists_only_the_predictions_that_can_be_seen(columns, guides):
    with figure_style(Appearance()):
        assert legend(isr_chart(isr_results(**columns), "")) == ["outer", *guides]


def test_a_prediction_that_leaves_zero_is_a_thin_line_from_there_on():
    with figure_style(Appearance()):
        (axes,) = isr_chart(isr_results(isr_predicted=[0, 0.5, 2]), "").axes
    predicted = line(axes, "_predicted")
    assert np.isnan(predicted.get_ydata()).tolist() == [True, False, False]
    assert predicted.get_linewidth() < line(axes, "outer").get_linewidth()


def test_an_infinite_prediction_leaves_the_axis_at_its_top():
    with figure_style(Appearance()):
        (axes,) = isr_chart(isr_results(isr_predicted=[0.2, math.inf, 2]), "").axes
    assert axes.get_ylim()[1] < line(axes, "_predicted").get_ydata()[1] < math.inf


def test_age_zero_is_on_the_axis():
    with figure_style(Appearance()):
        (axes,) = isr_chart(isr_results(age=[0, 1, 64]), "").axes
    assert axes.get_xlim()[0] < 0 == axes.get_xticks()[0]


def test_a_long_test_has_a_figure_of_the_models_alone(comparison):
    assert "long-context" not in figures_of(comparison)
    comparison.table["memories"] *= 2**14
    comparison.table = comparison.table.drop(columns="isr_predicted")
    assert set(legend(figures_of(comparison)["long-context"])) == {"delta", "least-squares"}


def test_lines_and_panels_are_chosen_named_and_coloured(comparison):
    figures = figures_of(
        comparison,
        stores=["least-squares", "delta"],
        labels=["delta=η = 1, $5"],
        colors={"delta": "teal"},
        panels="exact,pixel_accuracy",
    )
    assert legend(figures["curves"]) == ["least-squares", "η = 1, $5"]
    assert [axes.get_title() for axes in figures["curves"].axes] == ["Exact", "Pixels"]
    assert to_hex(line(figures["curves"].axes[0], "η = 1, $5").get_color()) == "#008080"
    assert "η = 1, $5" in [text.get_text() for text in figures["grid"].axes[0].texts]
    assert "η = 1, $5" in legend(figures["state"])


def test_a_store_stands_for_all_its_lines_which_keep_their_looks(comparison):
    labels = ["softmax:beta=2 (d = 8)", "softmax:beta=2 (d = 16)", "mine.A", "mine.B"]
    comparison.table = pd.concat(comparison.table.assign(label=label) for label in labels)
    comparison.summary = {}
    default_styles = line_styles_in(select(comparison).table)
    selected = select(comparison, stores=["softmax:beta=2,mine.B"], labels=["softmax:beta=2=β = 2"])
    assert line_styles_in(selected.table) == {
        "β = 2 (d = 8)": default_styles[labels[0]],
        "β = 2 (d = 16)": default_styles[labels[1]],
        "mine.B": default_styles["mine.B"],
    }


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"stores": "dleta"}, "did you mean delta.*choose from .*least-squares"),
        ({"labels": "outer=A"}, "'outer'.*choose from .*delta"),
        ({"colors": "outer=red"}, "'outer'.*choose from .*delta"),
        ({"panels": "loss"}, "'loss'.*choose from isr, identified, exact"),
        ({"colors": "delta=bleu"}, "did you mean blue.*choose from black"),
        ({"colors": "delta=none"}, "unknown colour"),
        ({"labels": "delta"}, "NAME=TEXT"),
        ({"labels": "delta="}, "NAME=TEXT"),
        ({"labels": "delta=least-squares"}, "two lines would be called"),
    ],
)
def test_a_bad_choice_is_refused_with_the_good_ones(selection, message, comparison):
    with pytest.raises(InputError, match=message):
        VariantSelection(Selection(**selection), [comparison])


@pytest.mark.parametrize(
    ("style", "colour"), [("default", "#000000"), ("dark_background", "#ffffff")]
)
def test_a_panel_suits_the_users_own_axes(style, colour):
    with matplotlib.style.context(style):
        before, axes = repr(matplotlib.rcParams.copy()), matplotlib.figure.Figure().subplots()
        draw_panel(RELEASED / "demos/recall", "exact", axes, labels={"softmax": "$a_$"})
        assert repr(matplotlib.rcParams.copy()) == before
    axes.figure.savefig("own.png")
    assert to_hex(line(axes, "$a_$").get_color()) == colour
    with pytest.raises(InputError, match="choose from isr, identified"):
        draw_panel(RELEASED / "demos/recall", "loss", axes)


def test_a_model_under_half_from_the_start_is_under_the_fewest_memories(comparison):
    comparison.summary["ranking"][0]["half_identified"] = math.nan
    header, rows = ranking_table(comparison)
    assert rows[0][header.index("M at half\nidentified")] == "< 2"


def test_exported_tables_keep_text_as_text():
    name = r"a|b_c_ *d* <i>&amp; `e` [f](g) \h ~~$5~~"
    page = MarkdownIt("gfm-like", {"linkify": False}).render(
        exports.to_markdown(Table(["x"], [[name]]))
    )
    assert f"<td>{name.replace('&', '&amp;').replace('<i>', '&lt;i&gt;')}</td>" in page
    written = exports.to_latex(Table(["M at\nISR 1", "b"], [["a_b & 5% #$ {\\x}^~", "< 4 ± 1"]]))
    assert r"M at ISR 1 & b \\" in written
    assert (
        r"a\_b \& 5\% \#\$ \{\textbackslash{}x\}\textasciicircum{}\textasciitilde{} & "
        r"\textless{} 4 $\pm$ 1 \\"
    ) in written
