"""Measure how recall degrades with a memory's age."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.config import GlyphSource, flags
from toyformer.data import memory_counts
from toyformer.data.glyphs import load_glyph_set
from toyformer.data.glyphs.characters import characters_in
from toyformer.experiments.forgetting import (
    STORES,
    add_writing_animation,
    choose_memory_count,
    measure_forgetting,
)
from toyformer.experiments.trained_models import measure_trained_forgetting
from toyformer.reporting.figures.animation import recall_animation, writing_animation
from toyformer.reporting.figures.forgetting import forgetting_figures
from toyformer.reporting.tables import Table, format_isr_cell, pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results

SENTENCE = "Old words fade as new ones are written"


def table(results: Results) -> Table:
    if results.task:
        return pivot(results, "identified", lambda row: f"{row['identified']:.0%}")
    return pivot(results, "ISR (predicted)", format_isr_cell)


def animation(results: Results) -> bytes:
    if results.task:
        return recall_animation(results, "Age {:,}".format)
    return writing_animation(results)


VIEW = View("Demo: forgetting", ("grid", "curves", "cosines"), forgetting_figures, table, animation)


class Flags(demo.TrainedModelFlags):
    char: flags.Characters | None = None
    """the text to animate; the grid shows its first four characters"""
    memories: flags.MemoryCounts | None = None
    """how many memories are written (default: 256)"""
    ages: flags.ListOf[Annotated[flags.Integer, Field(ge=0)]] | None = None
    """the ages to recall; 0 is the newest (default: 0, 1, 2, 4, ...)"""
    trials: flags.Trials = 200


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Draw and measure each store's recall by age, the number of memories written since.

    With --run, measure how far back in its context a trained model can recall.

    Example:
      toyformer demo forgetting --stores mamba2 gated-deltanet window --ages 0 16 64 128
    """
    settings = job.settings
    if settings.run is not None:
        return demo.publish_for_models(job, measure_trained_forgetting)
    setup = demo.build_setup(job, STORES, needs_glyphs=True)
    glyphs, text = setup.glyphs_and_text()
    count = choose_memory_count(setup)
    memory_counts.counts_with_room_for(len(characters_in(text)), [count], asked=True)
    results = measure_forgetting(setup)
    if settings.char is None and demo.has_glyph_flags(job):
        text = "".join(glyphs.chars[: min(24, count)])
    elif settings.char is None:  # The mean Han glyph is dark, and would blot out Latin letters.
        text = SENTENCE[:count]
        glyphs = load_glyph_set(GlyphSource(charset="latin"))
    add_writing_animation(results, replace(setup, glyphs=glyphs, char=text))
    return job.publish(results)


if __name__ == "__main__":
    run.main()
