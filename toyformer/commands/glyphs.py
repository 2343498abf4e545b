"""See and save what a font and characters would store."""

from typing import Annotated

from pydantic import Field

from toyformer.experiments.inventory import take_inventory
from toyformer.glyphs.loading import load_table
from toyformer.glyphs.pictures import picture_files
from toyformer.glyphs.table import FILE_NAME, save_table
from toyformer.reporting.figures.glyph_figures import contact_sheet
from toyformer.reporting.view import View
from toyformer.results import Results
from toyformer.settings import GlyphSource, flags
from toyformer.support.files import write_atomically
from toyformer.workflow import Job, command

VIEW = View("Glyphs", lambda results: [("sheet", contact_sheet(results))])


@command
def run(
    job: Job,
    source: GlyphSource,
    *,
    export: Annotated[bool, Field(description="also write a PNG for each glyph")] = False,
    device: flags.UnusedDevice = "auto",
) -> Results:
    """Show what would be stored and what is left out, and save the table for use as --font.

    Example:
      toyformer glyphs --charset kana --size 32
    """
    table, left_out = load_table(source)
    results = take_inventory(table, left_out)
    job.begin()
    save_table(table, job.folder / FILE_NAME, left_out)
    if export:
        results.summary["files"] = []
        for name, data in picture_files(table):
            write_atomically(job.folder / "pictures" / name, data, durable=False)
            results.summary["files"].append(f"pictures/{name}")
    return job.publish(results, track_by_default=False)
