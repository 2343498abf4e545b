"""The failures that toyformer reports in one line instead of a traceback."""

import contextlib
import difflib
from collections.abc import Collection, Iterable, Iterator


class InputError(ValueError):
    """A setting, file or tensor cannot be used. The command line exits with status 2."""


class DamagedError(InputError):
    """A file of a run folder is missing, damaged or not toyformer's."""


class StaleError(InputError):
    """A run folder was made with other settings than those that would go on with it."""


class RunError(RuntimeError):
    """Work that had started cannot go on. The command line exits with status 1."""


class DivergedError(RunError):
    """The loss or the weights stopped being finite."""


class Stopped(KeyboardInterrupt):
    """A signal ended the work. The command line exits with 128 plus its number."""

    def __init__(self, signal_number: int, message: str = "stopped") -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggestion(typed: str, known: Iterable[str]) -> str:
    """Text to append to an error when `typed` looks like a slip for a known name."""
    close = difflib.get_close_matches(typed, list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def unknown(what: str, name: str, known: Collection[str], otherwise: str = "") -> InputError:
    """The error for a name that is not among the `known`. It lists those."""
    choices = f"choose from {', '.join(known)}" if known else "there are none here"
    return InputError(f"unknown {what} {name!r}{suggestion(name, known)}: {choices}{otherwise}")


def one_line(error: BaseException) -> str:
    """A library's error, fit to be quoted inside one of ours."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.split())[:300] or type(error).__name__


@contextlib.contextmanager
def as_input_error(problem: str, *kinds: type[Exception]) -> Iterator[None]:
    """Inside this, an error of one of these kinds is bad input, and is quoted after `problem`."""
    try:
        yield
    except kinds as error:
        raise InputError(f"{problem}: {one_line(error)}") from error
