"""Figures made of glyphs: the recall grid, the contact sheet and the gradient demo."""

import math

from matplotlib import rcParams

from toyformer.reporting.figures.axes import short
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.pictures import Recalls, mark_of
from toyformer.reporting.figures.style import Figure, em
from toyformer.reporting.figures.titles import conditions, memories_text
from toyformer.reporting.tables import isr_text, labels_of, stores_by_label
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary


def recall_grid(results: Results) -> Figure:
    """A row for each store, and a column for each number of memories."""
    summary = results.summary
    text = summary["text"]
    is_one_word = len(summary.get("words") or []) < 2
    subject = text if len(text) <= 12 and text.isprintable() and is_one_word else "Glyphs"
    drawer = "trained model draws" if results.task else "store recalls"
    title = f"{subject} as each {drawer} {'it' if len(text) == 1 else 'them'}"
    caption = (
        "Each row shows the same recall as more memories are stored beside it. "
        "Left of the line is what should come back"
    )
    if "cue" in results.pictures:
        caption += ", and the damaged copy that was the query"
    recalls = Recalls(results)
    counts = summary["columns"]
    cells = recalls.grid(counts)
    return glyph_grid(
        cells,
        list(recalls.drawn),
        [*recalls.references, *map(short, counts)],
        title + conditions(results),
        f"{caption}.",
        footer="memories",
        divide=len(recalls.references),
        under=[list(map(mark_of, row)) for row in cells],
    )


def age_grid(results: Results) -> Figure:
    """A row for each store, and a column for each age, with the ISR under each cell."""
    table = results.table
    recalls = Recalls(results)
    ages = results.summary["columns"]
    labels = labels_of(table)
    among = memories_text(results.most_memories)
    return glyph_grid(
        recalls.grid(ages),
        list(recalls.drawn),
        ["stored", *(f"age {short(age)}" for age in ages)],
        f"From newest to oldest, among {among}{conditions(results)}",
        "Left of the line is what was stored. Each column shows how it is recalled once so many "
        "other memories have been written after it. Under each recall is the ISR at that age.",
        footer="age: memories written since. ISR: interference over signal, which fails above 1",
        divide=1,
        under=[["ISR:", *map(isr_text, table["isr"][labels == label])] for label in recalls.drawn],
    )


def contact_sheet(results: Results[DemoSummary]) -> Figure:
    """The glyphs of a table or, of a large one, an even sample."""
    glyphs, total = list(results.pictures["sheet"]), int(results.summary["glyphs"])
    shown, fitting = len(glyphs), int(rcParams["figure.figsize"][0] / (1.6 * em()))
    across = min(32, fitting, math.ceil(math.sqrt(2 * shown)))
    cells = [glyphs[start : start + across] for start in range(0, shown, across)]
    title = f"{shown:,} of {total:,} glyphs" if shown < total else f"Glyphs: {total}"
    return glyph_grid(cells, [], [], title, "The glyphs exactly as they would be stored.")


def gradient_grid(results: Results) -> Figure:
    """For each query: the layer's output, the same as a recall, and the glyphs that weigh most."""
    pictures = results.pictures
    parts = {"glyph": "stored", "query": "cue", "layer's output": "output"}
    for label, name in stores_by_label(results.table).items():
        parts[f"{label} recall"] = f"rebuilt/{name}"
    cells = [
        [*(pictures[key][index] for key in parts.values()), *heaviest]
        for index, heaviest in enumerate(pictures["heaviest"])
    ]
    return glyph_grid(
        cells,
        list(results.summary["text"]),
        [],
        f"A layer trained by SGD recalls its training inputs{conditions(results)}",
        "Left of the line: a glyph, its noisy copy that is the query, the trained layer's answer, "
        "and that answer rebuilt as a recall of the training steps. Right of it: the training "
        "glyphs that weigh most in that recall, with their shares.",
        "right of the line: the training glyphs that weigh most, and their shares",
        divide=len(parts),
        under=[[*parts, *(f"{share:.2%}" for share in shares)] for shares in pictures["shares"]],
    )
