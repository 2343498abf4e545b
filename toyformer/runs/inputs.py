"""No command replaces what it reads."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from toyformer.config import Settings, flags
from toyformer.config.appearance import STYLES
from toyformer.data.glyphs.characters import CHARSETS
from toyformer.errors import InputError
from toyformer.runs import folder as files
from toyformer.runs import layout, manifest

_BUILT_IN = {"charset": set(CHARSETS), "style": set(STYLES)}
"""These names are not paths, even beside a folder that is called the same."""


def inputs_named_in(settings: Settings) -> Iterator[Path]:
    """The paths in the flags that are marked as inputs, and the models inside those of runs."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if not value or value in _BUILT_IN.get(name, ()):
            continue
        reads_runs = flags.READS_RUNS in field.metadata
        if reads_runs or flags.READS_FILE in field.metadata:
            for text in [value] if isinstance(value, str) else value:
                path = Path(text).expanduser()
                yield path
                if reads_runs:
                    with contextlib.suppress(InputError):  # the command says what is wrong with it
                        yield from (run / layout.MODEL for run in files.find_runs(path))


def protect(inputs: Iterable[Path], folders: Iterable[Path]) -> None:
    """Refuse if replacing the results in these folders would remove an input, or a part of one."""
    doomed = {path.resolve() for folder in folders for path in manifest.own_paths(folder)}
    emptied = {path.parent for path in doomed}
    for path in inputs:
        real = path.resolve()
        if real in emptied or doomed.intersection([real, *real.parents]):
            raise InputError(
                f"the results would replace {path}, which is being read: choose another --out"
            )
