"""Train one transformer to store and recall glyphs."""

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

    The recipes are context (the default), causal, weights, weights-large, weights-random and
    smoke. The defaults below are those of context.

    Example:
      toyformer train --config smoke --model.context_store relu2
    """
    resume = resume and (job.folder / SUMMARY).exists()
    # A resumed run uses the glyphs that it saved: its font may have moved or changed since.
    glyphs = GlyphSet(read_table(job.folder / GLYPHS)[0]) if resume else None
    model_run = ModelRun(make_task(recipe, glyphs), job.folder, job, callbacks)
    if resume and (differences := model_run.differences()):
        raise InputError(f"cannot resume {job.folder}: {'; '.join(differences)}")

    with resumable("train", job.folder):
        if torchrun_rank() > 0:  # only the first rank writes and logs
            if not (resume and model_run.finished()):
                fit(model_run.task, job.folder, callbacks=callbacks, resume=resume)
            raise SystemExit(0)
        results = model_run.train(resume, model_run.task.store, model_run.task.store)
    job.announce(results)
    return results


if __name__ == "__main__":
    run.main()
