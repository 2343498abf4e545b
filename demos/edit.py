"""Edit one glyph in a trained model's weights, and measure the damage to the others."""

import math

from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import CommonFlags, Job
from toyformer.config import flags
from toyformer.errors import InputError
from toyformer.experiments.editing import measure_edits
from toyformer.reporting.figures.editing import edit_figures
from toyformer.reporting.tables import pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results


def format_cell(row: dict[str, float]) -> str:
    before = "" if math.isnan(row["exact_before"]) else f"{row['exact_before']:.1%} → "
    pixels = "" if math.isnan(row["edited_pixels"]) else f": {row['edited_pixels']} pixels right"
    return f"{before}{row['exact']:.1%}" + ("" if row["edited"] else f" (edit not exact{pixels})")


VIEW = View(
    "Demo: edit",
    ("grid", "damage"),
    edit_figures,
    lambda results: pivot(results, "others exact, before → after", format_cell),
)


class Flags(CommonFlags):
    run: flags.InputRuns = None
    """a folder of models that were trained with --config weights"""
    char: flags.Text = "記"
    """the stored character to change"""
    into: flags.Text = "憶"
    """the character to draw in its place"""
    stores: flags.StoreNames | None = None
    """the stores whose models are edited (default: all)"""
    device: flags.Device = "auto"


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Edit one glyph that a model holds in its weights, and measure the damage to the others.

    Two methods are compared: delta is one write of the delta rule, and rome is a least-squares
    write. The saved models are not changed.

    Example:
      toyformer demo edit --run runs/weights --char 記 --into 憶
    """
    settings = job.settings
    if settings.run is None:
        raise InputError(
            "give --run the folder of a toyformer train or compare with --config weights"
        )
    return demo.publish_for_models(
        job, lambda models, _: measure_edits(models, settings.char, settings.into)
    )


if __name__ == "__main__":
    run.main()
