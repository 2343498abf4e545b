"""toyformer demo long-context"""

from toyformer import console
from toyformer.experiments.grids import doubling
from toyformer.experiments.interference import measure_interference
from toyformer.experiments.random_memories import Setup
from toyformer.results import Results
from toyformer.settings import flags
from toyformer.workflow import Job, command


@command
def run(
    job: Job,
    *,
    stores: flags.Stores = ("softmax", "softmax-su", "softmax-qwen", "softmax-yarn"),
    memories: flags.Memories = None,
    dim: flags.Dim = 64,
    similarity: flags.Similarity = 1.0,
    trials: flags.Trials = 5,
    queries: flags.QueryCount = 32,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
) -> Results:
    """Follow attention, with and without a rule that sharpens it, out to two million memories.

    Example:
      toyformer demo long-context --stores softmax softmax-yarn:length=4096
    """
    setup = Setup(dim, queries, similarity, seed, str(flags.choose_device(device)))
    with console.progress("long context") as advance:
        results = measure_interference(
            stores, memories or doubling(16, 2**21), setup, trials, advance
        )
    results.kind = "long-context"
    return job.publish(results)


if __name__ == "__main__":
    run.main()
