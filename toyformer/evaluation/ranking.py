"""Merging models' results into one comparison, with what a reader must know to trust it."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from toyformer.config import GlyphSource
from toyformer.config.recipe import INCIDENTAL
from toyformer.config.validation import flatten
from toyformer.evaluation.metrics import GLYPH_METRICS, identified_falls_to_half, score
from toyformer.runs.results import Ink, Results
from toyformer.runs.summary import ModelSummary, RankingRow, RankingSummary, Variant, label_of
from toyformer.support.containers import distinct
from toyformer.tasks import task_class

LEAST_SCORE = 0.01
_AVERAGED_FACTS = (
    "capacity",
    "capacity_at_least",
    "capacity_predicted",
    "parameters",
    "state_size",
    "steps_per_second",
)
_BUDGET = (
    "steps",
    "batch",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.accumulate_grad_batches",
)
# Runs are compared by what these settings led to: the glyphs and memories in their summaries.
_INDIRECT = (*GlyphSource.model_fields, "memories", "default_memories")


def by_label(runs: Sequence[Results[ModelSummary]]) -> dict[str, list[Results[ModelSummary]]]:
    """The runs of each store and setting. They differ in their seed or, in the weights, load."""
    by_conditions: dict[str, list[list[Results[ModelSummary]]]] = defaultdict(list)
    lines = []
    for run in runs:
        similar = by_conditions[repr(sorted((_conditions(run) | {"source": None}).items()))]
        line = next((line for line in similar if all(_same_code(run, r) for r in line)), None)
        if line is None:
            similar.append(line := [])
            lines.append(line)
        line.append(run)
    return dict(zip(_labels([line[0] for line in lines]), lines, strict=True))


def _source_digests(run: Results[ModelSummary]) -> dict[str, str]:
    layers = run.summary.get("layers", {})
    return {name: digest for files in layers.values() for name, digest in files.items()}


def _same_code(run: Results[ModelSummary], other: Results[ModelSummary]) -> bool:
    """Whether the files of the user's that both runs fingerprinted are the same."""
    own, others = _source_digests(run), _source_digests(other)
    return all(own[name] == others[name] for name in own.keys() & others.keys())


def merge(runs: Sequence[Results[ModelSummary]]) -> Results[RankingSummary]:
    """One entry for each store and setting, whose seeds are averaged, ranked by score."""
    labelled = by_label(runs)
    merged = Results[RankingSummary]("models")
    ranking = []
    for label, same in labelled.items():
        table = _table(label, same, merged.notes)
        counted = _of_whole_seeds(same)
        ranking.append(_entry(label, same, counted, table))
        merged.table = pd.concat([merged.table, table], ignore_index=True)
        merged.history = pd.concat([merged.history, _history(label, counted)], ignore_index=True)
    merge_animations(merged, labelled)
    ranking.sort(key=lambda entry: -entry["score"] if entry["seeds"] else math.inf)
    merged.summary |= {"ranking": ranking, "task": runs[0].settings["task"]}
    merged.note(*_differences(runs), *_cautions(ranking))
    return merged


def _of_whole_seeds(same: list[Results[ModelSummary]]) -> list[Results[ModelSummary]]:
    """A seed that lacks a point of its curve would be scored on the easier ones."""
    failed = {run.settings["seed"] for run in same if run.table.empty}
    return [run for run in same if run.settings["seed"] not in failed]


def _table(label: str, same: list[Results[ModelSummary]], notes: list[str]) -> pd.DataFrame:
    """The rows of one line's finished runs. What is left out is added to the notes."""
    finished = []
    for run in same:
        if (status := run.summary["status"]) == "finished":
            finished.append(run)
        else:
            why = f" ({run.summary['message']})" if "message" in run.summary else ""
            notes.append(f"{label}, seed {run.settings['seed']}: {status}{why}.")
    if not finished:
        return pd.DataFrame()

    table = pd.concat(run.table for run in finished).assign(label=label)
    line = variant_of(same[0])
    table = table.assign(**{k: value for k, value in line["varied"].items() if k not in table})
    if "state" in line:
        table["state_size"] = finished[0].summary["state_size"]
    repeated = table.duplicated(["seed", "memories"])
    for seed in table["seed"][repeated].unique():
        notes.append(f"{label} has several runs of seed {seed}: the first counts.")
    return table[~repeated].sort_values(["seed", "memories"])


def _history(label: str, runs: list[Results[ModelSummary]]) -> pd.DataFrame | None:
    """In the weights, a seed has a model for each load. Like its score, its loss is their mean."""
    histories = [run.history for run in runs if not run.history.empty]
    if not histories:
        return None
    history = pd.concat(histories).assign(label=label)
    return history.groupby(["label", "seed", "step"], as_index=False).mean()


def merge_animations(merged: Results, labelled: dict[str, list[Results[ModelSummary]]]) -> None:
    """For each label, what its first seed drew. Runs that pictured other glyphs are left out."""
    for label, same in labelled.items():
        frames: dict[int, Ink] = {}
        for run in same:
            if "stored" not in run.pictures:
                continue
            stored = merged.pictures.setdefault("stored", run.pictures["stored"])
            merged.summary.setdefault("text", run.summary["text"])
            merged.summary.setdefault("words", run.summary["words"])
            if not np.array_equal(stored, run.pictures["stored"]):
                merged.note(f"{label} pictured other glyphs, and is not in the grid.")
                continue
            frames = run.animation(run.summary["animations"][0]) | frames
            columns = {*merged.summary.get("columns", []), *run.summary["columns"]}
            merged.summary["columns"] = sorted(columns)
            merged.note(*run.notes)
        if frames:
            merged.add_animation(label, frames)


def _conditions(run: Results[ModelSummary]) -> dict[str, Any]:
    """All that must be equal for two runs to count as seeds of one experiment."""
    task = task_class(run.settings["task"])
    ignored = ("seed", *INCIDENTAL, *_INDIRECT)
    conditions = flatten({k: v for k, v in run.settings.items() if k not in ignored})
    conditions |= {"glyphs": run.summary["glyphs"], "store": conditions.pop(f"model.{task.slot}")}
    if not task.fixed_memories:  # or else each number of memories is a point on one curve
        conditions["memories"] = run.summary["memories"]
    conditions["state"] = variant_of(run).get("state")
    conditions["source"] = _source_digests(run)
    return conditions


def variant_of(run: Results[ModelSummary]) -> Variant:
    """What `compare` asked of a model, or else its store alone."""
    return run.summary.get("line") or {"store": run.summary["store"], "varied": {}}


def _differing(runs: Sequence[Results[ModelSummary]]) -> dict[str, list[str]]:
    """The conditions in which these runs differ, each with its values."""
    values = defaultdict(list)
    for run in runs:
        for key, value in _conditions(run).items():
            values[key].append(str(value))
    return {key: distinct(each) for key, each in values.items() if len(set(each)) > 1}


def _labels(runs: Sequence[Results[ModelSummary]]) -> list[str]:
    """A store's name with what `compare` varied and, if that is not enough, what else differs."""
    labels: list[str] = []
    for run in runs:
        namesakes = [other for other in runs if variant_of(other) == variant_of(run)]
        differing, own = _differing(namesakes), _conditions(run)
        if len(differing.get("model.key_dim", [])) == len(namesakes):
            details = [f"d = {run.summary['dim']}"]
        elif len(differing) <= 2 and not differing.keys() & {"glyphs", "source", "memories"}:
            details = [f"{key.rpartition('.')[2]} {own.get(key)}" for key in differing]
        else:
            details = [run.folder.resolve().name]
        label = label_of(variant_of(run), *details)
        labels.append(label if label not in labels else f"{label} #{len(labels) + 1}")
    return labels


def _entry(
    label: str,
    same: list[Results[ModelSummary]],
    counted: list[Results[ModelSummary]],
    table: pd.DataFrame,
) -> RankingRow:
    """A line with no run that counts has no measurements."""
    first = same[0]
    line = variant_of(first)
    entry = {
        "label": label,
        "store": first.summary["store"],
        "dim": first.summary["dim"],
        "status": "finished",
    }
    if "state" in line:
        entry["curve"] = label_of({"store": line["store"], "varied": line["varied"]})
        entry["reference"] = line["state"] is None
    for fact in _AVERAGED_FACTS:
        entry[fact] = _mean([run.summary.get(fact, math.nan) for run in counted])

    whole = {run.settings["seed"] for run in counted}
    seeds = [table[table["seed"] == seed] for seed in sorted(whole)]
    scores = pd.Series(map(score, seeds), dtype=float)
    halves = [
        identified_falls_to_half(rows["memories"].tolist(), rows["identified"].tolist())
        for rows in seeds
    ]
    entry |= {
        "lr": first.settings["lr"],
        "seeds": len(seeds),
        "score": scores.mean(),
        "spread": scores.std(),
        "half_identified": _mean(halves),
        "most_memories": 0,
    }
    if not counted:
        entry["status"] = next(run.summary["status"] for run in same if run.table.empty)
        return cast(RankingRow, entry)
    entry["most_memories"] = int(table["memories"].max())
    for name in GLYPH_METRICS:
        if name in table:
            entry[name] = _mean([rows[name].mean() for rows in seeds])
    if "bits_per_parameter" in table:  # at the load that fills the model best
        entry["bits_per_parameter"] = table.groupby("memories")["bits_per_parameter"].mean().max()
    return cast(RankingRow, entry)


def _mean(numbers: list[Any]) -> float:
    """A seed that never filled up counts as infinite. Then the middle seed stands for them all."""
    if math.inf in numbers:
        return float(statistics.median_low(numbers))
    return statistics.fmean(numbers or [math.nan])


def _differences(runs: Sequence[Results[ModelSummary]]) -> list[str]:
    found = defaultdict(list)
    dims = defaultdict(set)
    on_purpose = {"store", "source", "state", "lr", "model.key_dim"}
    on_purpose.update(name for run in runs for name in variant_of(run)["varied"])
    if on_purpose & set(_INDIRECT):
        on_purpose |= {"glyphs", "memories"}
    for run in runs:
        if "state" not in variant_of(run):
            dims[run.summary["store"]].add(run.summary["dim"])
    if len(set(map(frozenset, dims.values()))) > 1:  # every store at every d is fair
        found["recipe"] = [
            f"{store}: d = {', '.join(map(str, sorted(dims[store])))}" for store in dims
        ]
    for key, values in _differing(runs).items():
        if key not in on_purpose:
            kind = "budget" if key in _BUDGET else "glyphs" if key == "glyphs" else "recipe"
            found[kind].append(f"{key}: {', '.join(values)}")
    return [
        f"Not like for like: the runs differ in their {kind} ({'; '.join(details)})."
        for kind, details in found.items()
    ]


def _cautions(ranking: list[RankingRow]) -> list[str]:
    ranked = [entry for entry in ranking if entry["seeds"]]
    notes = [
        f"{better['label']} and {worse['label']} tie within the spread: "
        "other seeds could put them in the other order."
        for better, worse in itertools.pairwise(ranked)
        if better["score"] - worse["score"] <= better["spread"] + worse["spread"]
    ]
    if ranked and ranked[0]["score"] < LEAST_SCORE:
        notes.append(
            f"Every score is under {LEAST_SCORE}: nothing was learned that shows at these numbers "
            "of memories, so the order means nothing."
        )
    single = [entry["label"] for entry in ranked if entry["seeds"] == 1]
    if single and len(ranking) > 1:
        subject = (
            "This table rests" if len(single) == len(ranked) else f"{', '.join(single)}: based"
        )
        notes.append(f"{subject} on one seed; compare --seeds 0 1 2 shows the spread.")
    return notes
