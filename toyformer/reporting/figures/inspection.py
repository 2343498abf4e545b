"""Figures of what a trained model drew in one recall, beside the memories that weighed most."""

import numpy as np
import pandas as pd
from PIL import Image

from toyformer.evaluation.inspection import Inspection
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.glyph_images import enlarge_glyphs
from toyformer.reporting.figures.titles import title_conditions
from toyformer.reporting.tables import Table
from toyformer.runs.results import Results, to_ink
from toyformer.tasks import task_class

QUERY = "query"
"""This label stands for the query's own token, which a causal model also attends to."""


def _group_by_head(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Return the rows of each head of each recall, with a name that tells it from the others."""
    parts = {"label": "{}", "memories": "M = {:,}", "layer": "layer {}", "head": "head {}"}
    parts = {
        name: template
        for name, template in parts.items()
        if name == "label" or table[name].nunique() > 1
    }
    return [
        (", ".join(template.format(rows[name].iloc[0]) for name, template in parts.items()), rows)
        for _, rows in table.groupby(["recall", "layer", "head"], sort=False)
    ]


def _format_shares(rows: pd.DataFrame) -> list[str]:
    memories = zip(rows["char"], rows["share"], rows["is_target"], strict=True)
    return [f"{'✓' if target else char or QUERY} {share:.1%}" for char, share, target in memories]


def top_memories_grid(results: Results) -> Figure:
    """Draw the memories that weighed most, with a row for each model, layer and head."""
    table = results.table
    heads, cells, cell_labels = _group_by_head(table), [], []
    for _, rows in heads:
        first = rows.iloc[0]
        cells.append(
            [*results.pictures["drawn"][first["recall"]], *results.pictures["heaviest"][rows.index]]
        )
        cell_labels.append(["wanted", f"drawn: {first['taken_for']}", *_format_shares(rows)])
    if task_class(results.summary["task"]).fixed_memories:
        subject = "hidden units that fired most"
        explanation = (
            "Each is drawn as what it adds to the glyph, with middle grey for no change, and is "
            "named after the glyph that this is most like. "
        )
    else:
        subject, explanation = "memories that weighed most", ""
    among = f" among {table['memories'].iloc[0]:,}" if table["memories"].nunique() == 1 else ""
    return glyph_grid(
        cells,
        [name for name, _ in heads],
        [],
        f"One recall of {results.summary['text']}{among}, and the {subject}"
        f"{title_conditions(results)}",
        "Left of the line: the glyph that was wanted, and the model's drawing with the glyph that "
        f"it is nearest to. Right of it: the {subject}. {explanation}A share is a weight over the "
        "summed sizes of all the weights, and ✓ marks the target.",
        f"right of the line: the {subject}, and their shares; ✓ is the target",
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
        ]
        for name, head_rows in _group_by_head(results.table)
    ]
    return Table(["model", "taken for", "target's share", "heaviest"], rows)


def top_memories_strips(inspection: Inspection) -> list[tuple[Image.Image, str]]:
    """Return an image and a caption for each layer and head, quickly enough for use in training."""
    strips = []
    for (layer, head), rows in inspection.top_weights().groupby(["layer", "head"]):
        glyphs = [
            inspection.wanted,
            inspection.drawn,
            *inspection.pictures[rows["picture"].tolist()],
        ]
        strip = np.hstack([np.pad(to_ink(glyph), 1) for glyph in glyphs])
        caption = (
            f"layer {layer}, head {head}: wanted, drawn, then {', '.join(_format_shares(rows))}"
        )
        strips.append((enlarge_glyphs(strip), caption))
    return strips
