"""Train a transformer for each store, and rank them."""

from typing import Annotated

from pydantic import Field

from toyformer.errors import DivergedError, InputError
from toyformer.results import Results
from toyformer.settings import Recipe, flags
from toyformer.settings.flags import Several
from toyformer.support.devices import torchrun_size
from toyformer.tasks import task_class
from toyformer.workflow import Job, command
from toyformer.workflow.comparison import Comparison
from toyformer.workflow.contenders import contenders, varied_settings
from toyformer.workflow.model_run import resumable
from toyformer.workflow.resolving import setting_named, superseded


@command
def run(
    job: Job,
    recipe: Recipe,
    *,
    stores: Annotated[
        Several[flags.LayerName] | None,
        Field(description="the stores, as in outer softmax (default: the recipe's, usually five)"),
    ] = None,
    seeds: Annotated[
        flags.Seeds | None, Field(description="a model for each seed, as 0 1 2 or 0-2")
    ] = None,
    lrs: Annotated[
        Several[flags.Positive] | None,
        Field(description="learning rates to try; each store keeps its best on validation glyphs"),
    ] = None,
    dims: Annotated[flags.Dims | None, Field(description="a model for each key dimension")] = None,
    vary: Annotated[
        flags.Pairs,
        Field(description="a model for every combination, as in model.heads=1,2 flip=0,0.3"),
    ] = (),
    states: Annotated[
        Several[flags.MemoryCount] | None,
        Field(
            description="state sizes, as in 4k 16k; each store gets the largest key dimension, or "
            "window, whose state has no more numbers than that"
        ),
    ] = None,
    jobs: Annotated[
        Annotated[flags.Count, Field(le=1024)] | None,
        Field(description="models trained side by side (default: as cores and memory allow)"),
    ] = None,
    resume: flags.Resume = False,
    callbacks: flags.Callbacks = (),
) -> Results:
    """Train a model for each store, with the same data and steps, and rank them.

    It takes the recipes and flags of train. With --resume it trains only the models that are
    missing or unfinished, or whose settings have changed.

    Example:
      toyformer compare --config smoke --stores outer softmax --seeds 0 1
    """
    if torchrun_size():
        raise InputError("compare does not run under torchrun: use --trainer.devices or a sweep")
    varied = varied_settings(vary, recipe)
    _refuse_contradictions(job)
    stores = stores or recipe.default_stores or task_class(recipe.task).stores
    job.settle(stores=list(stores))
    comparison = Comparison(job, contenders(recipe, stores, dims or (), varied), states, callbacks)
    with resumable("compare", job.folder):
        results = comparison.run(seeds or [recipe.seed], lrs or (), jobs)
    if results.table.empty:
        raise DivergedError("every model diverged: try a smaller --lr")
    return results


def _refuse_contradictions(job: Job) -> None:
    for name, flags_for_it in superseded(job.settings).items():
        if name in map(setting_named, job.typed):
            flags_for_it.insert(0, name)
        if flags_for_it[1:] == ["stores"]:
            raise InputError(f"compare sets {name} itself: name the stores with --stores")
        if len(flags_for_it) > 1:
            first, second, *_ = flags_for_it
            raise InputError(f"--{first} would have no effect beside --{second}: give one")


if __name__ == "__main__":
    run.main()
