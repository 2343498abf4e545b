"""What a figure's title says about the conditions of its measurement."""

from typing import Any

from toyformer.reporting.figures.palette import store_in
from toyformer.runs.results import Results
from toyformer.runs.summary import real_keys_in
from toyformer.stores import STORES, make_store
from toyformer.support.containers import distinct

_OPTIONS = {"beta": ("β =", "√d"), "size": ("window size =", "d")}
"""How to introduce a store's option, and what it is unless it is set."""


def conditions(results: Results) -> str:
    """What a title must add, such as ` (d = 64; query similarity 0.5; β = √d)`."""
    table, summary = results.table, results.summary
    values = {"d =": sorted(table.get("dim", []))}
    if min(table.get("similarity", [1])) < 1:
        values["query similarity"] = list(table["similarity"])
    if not results.task:  # a trained model has learned its own
        # A user's store is not imported for this: a report runs no code.
        built_in = [name for name in table["store"].unique() if store_in(name) in STORES]
        stores = [vars(make_store(name)) for name in built_in]
        for option, (words, usual) in _OPTIONS.items():
            values[words] = [store[option] or usual for store in stores if option in store]
    scenario = summary.get("scenario") or results.origin["facts"].get("Scenario", "all")
    if scenario != "all":
        values["scenario"] = [scenario]
    if keys := real_keys_in(summary):
        values["keys from"] = [keys["name"]]
    said = "; ".join(f"{words} {_listed(each)}" for words, each in values.items() if each)
    return f" ({said})" if said else ""


def _listed(values: list[Any]) -> str:
    texts = (each if isinstance(each, str) else f"{each:g}" for each in values)
    return ", ".join(distinct(texts))


def memories_text(count: int) -> str:
    return "1 memory" if count == 1 else f"{count:,} memories"
