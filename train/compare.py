"""Train a transformer for each store, and rank them."""

from pydantic import Field

from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.cli.merging import setting_named, superseded
from toyformer.config import Recipe, flags
from toyformer.config.flags import Several
from toyformer.errors import DivergedError, InputError
from toyformer.reporting.view import TRAINED_MODELS
from toyformer.runs.results import Results
from toyformer.support.devices import torchrun_size
from toyformer.tasks import task_class
from toyformer.training.comparison import Comparison
from toyformer.training.model_run import TrainingFlags, resumable
from toyformer.training.variants import contenders, varied_settings

VIEW = TRAINED_MODELS


class Flags(TrainingFlags):
    stores: Several[flags.LayerName] | None = None
    """the stores, as in outer softmax (default: the recipe's, usually five)"""
    seeds: flags.Seeds | None = None
    """a model for each seed, as 0 1 2 or 0-2"""
    lrs: Several[flags.Positive] | None = None
    """learning rates to try; each store keeps its best on validation glyphs"""
    dims: Several[flags.Dimension] | None = None
    """a model for each key dimension"""
    vary: flags.Pairs = ()
    """a model for every combination, as in model.heads=1,2 flip=0,0.3"""
    states: Several[flags.MemoryCount] | None = None
    """state sizes, as in 4k 16k; each store gets the largest key dimension, or window, whose state
    has no more numbers than that"""
    jobs: flags.Count | None = Field(default=None, le=1024)
    """models trained side by side (default: as cores and memory allow)"""


@command
def run(job: Job, chosen: Flags) -> Results:
    """Train a model for each store, with the same data and steps, and rank them.

    It takes the recipes and flags of train. With --resume it trains only the models that are
    missing or unfinished, or whose settings have changed.

    Example:
      toyformer compare --config smoke --stores outer softmax --seeds 0 1
    """
    if torchrun_size():
        raise InputError("compare does not run under torchrun: use --trainer.devices or a sweep")
    recipe = Recipe.part_of(chosen)
    varied = varied_settings(chosen.vary, recipe)
    _refuse_contradictions(job)
    stores = chosen.stores or recipe.default_stores or task_class(recipe.task).stores
    job.settle(stores=list(stores))
    comparison = Comparison(job, contenders(recipe, stores, chosen.dims or [None], varied))
    with resumable(job):
        results = comparison.run(chosen.seeds or [recipe.seed], sorted(chosen.lrs or ()))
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
