"""Figures and an HTML page from saved results."""

from pathlib import Path

from toyformer.cli.command import CommonFlags, command
from toyformer.cli.job import Job, files_of, save_and_draw
from toyformer.cli.views import view_of
from toyformer.config import flags
from toyformer.config.appearance import Selection
from toyformer.data.keys import what_changed
from toyformer.errors import InputError
from toyformer.evaluation.ranking import merge
from toyformer.reporting.figures.selection import LineSelection
from toyformer.runs import folder as files
from toyformer.runs import layout, manifest
from toyformer.runs.results import Results


class Flags(CommonFlags, Selection):
    folders: flags.Folders


@command
def run(job: Job, chosen: Flags) -> Results:
    """Redraw saved results, with no training, and put them on one HTML page.

    Trained models are merged into one ranking, with a note where they are not like for like.

    Example:
      toyformer report runs/both --style paper --stores outer softmax --labels outer=Linear
    """
    given = [Path(folder).expanduser() for folder in chosen.folders]
    paths = {run.resolve(): run for folder in given for run in files.find_runs(folder)}
    # An earlier report among the runs would only repeat them.
    read = [path for path in paths.values() if path in given or not _is_a_report(path)]
    wholes = [whole for folder in given for whole in files.whole_runs(folder)]
    missing = [lack for whole in wholes for lack in files.missing_from(whole)]
    saved = [files.load_results(path) for path in read]
    models = [results for results in saved if "store" in results.summary]
    sections = _sections(saved, models, wholes)
    if not sections:
        raise InputError(
            " ".join([f"no run in {', '.join(chosen.folders)} has finished.", *missing])
        )
    job.lines = lines = LineSelection(chosen, sections)
    sections = [each for each in sections if lines.chosen_in(each) or not chosen.stores]
    sections[0].note(*missing)

    members = {f"section-{index}": results for index, results in enumerate(sections[1:], 2)}
    job.claim(members, read)
    for name, results in members.items():
        manifest.require_free(job.folder / name, files_of(view_of(results)))
    job.begin(view_of(sections[0]))
    for name, results in members.items():
        results.summary["member"] = True
        files.save_config(job.folder / name, results.kind, results.settings)
        save_and_draw(results, job.folder / name, job.appearance, lines)
    return job.publish(sections[0], models, sections[1:], track_by_default=False)


def _is_a_report(folder: Path) -> bool:
    return (folder / layout.CONFIG).exists() and files.command_of(folder) == "report"


def _sections(saved: list[Results], models: list[Results], wholes: list[Path]) -> list[Results]:
    """One for all the trained models together, and one for each other finished run."""
    sections = [r for r in saved if "store" not in r.summary and r.summary["status"] == "finished"]
    for results in sections:
        if "keys" in results.summary:
            results.note(*what_changed(results.summary["keys"]))
        results.summary.pop("members", None)
        results.summary.update({"sources": [str(results.folder)], "files": [], "member": False})
    if models:
        with files.report_as_damaged(wholes[0] / layout.SUMMARY):
            sections.insert(0, merge(models))
        sections[0].summary["sources"] = [str(results.folder) for results in models]
        for folder in wholes:
            sections[0].note(*files.load_summary(folder).get("tuning_notes", []))
    return sections
