"""The sentences that give a chart's main numbers."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from toyformer.reporting.figures.palette import store_name_in
from toyformer.runs.results import Results
from toyformer.stores import STORES, make_store


def describe_target_shares(results: Results) -> list[str]:
    """Return a sentence on the target's share of the weight, if any store has weights."""
    shares = []
    for row in results.table.to_dict("records"):
        weights = results.pictures.get(f"weights/{row['memories']}/{row['store']}")
        if weights is not None:
            share = abs(weights[0]) / np.abs(weights).sum() if weights.any() else 0
            shares.append(f"{_format_share(share)} in {row['label']}")
    return [f"The target's share of the absolute weights is {_join(shares)}."] if shares else []


def describe_predicted_capacities(
    plain_names: Mapping[str, str], capacities: Mapping[str, float], dim: int
) -> str:
    """Return a sentence that gives each store's predicted capacity."""
    clauses = [
        f"{_name_with_beta(name, plain_names[name], dim)} {_describe_prediction(capacity)}"
        for name, capacity in capacities.items()
    ]
    return f"These are the predicted capacities at d = {dim}, in memories: {'; '.join(clauses)}."


def describe_measured_capacities(table: pd.DataFrame, dim: int) -> str:
    """Return a sentence that gives each store's measured and predicted capacity at `dim`."""
    clauses = []
    for row in table[table["dim"] == dim].to_dict("records"):
        if row["more_than"] > 0:
            measured = f"more than {row['more_than']:,.0f}"
        else:
            error = f" ± {row['capacity_error']:,.0f}" if row["capacity_error"] > 0.5 else ""
            measured = f"{row['capacity']:,.0f}{error}"
        name = _name_with_beta(row["store"], row["label"], dim)
        clauses.append(f"{name} holds {measured} ({_prediction_note(row['capacity_predicted'])})")
    return f"These are the measured capacities at d = {dim}, in memories: {'; '.join(clauses)}."


def _name_with_beta(name: str, plain_name: str, dim: int) -> str:
    """Return the plain name and, if the store has a β, its value, since capacity depends on it."""
    beta = getattr(make_store(name), "beta", math.nan)
    if beta is None and store_name_in(name) in STORES:
        return f"{plain_name} with β = √d = {math.sqrt(dim):.3g}"
    is_number = isinstance(beta, int | float) and not math.isnan(beta)
    return f"{plain_name} with β = {beta:g}" if is_number else plain_name


def _describe_prediction(capacity: float) -> str:
    if math.isnan(capacity):
        return "has no formula"
    return "never fills" if math.isinf(capacity) else f"holds {_format_capacity(capacity)}"


def _prediction_note(predicted: float) -> str:
    if math.isnan(predicted):
        return "no prediction"
    if math.isinf(predicted):
        return "predicted never to fill"
    return f"predicted: {_format_capacity(predicted)}"


def _format_capacity(capacity: float) -> str:
    return f"{capacity:,.0f}" if capacity < 1e9 else "over a billion"


def _format_share(share: float) -> str:
    """Format a share as a percentage, without rounding it to all or to nothing."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.99 < share < 1:
        return "over 99%"
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def _join(items: list[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
