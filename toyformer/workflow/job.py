"""One call of a command: its settings, its folder, and what it does with its results."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from toyformer import console
from toyformer.errors import InputError
from toyformer.files import write_atomically
from toyformer.reporting import logs
from toyformer.reporting.html import report_page
from toyformer.reporting.provenance import record_origin
from toyformer.reporting.selection import Lines
from toyformer.reporting.styles import settings_for
from toyformer.reporting.tracking import Tracker
from toyformer.reporting.view import RANKINGS, pictures_among, view_of, write_figures
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.settings import Appearance
from toyformer.settings.appearance import Selection
from toyformer.summary import Summary

NOT_SAVED = {"out", "overwrite", "config", "resume"}


class Job:
    """What `@command` hands to a command's function."""

    def __init__(self, command: str, flags: Any, given: set[str], folder: Path) -> None:
        self.command, self.folder, self._flags, self.given = command, folder, flags, given
        """The flags that were typed, as opposed to read from a file or left at their default."""
        self.settings = flags.model_dump(mode="json", exclude=NOT_SAVED)
        self.tracker = Tracker(flags.wandb, folder)
        self.appearance = Appearance.model_construct(
            **{name: getattr(flags, name) for name in Appearance.model_fields}
        )
        settings_for(self.appearance)  # a bad style is refused before any work
        self.lines: Lines | None = None
        """Those to show, if not all."""
        self._started = False

    def refuse(self, reason: str, *names: str) -> None:
        """A setting that would have no effect is an error, not something to ignore."""
        for name in names:
            if self.settings[name] != type(self._flags).model_fields[name].default:
                flag = f"no-{name}" if self.settings[name] is False else name
                raise InputError(f"--{flag} does not apply {reason}")

    def keep_apart_from(self, inputs: Sequence[Path]) -> None:
        """Refuse to put the results in the place of a run that they are made from."""
        own = self.folder.resolve()
        for path in inputs:
            if files.holds_results(own) and path.resolve().is_relative_to(own):
                raise InputError(
                    f"--out {self.folder} would replace {path}, which is being read: "
                    "choose another --out"
                )

    def claim(self, names: Iterable[str], resume: bool = False) -> None:
        """Refuse to put member runs where results lie, unless those are the ones to go on with."""
        for folder in filter(files.holds_results, (self.folder / name for name in names)):
            if not (self._flags.overwrite or (resume and _may_be_a_member(folder))):
                raise InputError(
                    f"{folder} holds results of another command: move them, or choose another --out"
                )

    def start(self, keep: bool = False, about: Summary | None = None) -> None:
        """Begin to write in the folder. Call it once all settings are known to be good."""
        if not keep:
            files.clear(self.folder)
        files.save_config(self.folder, self.command, self.settings)
        files.save_summary(self.folder, {"status": "running", **(about or {})})
        self._started = True

    def publish(
        self, results: Results, sections: Sequence[Results] = (), track_by_default: bool = True
    ) -> Results:
        """Save, draw, log and print. The report also holds the `sections`, already drawn."""
        if not self._started:
            self.start()
        results.settings = self.settings
        save_and_draw(results, self.folder, self.appearance, self.lines, sections)
        if not track_by_default and self.tracker.options.mode == "auto":
            self.tracker.mode = "disabled"
        with self.tracker.run(self.command, self.command, self.settings) as run:
            if run is not None:
                self.tracker.deliver(run, lambda run: logs.log_demo(run, results))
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
        saved = [*pictures_among(results.summary["files"]), files.REPORT, files.TABLE, *RANKINGS]
        for name in saved:
            if (self.folder / name).exists():
                console.say(f"  {self.folder / name}")


def _may_be_a_member(folder: Path) -> bool:
    try:
        return bool(files.load_summary(folder).get("member"))
    except InputError:  # cut off as it began, or damaged
        return True


def save_and_draw(
    results: Results,
    folder: Path,
    appearance: Appearance,
    lines: Lines | None = None,
    sections: Sequence[Results] = (),
) -> None:
    """The numbers go first, so that no trouble with a figure can lose them."""
    results.folder = folder
    results.summary["status"] = "finished"
    files.save_results(folder, results)
    record_origin(results)
    lines = lines or Lines(Selection(), [results])
    drawn = write_figures(results, folder, appearance, lines)
    results.summary["files"] = [*results.summary.get("files", []), *drawn]
    if not results.summary.get("member"):
        write_atomically(folder / files.REPORT, report_page([results, *sections], lines))
    files.save_summary(folder, results.summary)
