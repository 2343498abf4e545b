"""Make figures and an HTML report from saved results."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from toyformer import cli
from toyformer.cli.command import command
from toyformer.cli.job import CommonFlags, Job
from toyformer.config import flags
from toyformer.config.appearance import Selection
from toyformer.data.keys import notes_on_changed_keys
from toyformer.errors import InputError
from toyformer.evaluation.ranking import rank_runs
from toyformer.evaluation.scaling import sizes_along
from toyformer.reporting.figures.scaling import SIZE_NAMES, scaling_axes
from toyformer.reporting.figures.selection import VariantSelection
from toyformer.reporting.view import TRAINED_MODELS, View
from toyformer.runs import folder as run_folder
from toyformer.runs import layout
from toyformer.runs.results import Results, is_model
from toyformer.runs.summary import ModelSummary, is_comparison, is_ranking, real_keys_in

NO_FIGURES = View("Report", (), lambda results: [])
"""A report has no view of its own. Each section gets that of the command that made it."""


class Flags(CommonFlags, Selection):
    folders: flags.Folders


@command(NO_FIGURES)
def run(job: Job[Flags]) -> Results:
    """Redraw saved results, with no training, and put them on one HTML page.

    Trained models are merged into one ranking, with a note where they are not like for like.

    Example:
      toyformer report runs/both --style paper --stores outer softmax --labels outer=Linear
    """
    settings = job.settings
    folders = [Path(folder).expanduser() for folder in settings.folders]
    paths = {run.resolve(): run for folder in folders for run in run_folder.find_runs(folder)}
    # An earlier report among the runs would only repeat them.
    run_paths = [path for path in paths.values() if path in folders or not _is_report(path)]
    top_folders = [top for folder in folders for top in run_folder.top_level_runs(folder)]
    missing = [problem for top in top_folders for problem in run_folder.describe_missing(top)]
    saved = [run_folder.load_results(path) for path in run_paths]
    models = [results for results in saved if is_model(results)]
    sections = _build_sections(saved, models, top_folders)
    if not sections:
        raise InputError(
            " ".join([f"no run in {', '.join(settings.folders)} has finished.", *missing])
        )
    selection = VariantSelection(settings, sections)
    first, *others = (
        section for section in sections if selection.selected_labels(section) or not settings.stores
    )
    first.add_notes(*missing)
    if settings.against or settings.measure:
        _require_scaling_figure(settings, map(selection.apply, [first, *others]))

    writer = replace(job.make_writer(), view=view_of(first), selection=selection)
    members = {f"section-{number}": results for number, results in enumerate(others, 2)}
    writer.check_members(members, run_paths)
    member_writers = [
        writer.for_member(name, command=run.kind, settings=run.settings, view=view_of(run))
        for name, run in members.items()
    ]
    for member_writer in member_writers:
        member_writer.check_files()
    writer.begin()
    for member_writer, results in zip(member_writers, others, strict=True):
        results.summary["member"] = True
        member_writer.begin({"member": True})
        member_writer.save(results)
    other_sections = [(results, view_of(results)) for results in others]
    return writer.publish(first, models, other_sections, log_by_default=False)


def view_of(results: Results) -> View:
    """Return the view of the command that made these results."""
    if results.kind == "models":
        return TRAINED_MODELS
    view: View = cli.load_command(cli.full_command_name(results.kind)).run.view
    return view


def _require_scaling_figure(settings: Flags, sections: Iterable[Results]) -> None:
    """Raise an error if no line can be drawn on the axes that the user chose."""
    rankings = [results for results in sections if is_ranking(results.summary)]
    if any(map(scaling_axes, rankings)):
        return
    flag = "--against" if settings.against else "--measure"
    if all(results.table.empty for results in rankings):
        raise InputError(f"{flag} is for trained models, and these runs have no finished one")
    if settings.against and not any(sizes_along(x, settings.against) for x in rankings):
        raise InputError(
            f"none of these models has a {SIZE_NAMES[settings.against]}: use --against parameters"
        )
    raise InputError("none of these models has a capacity: use --measure identified")


def _is_report(folder: Path) -> bool:
    return (folder / layout.CONFIG).exists() and run_folder.command_of(folder) == "report"


def _build_sections(
    saved: list[Results], models: list[Results[ModelSummary]], top_folders: list[Path]
) -> list[Results]:
    """Return one section for all the trained models, and one for each other finished run."""
    sections = [run for run in saved if not is_model(run) and run.summary["status"] == "finished"]
    for results in sections:
        if keys := real_keys_in(results.summary):
            results.add_notes(*notes_on_changed_keys(keys))
        if is_comparison(results.summary):
            del results.summary["members"]
        results.summary.update({"sources": [str(results.folder)], "files": [], "member": False})
    if models:
        with run_folder.report_as_damaged(top_folders[0] / layout.SUMMARY):
            sections.insert(0, rank_runs(models))
        sections[0].summary["sources"] = [str(results.folder) for results in models]
        for folder in top_folders:
            if is_comparison(summary := run_folder.load_summary(folder)):
                sections[0].add_notes(*summary.get("tuning_notes", []))
    return sections
