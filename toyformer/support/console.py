"""Messages, tables and progress bars that survive any terminal and any text."""

import contextlib
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

T = TypeVar("T")
Advance = Callable[..., None]
"""Is told the training steps that were just done, and perhaps a remark."""


def _printable(text: str) -> str:
    """A Windows console in cp1252 cannot show 記, and must not crash on it."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def quoted(*words: Path | str) -> str:
    """Paths or words as they must be typed in this system's shell."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(map(str, words))


def say(text: str) -> None:
    """Print a line of results."""
    print(_printable(text), flush=True)


def warn(text: str) -> None:
    """Print a line about something that the user should know, though the work goes on."""
    tqdm.write(_printable(f"warning: {text}"), sys.stderr)  # above any progress bar


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table whole, even where the terminal is too narrow for it."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(Text(_printable(title)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    Console(width=400).print(table)


def progress(title: str, items: Iterable[T]) -> "tqdm[T]":
    """A progress bar over some items. It shows on a terminal, once the work takes a while."""
    shape = "{desc} {bar:40} {percentage:3.0f}% {remaining} left{postfix}"
    return tqdm(items, title, leave=False, disable=None, delay=0.5, bar_format=shape)


@contextlib.contextmanager
def training_progress(title: str, steps: int) -> Iterator[Advance]:
    """The same, for steps that are reported as they are done."""
    with progress(title, range(steps)) as bar:

        def advance(steps: int, remark: str = "") -> None:
            bar.set_postfix_str(remark, refresh=False)
            bar.update(steps)

        yield advance


def command_line(command: str, flags: dict[str, Any]) -> str:
    """`toyformer demo recall --stores outer relu2`, quoted for this system's shell."""
    # The folders go first: after a flag that takes a list, they would be read as part of it.
    words = ["toyformer", *command.split(), *map(str, flags.get("folders", ()))]
    for name, value in flags.items():
        if name == "folders":
            continue
        flag = name if "." in name else name.replace("_", "-")
        values = [
            "null" if each is None else str(each)
            for each in (value if isinstance(value, list | tuple) else [value])
        ]
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif any(each.startswith("-") for each in values):  # or it would be taken for a flag
            words += [f"--{flag}={each}" for each in values]
        else:
            words += [f"--{flag}", *values]
    return quoted(*words)
