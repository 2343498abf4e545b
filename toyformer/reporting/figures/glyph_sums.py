"""Figures of one recall as a sum of pictures: signal + interference = recall."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from toyformer.evaluation.isr import LOST_ISR
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.inspection import head_labels
from toyformer.reporting.figures.titles import format_memories, title_conditions
from toyformer.reporting.tables import NO_SIGNAL, format_isr, variant_labels
from toyformer.runs.results import Ink, Results
from toyformer.support.containers import deduplicate

CAPTION = (
    "The signal is the target's glyph times its weight, and the interference is the weighted sum "
    "of all the other glyphs, each minus the mean glyph. The three pictures of a sum share one "
    "grey scale, so the signal fades as the interference grows. The ratio under a sum compares "
    "their lengths in this one recall, whereas the ISR is the median over many."
)


def sum_grid(results: Results) -> Figure | None:
    """Draw a row for each store or head and a column for each number of memories.

    Return None if no recall is a weighted sum of glyphs.
    """
    table = results.table
    if results.task:
        labels = head_labels(table, ["layer", "head"])
        keys = [f"sum/{row.recall}/{row.layer}/{row.head}" for row in table.itertuples()]
        source = (
            "Each head's weights are applied to the stored glyphs, in place of its learned values. "
            "The rest of the model may go on to clean up what the head recalls."
        )
    else:
        labels = variant_labels(table).tolist()
        keys = [f"sum/{row.memories}/{row.store}" for row in table.itertuples()]
        source = "These are the weights of the bar chart, applied to glyphs."
    sums = {
        (label, count): results.pictures[key]
        for label, count, key in zip(labels, table["memories"], keys, strict=True)
        if key in results.pictures
    }
    if not sums:
        return None
    rows, counts = deduplicate(label for label, _ in sums), sorted({m for _, m in sums})
    grid = [[sums.get((label, count)) for count in counts] for label in rows]
    return glyph_grid(
        [[None if parts is None else _draw_equation(parts) for parts in row] for row in grid],
        rows,
        list(map(format_memories, counts)),
        f"Signal + interference = recall{title_conditions(results)}",
        f"{source} {CAPTION}",
        cell_labels=[["" if parts is None else _describe(parts) for parts in row] for row in grid],
    )


def shade_terms(parts: NDArray[Any]) -> Ink:
    """Return the signal, the interference and their sum, on a grey scale that spans all three."""
    signal, interference, mean_glyph = parts.astype(np.float64)
    terms = np.stack([signal + mean_glyph, interference, signal + mean_glyph + interference])
    low, high = min(0, terms.min()), max(0, terms.max())
    shaded: Ink = np.round(255 * (terms - low) / ((high - low) or 1)).astype(np.uint8)
    return shaded


def _draw_equation(parts: NDArray[Any]) -> Ink:
    """Join the three terms with a plus and an equals sign, in one picture that never wraps."""
    signal, interference, recall = shade_terms(parts)
    size = len(signal)
    # The signs are drawn at 16 pixels, and then scaled to the glyphs' size.
    signs = np.zeros((2, 16, 9), np.uint8)
    signs[0, 7, 2:7] = signs[0, 5:10, 4] = signs[1, [6, 8], 2:7] = 255
    plus, equals = (
        np.asarray(
            Image.fromarray(sign).resize((math.ceil(9 * size / 16), size), Image.Resampling.BOX)
        )
        for sign in signs
    )
    return np.hstack([signal, plus, interference, equals, recall])


def _describe(parts: NDArray[Any]) -> str:
    signal, interference, _ = np.linalg.norm(parts.astype(np.float64), axis=(1, 2))
    if signal * LOST_ISR <= interference:
        return NO_SIGNAL
    return f"interference / signal = {format_isr(interference / signal)}"
