"""The ranking that merges models' results by variant, with the caveats that a reader needs."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from toyformer.config import GlyphSource
from toyformer.config.recipe import RESULT_NEUTRAL_SETTINGS
from toyformer.config.validation import flatten
from toyformer.evaluation.metrics import GLYPH_METRICS, identified_falls_to_half, score
from toyformer.runs.results import Ink, Results
from toyformer.runs.summary import ModelSummary, RankingRow, RankingSummary, Variant, label_of
from toyformer.support.containers import deduplicate
from toyformer.tasks import task_class

MIN_MEANINGFUL_SCORE = 0.01
_AVERAGED_FACTS = (
    "capacity",
    "capacity_at_least",
    "capacity_predicted",
    "parameters",
    "state_size",
    "steps_per_second",
)
_BUDGET_SETTINGS = (
    "steps",
    "batch",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.accumulate_grad_batches",
)
# Runs are compared by what these settings led to: the glyphs and memories in their summaries.
_INDIRECT_SETTINGS = (*GlyphSource.model_fields, "memories", "default_memories")


def group_by_variant(
    runs: Sequence[Results[ModelSummary]],
) -> dict[str, list[Results[ModelSummary]]]:
    """Group the runs by variant, under each variant's label.

    A variant's runs differ only in their seed or, in the weights task, their number of memories.
    """
    by_conditions: dict[str, list[list[Results[ModelSummary]]]] = defaultdict(list)
    groups = []
    for run in runs:
        similar = by_conditions[repr(sorted((_run_conditions(run) | {"source": None}).items()))]
        group = next((group for group in similar if all(_same_code(run, r) for r in group)), None)
        if group is None:
            similar.append(group := [])
            groups.append(group)
        group.append(run)
    return dict(zip(_variant_labels([group[0] for group in groups]), groups, strict=True))


def _source_digests(run: Results[ModelSummary]) -> dict[str, str]:
    layers = run.summary.get("layers", {})
    return {name: digest for files in layers.values() for name, digest in files.items()}


def _same_code(run: Results[ModelSummary], other: Results[ModelSummary]) -> bool:
    """Return whether the user's source files that both runs fingerprinted are identical."""
    digests, other_digests = _source_digests(run), _source_digests(other)
    return all(
        digests[name] == other_digests[name] for name in digests.keys() & other_digests.keys()
    )


def rank_runs(runs: Sequence[Results[ModelSummary]]) -> Results[RankingSummary]:
    """Merge runs into a ranking of variants by score, averaging each variant's seeds."""
    runs_by_label = group_by_variant(runs)
    merged = Results[RankingSummary]("models")
    ranking = []
    for label, variant_runs in runs_by_label.items():
        table = _variant_table(label, variant_runs, merged.notes)
        counted = _runs_of_complete_seeds(variant_runs)
        ranking.append(_ranking_row(label, variant_runs, counted, table))
        merged.table = pd.concat([merged.table, table], ignore_index=True)
        merged.history = pd.concat(
            [merged.history, _variant_history(label, counted)], ignore_index=True
        )
    merge_animations(merged, runs_by_label)
    ranking.sort(key=lambda row: -row["score"] if row["seeds"] else math.inf)
    merged.summary |= {"ranking": ranking, "task": runs[0].settings["task"]}
    merged.add_notes(*_fairness_notes(runs), *_uncertainty_notes(ranking))
    return merged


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
        notes.append(f"{label} has several runs of seed {seed}: the first counts.")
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
                merged.add_notes(f"{label} pictured other glyphs, and is not in the grid.")
                continue
            frames = run.animation(run.summary["animations"][0]) | frames
            columns = {*merged.summary.get("columns", []), *run.summary["columns"]}
            merged.summary["columns"] = sorted(columns)
            merged.add_notes(*run.notes)
        if frames:
            merged.add_animation(label, frames)


def _run_conditions(run: Results[ModelSummary]) -> dict[str, Any]:
    """Return everything that must be equal for two runs to count as seeds of one variant."""
    task = task_class(run.settings["task"])
    ignored = ("seed", *RESULT_NEUTRAL_SETTINGS, *_INDIRECT_SETTINGS)
    conditions = flatten({k: v for k, v in run.settings.items() if k not in ignored})
    conditions |= {"glyphs": run.summary["glyphs"], "store": conditions.pop(f"model.{task.slot}")}
    if not task.fixed_memories:  # Otherwise each number of memories is a point on one curve.
        conditions["memories"] = run.summary["memories"]
    conditions["state"] = variant_of(run).get("state")
    conditions["source"] = _source_digests(run)
    return conditions


def variant_of(run: Results[ModelSummary]) -> Variant:
    """Return the variant that `compare` trained this run as, or else just its store."""
    return run.summary.get("line") or {"store": run.summary["store"], "varied": {}}


def _differing_conditions(runs: Sequence[Results[ModelSummary]]) -> dict[str, list[str]]:
    """Return the conditions in which these runs differ, each with its values."""
    values = defaultdict(list)
    for run in runs:
        for key, value in _run_conditions(run).items():
            values[key].append(str(value))
    return {
        key: deduplicate(run_values)
        for key, run_values in values.items()
        if len(set(run_values)) > 1
    }


def _variant_labels(runs: Sequence[Results[ModelSummary]]) -> list[str]:
    """Label each run by its store, what `compare` varied and, if needed, what else differs."""
    labels: list[str] = []
    for run in runs:
        same_variant = [other for other in runs if variant_of(other) == variant_of(run)]
        differing, conditions = _differing_conditions(same_variant), _run_conditions(run)
        if len(differing.get("model.key_dim", [])) == len(same_variant):
            details = [f"d = {run.summary['dim']}"]
        elif len(differing) <= 2 and not differing.keys() & {"glyphs", "source", "memories"}:
            details = [f"{key.rpartition('.')[2]} {conditions.get(key)}" for key in differing]
        else:
            details = [run.folder.resolve().name]
        label = label_of(variant_of(run), *details)
        labels.append(label if label not in labels else f"{label} #{len(labels) + 1}")
    return labels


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
    }
    if "state" in variant:
        row["curve"] = label_of({"store": variant["store"], "varied": variant["varied"]})
        row["reference"] = variant["state"] is None
    for fact in _AVERAGED_FACTS:
        row[fact] = _mean_over_seeds([run.summary.get(fact, math.nan) for run in counted])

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
    }
    if not counted:
        row["status"] = next(run.summary["status"] for run in runs if run.table.empty)
        return cast(RankingRow, row)
    row["most_memories"] = int(table["memories"].max())
    for name in GLYPH_METRICS:
        if name in table:
            row[name] = _mean_over_seeds([rows[name].mean() for rows in seeds])
    if "bits_per_parameter" in table:  # at the load that fills the model best
        row["bits_per_parameter"] = table.groupby("memories")["bits_per_parameter"].mean().max()
    return cast(RankingRow, row)


def _mean_over_seeds(numbers: list[Any]) -> float:
    """A seed that never filled up counts as infinite. Then the middle seed stands for them all."""
    if math.inf in numbers:
        return float(statistics.median_low(numbers))
    return statistics.fmean(numbers or [math.nan])


def _fairness_notes(runs: Sequence[Results[ModelSummary]]) -> list[str]:
    """Return notes on the unintended differences that make the comparison unfair."""
    by_kind = defaultdict(list)
    dims = defaultdict(set)
    intended = {"store", "source", "state", "lr", "model.key_dim"}
    intended.update(name for run in runs for name in variant_of(run)["varied"])
    if intended & set(_INDIRECT_SETTINGS):
        intended |= {"glyphs", "memories"}
    for run in runs:
        if "state" not in variant_of(run):
            dims[run.summary["store"]].add(run.summary["dim"])
    if len(set(map(frozenset, dims.values()))) > 1:  # every store at every d is fair
        by_kind["recipe"] = [
            f"{store}: d = {', '.join(map(str, sorted(dims[store])))}" for store in dims
        ]
    for key, values in _differing_conditions(runs).items():
        if key not in intended:
            kind = (
                "budget" if key in _BUDGET_SETTINGS else "glyphs" if key == "glyphs" else "recipe"
            )
            by_kind[kind].append(f"{key}: {', '.join(values)}")
    return [
        f"Not like for like: the runs differ in their {kind} ({'; '.join(details)})."
        for kind, details in by_kind.items()
    ]


def _uncertainty_notes(ranking: list[RankingRow]) -> list[str]:
    ranked = [row for row in ranking if row["seeds"]]
    notes = [
        f"{better['label']} and {worse['label']} tie within the spread: "
        "other seeds could put them in the other order."
        for better, worse in itertools.pairwise(ranked)
        if better["score"] - worse["score"] <= better["spread"] + worse["spread"]
    ]
    if ranked and ranked[0]["score"] < MIN_MEANINGFUL_SCORE:
        notes.append(
            f"Every score is under {MIN_MEANINGFUL_SCORE}: nothing was learned that shows at these "
            "numbers of memories, so the order means nothing."
        )
    single = [row["label"] for row in ranked if row["seeds"] == 1]
    if single and len(ranking) > 1:
        subject = (
            "This table rests" if len(single) == len(ranked) else f"{', '.join(single)}: based"
        )
        notes.append(f"{subject} on one seed; compare --seeds 0 1 2 shows the spread.")
    return notes
