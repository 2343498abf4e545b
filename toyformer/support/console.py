"""Messages, tables and progress bars that survive any terminal and any text."""

import contextlib
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text


def _printable(text: str) -> str:
    """A Windows console in cp1252 cannot show 記, and must not crash on it."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def quoted(*words: Path | str) -> str:
    """Paths or words as they must be typed in this system's shell."""
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(map(str, words))


def say(text: str = "") -> None:
    """Print a line of results."""
    print(_printable(text), flush=True)


def warn(text: str) -> None:
    """Print a line about something that the user should know, though the work goes on."""
    print(_printable(f"warning: {text}"), file=sys.stderr, flush=True)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table whole, even where the terminal is too narrow for it."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(Text(_printable(title)), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    Console(width=400).print(table)


@contextlib.contextmanager
def progress(title: str, total: float = 1) -> Iterator[Callable[..., None]]:
    """A progress bar. Call what it yields with the work just done, and a remark if any."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[remark]}", markup=False),
        console=Console(stderr=True, force_jupyter=False),
        refresh_per_second=4,
        redirect_stdout=False,
    )
    task = bar.add_task(_printable(title), total=total, remark="")

    def advance(amount: float = 1, remark: str = "") -> None:
        bar.update(task, advance=amount, remark=remark)
        if amount and not bar.live.is_started:  # not before: a refusal should be the only line
            bar.start()

    try:
        yield advance
        bar.update(task, completed=total)  # shares may add up to a hair less
    finally:
        if bar.live.is_started:
            bar.stop()


def command_line(command: str, flags: Mapping[str, Any]) -> str:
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
