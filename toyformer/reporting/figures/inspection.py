"""Figures of what a trained model drew in one recall, beside the memories that weighed most."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image

from toyformer.evaluation.inspection import Inspection
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.glyph_images import enlarge_glyphs
from toyformer.reporting.figures.titles import format_memories, title_conditions
from toyformer.reporting.tables import Table
from toyformer.runs.results import Results, to_ink
from toyformer.tasks import task_class

QUERY = "query"
"""This label stands for the query's own token, which a causal model also attends to."""


def head_labels(table: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Name each row after its variant, and after those of `columns` that differ between rows."""
    templates = {"memories": "M = {memories:,}", "layer": "layer {layer}", "head": "head {head}"}
    parts = ["{label}", *(templates[name] for name in columns if table[name].nunique() > 1)]
    return [", ".join(parts).format(**row) for row in table.to_dict("records")]  # type: ignore[arg-type]


def _group_by_head(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return the rows of each head of each recall, with a name that tells it from the others."""
    table = table.assign(name=head_labels(table, ["memories", "layer", "head"]))
    heads = table.groupby(["recall", "layer", "head"], sort=False)
    return [(rows["name"].iloc[0], rows) for _, rows in heads]


def _format_shares(rows: pd.DataFrame, separator: str = " ") -> list[str]:
    names = [
        f"{others:,} more" if others else "✓" if is_target else char or QUERY
        for char, is_target, others in zip(
            rows["char"], rows["is_target"], rows["others"], strict=True
        )
    ]
    return [
        f"{name}{separator}{share:z.1%}" for name, share in zip(names, rows["share"], strict=True)
    ]


def top_memories_grid(results: Results) -> Figure:
    """Draw the memories that weighed most, with a row for each model, layer and head."""
    table = results.table
    heads, cells, cell_labels = _group_by_head(table), [], []
    for _, rows in heads:
        first = rows.iloc[0]
        cells.append(
            [*results.pictures["drawn"][first["recall"]], *results.pictures["heaviest"][rows.index]]
        )
        cell_labels.append(["wanted", f"drawn\n{first['taken_for']}", *_format_shares(rows, "\n")])
    if task_class(results.summary["task"]).fixed_memories:
        subject = "most active hidden units"
        explanation = (
            "A unit is drawn as what it adds to the pixels, with middle grey for no change, and is "
            "labelled with the nearest glyph. "
        )
    else:
        subject, explanation = "memories with the largest weights", ""
    if table["others"].any():
        explanation += (
            "The last picture is the weighted sum of all the others, with grey for zero, and its "
            "share is the sum of their absolute shares. "
        )
    counts = table["memories"].unique()
    among = f" among {format_memories(counts[0])}" if len(counts) == 1 else ""
    return glyph_grid(
        cells,
        [name for name, _ in heads],
        [],
        f"The weights in one recall of {results.summary['text']}{among}{title_conditions(results)}",
        "Left of the line are the wanted glyph and the model's drawing, which is labelled with its "
        f"nearest glyph. Right of it are the {subject}, and ✓ marks the target. A share is a "
        f"weight divided by the sum of the absolute weights. {explanation}".strip(),
        f"Right of the line are the {subject} and their shares. ✓ marks the target.",
        divider_after=2,
        cell_labels=cell_labels,
    )


def top_memories_table(results: Results) -> Table:
    """Return the memories that weighed most as text, with a row for each model, layer and head."""
    rows = [
        [
            name,
            head_rows["taken_for"].iloc[0],
            f"{head_rows['target_share'].iloc[0]:.1%}",
            "  ".join(_format_shares(head_rows[:3])),
            "".join(_format_shares(head_rows[head_rows["others"] > 0], ": ")),
        ]
        for name, head_rows in _group_by_head(results.table)
    ]
    return Table(["model", "taken for", "target's share", "heaviest", "the rest"], rows)


def top_memories_strips(inspection: Inspection) -> list[tuple[Image.Image, str]]:
    """Return an image and a caption for each layer and head, quickly enough for use in training."""
    strips = []
    table, pictures = inspection.top_weights()
    for (layer, head), rows in table.groupby(["layer", "head"]):
        glyphs = [inspection.wanted, inspection.drawn, *pictures[rows.index.tolist()]]
        strip = np.hstack([np.pad(to_ink(glyph), 1) for glyph in glyphs])
        caption = (
            f"layer {layer}, head {head}: wanted, drawn, then {', '.join(_format_shares(rows))}"
        )
        strips.append((enlarge_glyphs(strip), caption))
    return strips
