"""Test saved models again: among more memories, or on other glyphs."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from toyformer import console
from toyformer.devices import choose_device
from toyformer.evaluation.again import examine_again
from toyformer.evaluation.ranking import merge
from toyformer.results import Results
from toyformer.runs.models import glyphs_seen, load_model, trained_runs
from toyformer.settings import GlyphSource, flags
from toyformer.workflow import Job, command


@command
def run(
    job: Job,
    source: GlyphSource,
    *,
    folders: flags.Folders,
    memories: flags.Memories = None,
    similarity: flags.SimilarityOrOwn = None,
    scenario: Annotated[
        flags.ScenarioName | None, Field(description="all, recent, overwrite or your own")
    ] = None,
    char: flags.Char = None,
    device: flags.Device = "auto",
) -> Results:
    """Test a saved model, or all those of a comparison, and leave them as they are.

    What is not given stays as it was in training. With --charset, --text or --font, the test is on
    all the glyphs of that set which the model was not trained on.

    Example:
      toyformer evaluate runs/mine --memories 4k 64k --charset hangul
    """
    runs, missing = [], []
    for folder in folders:
        trained, lacking = trained_runs(Path(folder).expanduser())
        runs += trained
        missing += lacking

    asked = {"memories": memories, "similarity": similarity, "scenario": scenario, "char": char}
    changes: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    other_glyphs = source.model_dump(exclude_defaults=True)
    if source.charset or source.text:  # either takes the place of both
        other_glyphs |= {"charset": source.charset, "text": source.text}
    # All the tasks first, so that one which refuses the settings does so before any work.
    models = []
    for run in runs:
        model = load_model(str(run.folder)).to(choose_device(device))
        seen = glyphs_seen(Path(str(run.folder))) if other_glyphs else set()
        model.task = model.task.changed(seen, **changes, **other_glyphs)
        models.append(model)
    examined = []
    with console.progress("evaluate", len(runs)) as advance:
        for run, model in zip(runs, models, strict=True):
            examined.append(examine_again(run, model, also=changes.keys() & {"scenario"}))
            advance()
    results = merge(examined)
    results.summary["sources"] = [str(run.folder) for run in runs]
    results.notes.extend(missing)
    return job.publish(results, runs)


if __name__ == "__main__":
    run.main()
