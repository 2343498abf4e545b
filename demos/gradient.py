"""Show that a trained linear layer is a store of its training inputs."""

from toyformer.cli import demo
from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.config import flags
from toyformer.experiments.gradient import measure_gradient
from toyformer.reporting.figures.curves import error_chart
from toyformer.reporting.figures.glyph_figures import gradient_grid
from toyformer.reporting.tables import pivot
from toyformer.reporting.view import View
from toyformer.runs.results import Results

VIEW = View(
    "Demo: gradient",
    ("gradient", "error"),
    lambda results: [("gradient", gradient_grid(results)), ("error", error_chart(results))],
    lambda results: pivot(results, "difference", "{error:.1e}".format_map),
)


class Flags(demo.SamplingFlags):
    char: flags.Char = None
    stores: flags.Stores = ("outer",)
    steps: flags.Count = 512
    """the number of training steps, each on 32 glyphs"""
    lr: flags.PositiveNumber = 2.0
    """the learning rate"""


@command(VIEW)
def run(job: Job[Flags]) -> Results:
    """Train a linear layer to denoise glyphs, and rebuild its output as a recall of its inputs.

    Each training input is a key, and the gradient at the layer's output gives its value. Only the
    store outer reproduces the output exactly. Use --stores to see how far off the others are.

    Example:
      toyformer demo gradient --char 記憶
    """
    settings = job.settings
    setup = demo.build_setup(job, needs_glyphs=True)
    return job.publish(measure_gradient(setup, settings.steps, settings.lr))


if __name__ == "__main__":
    run.main()
