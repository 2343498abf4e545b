"""Interference against memories, and its prediction."""

from toyformer import console
from toyformer.experiments.interference import add_ages, measure_interference
from toyformer.experiments.random_memories import Setup
from toyformer.reporting.curves import age_chart, isr_chart
from toyformer.reporting.tables import isr_cell, pivot
from toyformer.reporting.view import Figures, View
from toyformer.results import Results
from toyformer.settings import Sampling, flags
from toyformer.workflow import Job, command

STORES: tuple[str, ...] = ("outer", "least-squares", "relu", "relu2", "swiglu", "relu3")
STORES += ("exp2", "exp3", "exp4", "softmax")
GROUPS = {
    "linear": ("Linear stores", {"outer", "least-squares", "delta", "random-features"}),
    "powers": ("Powers of the similarity", {"outer", "relu", "relu2", "swiglu", "relu3"}),
    "series": ("From a series to softmax", {"exp2", "exp3", "exp4", "softmax"}),
}


def figures(results: Results) -> Figures:
    table = results.table
    yield "interference", isr_chart(table, "Interference as memories are added")
    for name, (title, members) in GROUPS.items():
        rows = table[table["store"].str.partition(":")[0].isin(members)]
        if rows["store"].nunique() > 1:
            yield name, isr_chart(rows, title)
    if "aged_among" in results.summary:
        yield "age", age_chart(results)


VIEW = View("Demo: interference", figures, lambda r: pivot(r, "ISR (predicted)", isr_cell))


@command
def run(
    job: Job,
    sampling: Sampling,
    *,
    stores: flags.Stores = STORES,
    memories: flags.Memories = None,
    dim: flags.Dim = 64,
    trials: flags.Trials = 20,
    queries: flags.QueryCount = 200,
) -> Results:
    """Measure interference over signal against the number of memories, and predict it.

    Keys are random unit vectors, and so are values unless a glyph flag is given. For delta, a
    further figure shows recall by age.

    Example:
      toyformer demo interference --stores least-squares outer --similarity 0.8
    """
    setup = Setup.of(sampling, dim, queries)
    with console.progress("interference") as advance:
        results = measure_interference(stores, memories, setup, trials, advance)
        add_ages(results, setup, trials)
    return job.publish(results)


if __name__ == "__main__":
    run.main()
