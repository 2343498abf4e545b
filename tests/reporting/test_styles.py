import io
import itertools
import re
from pathlib import Path

import matplotlib
import matplotlib.style
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from toyformer import STORES, InputError
from toyformer.config import Appearance
from toyformer.demos import weights
from toyformer.reporting.figures.curves import recall_curves
from toyformer.reporting.figures.figure import Figure, figure_style
from toyformer.reporting.figures.glyph_figures import recall_grid
from toyformer.reporting.figures.palette import assign_line_styles, background
from toyformer.reporting.figures.styles import PHONE, rc_params_for

ODD_SETTINGS = {
    "image.origin": "lower",
    "axes.grid": True,
    "font.size": 30,
    "text.usetex": True,
    "savefig.bbox": "tight",
    "savefig.transparent": True,
    "lines.marker": "x",
    "pdf.fonttype": 3,
}
ABLATION = [f"softmax (heads {h}, convolution {c})" for h in (1, 2, 4, 8) for c in (1, 2, 3)]
BUDGETS = [
    f"{store} (state {size}k)"
    for store in ("delta", "mamba2", "mesanet", "window")
    for size in (1, 4, 16)
]


def draw_chart(chart, results, **appearance):
    with figure_style(Appearance(**appearance)):
        return chart(results)


def save_figure(figure, kind):
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()


def texts_of(figure):
    """Those that are really drawn: matplotlib also holds the labels of ticks beyond the axes."""
    seen, draw = [], Text.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, to: (draw(text, to), seen.append(text)))
        figure.render("png")
    return [text for text in seen if text.get_visible() and text.get_text()]


@pytest.mark.parametrize("chart", [recall_grid, recall_curves])
def test_the_users_settings_neither_change_a_figure_nor_are_changed(chart, comparison):
    plain = save_figure(draw_chart(chart, comparison, style="paper"), "png")
    with matplotlib.style.context(["dark_background", ODD_SETTINGS]):
        before = repr(matplotlib.rcParams.copy())
        assert save_figure(draw_chart(chart, comparison, style="paper"), "png") == plain
        assert repr(matplotlib.rcParams.copy()) == before


def test_a_paper_pdf_is_a_column_wide_and_has_only_truetype_fonts(comparison):
    comparison.summary["text"] = "記"
    comparison.table["label"] += " 記"
    pdf = save_figure(draw_chart(recall_curves, comparison, style="paper"), "pdf")
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == pytest.approx(3.3 * 72)
    assert b"/FontFile2" in pdf
    assert b"Type3" not in pdf
    assert b"Unifont" not in pdf


@pytest.mark.parametrize("chart", [recall_grid, recall_curves])
@pytest.mark.parametrize(
    ("appearance", "smallest", "largest"),
    [({"style": "paper"}, 7, 9), ({"style": PHONE.style}, 9, 11), ({"style": "dark"}, 18, 24)],
    ids=["paper", "phone", "dark"],
)
def test_text_has_its_size_and_is_neither_cut_off_nor_overlapping(
    chart, appearance, smallest, largest, three_seeds
):
    figure = draw_chart(chart, three_seeds, **appearance)
    texts = texts_of(figure)
    assert all(smallest <= text.get_fontsize() <= largest for text in texts)
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize(("width", "rows"), [(3.3, 3), (4.5, 2), (6.75, 1)])
def test_panels_wrap_to_the_width(width, rows, comparison):
    figure = draw_chart(recall_curves, comparison, style="paper", figure_width=width)
    assert (figure.get_figwidth(), figure.axes[0].get_gridspec().nrows) == (width, rows)


def luminance(colour):
    linear = [c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in to_rgb(colour)]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_every_line_shows_on_a_dark_slide():
    with figure_style(Appearance(style="dark")):
        colours = [
            style.colour for style in assign_line_styles([*STORES, "mine.A", "mine.B"]).values()
        ]
        assert min(map(luminance, colours)) + 0.05 > 3 * (luminance(background()) + 0.05)


@pytest.mark.parametrize(
    "labels", [STORES, ABLATION, BUDGETS, ["mine.A", "mine.B", "mamba2+softmax", "softmax"]]
)
def test_lines_differ_without_their_colours_and_whatever_their_order(labels):
    styles = assign_line_styles(labels)
    assert len({(style.dashes, style.marker) for style in styles.values()}) == len(labels)
    assert len({style.hue for style in styles.values()}) >= 4
    assert assign_line_styles(reversed(labels)) == styles


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_sheet_sets_the_look_but_cannot_make_a_figure_wrong(encoding):
    sheet = "figure.figsize: 5, 2\r\nfont.size: 10\r\nimage.origin: lower\r\npdf.fonttype: 3\r\n"
    Path("mine.mplstyle").write_bytes(sheet.encode(encoding))
    with figure_style(Appearance(style="mine.mplstyle")):
        assert Figure().get_figwidth() == 5
        settings = [matplotlib.rcParams[n] for n in ("font.size", "image.origin", "pdf.fonttype")]
    assert settings == [10, "upper", 42]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"style": "papre"}, "did you mean paper.*screen, paper, slide, dark"),
        ({"style": "gone.mplstyle"}, "gone.mplstyle does not exist"),
        ({"style": "bad.mplstyle"}, "bad.mplstyle.*font.size"),
        ({"style": "empty.mplstyle"}, "has no setting"),
        ({"style": "slide", "figure_width": 2}, "at least 4.2"),
        ({"figure_width": 500}, "figure_width"),
    ],
)
def test_a_bad_style_is_refused_before_any_work(flags, message):
    Path("bad.mplstyle").write_text("font.size: huge\n")
    Path("empty.mplstyle").write_text("# nothing\n")
    with pytest.raises(InputError, match=message):
        weights.run(out="out", **flags)
    assert not Path("out").exists()


def test_dark_is_slide_in_other_colours():
    slide, dark = (rc_params_for(Appearance(style=name)) for name in ("slide", "dark"))
    assert {"color" in name for name in slide if slide[name] != dark[name]} == {True}


@pytest.mark.parametrize(
    ("sheet", "missing", "used"),
    [
        ("font.family: Nor This, DejaVu Serif", "Nor This", "DejaVu Serif"),
        ("font.family: serif\nfont.serif: No Such Font", "serif", "DejaVu Sans"),
    ],
)
@pytest.mark.filterwarnings("always::UserWarning")
def test_a_font_that_is_not_installed_gives_one_warning(sheet, missing, used, program, caplog):
    def draw(name, text):
        Path(f"{name}.mplstyle").write_text(text)
        flags = ["--stores", "outer", "--memories", 4, "--style", f"{name}.mplstyle", "--out", name]
        said = program("demo", "weights", *flags).err
        return re.findall("warning: .*", said), Path(name, "weights.png").read_bytes()

    (warning,), picture = draw("mine", sheet)
    assert warning.endswith(f"not installed ({missing}), so the figures use {used}")
    assert not [record for record in caplog.records if record.name.startswith("matplotlib")]
    assert draw("same", f"font.family: {used}") == ([], picture)


@pytest.mark.filterwarnings("error")
def test_a_generic_family_and_the_bundled_font_count_as_installed():
    Path("mine.mplstyle").write_text("font.family: serif, Unifont")
    assert rc_params_for(Appearance(style="mine.mplstyle"))["font.family"][:2] == [
        "serif",
        "Unifont",
    ]
