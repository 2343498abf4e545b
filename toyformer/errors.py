"""The failures that toyformer reports in one line instead of a traceback."""

import difflib
from collections.abc import Iterable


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


def one_line(error: BaseException) -> str:
    """A library's error, fit to be quoted inside one of ours."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.split())[:300] or type(error).__name__
