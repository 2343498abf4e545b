"""`@command` makes a typed function callable with flags, keywords or a config file.

Every run goes through the same steps:

1. Its settings are merged from flags, files and defaults (`merging`, `Job.fill_in`). config.yaml
   and the command that the report prints are made from the merged settings alone.
2. Everything that can be refused is checked, here or in the command's function.
3. Only then is the folder touched, by `RunWriter.begin`.
"""

import datetime
import functools
import inspect
import sys
import typing
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from toyformer.cli.job import CommonFlags, Job
from toyformer.cli.merging import inherited_settings, resolve_settings
from toyformer.cli.parser import parse_flags
from toyformer.config import Appearance
from toyformer.config.validation import flatten
from toyformer.errors import InputError, RunError
from toyformer.reporting.figures.styles import check_style
from toyformer.reporting.view import View
from toyformer.runs import folder as run_folder
from toyformer.runs import manifest
from toyformer.runs.inputs import input_paths, refuse_replacing_inputs
from toyformer.runs.lock import lock_folder
from toyformer.runs.results import Results
from toyformer.support.devices import out_of_memory_as_error, torchrun_rank
from toyformer.support.program import handle_errors


def command(view: View) -> Callable[[Callable[..., Results]], "Command"]:
    """Return a decorator that makes a function of a `Job[Flags]` a command with this view."""
    return functools.partial(Command, view=view)


class Command:
    """A callable that wraps a command's function with its flags and its view."""

    def __init__(self, function: Callable[..., Results], view: View) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name = Path(inspect.getfile(function)).stem.replace("_", "-")
        self.view = view._replace(about=view.about or inspect.getdoc(function) or "")
        self.flags: type[CommonFlags] = typing.get_args(function.__annotations__["job"])[0]
        self.__signature__ = inspect.signature(self.flags).replace(return_annotation=Results)

    @out_of_memory_as_error()  # This also covers a worker's error, which is raised again here.
    def __call__(self, **keywords: Any) -> Results:
        """Check every setting and the folder, and only then do the work."""
        explicit = flatten(keywords)
        settings = resolve_settings(self.name, self.flags, explicit)
        job = Job(self.name, settings, set(explicit), self._output_folder(settings), self.view)
        check_style(Appearance.from_settings(settings))
        if torchrun_rank() > 0:  # Only the first rank writes.
            return self.function(job)
        with lock_folder(job.folder):
            manifest.require_replaceable(job.folder, self.view.file_names())
            if settings.overwrite:
                refuse_replacing_inputs(input_paths(settings), [job.folder])
            elif manifest.owned_paths(job.folder) and not getattr(settings, "resume", False):
                resume_hint = (
                    " or --resume to continue the run" if hasattr(settings, "resume") else ""
                )
                raise InputError(
                    f"{job.folder} holds results: add --overwrite to replace them{resume_hint}"
                )
            results = self.function(job)
            if missing := run_folder.describe_missing(job.folder):
                raise RunError(f"files went missing while the command ran. {' '.join(missing)}")
            return results

    def parse(self, arguments: list[str]) -> dict[str, Any]:
        """Parse a command line into keyword arguments."""
        defaults = inherited_settings({}) if "task" in self.flags.model_fields else {}
        return parse_flags(self.name, self.function, self.flags, arguments, defaults)

    def main(self, arguments: list[str] | None = None) -> None:
        """Run as a program, with flags from the command line."""
        with handle_errors():
            self(**self.parse(sys.argv[1:] if arguments is None else arguments))

    def _output_folder(self, settings: CommonFlags) -> Path:
        if settings.out is None:
            # The random suffix keeps apart sweep agents that start in the same second.
            now = datetime.datetime.now()
            return Path("runs", f"{self.name}-{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}")
        folder = Path(settings.out).expanduser()
        nearest_existing = next(
            path for path in (folder, *folder.resolve().parents) if path.exists()
        )
        if not nearest_existing.is_dir():
            raise InputError(f"--out {folder} cannot be a folder: {nearest_existing} is a file")
        return folder
