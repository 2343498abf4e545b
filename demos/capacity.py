"""How many memories each store holds."""

from typing import Annotated

from pydantic import Field

from toyformer import STORES
from toyformer.experiments.capacity import Criterion, measure_capacity
from toyformer.reporting.figures.curves import capacity_chart
from toyformer.reporting.tables import count_cell, pivot
from toyformer.reporting.view import View
from toyformer.results import Results
from toyformer.settings import Sampling, flags
from toyformer.support import console
from toyformer.workflow import Job, command, demo


def cell(row: dict[str, float]) -> str:
    measured = (
        f"more than {row['more_than']:,.0f}"
        if row["more_than"] > 0
        else count_cell(row["capacity"])
    )
    predicted = count_cell(row["capacity_predicted"], "never")
    return f"{measured} ({predicted})" if predicted else measured


VIEW = View(
    "Demo: capacity",
    lambda results: [("capacity", capacity_chart(results))],
    lambda results: pivot(results, "store: measured (predicted)", cell, "dim"),
)


@command
def run(
    job: Job,
    sampling: Sampling,
    *,
    stores: flags.Stores = STORES,
    dims: flags.Dims = (16, 32, 64),
    criterion: Annotated[
        Criterion,
        Field(
            description="a store is full when its ISR (interference over signal) reaches 1, or "
            "when only half of its recalls are still nearest to the right value"
        ),
    ] = "isr",
    limit: Annotated[
        flags.MemoryCount | None,
        Field(
            description="the most memories to try (default: 2,097,152, or 65,536 with --criterion "
            "identified; without --stores, 16,384 for the stores that need all memories at once)"
        ),
    ] = None,
    trials: flags.Trials = 50,
    queries: flags.QueryCount = 64,
) -> Results:
    """Measure how many memories each store holds, and how that grows with the key dimension.

    Example:
      toyformer demo capacity --stores outer relu2 --dims 16 32 --criterion identified
    """
    # Unasked, `top-k` should not fill a laptop with the two million memories that it must hold.
    most_held = 2**14 if limit is None and stores == STORES else None
    limit = limit or (2**21 if criterion == "isr" else 2**16)
    setup = demo.settle_setup(job)
    with console.progress("capacity") as advance:
        results = measure_capacity(
            stores, sorted(dims), criterion, limit, setup, advance, most_held
        )
    return job.publish(results)


if __name__ == "__main__":
    run.main()
