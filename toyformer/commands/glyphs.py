"""See and save what a font and characters would store."""

from toyformer.experiments.inventory import take_inventory
from toyformer.glyphs.loading import load_table
from toyformer.glyphs.pictures import picture_files
from toyformer.glyphs.table import FILE_NAME, save_table
from toyformer.reporting.figures.glyph_figures import contact_sheet
from toyformer.reporting.view import View
from toyformer.results import Results
from toyformer.settings import GlyphSource, flags
from toyformer.support.files import write_atomically
from toyformer.workflow import Common, Job, command

VIEW = View("Glyphs", lambda results: [("sheet", contact_sheet(results))])


class Flags(Common, GlyphSource):
    export: bool = False
    """also write a PNG for each glyph"""
    device: flags.UnusedDevice = "auto"


@command
def run(job: Job, chosen: Flags) -> Results:
    """Show what would be stored and what is left out, and save the table for use as --font.

    Example:
      toyformer glyphs --charset kana --size 32
    """
    table, left_out = load_table(chosen)
    results = take_inventory(table, left_out)
    job.begin()
    save_table(table, job.folder / FILE_NAME, left_out)
    if chosen.export:
        results.summary["files"] = []
        for name, data in picture_files(table):
            write_atomically(job.folder / name, data, durable=False)
            results.summary["files"].append(name)
    return job.publish(results, track_by_default=False)
