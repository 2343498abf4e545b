"""`@command` makes a typed function callable with flags, keywords or a config file.

Every run has the same life:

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
from toyformer.cli.merging import inherited, resolve
from toyformer.cli.parser import parse_flags
from toyformer.config import Appearance
from toyformer.config.validation import flatten
from toyformer.errors import InputError, RunError
from toyformer.reporting.figures.styles import check_style
from toyformer.reporting.view import View
from toyformer.runs import folder as files
from toyformer.runs import manifest
from toyformer.runs.inputs import inputs_named_in, protect
from toyformer.runs.lock import writing
from toyformer.runs.results import Results
from toyformer.support.devices import out_of_memory_as_error, torchrun_rank
from toyformer.support.program import handle_errors


def command(view: View) -> Callable[[Callable[..., Results]], "Command"]:
    """Decorate a function of a `Job[Flags]`, whose results are shown with this view."""
    return functools.partial(Command, view=view)


class Command:
    """A command's function, with its flags and its view."""

    def __init__(self, function: Callable[..., Results], view: View) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name = Path(inspect.getfile(function)).stem.replace("_", "-")
        self.view = view._replace(about=view.about or inspect.getdoc(function) or "")
        self.flags: type[CommonFlags] = typing.get_args(function.__annotations__["job"])[0]
        self.__signature__ = inspect.signature(self.flags).replace(return_annotation=Results)

    @out_of_memory_as_error()  # a worker's error is raised again in this process
    def __call__(self, **keywords: Any) -> Results:
        """Check every setting and the folder, and only then do the work."""
        typed = flatten(keywords)
        settings = resolve(self.name, self.flags, typed)
        job = Job(self.name, settings, set(typed), self._output_folder(settings), self.view)
        check_style(Appearance.part_of(settings))
        if torchrun_rank() > 0:  # only the first rank writes
            return self.function(job)
        with writing(job.folder):
            manifest.require_free(job.folder, self.view.file_names())
            if settings.overwrite:
                protect(inputs_named_in(settings), [job.folder])
            elif manifest.own_paths(job.folder) and not getattr(settings, "resume", False):
                also = " or --resume to go on with them" if hasattr(settings, "resume") else ""
                raise InputError(
                    f"{job.folder} holds results: add --overwrite to replace them{also}"
                )
            results = self.function(job)
            if lacking := files.missing_from(job.folder):
                raise RunError(f"files went missing while the command ran. {' '.join(lacking)}")
            return results

    def parse(self, arguments: list[str]) -> dict[str, Any]:
        """The flags on a command line, as keywords."""
        recipe = inherited({}) if "task" in self.flags.model_fields else {}
        return parse_flags(self.name, self.function, self.flags, arguments, recipe)

    def main(self, arguments: list[str] | None = None) -> None:
        """Run as a program, with flags from the command line."""
        with handle_errors():
            self(**self.parse(sys.argv[1:] if arguments is None else arguments))

    def _output_folder(self, settings: CommonFlags) -> Path:
        if settings.out is None:
            # The random end keeps apart sweep agents that start in the same second.
            now = datetime.datetime.now()
            return Path("runs", f"{self.name}-{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}")
        folder = Path(settings.out).expanduser()
        nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"--out {folder} cannot be a folder: {nearest} is a file")
        return folder
