"""The figures `scaling` and `state`: a measure of trained models against their size."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from toyformer.config.appearance import Against, Measure
from toyformer.evaluation.scaling import Curve, curves_along, default_axis, sizes_along
from toyformer.reporting.figures.charts import add_legend, make_chart
from toyformer.reporting.figures.figure import Figure, em, text_width
from toyformer.reporting.figures.log_scales import set_log2_x_axis
from toyformer.reporting.figures.palette import LineStyle, line_styles_in
from toyformer.reporting.figures.panels import GUIDES
from toyformer.reporting.figures.titles import title_conditions
from toyformer.reporting.tables import format_count, mark_as_reference
from toyformer.runs.results import Results
from toyformer.runs.summary import is_ranking, ranking_in

SIZE_NAMES: dict[Against, str] = {
    "dim": "key dimension",
    "state": "state size",
    "parameters": "parameter count",
}
_MEASURE_NAMES: dict[Measure, str] = {
    "capacity": "Capacity",
    "identified": "Recalls identified",
    "exact": "Exact recalls",
    "score": "Score",
}


def scaling_axes(results: Results) -> tuple[Against, Measure] | None:
    """Return the axes of the figure `scaling`, or None if these results do not get one.

    They are those that the user chose, or else the size that was varied and, if the ranking goes by
    it, the capacity.
    """
    if not is_ranking(results.summary):
        return None
    against: Against | None = results.settings.get("against") or default_axis(results)
    measure: Measure | None = results.settings.get("measure")
    if measure and not against:
        against = "state" if sizes_along(results, "state") else "parameters"
    measure = measure or (
        "capacity" if results.summary["ranked_by"] == "capacity" else "identified"
    )
    return (against, measure) if against and drawable_curves(results, against, measure) else None


def drawable_curves(results: Results, against: Against, measure: Measure) -> list[Curve]:
    """Return the curves along this axis, without the points that lack the measure."""
    if not sizes_along(results, against):
        return []
    curves = [
        curve._replace(points=curve.points.dropna(subset=measure))
        for curve in curves_along(results, against)
    ]
    return [curve for curve in curves if not curve.points.empty]


def scaling_chart(results: Results, against: Against, measure: Measure) -> Figure:
    """Draw each line's measure against its size, and join the lines that differ only in size."""
    curves = drawable_curves(results, against, measure)
    points = pd.concat(curve.points for curve in curves)
    omissions = _omissions(results, set(points["label"]), against, measure)
    not_on_axis = results.table.drop(columns="dim") if against == "dim" else results.table
    conditions = title_conditions(replace(results, table=not_on_axis))
    title = f"{_MEASURE_NAMES[measure]} against {SIZE_NAMES[against]}{conditions}"
    caption = " ".join([_caption(points, against, measure), *(f"{x}." for x in omissions)])
    figure, (axes,) = make_chart(title, caption=caption, height_scale=1.1)

    tested = results.table.groupby("label")["memories"].agg(["min", "max"]).loc[points["label"]]
    line_styles, legend = line_styles_in(results.table), {}
    for curve in curves:
        style = line_styles[curve.points["label"].iloc[0]]
        is_reference = bool(curve.points["reference"].all())
        name = mark_as_reference(curve.name, is_reference)
        _plot_measurements(axes, curve.points, measure, name, style)
        if is_reference:
            for height in curve.points[measure][np.isfinite(curve.points[measure])]:
                axes.axhline(height, **GUIDES["reference"].plot_kwargs(style.colour))
        if measure == "capacity":
            _plot_bounds(axes, curve.points, tested, style)
            if against == "dim":
                law = curve.points["capacity_predicted"].replace(math.inf, math.nan)
                axes.plot(curve.points["x"], law, **GUIDES["law"].plot_kwargs(style.colour))
            name += _describe_fit(curve, against)
        legend[name] = style

    _set_size_axis(axes, points, against)
    if measure == "capacity":
        _set_capacity_axis(axes, points, tested, against)
    else:
        axes.set(ylabel=f"{measure}, mean over\n{_describe_range(tested)}", ylim=(-0.03, 1.03))
        if measure != "score":
            axes.yaxis.set_major_formatter(PercentFormatter(1, is_latex=False))
    add_legend(figure, legend, remarks=omissions)
    return figure


def _plot_measurements(
    axes: Axes, points: pd.DataFrame, measure: Measure, name: str, style: LineStyle
) -> None:
    heights = points[measure].where(np.isfinite(points[measure]))
    axes.plot(points["x"], heights, label=name, **style.plot_kwargs)
    if (errors := points.get(f"{measure}_error")) is not None:
        width = 0.45 * rcParams["lines.linewidth"]
        axes.errorbar(
            points["x"],
            heights,
            errors,
            fmt="none",
            color=style.colour,
            elinewidth=width,
            capthick=width,
            capsize=rcParams["lines.markersize"],
        )


def _plot_bounds(axes: Axes, points: pd.DataFrame, tested: pd.DataFrame, style: LineStyle) -> None:
    """Put an arrow at the end of the test for each capacity that lies beyond it."""
    for capacity, end, guide in [(math.inf, "max", "above_test"), (-math.inf, "min", "below_test")]:
        bounds = points[points["capacity"] == capacity]
        if not bounds.empty:
            heights = tested.loc[bounds["label"], end]
            axes.plot(bounds["x"], heights, **GUIDES[guide].plot_kwargs(style.colour))
            axes.plot(bounds["x"], heights, **style.plot_kwargs)[0].set_linestyle("")


def _describe_fit(curve: Curve, against: Against) -> str:
    """Return a suffix for the legend, such as `: exponent 1.56 ± 0.08 (law 1.87)`."""
    exponent, error = curve.fit()
    if math.isnan(exponent):
        return ""
    text = f": exponent {exponent:z.2f}"
    if not math.isnan(error):
        text += f" ± {max(error, 0.01):.2f}"  # A small error must not be taken for none.
    if against == "dim" and not math.isnan(law := curve.predicted_exponent()):
        text += f" (law {law:z.2f})"
    return text


def _set_size_axis(axes: Axes, points: pd.DataFrame, against: Against) -> None:
    label = {
        "dim": "key dimension d",
        "state": f"state: numbers kept at {points['most_memories'].max():,.0f} memories",
        "parameters": "parameters",
    }[against]
    width = min(rcParams["figure.figsize"][0], 40 * em())
    ticks_that_fit = int(0.7 * width / (text_width(f"{points['x'].max():,.0f}") + em()))
    set_log2_x_axis(axes, points["x"], label, max(2, min(6, ticks_that_fit)))


def _set_capacity_axis(
    axes: Axes, points: pd.DataFrame, tested: pd.DataFrame, against: Against
) -> None:
    """Set a log axis with ticks at powers of two, like the other, so that a slope can be read."""
    heights = np.clip(points["capacity"].to_numpy(), tested["min"], tested["max"])
    low, high = heights.min(), heights.max()
    if against == "dim":  # A law that lies far away, as softmax's does, would flatten the curves.
        law = points["capacity_predicted"]
        near = [low, high, *law[law.between(low / 4, high * 4)]]
        low, high = min(near), max(near)
    low, high = low / 1.5, high * 1.5
    powers = range(math.ceil(math.log2(low)), math.floor(math.log2(high)) + 1)
    ticks = [2.0**power for power in powers[:: math.ceil(len(powers) / 8)] if power >= 0]
    axes.set_yscale("log", base=2)
    axes.set_yticks(ticks, map(format_count, ticks))
    axes.set(ylabel="capacity (memories)", ylim=(low, high))
    axes.minorticks_off()


def _describe_range(tested: pd.DataFrame) -> str:
    fewest, most = tested["min"].min(), tested["max"].max()
    return f"M = {fewest:,}" if fewest == most else f"M = {fewest:,} to {most:,}"


def _omissions(results: Results, drawn: set[str], against: Against, measure: Measure) -> list[str]:
    """Return a sentence for each reason why some lines are not drawn, which names them."""
    sizes = sizes_along(results, against)
    by_reason: dict[str, list[str]] = defaultdict(list)
    for row in ranking_in(results.summary):
        if not row["seeds"]:
            by_reason[row["status"]].append(row["label"])
        elif row["label"] not in drawn:
            lacking = measure if row["label"] in sizes else SIZE_NAMES[against]
            by_reason[f"no {lacking}"].append(row["label"])
    return [f"Not shown ({reason}): {', '.join(labels)}" for reason, labels in by_reason.items()]


def _caption(points: pd.DataFrame, against: Against, measure: Measure) -> str:
    sentences = [
        "Joined points differ only in size. A point is the mean over its seeds, with a bar of one "
        "standard error."
    ]
    if against == "state":
        sentences.append(
            "The state is the numbers that a model keeps for one sequence, so higher and further "
            "left is better."
        )
    if measure == "capacity":
        sentences.append(
            "The capacity is the number of memories at which the ISR reaches 1. An exponent is the "
            "slope of a straight line fitted to the points, ± its standard error if there are "
            "three or more."
        )
        if np.isinf(points["capacity"]).any():
            sentences.append("An arrow marks a capacity beyond the test, which is not in the fit.")
        if against == "dim" and np.isfinite(points["capacity_predicted"]).any():
            sentences.append("The law is that of the bare store, and does not predict the model.")
    if references := ", ".join(points["label"][points["reference"]]):
        sentences.append(f"For reference only, not sized to a state budget: {references}.")
    return " ".join(sentences)
