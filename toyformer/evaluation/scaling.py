"""How a ranking's lines form curves along a size, and the power law that fits each capacity."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from toyformer.config.appearance import Against
from toyformer.runs.results import Results
from toyformer.runs.summary import RankingRow, ranking_in

SIZE_COLUMNS: dict[Against, str] = {"dim": "dim", "state": "state_size", "parameters": "parameters"}
"""This is the column of a ranking that each choice of `--against` stands for."""
_SIZES_BEHIND: dict[Against, tuple[str, ...]] = {
    "dim": ("key_dim", "width"),  # With no key dimension of its own, a head's is its width.
    "state": ("size", "key_dim", "width", "depth"),
    "parameters": ("width", "weight_memories", "depth", "key_dim"),
}
"""These are the sizes that a curve may follow along each axis, in order of preference."""
_BLANK: dict[str, object] = {"capacity_predicted": math.nan, "reference": False}
"""A ranking's row may lack these fields."""


class PowerLaw(NamedTuple):
    """The exponent of y ∝ x^exponent, and its standard error. What is not known is NaN."""

    exponent: float = math.nan
    error: float = math.nan


def fit_power_law(
    x: Sequence[float], y: Sequence[float], y_errors: Sequence[float] | None = None
) -> PowerLaw:
    """Fit a straight line to log y against log x, by least squares.

    The error comes from the points' scatter about the line, and is no less than their own errors
    imply. A line passes through any two points, so they give no error.

    >>> fit_power_law([1, 2], [3, 12]).exponent == 2
    True
    """
    if len(set(x)) < 2:
        return PowerLaw()
    log_x, log_y = np.log(x) - np.log(x).mean(), np.log(y) - np.log(y).mean()
    weights = log_x / (log_x @ log_x)
    exponent = float(weights @ log_y)
    if len(set(x)) < 3:
        return PowerLaw(exponent)
    scatter = np.linalg.norm(log_y - exponent * log_x) / math.sqrt(len(x) - 2)
    relative_errors = np.nan_to_num(np.divide(0 if y_errors is None else y_errors, y))
    errors = np.linalg.norm(weights * scatter), np.linalg.norm(weights * relative_errors)
    return PowerLaw(exponent, float(max(errors)))


class Curve(NamedTuple):
    """Lines of a ranking that differ only in size."""

    name: str
    points: pd.DataFrame
    """These are the lines' rows of the ranking, in the order of their size, which is `x`."""

    def fit(self) -> PowerLaw:
        """Fit the capacities that were measured. A bound is left out."""
        points = self._measured_points()
        return fit_power_law(*(points[c].tolist() for c in ("x", "capacity", "capacity_error")))

    def predicted_exponent(self) -> float:
        """Return the exponent of the bare store's law over the same points, or NaN with no law."""
        points = self._measured_points()
        law = points["capacity_predicted"]
        if not law.between(0, math.inf, inclusive="neither").all():
            return math.nan
        return fit_power_law(points["x"].tolist(), law.tolist()).exponent

    def _measured_points(self) -> pd.DataFrame:
        # Two state budgets may lead to one model, which is then no second point.
        return self.points[self.points["capacity"].abs() < math.inf].drop_duplicates("x")


def sizes_along(results: Results, against: Against) -> dict[str, float]:
    """Return the size of each finished line that has one. A module may have no d or no state."""
    rows = pd.DataFrame([row for row in ranking_in(results.summary) if row["seeds"]])
    if rows.empty:
        return {}
    # A row's `dim` is the recipe's, and the table's is that which the layer really has.
    dims = results.table.groupby("label")["dim"].first()
    sizes = rows.set_index("label").assign(dim=dims)[SIZE_COLUMNS[against]]
    return {str(label): size for label, size in sizes.items() if size > 0}


def default_axis(results: Results) -> Against | None:
    """Return the axis that shows what was varied, or None if all lines were given one size."""
    rows = [row for row in ranking_in(results.summary) if row["seeds"]]
    varied = _varied_sizes(rows)
    candidates: list[Against] = []
    if any("reference" in row for row in rows) or "size" in varied:  # The first is `--states`.
        candidates.append("state")
    if "key_dim" in varied:
        candidates.append("dim")
    if varied - {"size"}:
        candidates.append("parameters")
    return next((x for x in candidates if len(set(sizes_along(results, x).values())) > 1), None)


def curves_along(results: Results, against: Against) -> list[Curve]:
    """Join the lines that have a size on this axis into curves, in the order of the table."""
    sizes = sizes_along(results, against)
    rows = {row["label"]: row for row in ranking_in(results.summary)}
    families = defaultdict(list)
    for label in results.table["label"].unique():
        if label in sizes:
            families[rows[label].get("curve", label)].append(rows[label])

    curves: list[Curve] = []
    for family in families.values():
        held = _held_sizes(family, against, sizes)
        for lines in _group_by_sizes(family, held):
            name = _curve_name(lines, held)
            if name in (curve.name for curve in curves):
                name += f" #{len(curves) + 1}"
            points = pd.DataFrame([_BLANK | line | {"x": sizes[line["label"]]} for line in lines])
            curves.append(Curve(name, points.sort_values("x", kind="stable")))
    return curves


def exponent_table(results: Results, against: Against) -> pd.DataFrame:
    """Return the content of scaling.csv: how each curve's capacity grows along this axis."""
    rows = [
        (curve.name, against, *curve.fit(), curve.predicted_exponent())
        for curve in curves_along(results, against)
    ]
    table = pd.DataFrame(
        rows, columns=["store", "against", "exponent", "error", "exponent_predicted"]
    )
    return table if against == "dim" else table.assign(exponent_predicted=math.nan)


def _varied_sizes(rows: Sequence[RankingRow]) -> set[str]:
    """Return the sizes in which these lines differ. Only some stores have a `size`."""
    values = defaultdict(set)
    for row in rows:
        for name, value in row.get("sizes", {}).items():
            values[name].add(value)
    return {name for name in values if len(values[name]) > 1}


def _group_by_sizes(rows: Sequence[RankingRow], names: Sequence[str]) -> list[list[RankingRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row["sizes"].get(name) for name in names)].append(row)
    return list(groups.values())


def _held_sizes(family: list[RankingRow], against: Against, x: dict[str, float]) -> list[str]:
    """Return the sizes that must be equal along a curve, where several of them were varied.

    A curve follows one size, and any others that grew in step with it. A grid of key dimensions and
    widths therefore gives a curve for each width against d, and one for each d against parameters.
    """
    varied = sorted(_varied_sizes(family))

    def count(*names: str) -> int:
        return len(_group_by_sizes(family, names))

    for followed in (name for name in _SIZES_BEHIND[against] if name in varied):
        held = [n for n in varied if not count(n) == count(followed) == count(n, followed)]
        groups = _group_by_sizes(family, held)
        if any(len({x[row["label"]] for row in group}) > 1 for group in groups):
            return held
    return varied


def _curve_name(lines: list[RankingRow], held: list[str]) -> str:
    """Return a name such as `outer (heads 2, width 128)`. A single line keeps its own."""
    first = lines[0]
    if len(lines) == 1 and (held or "reference" not in first):
        return first["label"]
    name = first.get("curve_name", first["curve"])
    if not held:
        return name
    sizes = {size: first["sizes"].get(size) for size in held}
    details = ", ".join(f"{'d =' if size == 'key_dim' else size} {n}" for size, n in sizes.items())
    return f"{name[:-1]}, {details})" if name.endswith(")") else f"{name} ({details})"
