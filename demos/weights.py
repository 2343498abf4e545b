"""Every memory's weight in one recall."""

from toyformer.experiments.random_memories import Setup
from toyformer.experiments.weights import measure_weights
from toyformer.reporting.bars import verdict, weight_bars
from toyformer.reporting.tables import pivot
from toyformer.reporting.view import View
from toyformer.results import Results
from toyformer.settings import Sampling, flags
from toyformer.workflow import Job, command

VIEW = View(
    "Demo: weights",
    lambda results: [("weights", weight_bars(results))],
    lambda results: pivot(results, "store", lambda row: verdict(row["isr"])),
)


@command
def run(
    job: Job,
    sampling: Sampling,
    *,
    stores: flags.Stores = ("outer", "relu", "relu2", "softmax"),
    memories: flags.Memories = None,
    dim: flags.Dim = 64,
) -> Results:
    """Draw every memory's weight in one recall, relative to the target's.

    Example:
      toyformer demo weights --stores softmax:beta=2 softmax --memories 256
    """
    setup = Setup.of(sampling, dim, 1)
    return job.publish(measure_weights(stores, memories, setup))


if __name__ == "__main__":
    run.main()
