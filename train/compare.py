"""Train a transformer for each store, and rank them."""

import functools

from pydantic import Field

from toyformer.cli.command import command
from toyformer.cli.job import Job, invocation_of
from toyformer.cli.merging import per_model_settings
from toyformer.cli.training_flags import TrainingFlags, passed_callbacks
from toyformer.config import Recipe, flags
from toyformer.config.flags import ListOf
from toyformer.errors import DivergedError, InputError
from toyformer.reporting.view import TRAINED_MODELS
from toyformer.runs.results import Results
from toyformer.support.devices import torchrun_size
from toyformer.tasks import task_class
from toyformer.training.comparison import Comparison
from toyformer.training.resuming import advise_resuming
from toyformer.training.variants import parse_varied_settings, plan_variants, setting_name


class Flags(TrainingFlags):
    stores: ListOf[flags.LayerName] | None = None
    """the stores to compare, as in outer softmax (default: the recipe's, usually five)"""
    seeds: flags.Seeds | None = None
    """train a model for each of these seeds, as in 0 1 2 or 0-2"""
    lrs: ListOf[flags.PositiveNumber] | None = None
    """learning rates to try; each store keeps the one that does best on the validation glyphs"""
    dims: ListOf[flags.Dimension] | None = None
    """train a model for each of these key dimensions"""
    vary: flags.Pairs = ()
    """train a model for every combination of these settings, as in model.heads=1,2 flip=0,0.3"""
    states: ListOf[flags.MemoryCount] | None = None
    """state sizes, as in 4k 16k; each store gets the largest key dimension, or window, whose state
    has no more numbers than that"""
    jobs: flags.Count | None = Field(default=None, le=1024)
    """how many models to train in parallel (default: as many as cores and memory allow)"""


@command(TRAINED_MODELS)
def run(job: Job[Flags]) -> Results:
    """Train a model for each store, with the same data and steps, and rank them.

    It takes the recipes and flags of train. With --resume it trains only the models that are
    missing or unfinished, or whose settings have changed.

    Example:
      toyformer compare --config smoke --stores outer softmax --seeds 0 1
    """
    settings = job.settings
    if torchrun_size():
        raise InputError("compare does not run under torchrun: use --trainer.devices or a sweep")
    recipe = Recipe.from_settings(settings)
    varied = parse_varied_settings(settings.vary, recipe)
    _refuse_contradictions(job)
    stores = settings.stores or recipe.default_stores or task_class(recipe.task).stores
    job.fill_in(stores=tuple(stores))
    writer = job.make_writer()
    comparison = Comparison(
        plan_variants(recipe, stores, settings.dims or [None], varied),
        writer,
        train_invocation=functools.partial(invocation_of, "train", TrainingFlags),
        callbacks=passed_callbacks(job),
        state_budgets=settings.states or (),
    )
    with advise_resuming(writer):
        seeds, lrs = settings.seeds or [recipe.seed], sorted(settings.lrs or ())
        results = comparison.run(seeds, lrs, settings.jobs)
    if results.table.empty:
        raise DivergedError("every model diverged: try a smaller --lr")
    return results


def _refuse_contradictions(job: Job[Flags]) -> None:
    """Raise an error if two flags set the same setting, since one would have no effect."""
    for name, setting_flags in per_model_settings(job.saved_settings()).items():
        if name in map(setting_name, job.explicit_flags):
            setting_flags.insert(0, name)
        if setting_flags[1:] == ["stores"]:
            raise InputError(f"compare sets {name} itself: name the stores with --stores")
        if len(setting_flags) > 1:
            first, second, *_ = setting_flags
            raise InputError(f"--{first} would have no effect beside --{second}: give one")


if __name__ == "__main__":
    run.main()
