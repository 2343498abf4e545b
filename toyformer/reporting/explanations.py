"""Plain words about a run, its stores and its columns."""

import inspect

from toyformer import cli
from toyformer.evaluation.metrics import METRICS
from toyformer.reporting.axes import labels_of
from toyformer.reporting.palette import store_in
from toyformer.results import Results
from toyformer.stores import STORES, make_store
from toyformer.tasks import task_class

_HEADINGS = {
    "score": "The mean of identified and exact over all numbers of memories, ± its standard "
    "deviation over seeds. It ranks the models.",
    "M at half identified": "The number of memories M at which only half of the recalls are still "
    "identified. With > or <, that lies beyond the numbers that were tested.",
    "M at ISR 1": "The measured capacity: the number of memories at which interference is as "
    "strong as the signal.",
    "predicted": "The capacity that the store's formula gives for random keys.",
    "lr": "The learning rate: the size of a training step.",
    "params": "How many numbers the model learns.",
    "state": "How many numbers the model keeps for one sequence, at the most memories tested.",
    "steps/s": "Training steps in a second, on the machine that ran it.",
}
"""Of the ranking's table."""
_COLUMNS = {
    "memories": ("M", "The number of memories that are stored at once."),
    "age": ("age", "How many memories were written after the one that is asked for."),
    "dim": ("d", "The key dimension: how many numbers make up a key."),
    "isr_predicted": ("(predicted)", "The ISR that the store's formula gives, with no experiment."),
    "isr_random": (
        "predicted for random keys",
        "The same formula's ISR, had the keys been random.",
    ),
    "taken_for": ("taken for", "The glyph that is nearest to what the model drew."),
    "target_share": ("target's share", "The wanted memory's part of all the weight in the recall."),
    "share": ("heaviest", "The memories that weighed most, with their parts of all the weight."),
    "capacity": (
        "measured",
        "The capacity: the number of memories at which recall starts to fail.",
    ),
    "capacity_predicted": ("(predicted)", "The capacity that the store's formula gives."),
    "error": (
        "difference",
        "The distance of a recall from the layer's output, divided by the length of that output.",
    ),
}
"""Of results.csv, each with the name under which tables and figures show it."""

_NOT_STORES = {
    "none": "No layer at all in this place.",
    "swiglu-untied": "The usual SwiGLU MLP. Unlike swiglu, its gate has keys of its own.",
}


def conditions(results: Results) -> str:
    """What a title must add: any scenario, and where real keys came from."""
    scenario = results.summary.get("scenario") or results.origin["facts"].get("Scenario", "all")
    keys = results.summary.get("keys", {}).get("name")
    return f", scenario {scenario}" * (scenario != "all") + (f", keys from {keys}" if keys else "")


def scored_glyphs(results: Results) -> str:
    """The glyphs behind trained models' curves, which need not be like the pictured ones."""
    return results.origin["facts"].get("Glyphs", "their own glyphs")


def about_run(results: Results) -> str:
    """What the command does, and what the models' task is, from their own docstrings."""
    said = ["Small transformers were trained to store glyphs and draw them again."]
    if results.kind != "models":
        said = [_first_paragraph(cli.load(cli.full_name(results.kind)).run)]
    if task := results.summary.get("task"):
        said.append(
            f"The task is “{task}”. {_first_paragraph(inspect.getmodule(task_class(task)))}"
        )
    return " ".join(said)


def about_columns(results: Results, header: list[str]) -> dict[str, str]:
    """The meaning of each metric, and of each other column that the page shows."""
    table, titles = results.table, [" ".join(title.split()) for title in header]
    meanings = dict(
        said for name, said in _COLUMNS.items() if name in table and table[name].notna().any()
    )
    if "ranking" in results.summary:
        meanings.pop("(predicted)", None)
    for name, metric in METRICS.items():
        if name in table and (metric.shown or name in results.settings.get("panels", ())):
            about = metric.about or metric.axis
            meanings["ISR" if name == "isr" else metric.label.lower()] = about
    return meanings | {title: _HEADINGS[title] for title in titles if title in _HEADINGS}


def about_stores(results: Results) -> dict[str, str]:
    """An explanation of each store, under the name that its lines have."""
    if "store" not in results.table:
        return {}
    meanings = {}
    for label, store in zip(labels_of(results.table), results.table["store"], strict=True):
        name = label.partition(" (")[0]
        renamed = f"The store {store}. " * (store_in(name) != store_in(store))
        meanings[name] = renamed + about_store(store)
    return meanings


def about_store(name: str) -> str:
    """A store's own account of itself. A user's is not imported for this: a report runs no code."""
    parts = store_in(name).split("+")
    if len(parts) > 1:
        each = " ".join(f"{part}: {about_store(part)}" for part in dict.fromkeys(parts))
        return f"A hybrid, with a block for each of its parts, in order. {each}"
    if parts[0] not in STORES:
        return _NOT_STORES.get(parts[0], "A layer of the user's own.")
    store = make_store(parts[0])
    return getattr(store, "about", "") or _first_paragraph(store)


def _first_paragraph(documented: object) -> str:
    return " ".join((inspect.getdoc(documented) or "").split("\n\n")[0].split())
