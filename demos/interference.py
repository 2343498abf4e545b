"""Measure and predict interference as memories are added."""

from collections.abc import Iterable
from dataclasses import replace

from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.config import flags
from toyformer.experiments.interference import add_ages, measure_interference
from toyformer.reporting.figures.curves import isr_chart
from toyformer.reporting.figures.figure import Figure
from toyformer.reporting.figures.forgetting import age_chart
from toyformer.reporting.tables import format_isr_cell, pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary

STORES = (
    "outer",
    "least-squares",
    "relu",
    "relu2",
    "swiglu",
    "relu3",
    "exp2",
    "exp3",
    "exp4",
    "softmax",
)
GROUPS = {
    "linear": (
        "Linear stores",
        {
            "outer",
            "least-squares",
            "delta",
            "random-features",
            "mamba2",
            "gated-deltanet",
            "mesanet",
        },
    ),
    "powers": ("Powers of the similarity", {"outer", "relu", "relu2", "swiglu", "relu3"}),
    "series": ("From a Taylor series to softmax", {"exp2", "exp3", "exp4", "softmax"}),
    "selective": (
        "Softmax with a decay, a window or top-k",
        {"softmax", "forgetting-attention", "window", "top-k"},
    ),
}


def figures(results: Results[DemoSummary]) -> Iterable[tuple[str, Figure]]:
    table = results.table
    yield "interference", isr_chart(results, "Interference as memories are added")
    for name, (title, stores) in GROUPS.items():
        rows = table[table["store"].str.partition(":")[0].isin(stores)]
        if rows["store"].nunique() > 1:
            yield name, isr_chart(replace(results, table=rows), title)
    if (by_age := age_chart(results)) is not None:
        yield "age", by_age


VIEW = View(
    "Demo: interference",
    ("interference", *GROUPS, "age", "cosines"),
    figures,
    lambda results: pivot(results, "ISR (predicted)", format_isr_cell),
)


class Flags(demo.RealKeyFlags):
    scenario: flags.ScenarioName = "all"
    trials: flags.Trials | None = None
    """the number of trials, each with new memories (default: 20, or more for a store that forgets,
    so that each point has 256 recalls of its oldest memories)"""
    queries: flags.QueryCount = 200


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Measure the interference-to-signal ratio (ISR) as memories are added, and predict it.

    The keys and values are random unit vectors, unless --keys gives real keys, or --charset, --text
    or --font makes the values glyphs. The ISR is the median over the oldest memories. For stores
    that forget, another figure shows it at each age.

    Example:
      toyformer demo interference --stores least-squares outer --similarity 0.8
    """
    settings = job.settings
    setup = demo.build_setup(job, STORES, default_trials=20)
    results = measure_interference(setup)
    if settings.scenario == "all":
        add_ages(results, setup)
    return job.publish(results)


if __name__ == "__main__":
    run.main()
