"""Train one transformer to store and recall glyphs."""

from toyformer.cli.command import command
from toyformer.cli.job import Job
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
from toyformer.training.model_run import ModelRun, TrainingFlags, resumable

VIEW = TRAINED_MODELS


@command
def run(job: Job, chosen: TrainingFlags) -> Results:
    """Train one transformer to store and recall glyphs, and test it on glyphs it never saw.

    The recipes are context (the default), causal, recent, overwrite, needles, long,
    weights, weights-large, weights-random and smoke. The defaults below are those of context.

    Example:
      toyformer train --config smoke --model.context_store relu2
    """
    # A resumed run uses the glyphs that it saved: its font may have moved or changed since.
    saved = job.folder / GLYPHS
    glyphs = GlyphSet(read_table(saved)[0]) if chosen.resume and saved.exists() else None
    model_run = ModelRun(make_task(Recipe.part_of(chosen), glyphs), job)
    with resumable(job):
        if torchrun_rank() > 0:  # only the first rank writes and logs
            if not model_run.done:
                fit(model_run.task, job.folder, callbacks=chosen.callbacks, resume=chosen.resume)
            raise SystemExit(0)
        if model_run.done:
            results = load_results(job.folder)
        else:
            with console.training_progress(model_run.name, chosen.steps) as advance:
                results = model_run.train(advance)
    job.announce(results)
    return results


if __name__ == "__main__":
    run.main()
