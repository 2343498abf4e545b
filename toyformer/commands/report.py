"""Figures and an HTML page from saved results."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from toyformer.errors import InputError
from toyformer.evaluation.ranking import merge
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.settings.flags import Text, UnusedDevice
from toyformer.workflow import Job, command
from toyformer.workflow.job import save_and_draw

Folders = Annotated[
    tuple[Text, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given),
    Field(min_length=1, description="run folders, comparisons, or folders that hold them"),
]


@command
def run(job: Job, *, folders: Folders, device: UnusedDevice = "auto") -> Results:
    """Redraw saved results, with no training, and put them on one HTML page.

    Trained models are merged into one ranking, with a note where they are not like for like.

    Example:
      toyformer report runs/first runs/second --out runs/both
    """
    given = [Path(folder).expanduser() for folder in folders]
    paths = {run.resolve(): run for folder in given for run in files.find_runs(folder)}
    # An earlier report among the runs would only repeat them.
    read = [p for p in paths.values() if p in given or "sources" not in files.load_summary(p)]
    job.keep_apart_from(read)
    saved = [files.load_results(path) for path in read]
    models = [results for results in saved if "store" in results.summary]
    sections = [r for r in saved if "store" not in r.summary and r.summary["status"] == "finished"]
    for results in sections:
        results.summary.update({"sources": [str(results.folder)], "files": []})
    if models:
        with files.blaming(given[0] / files.SUMMARY):
            sections.insert(0, merge(models))
        sections[0].summary["sources"] = [str(results.folder) for results in models]
        for folder in filter(files.holds_results, given):
            sections[0].notes.extend(files.load_summary(folder).get("tuning_notes", []))
    if not sections:
        raise InputError(f"no run in {', '.join(folders)} has finished")

    members = {f"section-{index}": results for index, results in enumerate(sections[1:], 2)}
    job.claim(members)
    job.start()
    for name, results in members.items():
        results.summary["member"] = True
        files.save_config(job.folder / name, results.kind, results.settings)
        save_and_draw(results, job.folder / name, job.appearance)
    return job.publish(sections[0], sections[1:], track_by_default=False)
