"""One call of a command: its settings, its folder, and what it does with its results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toyformer.cli.inputs import protect
from toyformer.cli.views import view_of
from toyformer.config import Appearance
from toyformer.config.appearance import Selection
from toyformer.errors import InputError
from toyformer.reporting.figures.selection import LineSelection
from toyformer.reporting.figures.styles import check_style
from toyformer.reporting.origin import origin_at_start, origin_of
from toyformer.reporting.page.html import report_page
from toyformer.reporting.view import RANKINGS, View, pictures_among, write_figures
from toyformer.reporting.wandb_logging import logs
from toyformer.reporting.wandb_logging.configs import comparison_config
from toyformer.reporting.wandb_logging.tracker import WandbSession
from toyformer.runs import folder as files
from toyformer.runs import layout, manifest
from toyformer.runs.layout import DATA_FILES
from toyformer.runs.results import Results
from toyformer.runs.summary import Summary
from toyformer.support import console

NOT_SAVED = {"out", "overwrite", "config", "resume"}
USUAL = {"dim": 64, "similarity": 1.0}
"""What a demo settles on where these are not given, and no trained model or real keys decide."""


@dataclass
class Job:
    """What `@command` hands to a command's function."""

    command: str
    flags: Any
    typed: set[str]
    """The typed flags are known only so that one which would have no effect can be refused."""
    folder: Path
    lines: LineSelection | None = None
    """Those to show, if not all."""
    _begun = False
    _members: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.resuming = getattr(self.flags, "resume", False)
        self.settings = self.flags.model_dump(mode="json", exclude=NOT_SAVED)
        self.tracker = WandbSession(self.flags.wandb, self.folder)
        self.appearance = Appearance.part_of(self.flags)
        check_style(self.appearance)  # a bad style is refused before any work

    def settle(self, **resolved: Any) -> None:
        """Record what the command chose for flags that were not given."""
        self.settings |= resolved

    def given(self, *names: str) -> dict[str, Any]:
        """Those of these flags that the command has, and that are not None."""
        return {name: value for name, value in self.flags if name in names and value is not None}

    def refuse(self, reason: str, *names: str) -> None:
        """A setting that would have no effect is an error, not something to ignore."""
        for name in names:
            default = type(self.flags).model_fields[name].default
            if self.settings[name] not in (default, USUAL.get(name, default)):
                flag = f"no-{name}" if self.settings[name] is False else name
                raise InputError(f"--{flag} does not apply {reason}")

    def claim(self, members: Iterable[str], inputs: Iterable[Path]) -> None:
        """Refuse to put member runs in the place of inputs, or of another command's results."""
        self._members = list(members)
        folders = [self.folder / name for name in self._members]
        for name, folder in zip(self._members, folders, strict=True):
            if manifest.own_paths(folder) and not manifest.has_member(self.folder, name):
                raise InputError(
                    f"{folder} holds results of another command: move them, or choose another --out"
                )
        protect(inputs, folders if self.resuming else [self.folder, *folders])

    def begin(self, view: View, about: Summary | None = None) -> None:
        """Touch the folder for the first time. Call it once nothing is left to refuse."""
        manifest.require_free(self.folder, files_of(view))
        if not self.resuming:
            manifest.clear(self.folder)
        manifest.register(self.folder, *(f"{name}/" for name in self._members))
        files.save_config(self.folder, self.command, self.settings)
        origin = origin_at_start(self.command, self.settings)
        files.save_summary(self.folder, {"status": "running", "origin": origin, **(about or {})})
        self._begun = True

    def publish(
        self,
        results: Results,
        models: Sequence[Results] = (),
        sections: Sequence[Results] = (),
        track_by_default: bool = True,
    ) -> Results:
        """Save, draw, log and print the results, which may be of some trained `models`.

        The report also holds the `sections`, already drawn.
        """
        results.settings = self.settings
        if "origin" not in results.summary:
            results.summary["origin"] = origin_of(results, self.command, models)
        if not self._begun:
            self.begin(view_of(results))
        save_and_draw(results, self.folder, self.appearance, self.lines, sections)
        if not track_by_default and self.tracker.options.mode == "auto":
            self.tracker.mode = "disabled"
        is_a_comparison = "members" in results.summary
        config = comparison_config(self.settings, models) if is_a_comparison else self.settings
        log = logs.log_comparison if "ranking" in results.summary else logs.log_demo
        with self.tracker.run(self.command, self.command, config) as run:
            if run is not None:
                self.tracker.deliver(run, log, results)
                if is_a_comparison:
                    self.tracker.save_workspace(run, models)
        self.announce(results)
        return results

    def announce(self, results: Results) -> None:
        """Print the table, what to know about it, and where everything is."""
        header, rows = view_of(results).table(self.lines.shown(results) if self.lines else results)
        if rows:
            console.show_table(header, rows)
        for note in results.notes:
            console.say(note)
        self.tracker.print_locations()
        console.say(f"Results in {self.folder}:")
        saved = [*pictures_among(results.summary["files"]), layout.REPORT, layout.TABLE, *RANKINGS]
        for name in saved:
            if (self.folder / name).exists():
                console.say(f"  {self.folder / name}")


def files_of(view: View) -> list[str]:
    """The names that a run with this view may write, or would take for its own."""
    return [*DATA_FILES, layout.REPORT, *view.file_names()]


def save_and_draw(
    results: Results,
    folder: Path,
    appearance: Appearance,
    lines: LineSelection | None = None,
    sections: Sequence[Results] = (),
) -> None:
    """The numbers go first, so that no trouble with a figure can lose them."""
    results.folder = folder
    results.summary["status"] = "finished"
    files.save_results(folder, results)
    lines = lines or LineSelection(Selection(), [results])
    results.summary["files"] = write_figures(results, view_of(results), appearance, lines)
    if not results.summary.get("member"):
        viewed = [(each, view_of(each)) for each in (results, *sections)]
        manifest.write_files(folder, {layout.REPORT: report_page(viewed, lines)})
    files.save_summary(folder, results.summary)
