"""Which runs are seeds of one variant, what each variant is called, and how variants differ."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toyformer.config import GlyphSource
from toyformer.config.recipe import RESULT_NEUTRAL_SETTINGS
from toyformer.config.validation import flatten
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary, Variant, label_of
from toyformer.support.containers import deduplicate
from toyformer.tasks import task_class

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


def fairness_notes(runs: Sequence[Results[ModelSummary]]) -> list[str]:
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
