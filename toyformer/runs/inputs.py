"""Checks that keep a command from replacing the files that it reads."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from toyformer.config import Settings, flags
from toyformer.config.appearance import STYLES
from toyformer.data.glyphs.characters import CHARSETS
from toyformer.errors import InputError
from toyformer.runs import folder as run_folder
from toyformer.runs import layout, manifest

_BUILT_IN_NAMES = {"charset": set(CHARSETS), "style": set(STYLES)}
"""These names are not paths, even beside a folder that is called the same."""


def input_paths(settings: Settings) -> Iterator[Path]:
    """Yield the paths in the flags that are marked as inputs, and the models of input runs."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if not value or value in _BUILT_IN_NAMES.get(name, ()):
            continue
        reads_runs = flags.READS_RUNS in field.metadata
        if reads_runs or flags.READS_FILE in field.metadata:
            for text in [value] if isinstance(value, str) else value:
                path = Path(text).expanduser()
                yield path
                if reads_runs:
                    with contextlib.suppress(InputError):  # The command reports a bad run itself.
                        yield from (run / layout.MODEL for run in run_folder.find_runs(path))


def refuse_replacing_inputs(inputs: Iterable[Path], folders: Iterable[Path]) -> None:
    """Raise an error if replacing the results in these folders would remove any of an input."""
    to_delete = {path.resolve() for folder in folders for path in manifest.owned_paths(folder)}
    affected_folders = {path.parent for path in to_delete}
    for path in inputs:
        resolved = path.resolve()
        if resolved in affected_folders or to_delete.intersection([resolved, *resolved.parents]):
            raise InputError(
                f"the results would replace {path}, which is being read: choose another --out"
            )
