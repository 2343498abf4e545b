"""Evaluate saved models again, with more memories or on other glyphs."""

from toyformer.cli.command import command
from toyformer.cli.job import CommonFlags, Job
from toyformer.config import GlyphSource, flags
from toyformer.evaluation.evaluate import evaluate_model
from toyformer.evaluation.ranking import rank_runs
from toyformer.evaluation.saved_models import find_trained_runs, load_for_evaluation
from toyformer.evaluation.variants import variant_of
from toyformer.reporting.view import TRAINED_MODELS
from toyformer.runs.results import Results
from toyformer.support import console
from toyformer.support.devices import choose_device


class Flags(CommonFlags, GlyphSource):
    folders: flags.Folders
    memories: flags.OptionalMemoryCounts = None
    similarity: flags.OptionalSimilarity = None
    scenario: flags.OptionalScenario = None
    char: flags.Char = None
    device: flags.Device = "auto"


@command(TRAINED_MODELS)
def run(job: Job[Flags]) -> Results:
    """Test a saved model, or all those of a comparison, and leave them as they are.

    What is not given stays as it was in training. With --charset, --text or --font, the test is on
    all the glyphs of that set which the model was not trained on.

    Example:
      toyformer evaluate runs/mine --memories 4k 64k --charset hangul
    """
    settings = job.settings
    runs, missing = find_trained_runs(*settings.folders)
    overrides = job.flag_values("memories", "similarity", "scenario", "char")
    overrides |= GlyphSource.from_settings(settings).model_dump(exclude_defaults=True)
    if settings.charset or settings.text:  # Either flag replaces both saved settings.
        overrides |= {"charset": settings.charset, "text": settings.text}
    # Load every model first, so that one which refuses the settings does so before any work.
    models = [load_for_evaluation(run, choose_device(settings.device), **overrides) for run in runs]
    evaluated = []
    for run, model in zip(runs, console.progress_bar("evaluate", models), strict=True):
        # The training settings identify the variant, and the test settings fill its columns.
        results = evaluate_model(model)
        results.folder = run.folder
        results.settings = run.settings
        results.summary = run.summary | results.summary | {"memories": model.task.memories}
        test_settings = model.task.recipe.flat()
        for name in [*variant_of(run)["varied"], *job.flag_values("scenario")]:
            results.table[name] = test_settings[name]
        evaluated.append(results)
    merged = rank_runs(evaluated)
    merged.summary["sources"] = [str(run.folder) for run in runs]
    merged.add_notes(*missing)
    return job.publish(merged, runs)


if __name__ == "__main__":
    run.main()
