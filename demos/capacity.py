"""Measure how many memories each store holds."""

from toyformer import STORES
from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.config import flags
from toyformer.experiments.capacity import Criterion, measure_capacity
from toyformer.reporting.figures.curves import capacity_chart
from toyformer.reporting.tables import format_count, pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results


def format_cell(row: dict[str, float]) -> str:
    measured = (
        f"more than {row['more_than']:,.0f}"
        if row["more_than"] > 0
        else format_count(row["capacity"])
    )
    predicted = format_count(row["capacity_predicted"], "never")
    return f"{measured} ({predicted})" if predicted else measured


VIEW = View(
    "Demo: capacity",
    ("capacity",),
    lambda results: [("capacity", capacity_chart(results))],
    lambda results: pivot(results, "store: measured (predicted)", format_cell),
)


class Flags(demo.SamplingFlags):
    stores: flags.Stores = STORES
    dims: flags.ListOf[flags.Dimension] = (16, 32, 64)
    """the key dimensions"""
    criterion: Criterion = "isr"
    """what to measure: the capacity, where the ISR first reaches 1, or the number of memories at
    which only half of the recalls are still nearest to the right value"""
    limit: flags.MemoryCount | None = None
    """the largest number of memories to try (default: 2,097,152, or 65,536 with --criterion
    identified; without --stores, 16,384 for the stores that need all memories at once)"""
    trials: flags.Trials | None = None
    """the number of trials, each with new memories (default: 50, or more for a store that forgets,
    so that each point has 256 recalls of its oldest memories)"""
    queries: flags.QueryCount = 64


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Measure how many memories each store holds, and how that grows with the key dimension.

    Example:
      toyformer demo capacity --stores outer relu2 --dims 16 32 --criterion identified
    """
    settings = job.settings
    # `top-k` holds every memory at once, so by default it is spared the full two million.
    max_held_memories = 2**14 if settings.limit is None and settings.stores == STORES else None
    limit = settings.limit or (2**21 if settings.criterion == "isr" else 2**16)
    return job.publish(
        measure_capacity(
            demo.build_setup(job, default_trials=50), settings.criterion, limit, max_held_memories
        )
    )


if __name__ == "__main__":
    run.main()
