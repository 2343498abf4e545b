"""Every memory's weight in one recall, of a store or of a trained model."""

from typing import Annotated

from pydantic import Field

from toyformer.experiments.trained import measure_trained_weights
from toyformer.experiments.weights import measure_weights
from toyformer.reporting.figures.bars import verdict, weight_bars
from toyformer.reporting.figures.inspection import heaviest_grid, heaviest_table
from toyformer.reporting.figures.style import Figures
from toyformer.reporting.tables import Table, pivot
from toyformer.reporting.view import View
from toyformer.results import Results
from toyformer.settings import Sampling, flags
from toyformer.settings.groups import KeySource
from toyformer.workflow import Job, command, demo

STORES = ("outer", "relu", "relu2", "softmax")


def figures(results: Results) -> Figures:
    yield "weights", heaviest_grid(results) if "task" in results.summary else weight_bars(results)


def table(results: Results) -> Table:
    if "task" in results.summary:
        return heaviest_table(results)
    return pivot(results, "store", lambda row: verdict(row["isr"]))


VIEW = View("Demo: weights", figures, table)


@command
def run(
    job: Job,
    sampling: Sampling,
    source: KeySource,
    *,
    stores: demo.Stores = None,
    memories: flags.Memories = None,
    similarity: flags.SimilarityOrOwn = None,
    run: demo.Run = None,
    char: Annotated[flags.Char, Field(description="with --run, the character to recall")] = None,
) -> Results:
    """Draw every memory's weight in one recall, relative to that of the memory asked for.

    With --run, draw what a trained model recalls beside the glyphs that weighed most.

    Example:
      toyformer demo weights --stores softmax:beta=2 softmax --memories 256
    """
    if run is not None:
        return demo.publish_trained(
            job, lambda models: measure_trained_weights(models, char, memories, sampling.seed)
        )
    job.refuse("without --run", "char")
    names = demo.settle_stores(job, STORES)
    setup = demo.settle_setup(job)
    return job.publish(measure_weights(names, memories, setup))


if __name__ == "__main__":
    run.main()
