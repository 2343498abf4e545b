"""Where results came from: the commands that repeat them, and their main settings in words."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toyformer.config.validation import flatten
from toyformer.errors import InputError
from toyformer.runs import folder as run_folder
from toyformer.runs.facts import describe_run
from toyformer.runs.results import Results
from toyformer.runs.summary import Origin, is_comparison
from toyformer.support import console
from toyformer.support.containers import deduplicate


class Invocation(NamedTuple):
    """A command as it is typed, such as `demo recall`, and the flags that repeat a run of it."""

    command: str
    flags: dict[str, Any]

    @property
    def command_line(self) -> str:
        return console.command_line(self.command, self.flags)


def describe_origin(
    results: Results, invocation: Invocation, models: Sequence[Results] = ()
) -> Origin:
    """Return the commands that trained the `models` and made these results, and their settings."""
    commands = []
    if not is_comparison(results.summary):  # a comparison trains its own models
        for folder in deduplicate(map(_training_folder, models)):
            with contextlib.suppress(InputError):  # a comparison's own files may be damaged
                commands += run_folder.load_summary(folder)["origin"]["commands"]
    commands.append(invocation.command_line)
    # An evaluation's flags take the place of the training's, as `evaluate --charset` does.
    flags = invocation.flags
    overrides = {"text": None} | flags if "charset" in flags else flags
    settings = [flatten(model.settings) | overrides for model in models]
    facts = describe_run(results, settings or [flatten(results.settings)])
    return Origin(commands=deduplicate(commands), facts=facts)


def _training_folder(model: Results) -> Path:
    """Return the model's own folder or, if it is still inside its comparison, that one's."""
    parent = model.folder.resolve().parent
    return parent if model.summary.get("member") and run_folder.is_run(parent) else model.folder
