"""Every memory's weight in one recall, of a store or of a trained model."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from toyformer.devices import choose_device
from toyformer.experiments.random_memories import Setup
from toyformer.experiments.trained_weights import measure_trained_weights
from toyformer.experiments.weights import measure_weights
from toyformer.reporting.bars import verdict, weight_bars
from toyformer.reporting.cosines import with_cosines
from toyformer.reporting.inspection import heaviest_grid, heaviest_table
from toyformer.reporting.tables import Table, pivot
from toyformer.reporting.view import Figures, View
from toyformer.results import Results
from toyformer.runs.models import load_models
from toyformer.settings import GlyphSource, Sampling, flags
from toyformer.settings.groups import KeySource
from toyformer.workflow import Job, command

STORES = ("outer", "relu", "relu2", "softmax")


def figures(results: Results) -> Figures:
    yield "weights", heaviest_grid(results) if "task" in results.summary else weight_bars(results)


def table(results: Results) -> Table:
    if "task" in results.summary:
        return heaviest_table(results)
    return pivot(results, "store", lambda row: verdict(row["isr"]))


VIEW = View("Demo: weights", with_cosines(figures), table)


@command
def run(
    job: Job,
    sampling: Sampling,
    source: KeySource,
    *,
    stores: flags.Stores = STORES,
    memories: flags.Memories = None,
    dim: flags.Dim = 64,
    run: Annotated[flags.Text | None, Field(description="look inside this folder's models")] = None,
    char: Annotated[flags.Char, Field(description="with --run, the character to recall")] = None,
) -> Results:
    """Draw every memory's weight in one recall, relative to that of the memory asked for.

    With --run, draw what a trained model recalls beside the glyphs that weighed most.

    Example:
      toyformer demo weights --stores softmax:beta=2 softmax --memories 256
    """
    if run is None:
        job.refuse("without --run", "char")
        keys = source.load(job.settings, job.given)
        setup = Setup.of(sampling, job.settings["dim"], 1, keys)
        return job.publish(measure_weights(stores, memories, setup))

    own = *GlyphSource.model_fields, *KeySource.model_fields, "dim"
    job.refuse("with --run, whose models have their own", *own)
    job.keep_apart_from([Path(run)])
    models = load_models(run, choose_device(sampling.device), stores if stores != STORES else None)
    similarity = sampling.similarity
    noise = similarity if "similarity" in job.given or similarity < 1 else None
    return job.publish(measure_trained_weights(models, char, memories, noise, sampling.seed))


if __name__ == "__main__":
    run.main()
