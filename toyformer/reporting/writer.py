"""Writing a run: its folder, its figures and report, its W&B run, and what the terminal shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from toyformer.config import Appearance
from toyformer.config.appearance import Selection
from toyformer.errors import InputError
from toyformer.reporting.figures.selection import VariantSelection
from toyformer.reporting.origin import Invocation, describe_origin
from toyformer.reporting.page.html import report_page
from toyformer.reporting.view import EXPONENTS, RANKING_EXPORTERS, View, image_files, write_figures
from toyformer.reporting.wandb_logging import sent_data
from toyformer.reporting.wandb_logging.run_config import comparison_config
from toyformer.reporting.wandb_logging.session import WandbSession
from toyformer.runs import folder as run_folder
from toyformer.runs import layout, manifest
from toyformer.runs.inputs import refuse_replacing_inputs
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary, Origin, Summary, is_comparison, is_ranking
from toyformer.support import console


@dataclass
class RunWriter:
    """The owner of one run's folder, from its first file to its last.

    The `check` methods touch nothing. `begin` then replaces any earlier run, and `save` or
    `publish` finishes the new one.
    """

    folder: Path
    command: str
    settings: dict[str, Any]
    """These are the settings as config.yaml holds them."""
    invocation: Invocation
    view: View
    appearance: Appearance
    wandb: WandbSession
    resume: bool = False
    selection: VariantSelection | None = None
    """This selects the variants to show. Without it, all are shown."""
    members: list[str] = field(default_factory=list)
    """These subfolders hold runs of their own, such as a comparison's models."""
    has_begun: bool = False

    def for_member(self, name: str, **changes: Any) -> Self:
        """Return the writer of the run in the subfolder `name`."""
        return replace(self, folder=self.folder / name, members=[], has_begun=False, **changes)

    def check_files(self, *extra_names: str) -> None:
        """Raise an error if the run's files would replace, or be confused with, the user's."""
        manifest.require_replaceable(self.folder, [*self.view.file_names(), *extra_names])

    def check_members(self, members: Iterable[str], inputs: Iterable[Path]) -> None:
        """Plan these member runs, unless they would replace inputs or another command's results."""
        self.members = list(members)
        folders = [self.folder / name for name in self.members]
        for name, folder in zip(self.members, folders, strict=True):
            if manifest.owned_paths(folder) and not manifest.has_member(self.folder, name):
                raise InputError(
                    f"{folder} holds results of another command: move them, or choose another --out"
                )
        refuse_replacing_inputs(inputs, folders if self.resume else [self.folder, *folders])

    def begin(self, summary: Summary | None = None) -> None:
        """Clear the folder unless the run resumes, and save its config and a first summary.

        The `summary` gains the run's status and origin.
        """
        self.check_files()
        if not self.resume:
            manifest.delete_run(self.folder)
        manifest.register(self.folder, *(f"{name}/" for name in self.members))
        run_folder.save_config(self.folder, self.command, self.settings)
        summary = {} if summary is None else summary
        summary["status"] = "running"
        summary["origin"] = Origin(commands=[self.invocation.command_line], facts={})
        run_folder.save_summary(self.folder, summary)
        self.has_begun = True

    def save(self, results: Results, sections: Sequence[tuple[Results, View]] = ()) -> None:
        """Save the results, their figures and the report, which also shows any other `sections`.

        The numbers are saved first, so that an error in a figure cannot lose them.
        """
        results.folder = self.folder
        results.summary["status"] = "finished"
        run_folder.save_results(self.folder, results)
        selection = self.selection or VariantSelection(Selection(), [results])
        results.summary["files"] = write_figures(results, self.view, self.appearance, selection)
        if not results.summary.get("member"):
            page = report_page([(results, self.view), *sections], selection)
            manifest.write_files(self.folder, {layout.REPORT: page})
        run_folder.save_summary(self.folder, results.summary)

    def publish(
        self,
        results: Results,
        models: Sequence[Results[ModelSummary]] = (),
        sections: Sequence[tuple[Results, View]] = (),
        log_by_default: bool = True,
    ) -> Results:
        """Save, log and print the results, which may be those of some trained `models`."""
        results.settings = self.settings
        if "origin" not in results.summary:
            results.summary["origin"] = describe_origin(results, self.invocation, models)
        if not self.has_begun:
            self.begin()
        self.save(results, sections)
        if not log_by_default and self.wandb.options.mode == "auto":
            self.wandb.mode = "disabled"
        trained_here = is_comparison(results.summary)
        config = comparison_config(self.settings, models) if trained_here else self.settings
        log: Any = sent_data.log_comparison if is_ranking(results.summary) else sent_data.log_demo
        with self.wandb.run(self.command, self.command, config) as run:
            if run is not None:
                self.wandb.log_results(run, log, results)
                if trained_here:
                    self.wandb.save_workspace(run, models)
        self.print_results(results)
        return results

    def print_results(self, results: Results) -> None:
        """Print the table, its notes, and where everything was saved."""
        header, rows = self.view.table(self.selection.apply(results) if self.selection else results)
        if rows:
            console.show_table(header, rows)
        for note in results.notes:
            console.say(note)
        self.wandb.print_locations()
        console.say(f"Results in {self.folder}:")
        saved = [
            *image_files(results.summary["files"]),
            layout.REPORT,
            layout.TABLE,
            *RANKING_EXPORTERS,
            EXPONENTS,
        ]
        for name in saved:
            if (self.folder / name).exists():
                console.say(f"  {self.folder / name}")
