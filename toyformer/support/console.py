"""Messages, tables and progress bars that work with any terminal and any text."""

import contextlib
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TextIO, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

T = TypeVar("T")


class ProgressCallback(Protocol):
    """A callback that receives the number of steps just completed, and an optional remark."""

    def __call__(self, steps: int, remark: str = "", /) -> None: ...


def _escape_unprintable(text: str) -> str:
    """Escape what stdout cannot encode, so that 記 does not crash a Windows console in cp1252."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def shell_quote(*words: Path | str) -> str:
    """Return paths or words quoted and joined as they must be typed in this system's shell."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(map(str, words))


@contextlib.contextmanager
def ignore_closed_pipe(stream: TextIO) -> Iterator[None]:
    """Discard a stream's output once its reader has gone, as `head` does after a few lines.

    The work goes on, so that piping a training into `head` does not lose the model.
    """
    try:
        yield
    except BrokenPipeError:
        with Path(os.devnull).open("wb") as devnull:
            os.dup2(devnull.fileno(), stream.fileno())


def say(text: str) -> None:
    """Print a line of results."""
    with ignore_closed_pipe(sys.stdout):
        print(_escape_unprintable(text), flush=True)


def warn(text: str) -> None:
    """Print a warning about something that does not stop the work."""
    # tqdm prints the line above any progress bar.
    with ignore_closed_pipe(sys.stderr):
        tqdm.write(_escape_unprintable(f"warning: {text}"), sys.stderr)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table without truncating it, even if the terminal is too narrow."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(Text(_escape_unprintable(title)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(_escape_unprintable(cell)) for cell in row))
    terminal = Console(width=400)
    with terminal.capture() as captured:  # If rich wrote to a closed pipe itself, it would exit.
        terminal.print(table)
    say(captured.get().removesuffix("\n"))


def progress_bar(title: str, items: Iterable[T]) -> "tqdm[T]":
    """Wrap `items` in a progress bar, which appears only on a terminal and after a short delay."""
    bar_format = "{desc} {bar:40} {percentage:3.0f}% {remaining} left{postfix}"
    return tqdm(items, title, leave=False, disable=None, delay=0.5, bar_format=bar_format)


@contextlib.contextmanager
def training_progress(title: str, steps: int) -> Iterator[ProgressCallback]:
    """Show a progress bar, and yield the callback that reports completed steps to it."""
    with progress_bar(title, range(steps)) as bar:

        def advance(steps: int, remark: str = "") -> None:
            bar.set_postfix_str(remark, refresh=False)
            bar.update(steps)

        yield advance


def command_line(command: str, flags: dict[str, Any]) -> str:
    """Return a quoted shell command, such as `toyformer demo recall --stores outer relu2`."""
    # The folders go first: after a flag that takes a list, they would be read as part of it.
    words = ["toyformer", *command.split(), *map(str, flags.get("folders", ()))]
    for name, value in flags.items():
        if name == "folders":
            continue
        flag = name if "." in name else name.replace("_", "-")
        values = [
            "null" if item is None else str(item)
            for item in (value if isinstance(value, list | tuple) else [value])
        ]
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif any(item.startswith("-") for item in values):  # It would be parsed as a flag.
            words += [f"--{flag}={item}" for item in values]
        else:
            words += [f"--{flag}", *values]
    return shell_quote(*words)
