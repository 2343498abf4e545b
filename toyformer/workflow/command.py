"""`@command` makes a typed function callable with flags, keywords or a config file."""

import datetime
import functools
import inspect
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pydantic import create_model

from toyformer import cli, console
from toyformer.devices import torchrun_rank
from toyformer.errors import InputError, RunError
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.runs.lock import writing
from toyformer.settings import Appearance, Settings, Wandb, validated
from toyformer.settings.flags import Text
from toyformer.settings.recipe import INCIDENTAL
from toyformer.settings.validation import flatten, nest
from toyformer.settings.yaml_files import find_config, read_config, recipes
from toyformer.workflow.job import Job
from toyformer.workflow.parser import parse_flags

_STANDS_IN_FOR = {"model.key_dim": "dim", "charset": "text"}
"""A typed flag must beat a file's setting that would otherwise take its place."""


class Common(Appearance):
    """The flags of every command."""

    config: Text | None = None
    """a YAML file, a run's folder to repeat or, for training, a recipe's name; flags override it"""
    out: Text | None = None
    """the folder for the results (default: a new one under runs/)"""
    overwrite: bool = False
    """replace the results that the folder holds"""
    wandb: Wandb = Wandb()


class Command:
    """A function whose first parameter is its `Job`, and whose others are its flags.

    A further positional parameter is a group of flags, such as a `Recipe`.
    """

    def __init__(self, function: Callable[..., Results]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name = function, Path(inspect.getfile(function)).stem.replace("_", "-")
        _, *parameters = inspect.signature(function).parameters.values()
        self._groups = [p.annotation for p in parameters if p.kind is not p.KEYWORD_ONLY]
        self._keywords: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default)
            for p in parameters
            if p.kind is p.KEYWORD_ONLY
        }
        self.flags: type[Settings] = create_model(
            self.name, __base__=(Common, *self._groups), **self._keywords
        )
        self.__signature__ = inspect.signature(self.flags).replace(return_annotation=Results)

    def __call__(self, **keywords: Any) -> Results:
        """Check every setting and the folder, and only then do the work."""
        given = flatten(keywords)
        if given.get("dim") and given.get("model.key_dim"):
            raise InputError("--dim is short for --model.key_dim: give only one of them")
        displaced = {_STANDS_IN_FOR.get(name) for name in given} | {n.split(".")[0] for n in given}
        saved = self._from_files(given)
        chosen = {k: saved[k] for k in saved if k not in displaced and k.split(".")[0] not in given}
        flags: Any = validated(self.flags, nest(chosen | given))
        job = Job(self.name, flags, set(given), self._folder(flags))
        if flags.overwrite and getattr(flags, "font", None):
            font = Path(flags.font).expanduser()
            job.keep_apart_from([font] if font.is_dir() or font.name == files.GLYPHS else [])
        groups = [
            group.model_construct(**{name: getattr(flags, name) for name in group.model_fields})
            for group in self._groups
        ]
        keywords = {name: getattr(flags, name) for name in self._keywords}
        if torchrun_rank() > 0:  # only the first rank writes
            return self.function(job, *groups, **keywords)
        with writing(job.folder):
            if files.holds_results(job.folder) and not (flags.overwrite or keywords.get("resume")):
                also = " or --resume to go on with them" if "resume" in keywords else ""
                raise InputError(
                    f"{job.folder} holds results: add --overwrite to replace them{also}"
                )
            try:
                results = self.function(job, *groups, **keywords)
            except torch.OutOfMemoryError as error:
                raise RunError(
                    "the GPU's memory is used up: use fewer memories, a smaller model "
                    "or --device cpu"
                ) from error
            if lacking := files.missing_from(job.folder):
                raise RunError(f"files went missing while the command ran. {' '.join(lacking)}")
            return results

    def parse(self, arguments: list[str]) -> dict[str, Any]:
        """The flags on a command line, as keywords."""
        about = inspect.getdoc(self.function) or ""
        return parse_flags(self.name, about, self.flags, arguments, self._from_files({}))

    def main(self, arguments: list[str] | None = None) -> None:
        """Run as a program, with flags from the command line."""
        with cli.as_a_program():
            self(**self.parse(sys.argv[1:] if arguments is None else arguments))

    def _from_files(self, given: dict[str, Any]) -> dict[str, Any]:
        """Weakest first: the task's recipe or the run started from, the run resumed, `--config`."""
        settings: dict[str, Any] = {}
        if given.get("resume") and "resume" in self._keywords:
            settings = self._resumed(given)
        if given.get("config") is not None:
            settings |= read_config(find_config(given["config"]))
        if (start := (settings | given).get("start_from")) and "format_version" not in settings:
            own = flatten(files.load_settings(Path(start).expanduser())).items()
            shared = {k: v for k, v in own if k.split(".")[0] not in (*INCIDENTAL, "tuning")}
            return shared | settings if "task" in shared else settings
        # A saved run must not change when a recipe does: it gets the settings' own defaults.
        if "task" in self.flags.model_fields and "format_version" not in settings:
            task = str((settings | given).get("task", self.flags.model_fields["task"].default))
            settings = (read_config(recipes()[task]) if task in recipes() else {}) | settings
        return {k: v for k, v in settings.items() if k not in ("format_version", "command")}

    def _resumed(self, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("out") is None:
            raise InputError("--resume needs --out, the folder of the run to go on with")
        if given.get("overwrite"):
            raise InputError("--resume keeps a run and --overwrite replaces it: choose one")
        folder = Path(given["out"]).expanduser()
        if not files.holds_results(folder):
            if any(not name.startswith(("out", "resume", "wandb.", "device")) for name in given):
                console.warn(f"there is no run to resume in {folder}, so one starts there")
                return {}  # a job that is always started with --resume, on its first start
            raise InputError(f"there is no run to resume in {folder}")
        files.load_settings(folder)
        saved = read_config(folder / files.CONFIG)
        if saved.get("command") != self.name:
            raise InputError(f"{folder} is a run of {saved.get('command')}, not of {self.name}")
        return saved

    def _folder(self, flags: Any) -> Path:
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
