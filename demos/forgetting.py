"""Recall against a memory's age, for stores that forget."""

from typing import Annotated

from pydantic import Field

from toyformer.errors import InputError
from toyformer.experiments.forgetting import MOST_IN_A_CELL, STORES, add_writing, measure_forgetting
from toyformer.experiments.trained import measure_trained_forgetting
from toyformer.glyphs import load_glyph_set
from toyformer.glyphs.characters import characters_in
from toyformer.reporting.figures.animation import recall_animation, writing_animation
from toyformer.reporting.figures.forgetting import forgetting_figures
from toyformer.reporting.tables import Table, isr_cell, pivot
from toyformer.reporting.view import View
from toyformer.results import Results
from toyformer.settings import GlyphSource, Sampling, flags
from toyformer.settings.groups import KeySource
from toyformer.sources import grids
from toyformer.support import console
from toyformer.workflow import Job, command, demo

SENTENCE = "Old words fade as new ones are written"


def table(results: Results) -> Table:
    if "task" in results.summary:  # a trained model need not have an ISR
        return pivot(results, "identified", lambda row: f"{row['identified']:.0%}", "age")
    return pivot(results, "ISR (predicted)", isr_cell, "age")


def animation(results: Results) -> bytes:
    if "task" in results.summary:
        return recall_animation(results, "Age {:,}".format)
    return writing_animation(results)


VIEW = View("Demo: forgetting", forgetting_figures, table, animation, axis="age")


@command
def run(
    job: Job,
    sampling: Sampling,
    source: KeySource,
    *,
    char: Annotated[
        flags.Char,
        Field(description="the text to animate; the grid shows its first four characters"),
    ] = None,
    stores: demo.Stores = None,
    run: demo.Run = None,
    similarity: flags.SimilarityOrOwn = None,
    memories: Annotated[
        flags.Memories, Field(description="how many memories are written (default: 256)")
    ] = None,
    ages: Annotated[
        flags.Several[Annotated[flags.Whole, Field(ge=0)]] | None,
        Field(description="the ages to recall; 0 is the newest (default: 0, 1, 2, 4, ...)"),
    ] = None,
    trials: flags.Trials = 200,
) -> Results:
    """Draw and measure each store's recall against the number of memories written since.

    With --run, find where in its context a trained model forgets.

    Example:
      toyformer demo forgetting --stores mamba2 gated-deltanet window --ages 0 16 64 128
    """
    if memories and len(memories) > 1:
        raise InputError("give one number of --memories: this demo varies --ages")
    count = memories[0] if memories else None
    pictured = char and "".join(characters_in(char)[:MOST_IN_A_CELL])
    if run is not None:
        return demo.publish_trained(
            job,
            lambda models: measure_trained_forgetting(
                models, pictured, count, ages, trials, sampling.seed
            ),
        )
    names = demo.settle_stores(job, STORES)
    setup = demo.settle_setup(job, needs_glyphs=True)
    glyphs = setup.glyphs
    assert glyphs is not None
    pictured = glyphs.showcase() if pictured is None else pictured
    if char is not None and count is not None:
        grids.with_room_for(len(characters_in(char)), [count], asked=True)
    with console.progress("forgetting") as advance:
        results = measure_forgetting(names, pictured, count, ages, setup, advance)
    if char is None and demo.chooses_glyphs(job):
        char = "".join(glyphs.chars[: min(24, results.table["memories"].max())])
    elif char is None:  # among Han glyphs, whose mean is dark, letters would come back blotted
        char = SENTENCE[: results.table["memories"].max()]
        glyphs = load_glyph_set(GlyphSource(charset="latin"))
    add_writing(results, glyphs, char, setup)
    return job.publish(results)


if __name__ == "__main__":
    run.main()
