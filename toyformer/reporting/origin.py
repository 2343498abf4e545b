"""What was run: the command that repeats it, and its main settings in words."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from toyformer import cli
from toyformer.cli.merging import flags_to_repeat
from toyformer.config.validation import flatten
from toyformer.errors import InputError
from toyformer.runs import folder as files
from toyformer.runs.facts import describe_run
from toyformer.runs.results import Results
from toyformer.runs.summary import Origin
from toyformer.support import console
from toyformer.support.containers import distinct


def origin_of(results: Results, command: str, models: Sequence[Results] = ()) -> Origin:
    """The commands that trained the `models` and then made these results, and their settings."""
    name = cli.full_name(command)
    flags = flags_to_repeat(cli.load(name).run.flags, results.settings)
    commands = []
    if "members" not in results.summary:  # a comparison trains its own
        for folder in distinct(map(_trained_in, models)):
            with contextlib.suppress(InputError):  # a comparison's own files may be damaged
                commands += files.load_summary(folder)["origin"]["commands"]
    commands.append(console.command_line(name, flags))
    # A test's flags take the place of the training's, as `evaluate --charset` does.
    tested = {"text": None} | flags if "charset" in flags else flags
    settings = [flatten(model.settings) | tested for model in models]
    facts = describe_run(results, settings or [flatten(results.settings)])
    return Origin(commands=distinct(commands), facts=facts)


def origin_at_start(command: str, settings: dict[str, Any]) -> Origin:
    """The origin of a run that has no results yet."""
    return origin_of(Results(command, settings=settings), command)


def _trained_in(model: Results) -> Path:
    """The model's own folder or, if it is still inside its comparison, that one's."""
    parent = model.folder.resolve().parent
    return parent if model.summary.get("member") and files.is_run(parent) else model.folder
