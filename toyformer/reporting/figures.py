"""Which figures each kind of results gets, and their files."""

from collections.abc import Iterator
from pathlib import Path

from toyformer.files import write_atomically
from toyformer.reporting import curves, glyph_figures
from toyformer.reporting.animation import recall_animation
from toyformer.reporting.bars import weight_bars
from toyformer.reporting.style import Figure, house_style
from toyformer.results import Results, number

ANIMATION = "animation.gif"
POSTS_CHARTS = {
    "linear": ("Linear stores", {"outer", "least-squares", "delta", "random-features"}),
    "powers": ("Powers of the similarity", {"outer", "relu", "relu2", "swiglu", "relu3"}),
    "series": ("From a series to softmax", {"exp2", "exp3", "exp4", "softmax"}),
}


def draw(results: Results) -> dict[str, Figure]:
    """The figures, by name."""
    with house_style():
        return {} if results.table.empty else dict(_figures(results))


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    table = results.table
    match results.kind:
        case "recall" | "models":
            yield "grid", glyph_figures.recall_grid(results)
            yield "curves", curves.recall_curves(results)
            ranking = results.summary.get("ranking", [])
            sized = [
                entry for entry in ranking if entry["seeds"] and number(entry["state_size"]) > 0
            ]
            if len(sized) > 1:
                yield "state", curves.state_chart(sized)
        case "interference":
            yield "interference", curves.isr_chart(table, "Interference as memories are added")
            for name, (title, members) in POSTS_CHARTS.items():
                rows = table[table["store"].str.partition(":")[0].isin(members)]
                if rows["store"].nunique() > 1:
                    yield name, curves.isr_chart(rows, title)
        case "long-context":
            yield "long-context", curves.isr_chart(table, "Interference in a long context")
        case "capacity":
            yield "capacity", curves.capacity_chart(results)
        case "weights":
            yield "weights", weight_bars(results)
        case "gradient":
            yield "gradient", glyph_figures.gradient_grid(results)
            yield "error", curves.error_chart(table)
        case "glyphs":
            yield "sheet", glyph_figures.contact_sheet(results)
    if "aged_among" in results.summary:
        yield "age", curves.age_chart(results)


def write_figures(results: Results, folder: Path) -> list[str]:
    """Draw the figures into `results.figures`, save each in three formats, and name the files."""
    results.figures = draw(results)
    files = {
        f"{name}.{kind}": figure.render(kind)
        for name, figure in results.figures.items()
        for kind in ("png", "svg", "pdf")
    }
    if "films" in results.summary:
        files[ANIMATION] = recall_animation(results)
    for name, data in files.items():
        write_atomically(folder / name, data)
    return list(files)


def pictures_among(files: list[str]) -> list[str]:
    """The files to show, one for each figure."""
    return [name for name in files if name.endswith((".png", ".gif")) and "/" not in name]
