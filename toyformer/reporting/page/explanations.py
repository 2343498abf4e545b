"""The report's plain explanations of a run, its stores and its columns."""

import inspect

from toyformer.reporting.columns import COLUMNS, MODEL_FACTS, SCORE, measured_columns
from toyformer.reporting.figures.palette import store_name_in
from toyformer.reporting.tables import stores_by_label
from toyformer.reporting.view import View
from toyformer.runs.results import Results
from toyformer.runs.summary import ranking_in
from toyformer.stores import STORES, make_store
from toyformer.support.containers import deduplicate
from toyformer.tasks import task_class

_NOT_STORES = {
    "none": "The model has no layer in this slot.",
    "swiglu-untied": "This is the usual SwiGLU MLP. Unlike swiglu, its gate has its own keys.",
}


def about_run(results: Results, view: View) -> str:
    """Return what the command does and what the models' task is, from their docstrings."""
    about = _first_paragraph(view.about)
    if task := results.task:
        docstring = inspect.getmodule(task_class(task)).__doc__
        about += f" The task is “{task}”. {_first_paragraph(docstring)}"
    return about


def about_columns(results: Results, header: list[str]) -> dict[str, str]:
    """Return the meaning of each column that the figures, or a table with this header, show."""
    columns = [
        COLUMNS[name]
        for name in measured_columns(results.table, COLUMNS)
        if COLUMNS[name].shown_by_default or name in results.settings["panels"]
    ]
    columns += [column for column in (SCORE, *MODEL_FACTS.values()) if column.heading in header]
    return {column.heading.replace("\n", " "): column.about for column in columns}


def about_stores(results: Results) -> dict[str, str]:
    """Return an explanation of each store, keyed by the name that its variants are shown under."""
    if "store" not in results.table:
        return {}
    meanings = {}
    for label, store in stores_by_label(results.table).items():
        name = label.partition(" (")[0]
        prefix = f"The store is {store}. " * (store_name_in(name) != store_name_in(store))
        meanings[name] = prefix + about_store(store)
    return meanings


def about_learned(results: Results) -> dict[str, str]:
    """Return what each variant's layers learned, for the variants that learned any option."""
    rows = [row for row in ranking_in(results.summary) if row.get("learned")]
    return {row["label"]: _describe_learned(row["learned"]) for row in rows}


def _describe_learned(numbers: dict[str, float]) -> str:
    """Turn names such as `blocks.0.context.keep.mean` into a sentence for each layer."""
    by_layer: dict[str, list[str]] = {}
    for name, value in numbers.items():
        _, block, slot, option = name.split(".", 3)
        phrases = by_layer.setdefault(f"Block {block}, {slot} layer", [])
        if option.endswith(".mean"):
            spread = numbers.get(name.removesuffix(".mean") + ".std")
            suffix = "" if spread is None else f" (standard deviation {spread:.3g})"
            phrases.append(f"mean {option.removesuffix('.mean')} = {value:.4g}{suffix}")
        elif not option.endswith(".std"):
            phrases.append(f"{option} = {value:.4g}")
    return " ".join(f"{layer}: {', '.join(phrases)}." for layer, phrases in by_layer.items())


def about_store(name: str) -> str:
    """Return a store's own description. A user's store is not imported: a report runs no code."""
    parts = store_name_in(name).split("+")
    if len(parts) > 1:
        explanations = " ".join(f"{part}: {about_store(part)}" for part in deduplicate(parts))
        return f"This hybrid has one block for each of its parts, in order. {explanations}"
    if parts[0] not in STORES:
        return _NOT_STORES.get(parts[0], "This is a custom layer.")
    return getattr(make_store(parts[0]), "about", "")


def _first_paragraph(docstring: str | None) -> str:
    return " ".join((docstring or "").split("\n\n")[0].split())
