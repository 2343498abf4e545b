"""Train one transformer to store and recall glyphs."""

from toyformer.cli.command import command
from toyformer.cli.job import Job
from toyformer.cli.training_flags import TrainingFlags, passed_callbacks
from toyformer.config import Recipe
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.table import read_table
from toyformer.reporting.view import TRAINED_MODELS
from toyformer.runs.folder import load_results
from toyformer.runs.layout import GLYPHS
from toyformer.runs.results import Results
from toyformer.support import console
from toyformer.support.devices import torchrun_rank
from toyformer.tasks import make_task
from toyformer.training.fit import fit
from toyformer.training.model_run import ModelRun
from toyformer.training.resuming import advise_resuming


@command(TRAINED_MODELS)
def run(job: Job[TrainingFlags]) -> Results:
    """Train one transformer to store and recall glyphs, and test it on glyphs it never saw.

    The recipes are context (the default), causal, recent, overwrite, needles, long,
    weights, weights-large, weights-random and smoke. The defaults below are those of context.

    Example:
      toyformer train --config smoke --model.context_store relu2
    """
    settings = job.settings
    # A resumed run uses the glyphs that it saved: its font may have moved or changed since.
    glyphs_file = job.folder / GLYPHS
    glyphs = (
        GlyphSet(read_table(glyphs_file)[0]) if settings.resume and glyphs_file.exists() else None
    )
    writer, callbacks = job.make_writer(), passed_callbacks(job)
    model_run = ModelRun(make_task(Recipe.from_settings(settings), glyphs), writer, callbacks)
    with advise_resuming(writer):
        if torchrun_rank() > 0:  # Only the first rank writes and logs.
            if not (model_run.is_complete or model_run.is_trained):
                fit(model_run.task, job.folder, callbacks=callbacks or (), resume=settings.resume)
            raise SystemExit(0)
        if model_run.is_complete:
            results: Results = load_results(job.folder)
        else:
            with console.training_progress(model_run.name, settings.steps) as advance:
                results = model_run.train(advance)
    writer.print_results(results)
    return results


if __name__ == "__main__":
    run.main()
