"""What a trained model drew in one recall, beside the memories that weighed most."""

import numpy as np
import pandas as pd
from PIL import Image

from toyformer.evaluation.inspection import Inspection
from toyformer.reporting.figures.glyph_grid import glyph_grid
from toyformer.reporting.figures.pictures import enlarged
from toyformer.reporting.figures.style import Figure
from toyformer.reporting.figures.titles import conditions
from toyformer.reporting.tables import Table
from toyformer.runs.results import Results, to_ink
from toyformer.tasks import task_class

QUERY = "query"
"""Stands for the query's own token, which a causal model reads too."""


def _heads(table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each head of each recall, named by whatever tells it from the others."""
    parts = {"label": "{}", "memories": "M = {:,}", "layer": "layer {}", "head": "head {}"}
    parts = {
        name: form for name, form in parts.items() if name == "label" or table[name].nunique() > 1
    }
    return [
        (", ".join(form.format(rows[name].iloc[0]) for name, form in parts.items()), rows)
        for _, rows in table.groupby(["recall", "layer", "head"], sort=False)
    ]


def _shares(rows: pd.DataFrame) -> list[str]:
    named = zip(rows["char"], rows["share"], rows["is_target"], strict=True)
    return [f"{'✓' if target else char or QUERY} {share:.1%}" for char, share, target in named]


def heaviest_grid(results: Results) -> Figure:
    """A row for each model, layer and head."""
    table = results.table
    heads, cells, under = _heads(table), [], []
    for _, rows in heads:
        first = rows.iloc[0]
        cells.append(
            [*results.pictures["drawn"][first["recall"]], *results.pictures["heaviest"][rows.index]]
        )
        under.append(["wanted", f"drawn: {first['taken_for']}", *_shares(rows)])
    if task_class(results.summary["task"]).fixed_memories:
        subject = "hidden units that fired most"
        reading = (
            "Each is drawn as what it adds to the glyph, with middle grey for no change, and is "
            "named after the glyph that this is most like. "
        )
    else:
        subject, reading = "memories that weighed most", ""
    among = f" among {table['memories'].iloc[0]:,}" if table["memories"].nunique() == 1 else ""
    return glyph_grid(
        cells,
        [name for name, _ in heads],
        [],
        f"One recall of {results.summary['text']}{among}, and the {subject}{conditions(results)}",
        "Left of the line: the glyph that was wanted, and the model's drawing with the glyph that "
        f"it is nearest to. Right of it: the {subject}. {reading}A share is a weight over the "
        "summed sizes of all the weights, and ✓ marks the target.",
        f"right of the line: the {subject}, and their shares; ✓ is the target",
        divide=2,
        under=under,
    )


def heaviest_table(results: Results) -> Table:
    """The same in words."""
    rows = [
        [
            name,
            own["taken_for"].iloc[0],
            f"{own['target_share'].iloc[0]:.1%}",
            "  ".join(_shares(own[:3])),
        ]
        for name, own in _heads(results.table)
    ]
    return ["model", "taken for", "target's share", "heaviest"], rows


def heaviest_strips(seen: Inspection) -> list[tuple[Image.Image, str]]:
    """A picture and a caption for each layer and head, quick enough to make during training."""
    strips = []
    for (layer, head), rows in seen.heaviest().groupby(["layer", "head"]):
        glyphs = [seen.wanted, seen.drawn, *seen.pictures[rows["picture"].tolist()]]
        strip = np.hstack([np.pad(to_ink(glyph), 1) for glyph in glyphs])
        caption = f"layer {layer}, head {head}: wanted, drawn, then {', '.join(_shares(rows))}"
        strips.append((enlarged(strip), caption))
    return strips
