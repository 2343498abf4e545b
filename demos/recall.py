"""Draw a glyph as each store recalls it while memories are added."""

from pydantic import Field

from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.config import flags
from toyformer.config.groups import KeySource
from toyformer.experiments.recall import measure_recall
from toyformer.experiments.setup import Cue
from toyformer.experiments.trained_models import measure_trained_recall
from toyformer.reporting.tables import pivot
from toyformer.reporting.view import View, recall_figures
from toyformer.runs.results import Results

STORES = ("outer", "least-squares", "relu", "relu2", "swiglu", "relu3", "softmax")

VIEW = View(
    "Demo: recall",
    ("grid", "curves", "cosines"),
    recall_figures,
    lambda results: pivot(
        results, "identified / exact", "{identified:.0%} / {exact:4.0%}".format_map
    ),
)


class Flags(demo.TrainedModelFlags):
    char: flags.Char = None
    scenario: flags.OptionalScenario = None
    cue: Cue = "key"
    """whether the query is the glyph's random key, the glyph without its lower rows, or the glyph
    with some pixels flipped"""
    damage: flags.Number | None = Field(default=None, gt=0, lt=1)
    """the share of rows that --cue masked hides (default: 0.5), or of pixels that --cue noisy flips
    (default: 0.15)"""
    centre: bool = True
    """subtract the mean glyph from each glyph before storing it"""
    trials: flags.Trials | None = None
    """the number of trials, each with new memories (default: 2, or more for a store that forgets,
    so that each point has 256 recalls of its oldest memories)"""
    queries: flags.QueryCount = 64


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Draw a glyph as each store recalls it while memories are added.

    With --run, the glyph is recalled by trained models instead of bare stores.

    Example:
      toyformer demo recall --char 記憶 --stores outer relu2 softmax
    """
    settings = job.settings
    if settings.run is not None:
        job.refuse_flags("with --run", "cue", "damage", "centre", "trials", "queries")
        return demo.publish_for_models(job, measure_trained_recall)
    if settings.cue != "key":
        unused = "similarity", "scenario", *KeySource.model_fields
        job.refuse_flags(f"with --cue {settings.cue}, where a glyph is its own key", *unused)
    else:
        job.refuse_flags("without --cue masked or --cue noisy", "damage")
    return job.publish(
        measure_recall(demo.build_setup(job, STORES, needs_glyphs=True, default_trials=2))
    )


if __name__ == "__main__":
    run.main()
