"""Train one transformer to store and recall glyphs."""

from pathlib import Path

from toyformer import console
from toyformer.devices import torchrun_rank
from toyformer.errors import InputError
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.table import read_table
from toyformer.results import Results
from toyformer.runs.folder import GLYPHS, SUMMARY
from toyformer.settings import Recipe, flags
from toyformer.tasks import make_task
from toyformer.training.fit import fit
from toyformer.workflow import Job, command
from toyformer.workflow.model_run import ModelRun, resumable


@command
def run(
    job: Job, recipe: Recipe, *, resume: flags.Resume = False, callbacks: flags.Callbacks = ()
) -> Results:
    """Train one transformer to store and recall glyphs, and test it on glyphs it never saw.

    The recipes are context (the default), causal, recent, overwrite, long, weights,
    weights-large, weights-random and smoke. The defaults below are those of context.

    Example:
      toyformer train --config smoke --model.context_store relu2
    """
    resume = resume and (job.folder / SUMMARY).exists()
    # A resumed run uses the glyphs that it saved: its font may have moved or changed since.
    glyphs = GlyphSet(read_table(job.folder / GLYPHS)[0]) if resume else None
    model_run = ModelRun(make_task(recipe, glyphs), job, callbacks)
    model_run.resume = resume
    if resume and (differences := model_run.differences()):
        raise InputError(f"cannot resume {job.folder}: {'; '.join(differences)}")
    if recipe.start_from is not None and not resume:
        job.keep_apart_from([Path(recipe.start_from).expanduser()])

    results = model_run.finished() if resume else None
    with resumable("train", job.folder):
        if torchrun_rank() > 0:  # only the first rank writes and logs
            if results is None:
                fit(model_run.task, job.folder, callbacks=callbacks, resume=resume)
            raise SystemExit(0)
        if results is None:
            with console.progress(model_run.name, recipe.steps) as advance:
                results = model_run.train(advance)
    job.announce(results)
    return results


if __name__ == "__main__":
    run.main()
