"""Preview and save the glyphs for a font and character set."""

from toyformer.cli.command import command
from toyformer.cli.job import CommonFlags, Job
from toyformer.config import GlyphSource
from toyformer.data.glyphs.loading import load_table
from toyformer.data.glyphs.pictures import picture_files
from toyformer.experiments.inventory import take_inventory
from toyformer.reporting.figures.glyph_figures import contact_sheet
from toyformer.reporting.view import View
from toyformer.runs import folder as run_folder
from toyformer.runs import manifest
from toyformer.runs.results import Results

VIEW = View("Glyphs", ("sheet",), lambda results: [("sheet", contact_sheet(results))])


class Flags(CommonFlags, GlyphSource):
    export: bool = False
    """also write a PNG for each glyph"""


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Show what would be stored and what is left out, and save the table for use as --font.

    Example:
      toyformer glyphs --charset kana --size 32
    """
    settings = job.settings
    table, left_out = load_table(settings)
    results = take_inventory(table, left_out)
    exported = dict(picture_files(table)) if settings.export else {}
    writer = job.make_writer()
    writer.check_files(*exported)
    writer.begin()
    run_folder.save_glyphs(job.folder, table, left_out)
    manifest.write_files(job.folder, exported, durable=False)
    return writer.publish(results, log_by_default=False)
