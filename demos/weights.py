"""Every memory's weight in one recall."""

from toyformer.devices import choose_device
from toyformer.experiments.random_memories import Setup
from toyformer.experiments.weights import measure_weights
from toyformer.glyphs import glyphs_if_chosen
from toyformer.reporting.bars import verdict, weight_bars
from toyformer.reporting.tables import pivot
from toyformer.reporting.view import View
from toyformer.results import Results
from toyformer.settings import GlyphSource, flags
from toyformer.workflow import Job, command

VIEW = View(
    "Demo: weights",
    lambda results: [("weights", weight_bars(results))],
    lambda results: pivot(results, "store", lambda row: verdict(row["isr"])),
)


@command
def run(
    job: Job,
    source: GlyphSource,
    *,
    stores: flags.Stores = ("outer", "relu", "relu2", "softmax"),
    memories: flags.Memories = None,
    dim: flags.Dim = 64,
    similarity: flags.Similarity = 1.0,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
) -> Results:
    """Draw every memory's weight in one recall, relative to the target's.

    Example:
      toyformer demo weights --stores softmax:beta=2 softmax --memories 256
    """
    setup = Setup(dim, 1, similarity, seed, choose_device(device), glyphs_if_chosen(source))
    return job.publish(measure_weights(stores, memories, setup))


if __name__ == "__main__":
    run.main()
