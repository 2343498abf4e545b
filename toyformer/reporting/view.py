"""A `View` says how results are shown. Each command's script declares one as `VIEW`."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from toyformer.config import Appearance
from toyformer.evaluation.scaling import exponent_table, sizes_along
from toyformer.reporting import exports, tables
from toyformer.reporting.figures.animation import recall_animation
from toyformer.reporting.figures.cosines import cosine_chart
from toyformer.reporting.figures.curves import LONG_CONTEXT, long_context_chart, recall_curves
from toyformer.reporting.figures.figure import Figure, figure_style
from toyformer.reporting.figures.glyph_figures import examples_grid, recall_grid
from toyformer.reporting.figures.learning import learning_chart
from toyformer.reporting.figures.scaling import scaling_axes, scaling_chart
from toyformer.reporting.figures.selection import VariantSelection
from toyformer.runs import layout, manifest
from toyformer.runs.folder import csv_text
from toyformer.runs.results import Results
from toyformer.runs.summary import is_model_summary, is_ranking, ranking_in, real_keys_in

ANIMATION = "animation.gif"
EXPONENTS = "scaling.csv"
FORMATS = ("png", "svg", "pdf")
RANKING_EXPORTERS = {"ranking.tex": exports.to_latex, "ranking.md": exports.to_markdown}


class View(NamedTuple):
    """The title, figures and short table with which one command's results are shown."""

    title: str
    figure_names: tuple[str, ...]
    """These are all the figures that it may draw. The folder is checked for them up front."""
    figures: Callable[[Results[Any]], Iterable[tuple[str, Figure]]]
    table: Callable[[Results[Any]], tables.Table] = lambda results: tables.Table([], [])
    animation: Callable[[Results], bytes] = recall_animation
    """This makes the GIF, if the results hold pictures of recalls."""
    about: str = ""
    """This says what was done. The report opens with its first paragraph."""

    def file_names(self) -> list[str]:
        """Return the names that a run with this view may write, or would take for its own."""
        figure_files = [
            f"{name}.{extension}" for name in self.figure_names for extension in FORMATS
        ]
        animation = [ANIMATION] if "grid" in self.figure_names else []
        rankings = RANKING_EXPORTERS if self.table is tables.ranking_table else ()
        exponents = [EXPONENTS] if "scaling" in self.figure_names else []
        return [*layout.DATA_FILES, layout.REPORT, *figure_files, *animation, *rankings, *exponents]

    def draw(self, results: Results, appearance: Appearance) -> dict[str, Figure]:
        """Return the figures by name. Results on real keys also get a histogram of cosines."""
        if results.table.empty:
            return {}
        with figure_style(appearance):
            figures = dict(self.figures(results))
            if real_keys_in(results.summary):
                figures["cosines"] = cosine_chart(results)
        return figures


def recall_figures(results: Results) -> Iterable[tuple[str, Figure]]:
    """Yield the recalled glyphs, the metrics' curves, and any charts of trained models."""
    if "examples" in results.pictures:
        yield "grid", examples_grid(results)
    elif results.summary.get("animations"):
        yield "grid", recall_grid(results)
    yield "curves", recall_curves(results)
    # W&B charts the losses of a comparison's models by itself.
    if not results.history.empty and not results.summary.get("member"):
        yield "learning", learning_chart(results.history)
    if axes := scaling_axes(results):
        yield "scaling", scaling_chart(results, *axes)
    if len(ranking_in(results.summary)) > 1 and sizes_along(results, "state"):
        yield "state", scaling_chart(results, "state", "score")
    if results.kind == "models" and results.most_memories >= LONG_CONTEXT:
        yield "long-context", long_context_chart(results)


TRAINED_MODELS = View(
    "Trained models",
    ("grid", "curves", "learning", "scaling", "state", "long-context"),
    recall_figures,
    tables.ranking_table,
    about="Small transformers were trained to store glyphs and draw them again.",
)


def write_figures(
    results: Results, view: View, appearance: Appearance, selection: VariantSelection
) -> list[str]:
    """Draw into `results.figures`, save the figures and any ranking, and return the file names."""
    selected: Results[Any] = selection.apply(results)
    results.figures = view.draw(selected, appearance)
    # A comparison's models need only what W&B shows, since `report` can draw the rest.
    png_only = results.summary.get("member") and is_model_summary(results.summary)
    files: dict[str, bytes | str] = {
        f"{name}.{extension}": figure.render(extension)
        for name, figure in results.figures.items()
        for extension in (("png",) if png_only else FORMATS)
    }
    if selected.summary.get("animations"):
        with figure_style(appearance):
            files[ANIMATION] = view.animation(selected)
    if is_ranking(results.summary) and not png_only:
        # The speed is left out because it depends on the machine.
        ranking = tables.ranking_table(selected, exclude=["steps_per_second"])
        files |= {name: write(ranking) for name, write in RANKING_EXPORTERS.items()}
    if axes := scaling_axes(selected):
        files[EXPONENTS] = csv_text(exponent_table(selected, against=axes[0]))
    manifest.write_files(results.folder, files)
    return list(files)


def image_files(files: list[str]) -> list[str]:
    """Return the PNG and GIF files, of which each figure has one."""
    return [name for name in files if name.endswith((".png", ".gif"))]
