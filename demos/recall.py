"""A glyph as each store recalls it while memories are added."""

from typing import Annotated

from pydantic import Field

from toyformer.experiments.recall import measure_recall
from toyformer.experiments.setup import Cue
from toyformer.experiments.trained import measure_trained_recall
from toyformer.reporting.tables import pivot
from toyformer.reporting.view import View, recall_figures
from toyformer.results import Results
from toyformer.settings import Sampling, flags
from toyformer.settings.groups import KeySource
from toyformer.support import console
from toyformer.workflow import Job, command, demo

STORES = ("outer", "least-squares", "relu", "relu2", "swiglu", "relu3", "softmax")

VIEW = View(
    "Demo: recall",
    recall_figures,
    lambda results: pivot(
        results, "identified / exact", "{identified:.0%} / {exact:4.0%}".format_map
    ),
)


@command
def run(
    job: Job,
    sampling: Sampling,
    source: KeySource,
    *,
    char: flags.Char = None,
    stores: demo.Stores = None,
    memories: flags.Memories = None,
    similarity: flags.SimilarityOrOwn = None,
    scenario: flags.ScenarioOrOwn = None,
    cue: Annotated[
        Cue,
        Field(
            description="the query is the glyph's random key, the glyph without its lower rows, "
            "or the glyph with some pixels flipped"
        ),
    ] = "key",
    damage: Annotated[
        flags.Number | None,
        Field(
            gt=0,
            lt=1,
            description="the share of rows that --cue masked hides (default: 0.5), or of pixels "
            "that --cue noisy flips (default: 0.15)",
        ),
    ] = None,
    centre: Annotated[bool, Field(description="store each glyph minus the mean glyph")] = True,
    run: demo.Run = None,
    trials: flags.Trials = 2,
    queries: flags.QueryCount = 64,
) -> Results:
    """Draw a glyph as each store recalls it while memories are added.

    Example:
      toyformer demo recall --char 記憶 --stores outer relu2 softmax
    """
    if run is not None:
        job.refuse("with --run", "cue", "damage", "centre", "trials", "queries")
        return demo.publish_trained(
            job, lambda models: measure_trained_recall(models, memories, sampling.seed)
        )

    if cue != "key":
        unused = "similarity", "scenario", *KeySource.model_fields
        job.refuse(f"with --cue {cue}, where a glyph is its own key", *unused)
    else:
        job.refuse("without --cue masked or --cue noisy", "damage")
    names = demo.settle_stores(job, STORES)
    setup = demo.settle_setup(job, needs_glyphs=True)
    with console.progress("recall") as advance:
        results = measure_recall(names, char, memories, setup, advance)
    return job.publish(results)


if __name__ == "__main__":
    run.main()
