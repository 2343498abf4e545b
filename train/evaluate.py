"""Test saved models again: among more memories, or on other glyphs."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from toyformer import console
from toyformer.devices import choose_device
from toyformer.evaluation.again import examine_again
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.runs.models import load_model, trained_runs
from toyformer.settings import GlyphSource, flags
from toyformer.workflow import Job, command


@command
def run(
    job: Job,
    source: GlyphSource,
    *,
    folders: flags.Folders,
    memories: flags.Memories = None,
    similarity: Annotated[
        flags.Similarity | None, Field(description="cosine between a query and its key")
    ] = None,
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
    given = [Path(folder).expanduser() for folder in folders]
    job.keep_apart_from(given)
    runs = [run for folder in given for run in trained_runs(folder)]
    saved = [(run, load_model(str(run.folder)).to(choose_device(device))) for run in runs]

    asked = {"memories": memories, "similarity": similarity, "scenario": scenario, "char": char}
    changes: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    changes |= source.model_dump(exclude_defaults=True)
    if "charset" in changes:
        changes.setdefault("text", None)  # which would otherwise take its place
    with console.progress("evaluate") as advance:
        results = examine_again(saved, changes, advance)
    results.summary["sources"] = [str(run.folder) for run in runs]
    results.notes.extend(lack for folder in given for lack in files.missing_from(folder))
    return job.publish(results)


if __name__ == "__main__":
    run.main()
