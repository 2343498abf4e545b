"""One call of a command: its settings, and the folder for its results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from toyformer import cli
from toyformer.cli.merging import flags_to_repeat
from toyformer.config import Appearance, Settings, Wandb
from toyformer.config.flags import Text
from toyformer.errors import InputError
from toyformer.reporting.origin import Invocation
from toyformer.reporting.view import View
from toyformer.reporting.wandb_logging.session import WandbSession
from toyformer.reporting.writer import RunWriter
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary

UNSAVED_FLAGS = {"out", "overwrite", "config", "resume"}
DEMO_DEFAULTS = {"dim": 64, "similarity": 1.0}
"""A demo uses these where they are not given, and no trained model or real keys decide them."""


class CommonFlags(Appearance):
    """The flags of every command. A flag's docstring is its line in the help."""

    config: Text | None = None
    """a YAML file, the folder of a run to repeat, or the name of a training recipe; flags override
    its settings"""
    out: Text | None = None
    """the folder for the results (default: a new one under runs/)"""
    overwrite: bool = False
    """replace the results that the folder holds"""
    wandb: Wandb = Wandb()


Flags_co = TypeVar("Flags_co", bound=CommonFlags, covariant=True)


@dataclass
class Job(Generic[Flags_co]):
    """One call of a command, which `@command` passes to the command's function."""

    command: str
    settings: Flags_co
    explicit_flags: set[str]
    """The names of the flags that were typed, as opposed to read from a config or a recipe."""
    folder: Path
    view: View

    def fill_in(self, **values: Any) -> None:
        """Record the values that the command chose for flags that were not given."""
        self.settings = self.settings.model_copy(update=values)

    def saved_settings(self) -> dict[str, Any]:
        """Return the settings as config.yaml holds them."""
        return self.settings.model_dump(mode="json", exclude=UNSAVED_FLAGS)

    def flag_values(self, *names: str) -> dict[str, Any]:
        """Return the values of the named flags, except those that are absent or None."""
        return {name: value for name, value in self.settings if name in names and value is not None}

    def refuse_flags(self, reason: str, *names: str) -> None:
        """Raise an error if any of these flags is set, since it would have no effect."""
        for name in names:
            value = getattr(self.settings, name)
            default = type(self.settings).model_fields[name].default
            if value not in (default, DEMO_DEFAULTS.get(name, default)):
                flag = f"no-{name}" if value is False else name
                raise InputError(f"--{flag} does not apply {reason}")

    def make_writer(self) -> RunWriter:
        """Return the writer of the job's folder. Call it once every setting is filled in."""
        saved = self.saved_settings()
        return RunWriter(
            self.folder,
            self.command,
            saved,
            invocation_of(self.command, type(self.settings), saved),
            self.view,
            Appearance.from_settings(self.settings),
            WandbSession(self.settings.wandb, self.folder),
            resume=getattr(self.settings, "resume", False),
        )

    def publish(self, results: Results, models: Sequence[Results[ModelSummary]] = ()) -> Results:
        """Save, log and print the results, for a command that writes nothing else."""
        return self.make_writer().publish(results, models)


def invocation_of(command: str, flags: type[Settings], settings: dict[str, Any]) -> Invocation:
    """Return what a user would type to run a command with these saved settings."""
    return Invocation(cli.full_command_name(command), flags_to_repeat(flags, settings))
