"""One panel of the curves, drawn into a figure of the user's."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes

from toyformer.errors import InputError
from toyformer.evaluation.metrics import METRICS
from toyformer.reporting import panels
from toyformer.reporting.layout import legend_entries
from toyformer.reporting.selection import Lines
from toyformer.results import Results
from toyformer.runs.folder import load_results
from toyformer.settings import validated
from toyformer.settings.appearance import Selection


def draw_panel(
    results: Results | str | os.PathLike[str],
    panel: str,
    axes: Axes,
    *,
    stores: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    colors: Mapping[str, str] | None = None,
    legend: bool = True,
) -> Axes:
    """Draw `isr`, `identified` or another metric of a command's results, or of a run folder.

    Fonts and line widths are the user's own, and the colours suit the background of `axes`.
    """
    if not isinstance(results, Results):
        results = load_results(Path(results).expanduser())
    if not isinstance(axes, Axes):
        raise InputError(f"axes must be one matplotlib Axes, not {type(axes).__name__}")
    if panel not in (known := panels.measured_in(results.table)):
        choices = f"choose from {', '.join(known)}" if known else "these results have none"
        raise InputError(f"unknown panel: {panel!r}; {choices}")
    chosen = validated(Selection, {"stores": stores, "labels": labels, "colors": colors})
    lines = Lines(chosen, [results])
    table, styles = lines.shown(results).table, lines.looks(results)
    if table.empty:
        raise InputError("none of these stores finished its training")
    behind: Any = {
        "axes.facecolor": axes.get_facecolor(),
        "figure.facecolor": axes.figure.get_facecolor(),
    }
    with matplotlib.rc_context(behind):
        panels.draw_panel(axes, table, panel, styles, "age" if "age" in table else "memories")
        axes.set_ylabel(METRICS[panel].axis)
        if legend:
            for text in axes.legend(*zip(*legend_entries([axes], styles), strict=True)).get_texts():
                text.set(parse_math=False, usetex=False)  # a name is text, not a formula
    return axes
