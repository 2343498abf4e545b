"""Which runs are seeds of one variant, what each variant is called, and how variants differ."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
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
_SIZE_SETTINGS = ("model.key_dim", "model.width", "model.depth", "model.weight_memories")
_SIZE_OPTION = re.compile(r":size=(\d+)\b")
"""A store's own size, such as a window's, is part of its name."""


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
    firsts = [group[0] for group in groups]
    labels = _distinct_labels([(run, variant_of(run), _run_conditions(run)) for run in firsts])
    return dict(zip(labels, groups, strict=True))


def sizes_of(run: Results[ModelSummary]) -> dict[str, int | None]:
    """Return the settings that make a model larger or smaller, under their short names."""
    settings = flatten(run.settings)
    sizes = {name.removeprefix("model."): settings[name] for name in _SIZE_SETTINGS}
    if option := _SIZE_OPTION.search(run.summary["store"]):
        sizes["size"] = int(option[1])
    return sizes


def curve_labels(runs: dict[str, Results[ModelSummary]]) -> dict[str, str]:
    """Given a run of each variant, return labels that variants share if they differ only in size.

    Each size may have its own best learning rate, so rates tell curves apart only where one size
    was trained at several.
    """
    conditions = {label: _conditions_besides_size(run) for label, run in runs.items()}
    for labels in _group_equal(conditions):
        if len({repr(sizes_of(runs[label])) for label in labels}) < len(labels):
            for label in labels:
                conditions[label]["lr"] = runs[label].settings["lr"]

    curves, entries = _group_equal(conditions), []
    for labels in curves:
        variants = [variant_of(runs[label]) for label in labels]
        stores = deduplicate(variant["store"] for variant in variants)
        varied = {k: v for k, v in variants[0]["varied"].items() if k not in _SIZE_SETTINGS}
        store = stores[0] if len(stores) == 1 else _SIZE_OPTION.sub("", stores[0])
        entries.append(
            (runs[labels[0]], Variant(store=store, varied=varied), conditions[labels[0]])
        )
    names = _distinct_labels(entries)
    return {label: name for name, labels in zip(names, curves, strict=True) for label in labels}


def _conditions_besides_size(run: Results[ModelSummary]) -> dict[str, Any]:
    conditions = {k: v for k, v in _run_conditions(run).items() if k not in (*_SIZE_SETTINGS, "lr")}
    variant = variant_of(run)
    conditions["store"] = _SIZE_OPTION.sub("", variant["store"])
    is_reference = "state" in variant and variant["state"] is None
    conditions["state"] = "not sized" if is_reference else "sized"
    return conditions


def _group_equal(conditions: dict[str, dict[str, Any]]) -> list[list[str]]:
    groups = defaultdict(list)
    for label, own in conditions.items():
        groups[repr(sorted(own.items()))].append(label)
    return list(groups.values())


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


def _differing_conditions(conditions: Iterable[dict[str, Any]]) -> dict[str, list[str]]:
    """Return the conditions in which some runs differ, each with its values."""
    values = defaultdict(list)
    for run_conditions in conditions:
        for key, value in run_conditions.items():
            values[key].append(str(value))
    return {
        key: deduplicate(run_values)
        for key, run_values in values.items()
        if len(set(run_values)) > 1
    }


def _distinct_labels(
    entries: Sequence[tuple[Results[ModelSummary], Variant, dict[str, Any]]],
) -> list[str]:
    """Label each run by its store, what `compare` varied and, if needed, what else differs."""
    labels: list[str] = []
    for run, variant, conditions in entries:
        same_variant = [theirs for _, other, theirs in entries if other == variant]
        differing = _differing_conditions(same_variant)
        if len(differing.get("model.key_dim", [])) == len(same_variant):
            details = [f"d = {run.summary['dim']}"]
        elif len(differing) <= 2 and not differing.keys() & {"glyphs", "source", "memories"}:
            details = [f"{key.rpartition('.')[2]} {conditions.get(key)}" for key in differing]
        else:
            details = [run.folder.resolve().name]
        label = label_of(variant, *details)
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
    for key, values in _differing_conditions(map(_run_conditions, runs)).items():
        if key not in intended:
            kind = (
                "budget" if key in _BUDGET_SETTINGS else "glyphs" if key == "glyphs" else "recipe"
            )
            by_kind[kind].append(f"{key}: {', '.join(values)}")
    return [
        f"Not like for like: the runs differ in their {kind} ({'; '.join(details)})."
        for kind, details in by_kind.items()
    ]
