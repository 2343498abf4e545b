"""What a figure's title says about the conditions of its measurement."""

from typing import Any

from toyformer.reporting.figures.palette import store_name_in
from toyformer.runs.results import Results
from toyformer.runs.summary import real_keys_in
from toyformer.stores import STORES, make_store
from toyformer.support.containers import deduplicate

_OPTIONS = {"beta": ("β =", "√d"), "size": ("window size =", "d")}
"""For each store option, this gives the words before its value, and its default."""


def title_conditions(results: Results) -> str:
    """Return the suffix for a title, such as ` (d = 64; query similarity 0.5; β = √d)`."""
    table, summary = results.table, results.summary
    values = {"d =": sorted(table["dim"].dropna()) if "dim" in table else []}
    if min(table.get("similarity", [1])) < 1:
        values["query similarity"] = list(table["similarity"])
    if not results.task:  # a trained model has learned its own values of these options
        # A user's store is not imported for this: a report runs no code.
        built_in = [name for name in table["store"].unique() if store_name_in(name) in STORES]
        stores = [vars(make_store(name)) for name in built_in]
        for option, (prefix, default) in _OPTIONS.items():
            values[prefix] = [store[option] or default for store in stores if option in store]
    scenario = summary.get("scenario") or results.origin["facts"].get("Scenario", "all")
    if scenario != "all":
        values["scenario"] = [scenario]
    if (trained_on := results.origin["facts"].get("Training scenario", "all")) != "all":
        values |= {"trained on the scenario": [trained_on], "tested on": ["random keys"]}
    if keys := real_keys_in(summary):
        values["keys from"] = [keys["name"]]
    text = "; ".join(f"{prefix} {_join_values(items)}" for prefix, items in values.items() if items)
    return f" ({text})" if text else ""


def _join_values(values: list[Any]) -> str:
    texts = (value if isinstance(value, str) else f"{value:g}" for value in values)
    return ", ".join(deduplicate(texts))


def format_memories(count: int) -> str:
    return "1 memory" if count == 1 else f"{count:,} memories"
