"""Drawing one panel of the curves into the user's own matplotlib axes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes

from toyformer.config import validate_settings
from toyformer.config.appearance import Selection
from toyformer.errors import InputError
from toyformer.reporting.columns import METRICS, measured_columns
from toyformer.reporting.figures import panels
from toyformer.reporting.figures.charts import legend_entries
from toyformer.reporting.figures.palette import line_styles_in
from toyformer.reporting.figures.selection import VariantSelection, check_known
from toyformer.reporting.tables import x_column
from toyformer.runs.folder import load_results
from toyformer.runs.results import Results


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
    check_known("panel", panel, measured_columns(results.table))
    selection = validate_settings(Selection, {"stores": stores, "labels": labels, "colors": colors})
    table = VariantSelection(selection, [results]).apply(results).table
    if table.empty:
        raise InputError("none of these stores finished its training")
    background_colours: Any = {
        "axes.facecolor": axes.get_facecolor(),
        "figure.facecolor": axes.figure.get_facecolor(),
    }
    with matplotlib.rc_context(background_colours):
        panels.draw_panel(axes, table, panel, x_column(table))
        axes.set_ylabel(METRICS[panel].axis)
        if legend:
            handles, names = zip(*legend_entries([axes], line_styles_in(table)), strict=True)
            for text in axes.legend(handles, names).get_texts():
                text.set(parse_math=False, usetex=False)  # a name is text, not a formula
    return axes
