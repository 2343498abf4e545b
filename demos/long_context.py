"""Measure attention's interference among up to two million memories."""

from dataclasses import replace

from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.config import flags
from toyformer.experiments.interference import measure_interference
from toyformer.reporting.figures.curves import isr_chart
from toyformer.reporting.tables import format_isr_cell, pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results

VIEW = View(
    "Demo: long-context",
    ("long-context",),
    lambda results: [("long-context", isr_chart(results, "Interference in a long context"))],
    lambda results: pivot(results, "ISR (predicted)", format_isr_cell),
)


class Flags(demo.SamplingFlags):
    stores: flags.Stores = ("softmax", "softmax-su", "softmax-qwen", "softmax-yarn")
    memories: flags.OptionalMemoryCounts = None
    dim: flags.Dimension = 64
    """the key dimension"""
    trials: flags.Trials | None = None
    """the number of trials, each with new memories (default: 5, or more for a store that forgets,
    so that each point has 256 recalls of its oldest memories)"""
    queries: flags.QueryCount = 48


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Measure attention's ISR up to two million memories, with and without scaling β by length.

    Example:
      toyformer demo long-context --stores softmax softmax-yarn:length=4096
    """
    setup = demo.build_setup(job, default_trials=5)
    results = measure_interference(replace(setup, memories=setup.memory_grid(16, 2**21)))
    results.kind = "long-context"
    return job.publish(results)


if __name__ == "__main__":
    run.main()
