"""Every memory's weight in one recall, of a store or of a trained model."""

from collections.abc import Iterable

from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.config import flags
from toyformer.experiments.trained_models import measure_trained_weights
from toyformer.experiments.weights import measure_weights
from toyformer.reporting.figures.bars import isr_verdict, weight_bar_chart
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.inspection import top_memories_grid, top_memories_table
from toyformer.reporting.tables import Table, pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results

STORES = ("outer", "relu", "relu2", "softmax")


def figures(results: Results) -> Iterable[tuple[str, Figure]]:
    yield "weights", top_memories_grid(results) if results.task else weight_bar_chart(results)


def table(results: Results) -> Table:
    if results.task:
        return top_memories_table(results)
    return pivot(results, "store", lambda row: isr_verdict(row["isr"]))


VIEW = View("Demo: weights", ("weights", "cosines"), figures, table)


class Flags(demo.TrainedModelFlags):
    char: flags.Characters | None = None
    """with --run, the character to recall"""


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Draw every memory's weight in one recall, relative to that of the memory asked for.

    With --run, draw what a trained model recalls beside the glyphs that weighed most.

    Example:
      toyformer demo weights --stores softmax:beta=2 softmax --memories 256
    """
    settings = job.settings
    if settings.run is not None:
        return demo.publish_for_models(job, measure_trained_weights)
    job.refuse_flags("without --run", "char")
    return job.publish(measure_weights(demo.build_setup(job, STORES)))


if __name__ == "__main__":
    run.main()
