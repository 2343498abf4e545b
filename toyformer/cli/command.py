"""`@command` makes a typed function callable with flags, keywords or a config file.

Every run has the same life:

1. Its settings are resolved, until none depends on how it was given (`resolving`, `Job.settle`).
   config.yaml and the command that the report prints are made from those alone.
2. All that can be refused is checked: here what holds for every command, and in the command's
   function the rest.
3. Only then is the folder touched, by `Job.begin` or, for one model, by `ModelRun.train`.
"""

import datetime
import functools
import inspect
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from toyformer.cli.inputs import inputs_named_in, protect
from toyformer.cli.job import Job, files_of
from toyformer.cli.merging import inherited, resolve
from toyformer.cli.parser import parse_flags
from toyformer.config import Appearance, Wandb
from toyformer.config.flags import Text
from toyformer.config.validation import flatten
from toyformer.errors import InputError, RunError
from toyformer.runs import folder as files
from toyformer.runs import manifest
from toyformer.runs.layout import DATA_FILES
from toyformer.runs.lock import writing
from toyformer.runs.results import Results
from toyformer.support.devices import out_of_memory_as_error, torchrun_rank
from toyformer.support.program import handle_errors


class CommonFlags(Appearance):
    """The flags of every command. A flag's docstring is its line in the help."""

    config: Text | None = None
    """a YAML file, a run's folder to repeat or, for training, a recipe's name; flags override it"""
    out: Text | None = None
    """the folder for the results (default: a new one under runs/)"""
    overwrite: bool = False
    """replace the results that the folder holds"""
    wandb: Wandb = Wandb()


class Command:
    """A function of a `Job` and of what was `chosen`. The class of that declares the flags."""

    def __init__(self, function: Callable[..., Results]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name = Path(inspect.getfile(function)).stem.replace("_", "-")
        self.flags: type[CommonFlags] = function.__annotations__["chosen"]
        self.__signature__ = inspect.signature(self.flags).replace(return_annotation=Results)

    @out_of_memory_as_error()  # a worker's error is raised again in this process
    def __call__(self, **keywords: Any) -> Results:
        """Check every setting and the folder, and only then do the work."""
        typed = flatten(keywords)
        flags = resolve(self.name, self.flags, typed)
        job = Job(self.name, flags, set(typed), self._folder(flags))
        if torchrun_rank() > 0:  # only the first rank writes
            return self.function(job, flags)
        with writing(job.folder):
            view = self.function.__globals__.get("VIEW")
            manifest.require_free(job.folder, files_of(view) if view else DATA_FILES)
            if flags.overwrite:
                protect(inputs_named_in(flags), [job.folder])
            elif manifest.own_paths(job.folder) and not job.resuming:
                also = " or --resume to go on with them" if hasattr(flags, "resume") else ""
                raise InputError(
                    f"{job.folder} holds results: add --overwrite to replace them{also}"
                )
            results = self.function(job, flags)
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

    def _folder(self, flags: CommonFlags) -> Path:
        if flags.out is None:
            # The random end keeps apart sweep agents that start in the same second.
            now = datetime.datetime.now()
            return Path("runs", f"{self.name}-{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}")
        folder = Path(flags.out).expanduser()
        nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"--out {folder} cannot be a folder: {nearest} is a file")
        return folder


command = Command
