"""Change one glyph in a trained model's weights, and see what becomes of the others."""

from typing import Annotated

from pydantic import Field

from toyformer.errors import InputError
from toyformer.experiments.editing import measure_edits
from toyformer.reporting.figures.editing import edit_figures
from toyformer.reporting.tables import pivot
from toyformer.reporting.view import View
from toyformer.results import Results
from toyformer.settings import flags
from toyformer.workflow import Job, command, demo


def cell(row: dict[str, float]) -> str:
    return f"{row['exact']:.1%}" + ("" if row["edited"] else " (edit not exact)")


VIEW = View("Demo: edit", edit_figures, lambda results: pivot(results, "others exact", cell))


@command
def run(
    job: Job,
    *,
    run: demo.Run = None,
    char: Annotated[flags.Text, Field(description="the stored character to change")] = "記",
    into: Annotated[flags.Text, Field(description="the character to draw in its place")] = "憶",
    stores: demo.Stores = None,
    device: flags.Device = "auto",
) -> Results:
    """Change one glyph that a model holds in its weights, in two ways, and count the harm.

    delta is one write of the delta rule, and rome a least-squares write. The saved models stay as
    they are.

    Example:
      toyformer demo edit --run runs/weights --char 記 --into 憶
    """
    if run is None:
        raise InputError("give --run: a folder of toyformer train or compare --config weights")
    return demo.publish_trained(job, lambda models: measure_edits(models, char, into))


if __name__ == "__main__":
    run.main()
