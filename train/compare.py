"""Train a transformer for each store, and rank them."""

from typing import Annotated

from pydantic import Field

from toyformer.errors import DivergedError
from toyformer.results import Results
from toyformer.settings import Recipe, flags
from toyformer.settings.flags import Several
from toyformer.workflow import Job, command
from toyformer.workflow.comparison import Comparison
from toyformer.workflow.model_run import resumable


@command
def run(
    job: Job,
    recipe: Recipe,
    *,
    stores: Annotated[
        Several[flags.LayerName] | None,
        Field(description="the layer types (default: outer least-squares relu relu2 softmax)"),
    ] = None,
    seeds: Annotated[Several[flags.Seed] | None, Field(description="a model for each seed")] = None,
    lrs: Annotated[
        Several[flags.Positive] | None,
        Field(description="learning rates, of which each store gets its best on validation glyphs"),
    ] = None,
    dims: Annotated[flags.Dims | None, Field(description="a model for each key dimension")] = None,
    resume: flags.Resume = False,
    callbacks: flags.Callbacks = (),
) -> Results:
    """Train a model for each store, with the same data and budget, and rank them.

    It takes the recipes and flags of train. With --resume it trains only what is missing or stale.

    Example:
      toyformer compare --config smoke --stores outer softmax --seeds 0 1
    """
    comparison = Comparison(job, recipe, stores, dims, resume, callbacks)
    with resumable("compare", job.folder):
        results = comparison.run(seeds or [recipe.seed], lrs or [recipe.lr])
        job.tracker.save_workspace(results.table)
        job.publish(results, sections=[])
    if results.table.empty:
        raise DivergedError("every model diverged: try a smaller --lr")
    return results


if __name__ == "__main__":
    run.main()
