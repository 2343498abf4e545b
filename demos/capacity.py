"""toyformer demo capacity"""

from typing import Annotated

from pydantic import Field

from toyformer import STORES, console
from toyformer.experiments.capacity import Criterion, measure_capacity
from toyformer.experiments.random_memories import Setup
from toyformer.glyphs import glyphs_if_chosen
from toyformer.results import Results
from toyformer.settings import GlyphSource, flags
from toyformer.workflow import Job, command


@command
def run(
    job: Job,
    source: GlyphSource,
    *,
    stores: flags.Stores = STORES,
    dims: flags.Dims = (16, 32, 64),
    criterion: Annotated[
        Criterion, Field(description="full when ISR is 1, or when only half can be told apart")
    ] = "isr",
    limit: Annotated[
        flags.MemoryCount | None,
        Field(description="where the search ends (default: 2,097,152, or 65,536 for identified)"),
    ] = None,
    similarity: flags.Similarity = 1.0,
    trials: flags.Trials = 50,
    queries: flags.QueryCount = 64,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
) -> Results:
    """Measure how many memories each store holds, and how that grows with the key dimension.

    Example:
      toyformer demo capacity --stores outer relu2 --dims 16 32 --criterion identified
    """
    limit = limit or (2**21 if criterion == "isr" else 2**16)
    setup = Setup(
        max(dims), queries, similarity, seed, flags.choose_device(device), glyphs_if_chosen(source)
    )
    with console.progress("capacity") as advance:
        results = measure_capacity(stores, sorted(dims), criterion, limit, setup, trials, advance)
    return job.publish(results)


if __name__ == "__main__":
    run.main()
