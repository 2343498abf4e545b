"""toyformer demo interference"""

from toyformer import console
from toyformer.experiments.interference import add_ages, measure_interference
from toyformer.experiments.random_memories import Setup
from toyformer.results import Results
from toyformer.settings import flags
from toyformer.workflow import Job, command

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


@command
def run(
    job: Job,
    *,
    stores: flags.Stores = STORES,
    memories: flags.Memories = None,
    dim: flags.Dim = 64,
    similarity: flags.Similarity = 1.0,
    trials: flags.Trials = 20,
    queries: flags.QueryCount = 200,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
) -> Results:
    """Measure interference over signal against the number of memories, and predict it.

    Keys and values are random unit vectors. For delta, a further figure shows recall by age.

    Example:
      toyformer demo interference --stores least-squares outer --similarity 0.8
    """
    setup = Setup(dim, queries, similarity, seed, str(flags.choose_device(device)))
    with console.progress("interference") as advance:
        results = measure_interference(stores, memories, setup, trials, advance)
        add_ages(results, setup, trials)
    return job.publish(results)


if __name__ == "__main__":
    run.main()
