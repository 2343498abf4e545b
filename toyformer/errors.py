"""The failures that toyformer reports in one line instead of a traceback."""

import contextlib
import difflib
from collections.abc import Collection, Iterable, Iterator


class InputError(ValueError):
    """A setting, file or tensor cannot be used. The command line exits with status 2."""


class DamagedFileError(InputError):
    """A file of a run folder is missing, damaged or not toyformer's."""


class SettingsChangedError(InputError):
    """A run folder was made with settings that differ from those given to continue it."""


class RunError(RuntimeError):
    """Work that has started cannot continue. The command line exits with status 1."""


class DivergedError(RunError):
    """The loss or the weights stopped being finite."""


class Stopped(KeyboardInterrupt):
    """A signal ended the work. The command line exits with 128 plus its number."""

    def __init__(self, signal_number: int, message: str = "stopped") -> None:
        super().__init__(message)
        self.signal_number = signal_number


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """Return a hint to append to an error if `typed` looks like a typo of a known name."""
    matches = difflib.get_close_matches(typed, list(known), n=1)
    return f" (did you mean {matches[0]}?)" if matches else ""


def unknown_name_error(
    what: str, name: str, known: Collection[str], alternative: str = ""
) -> InputError:
    """Return the error for a name that is not in `known`. Its message lists the choices."""
    choices = f"choose from {', '.join(known)}" if known else "there are none here"
    return InputError(f"unknown {what} {name!r}{did_you_mean(name, known)}: {choices}{alternative}")


def one_line_message(error: BaseException) -> str:
    """Return a library's error message as one short line, to quote inside one of ours."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.split())[:300] or type(error).__name__


@contextlib.contextmanager
def as_input_error(problem: str, *error_types: type[Exception]) -> Iterator[None]:
    """Turn errors of the given types into an `InputError` that quotes them after `problem`."""
    try:
        yield
    except error_types as error:
        raise InputError(f"{problem}: {one_line_message(error)}") from error
