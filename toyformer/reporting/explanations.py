"""Plain words about a run, its stores and its columns."""

import inspect

from toyformer.reporting.palette import store_in
from toyformer.results import Results
from toyformer.stores import STORES, make_store


def conditions(results: Results) -> str:
    """What a title must add: any scenario, and where real keys came from."""
    scenario = results.summary.get("scenario") or results.settings.get("scenario", "all")
    keys = results.summary.get("keys", {}).get("name")
    return f", scenario {scenario}" * (scenario != "all") + (f", keys from {keys}" if keys else "")


def about_store(name: str) -> str:
    """A store's own account of itself. A user's is not imported for this: a report runs no code."""
    parts = store_in(name).split("+")
    if len(parts) > 1:
        return f"A hybrid, whose blocks take turns: {', then '.join(parts)}."
    if parts[0] not in STORES:
        return "A layer of the user's own."
    store = make_store(parts[0])
    return " ".join(getattr(store, "about", inspect.getdoc(store) or "").split("\n\n")[0].split())
