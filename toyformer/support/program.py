"""Running as a program: expected errors become one line and an exit status."""

import contextlib
import gc
import io
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

from toyformer.errors import InputError, RunError, Stopped, one_line


@contextlib.contextmanager
def pause_gc() -> Iterator[None]:
    """The libraries make millions of lasting objects, which the collector need never visit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def handle_errors() -> Iterator[None]:
    """Inside this, an expected failure is one line and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # 記 on a console in cp1252
    earlier = signal.signal(signal.SIGTERM, _terminate)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except InputError as error:
        _leave(2, f"error: {error}")
    except RunError as error:
        _leave(1, f"error: {error}")
    except OSError as error:
        _leave(1, f"error: {one_line(error)}" + (f": {error.filename}" if error.filename else ""))
    except KeyboardInterrupt as stop:
        _leave(128 + getattr(stop, "signal_number", signal.SIGINT), str(stop) or "stopped")
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _terminate(number: int, frame: object) -> NoReturn:
    raise Stopped(number)


def _show_warning(message: object, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _leave(status: int, message: str) -> NoReturn:
    print(f"toyformer: {' '.join(message.splitlines())}", file=sys.stderr)
    raise SystemExit(status)
