"""The ranking that merges models' results by variant, with the caveats that a reader needs."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from toyformer.evaluation.capacity import Capacity, capacity_of_table
from toyformer.evaluation.metrics import (
    GLYPH_METRICS,
    identified_falls_to_half,
    score,
    score_error,
    share_error,
)
from toyformer.evaluation.variants import (
    curve_labels,
    fairness_notes,
    group_by_variant,
    sizes_of,
    variant_of,
)
from toyformer.runs import migration
from toyformer.runs.results import Ink, Results
from toyformer.runs.summary import ISR_VERSION, ModelSummary, RankingRow, RankingSummary

MIN_MEANINGFUL_SCORE = 0.01
_AVERAGED_FACTS = ("capacity_predicted", "parameters", "state_size", "steps_per_second")


def rank_runs(runs: Sequence[Results[ModelSummary]]) -> Results[RankingSummary]:
    """Merge runs into a ranking of variants, averaging each variant's seeds.

    Under the scenario `all` the order is that of capacity, and otherwise that of the score.
    """
    runs_by_label = group_by_variant(migration.drop_incomparable_isr(runs))
    merged = Results[RankingSummary]("models")
    curves = curve_labels({label: group[0] for label, group in runs_by_label.items()})
    ranking: list[RankingRow] = []
    for label, variant_runs in runs_by_label.items():
        table = _variant_table(label, variant_runs, merged.notes)
        counted = _runs_of_complete_seeds(variant_runs)
        ranking.append(_ranking_row(label, variant_runs, counted, table) | {"curve": curves[label]})
        merged.table = pd.concat([merged.table, table], ignore_index=True)
        merged.history = pd.concat(
            [merged.history, _variant_history(label, counted)], ignore_index=True
        )
    merge_animations(merged, runs_by_label)
    if len(runs) == 1 and "examples" in runs[0].pictures:
        merged.pictures["examples"] = runs[0].pictures["examples"]
    by_capacity = all(
        run.summary.get("isr_version") == ISR_VERSION and run.summary["scenario"] == "all"
        for run in runs
        if not run.table.empty
    )
    merged.summary["ranked_by"] = "capacity" if by_capacity else "score"
    ranking = assign_ranks(ranking, merged.summary["ranked_by"])
    merged.summary |= {"ranking": ranking, "task": runs[0].settings["task"]}
    merged.add_notes(*fairness_notes(runs), *_uncertainty_notes(ranking))
    return merged


def assign_ranks(rows: Sequence[RankingRow], ranked_by: str) -> list[RankingRow]:
    """Return the rows in order, each with its rank, and then those with no results.

    A row shares the rank of its group's leader if the two lie within two combined standard errors.
    """

    def standing(row: RankingRow) -> _Standing:
        if ranked_by == "capacity" and math.isfinite(row["capacity"]):
            return _Standing(0, row["capacity"], row["capacity_error"])
        tier = row["capacity"] if ranked_by == "capacity" else 0
        return _Standing(tier, row["score"], row["score_error"])

    finished = [row for row in rows if row["seeds"]]
    finished.sort(key=lambda row: (standing(row)[:2], row["score"]), reverse=True)
    ranked: list[RankingRow] = []
    rank = 1
    for position, row in enumerate(finished, 1):
        if not standing(finished[rank - 1]).ties_with(standing(row)):
            rank = position
        ranked.append(row | {"rank": rank})
    return ranked + [row for row in rows if not row["seeds"]]


class _Standing(NamedTuple):
    """The number that ranks a variant among those of its tier."""

    tier: float
    """A capacity above the test is the tier +∞, and one below it −∞. Those go by their score."""
    value: float
    error: float

    def ties_with(self, other: Self) -> bool:
        gap = abs(self.value - other.value)
        within_errors = gap == 0 or gap <= 2 * math.hypot(self.error, other.error)
        return self.tier == other.tier and within_errors


def _runs_of_complete_seeds(runs: list[Results[ModelSummary]]) -> list[Results[ModelSummary]]:
    """Drop the seeds that lack a point of their curve, as they would be scored on easier ones."""
    failed = {run.settings["seed"] for run in runs if run.table.empty}
    return [run for run in runs if run.settings["seed"] not in failed]


def _variant_table(label: str, runs: list[Results[ModelSummary]], notes: list[str]) -> pd.DataFrame:
    """Return the rows of a variant's finished runs, and add to `notes` what is left out."""
    finished = []
    for run in runs:
        if (status := run.summary["status"]) == "finished":
            finished.append(run)
        else:
            reason = f" ({run.summary['message']})" if "message" in run.summary else ""
            notes.append(f"{label}, seed {run.settings['seed']}: {status}{reason}.")
    if not finished:
        return pd.DataFrame()

    table = pd.concat(run.table for run in finished).assign(label=label)
    variant = variant_of(runs[0])
    table = table.assign(**{k: value for k, value in variant["varied"].items() if k not in table})
    if "state" in variant:
        table["state_size"] = finished[0].summary["state_size"]
    repeated = table.duplicated(["seed", "memories"])
    for seed in table["seed"][repeated].unique():
        notes.append(f"{label} has several runs with seed {seed}, so only the first is used.")
    return table[~repeated].sort_values(["seed", "memories"])


def _variant_history(label: str, runs: list[Results[ModelSummary]]) -> pd.DataFrame | None:
    """Return each seed's training history.

    In the weights task a seed has a model for each number of memories, and its loss, like its
    score, is their mean.
    """
    histories = [run.history for run in runs if not run.history.empty]
    if not histories:
        return None
    history = pd.concat(histories).assign(label=label)
    return history.groupby(["label", "seed", "step"], as_index=False).mean()


def merge_animations(
    merged: Results, runs_by_label: dict[str, list[Results[ModelSummary]]]
) -> None:
    """Add each variant's first seed's drawings, leaving out runs that pictured other glyphs."""
    for label, runs in runs_by_label.items():
        frames: dict[int, Ink] = {}
        for run in runs:
            if "stored" not in run.pictures:
                continue
            stored = merged.pictures.setdefault("stored", run.pictures["stored"])
            merged.summary.setdefault("text", run.summary["text"])
            merged.summary.setdefault("words", run.summary["words"])
            if not np.array_equal(stored, run.pictures["stored"]):
                merged.add_notes(
                    f"{label} is left out of the grid, because its pictures show other glyphs."
                )
                continue
            frames = run.animation(run.summary["animations"][0]) | frames
            columns = {*merged.summary.get("columns", []), *run.summary["columns"]}
            merged.summary["columns"] = sorted(columns)
            merged.add_notes(*run.notes)
        if frames:
            merged.add_animation(label, frames)


def _ranking_row(
    label: str,
    runs: list[Results[ModelSummary]],
    counted: list[Results[ModelSummary]],
    table: pd.DataFrame,
) -> RankingRow:
    """Return a variant's row of the ranking, with no measurements if none of its runs counts."""
    first = runs[0]
    variant = variant_of(first)
    row = {
        "label": label,
        "store": first.summary["store"],
        "dim": first.summary["dim"],
        "status": "finished",
        "sizes": sizes_of(first),
    }
    if "state" in variant:
        row["reference"] = variant["state"] is None
    for fact in _AVERAGED_FACTS:
        row[fact] = _mean_over_seeds([run.summary.get(fact, math.nan) for run in counted])
    learned = pd.DataFrame([run.summary.get("learned", {}) for run in counted], dtype=float)
    row["learned"] = learned.mean(skipna=False).to_dict()

    whole = {run.settings["seed"] for run in counted}
    seeds = [table[table["seed"] == seed] for seed in sorted(whole)]
    scores = pd.Series(map(score, seeds), dtype=float)
    halves = [
        identified_falls_to_half(rows["memories"].tolist(), rows["identified"].tolist())
        for rows in seeds
    ]
    row |= {
        "lr": first.settings["lr"],
        "seeds": len(seeds),
        "score": scores.mean(),
        "spread": scores.std(),
        "half_identified": _mean_over_seeds(halves),
        "most_memories": 0,
        **dict.fromkeys(
            ("score_error", "capacity", "capacity_error", "capacity_at_least"), math.nan
        ),
    }
    if not counted:
        row["status"] = next(run.summary["status"] for run in runs if run.table.empty)
        return cast(RankingRow, row)
    row["most_memories"] = most_memories = int(table["memories"].max())
    row["score_error"] = _combined_error(scores.tolist(), list(map(score_error, seeds)))
    capacity = _capacity_over_seeds(seeds)
    row["capacity"], row["capacity_error"] = capacity
    row["capacity_at_least"] = capacity.at_least(most_memories)
    for name in GLYPH_METRICS:
        if name in table:
            row[name] = _mean_over_seeds([rows[name].mean() for rows in seeds])
    for name in ("identified", "exact"):
        means, errors = [rows[name].mean() for rows in seeds], [share_error(r, name) for r in seeds]
        row[f"{name}_error"] = _combined_error(means, errors)
    if "bits_per_parameter" in table:  # at the load that fills the model best
        row["bits_per_parameter"] = table.groupby("memories")["bits_per_parameter"].mean().max()
    return cast(RankingRow, row)


def _capacity_over_seeds(seeds: list[pd.DataFrame]) -> Capacity:
    """Return the capacity of a variant from each seed's curve."""
    capacities = list(map(capacity_of_table, seeds))
    value = _mean_over_seeds([capacity.value for capacity in capacities])
    if not math.isfinite(value):
        return Capacity(value)
    tested = seeds[0]["memories"]
    values = np.clip([capacity.value for capacity in capacities], tested.min(), tested.max())
    errors = [capacity.error for capacity in capacities if math.isfinite(capacity.value)]
    return Capacity(value, _combined_error(values.tolist(), errors))


def _mean_over_seeds(numbers: list[Any]) -> float:
    """Return the mean or, if some seed's number is only a bound, that of the middle seed."""
    if any(map(math.isinf, numbers)):
        return float(statistics.median_low(numbers))
    return statistics.fmean(numbers or [math.nan])


def _combined_error(values: list[float], sampling_errors: list[float]) -> float:
    """Return the standard error of the seeds' mean.

    Every seed gets the same evaluation batches, so the error from sampling does not average out.
    """
    over_seeds = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0
    return math.hypot(statistics.fmean(sampling_errors), over_seeds)


def _uncertainty_notes(ranking: list[RankingRow]) -> list[str]:
    ranked = [row for row in ranking if row["seeds"]]
    notes = []
    if len({row["rank"] for row in ranked}) < len(ranked):
        notes.append("Lines that share a rank are within two standard errors of the first of them.")
    if ranked and ranked[0]["score"] < MIN_MEANINGFUL_SCORE:
        notes.append(
            f"Every score is under {MIN_MEANINGFUL_SCORE}, so the order means nothing. No model "
            "learned enough to recall glyphs at these numbers of memories."
        )
    single = [row["label"] for row in ranked if row["seeds"] == 1]
    if single and len(ranking) > 1:
        subject = (
            "This table rests on one seed"
            if len(single) == len(ranked)
            else f"These lines rest on one seed: {', '.join(single)}"
        )
        notes.append(
            f"{subject}. To include the spread between seeds in ±, run compare with --seeds 0 1 2."
        )
    return notes
