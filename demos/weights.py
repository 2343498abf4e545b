"""Draw one recall's weights, and split it into signal and interference."""

from collections.abc import Iterable
from dataclasses import replace

from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.config import flags
from toyformer.data.glyphs import load_glyph_set
from toyformer.experiments.trained_models import measure_trained_weights
from toyformer.experiments.weights import add_glyph_sums, measure_weights
from toyformer.reporting.figures.bars import isr_verdict, weight_bar_chart
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.glyph_sums import sum_grid
from toyformer.reporting.figures.inspection import top_memories_grid, top_memories_table
from toyformer.reporting.tables import Table, pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results

STORES = ("outer", "relu", "relu2", "softmax")


def figures(results: Results) -> Iterable[tuple[str, Figure]]:
    yield "weights", top_memories_grid(results) if results.task else weight_bar_chart(results)
    if (sums := sum_grid(results)) is not None:
        yield "sum", sums


def table(results: Results) -> Table:
    if results.task:
        return top_memories_table(results)
    return pivot(results, "store", lambda row: isr_verdict(row["isr"]))


VIEW = View("Demo: weights", ("weights", "sum", "cosines"), figures, table)


class Flags(demo.TrainedModelFlags):
    char: flags.Characters | None = None
    """the character to recall (default: 記, or else a test glyph)"""


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Draw the weights in one recall, and the signal and interference that they add up to.

    With --run, the weights are those of each layer and head of a trained model.

    Example:
      toyformer demo weights --stores softmax:beta=2 softmax --memories 256
    """
    settings = job.settings
    if settings.run is not None:
        return demo.publish_for_models(job, measure_trained_weights)
    setup = demo.build_setup(job, STORES)
    glyphs = setup.glyphs or load_glyph_set(settings, also=settings.char)
    results = measure_weights(setup)
    add_glyph_sums(results, replace(setup, glyphs=glyphs))
    return job.publish(results)


if __name__ == "__main__":
    run.main()
