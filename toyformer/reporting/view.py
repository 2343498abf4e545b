"""How results are shown. A command's script declares its own, as `VIEW`."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from toyformer.config import Appearance
from toyformer.reporting import exports, tables
from toyformer.reporting.figures.animation import recall_animation
from toyformer.reporting.figures.cosines import cosine_chart
from toyformer.reporting.figures.curves import recall_curves
from toyformer.reporting.figures.glyph_figures import recall_grid
from toyformer.reporting.figures.learning import learning_chart
from toyformer.reporting.figures.model_charts import LONG_CONTEXT, long_context_chart, state_chart
from toyformer.reporting.figures.palette import looks_in
from toyformer.reporting.figures.selection import LineSelection
from toyformer.reporting.figures.style import Figure, house_style
from toyformer.reporting.figures.titles import conditions
from toyformer.runs import layout, manifest
from toyformer.runs.results import Results
from toyformer.runs.summary import is_model_summary, is_ranking, ranking_in, real_keys_in

ANIMATION = "animation.gif"
FORMATS = ("png", "svg", "pdf")
RANKINGS = {"ranking.tex": exports.latex, "ranking.md": exports.markdown}


class View(NamedTuple):
    """A heading, the figures by name, and the short table for the terminal and the report."""

    title: str
    figure_names: tuple[str, ...]
    """Every figure that it may draw. A folder is checked for these before any work is done."""
    figures: Callable[[Results[Any]], Iterable[tuple[str, Figure]]]
    table: Callable[[Results], tables.Table] = lambda results: ([], [])
    animation: Callable[[Results], bytes] = recall_animation
    """The GIF, for results that hold recall pictures."""
    about: str = ""
    """What was done. The report opens with its first paragraph."""

    def file_names(self) -> list[str]:
        """Return the names that a run with this view may write, or would take for its own."""
        drawn = [f"{name}.{kind}" for name in self.figure_names for kind in FORMATS]
        animation = [ANIMATION] if "grid" in self.figure_names else []
        exports = RANKINGS if self.table is tables.ranking else ()
        return [*layout.DATA_FILES, layout.REPORT, *drawn, *animation, *exports]

    def draw(self, results: Results, appearance: Appearance) -> dict[str, Figure]:
        """The figures by name. Results of real keys also get the histogram of their cosines."""
        if results.table.empty:
            return {}
        with house_style(appearance):
            figures = dict(self.figures(results))
            if real_keys_in(results.summary):
                figures["cosines"] = cosine_chart(results)
        return figures


def recall_figures(results: Results) -> Iterable[tuple[str, Figure]]:
    """The glyphs as they were drawn, their curves and, for a ranking, what the state buys."""
    if results.summary.get("animations"):
        yield "grid", recall_grid(results)
    yield "curves", recall_curves(results)
    # W&B charts the losses of a comparison's models by itself.
    if not results.history.empty and not results.summary.get("member"):
        yield "learning", learning_chart(results.history)
    sized = [e for e in ranking_in(results.summary) if e["seeds"] and e["state_size"] > 0]
    if len(sized) > 1:
        yield "state", state_chart(sized, looks_in(results.table), conditions(results))
    if results.kind == "models" and results.most_memories >= LONG_CONTEXT:
        yield "long-context", long_context_chart(results)


TRAINED_MODELS = View(
    "Trained models",
    ("grid", "curves", "learning", "state", "long-context"),
    recall_figures,
    tables.ranking,
    about="Small transformers were trained to store glyphs and draw them again.",
)


def write_figures(
    results: Results, view: View, appearance: Appearance, lines: LineSelection
) -> list[str]:
    """Draw the figures into `results.figures`, save them and any ranking, and name the files."""
    shown = lines.shown(results)
    results.figures = view.draw(shown, appearance)
    # A comparison's models need only what W&B shows, since `report` can draw the rest.
    brief = results.summary.get("member") and is_model_summary(results.summary)
    files: dict[str, bytes | str] = {
        f"{name}.{kind}": figure.render(kind)
        for name, figure in results.figures.items()
        for kind in (("png",) if brief else FORMATS)
    }
    if shown.summary.get("animations"):
        with house_style(appearance):
            files[ANIMATION] = view.animation(shown)
    if is_ranking(results.summary) and not brief:
        ranking = tables.ranking(shown, without=["steps_per_second"])  # which is the machine's
        files |= {name: write(ranking) for name, write in RANKINGS.items()}
    manifest.write_files(results.folder, files)
    return list(files)


def pictures_among(files: list[str]) -> list[str]:
    """The files to show, one for each figure."""
    return [name for name in files if name.endswith((".png", ".gif"))]
