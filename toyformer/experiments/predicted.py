"""The predictions that the demos put beside their measurements, and what those rest on."""

import math
from typing import Any

from toyformer.memories.keys import RealKeys, sampled_cosines
from toyformer.memories.scenarios import SCENARIOS, Scenario
from toyformer.results import Results
from toyformer.stores import Store

BINS = 500
"""In the histogram of the cosines between real keys, from −1 to 1."""


def predictions(
    store: Store,
    count: int,
    dim: int,
    keys: RealKeys | None,
    scenario: Scenario = SCENARIOS["all"],
    age: int | None = None,
    **options: Any,
) -> dict[str, float]:
    """`isr_predicted`. For real keys it comes from their cosines, and `isr_random` is added.

    A store that forgets has one only at a given age: its formula for all ages together is ruled
    by the newest memories, and says nothing of the median query, which is what demos measure.
    """
    if store.forgets:
        options["age"] = age
    random = own = math.nan
    if age is not None or not store.forgets:
        random = scenario.predicted_isr(store, count, dim, **options)
    if keys is None:
        return {"isr_predicted": random}
    if not math.isnan(random):
        cosines = sampled_cosines(keys, options["similarity"])
        own = store.predicted_isr_from(cosines, count, dim, **options)
    return {"isr_predicted": own, "isr_random": random}


def record_choices(results: Results, scenario: str, keys: RealKeys | None) -> None:
    """Note the scenario and the keys, unless they are the usual ones."""
    if scenario != "all":
        results.summary["scenario"] = scenario
    if keys is not None:
        results.summary["keys"] = keys.record
        results.pictures["cosines"] = sampled_cosines(keys, 1.0).histc(BINS, -1, 1).numpy()
        results.notes.extend(keys.notes)
