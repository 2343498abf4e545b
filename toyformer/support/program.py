"""Running as a program, where an expected error becomes one line and an exit status."""

import contextlib
import gc
import io
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

from toyformer.errors import InputError, RunError, Stopped, one_line_message
from toyformer.support import console


@contextlib.contextmanager
def pause_gc() -> Iterator[None]:
    """Pause garbage collection, and on exit exempt all existing objects from it.

    Importing the libraries creates millions of long-lived objects that it need never visit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def handle_errors() -> Iterator[None]:
    """Report an expected failure as one line on stderr, and exit with the matching status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console in cp1252 cannot show 記.
    previous_handler = signal.signal(signal.SIGTERM, _raise_stopped)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except InputError as error:
        _exit_with_message(2, f"error: {error}")
    except RunError as error:
        _exit_with_message(1, f"error: {error}")
    except OSError as error:
        _exit_with_message(
            1,
            f"error: {one_line_message(error)}" + (f": {error.filename}" if error.filename else ""),
        )
    except KeyboardInterrupt as stop:
        _exit_with_message(
            128 + getattr(stop, "signal_number", signal.SIGINT), str(stop) or "stopped"
        )
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _raise_stopped(number: int, frame: object) -> NoReturn:
    raise Stopped(number)


def _show_warning(message: object, *_: Any, **__: Any) -> None:
    console.warn(str(message))


def _exit_with_message(status: int, message: str) -> NoReturn:
    with console.ignore_closed_pipe(sys.stderr):
        print(f"toyformer: {' '.join(message.splitlines())}", file=sys.stderr)
    raise SystemExit(status)
