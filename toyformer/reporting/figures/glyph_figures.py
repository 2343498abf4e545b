"""Figures made of glyphs: the recall grid, the contact sheet and the gradient demo."""

import math

import numpy as np
from matplotlib import rcParams

from toyformer.reporting.figures.figure import Figure, em
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.glyph_images import RecallImages, no_signal_label
from toyformer.reporting.figures.log_scales import abbreviate_count
from toyformer.reporting.figures.titles import format_memories, title_conditions
from toyformer.reporting.tables import format_isr, stores_by_label, variant_labels
from toyformer.runs.results import EXAMPLE_QUANTILES, Results
from toyformer.runs.summary import DemoSummary


def recall_grid(results: Results) -> Figure:
    """Draw the recalls, with a row for each store and a column for each number of memories."""
    summary = results.summary
    text = summary["text"]
    is_one_word = len(summary.get("words") or []) < 2
    subject = text if len(text) <= 12 and text.isprintable() and is_one_word else "Glyphs"
    actor = "trained model draws" if results.task else "store recalls"
    title = f"{subject} as each {actor} {'it' if len(text) == 1 else 'them'}"
    caption = (
        "Each row repeats one recall as more memories are stored. Left of the line is the target"
    )
    if "cue" in results.pictures:
        caption += ", with the damaged copy that serves as the query"
    recalls = RecallImages(results)
    counts = summary["columns"]
    cells = recalls.grid(counts)
    return glyph_grid(
        cells,
        list(recalls.drawn),
        [*recalls.references, *map(abbreviate_count, counts)],
        title + title_conditions(results),
        f"{caption}.",
        footer="memories",
        divider_after=len(recalls.references),
        cell_labels=[list(map(no_signal_label, row)) for row in cells],
        text_lines=len(recalls.wanted) // results.pictures["stored"].shape[1],
    )


def examples_grid(results: Results) -> Figure:
    """Draw one model's typical and worst recalls, with a column for each number of memories."""
    examples = results.pictures["examples"].swapaxes(0, 1)  # (quantiles, M, 2, H, W)
    gap = np.zeros_like(examples[0, 0, 0, :2])
    label = variant_labels(results.table).iloc[0]
    return glyph_grid(
        [[np.vstack([wanted, gap, drawn]) for wanted, drawn in pairs] for pairs in examples],
        [f"{name} recall" for name in EXAMPLE_QUANTILES],
        list(map(abbreviate_count, results.table["memories"])),
        f"Wanted glyphs, each above the trained {label} model's drawing{title_conditions(results)}",
        "At each number of memories, the evaluation's recalls are ranked by their squared error. "
        "The first row shows the median recall, and the second row shows the worst.",
        footer="memories",
        text_lines=2,
    )


def age_grid(results: Results) -> Figure:
    """Draw a row for each store and a column for each age, with the ISR under each cell."""
    table = results.table
    recalls = RecallImages(results)
    ages = results.summary["columns"]
    labels = variant_labels(table)
    isr_texts = table["isr"].combine(table["isr_error"], format_isr)
    memories = format_memories(results.most_memories)
    return glyph_grid(
        recalls.grid(ages),
        list(recalls.drawn),
        ["stored", *(f"age {abbreviate_count(age)}" for age in ages)],
        f"From newest to oldest, among {memories}{title_conditions(results)}",
        "Left of the line is what was stored. Each column shows one recall of it at that age, "
        "which is the number of memories written after it. The ISR under a picture is the median "
        "over all the trials at that age, so it is not that picture's own.",
        footer="Each picture is one recall, and the ISR under it is the median over all trials.",
        divider_after=1,
        cell_labels=[["median ISR:", *isr_texts[labels == label]] for label in recalls.drawn],
    )


def contact_sheet(results: Results[DemoSummary]) -> Figure:
    """Draw the glyphs of a table or, if the table is large, an even sample of them."""
    glyphs, total = list(results.pictures["sheet"]), int(results.summary["glyphs"])
    count, max_columns = len(glyphs), int(rcParams["figure.figsize"][0] / (1.6 * em()))
    ncols = min(32, max_columns, math.ceil(math.sqrt(2 * count)))
    cells = [glyphs[start : start + ncols] for start in range(0, count, ncols)]
    title = f"{count:,} of {total:,} glyphs" if count < total else f"Glyphs: {total}"
    return glyph_grid(
        cells, [], [], title, "These are the bitmaps that a store or a model is given."
    )


def gradient_grid(results: Results) -> Figure:
    """Draw each query's output, that output rebuilt as a recall, and the glyphs that weigh most."""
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
        f"A layer trained by SGD recalls its training inputs{title_conditions(results)}",
        "Left of the line are a glyph, the noisy copy that serves as the query, the trained "
        "layer's output, and that output rebuilt as a recall of the training inputs. Right of it "
        "are the training glyphs with the largest weights in that recall, and their shares.",
        "Right of the line are the training glyphs with the largest weights, and their shares.",
        divider_after=len(parts),
        cell_labels=[
            [*parts, *(f"{share:.2%}" for share in shares)] for shares in pictures["shares"]
        ],
    )
