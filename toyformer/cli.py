"""The `toyformer` program: finds a command by name and hands it its arguments.

Nothing slow is imported until a command is chosen.
"""

import gc
import importlib
import io
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from toyformer import __version__
from toyformer.errors import InputError, RunError, Stopped, one_line, suggestion

COMMANDS = {
    "demo recall": ("demos.recall", "a glyph as each store recalls it while memories are added"),
    "demo interference": (
        "demos.interference",
        "interference against memories, and its prediction",
    ),
    "demo long-context": (
        "demos.long_context",
        "attention's rules for sharpening, to 2 million memories",
    ),
    "demo capacity": ("demos.capacity", "how many memories each store holds"),
    "demo weights": ("demos.weights", "every memory's weight in one recall"),
    "demo gradient": ("demos.gradient", "a layer trained by SGD is a store of its training inputs"),
    "train": ("train.train", "train one transformer to store and recall glyphs"),
    "compare": ("train.compare", "train one for each store, and rank them"),
    "glyphs": ("commands.glyphs", "see and save what a font and characters would store"),
    "report": ("commands.report", "figures and an HTML page from saved results"),
    "app": ("commands.app", "explore the stores in a browser"),
}


def full_name(name: str) -> str:
    """What a user types for the command in the file of this name."""
    return name if name in COMMANDS else f"demo {name}"


def usage() -> str:
    """The list of commands."""
    lines = [f"  {name:<19}{about}" for name, (_, about) in COMMANDS.items()]
    return "\n".join(
        [
            "usage: toyformer COMMAND [flags]\n\nSee how transformer layers remember.\n\ncommands:",
            *lines,
            "\nExample:\n  toyformer demo recall --stores outer relu2 softmax",
            "\ntoyformer COMMAND --help lists a command's flags.",
        ]
    )


def main(arguments: list[str] | None = None) -> None:
    """Run the command that the arguments name."""
    words = sys.argv[1:] if arguments is None else arguments
    guarded(lambda: _dispatch(words))


def _dispatch(words: list[str]) -> None:
    length = 2 if words[:1] == ["demo"] else 1
    name = " ".join(words[:length])
    if name in COMMANDS:
        module = _import_quickly(f"toyformer.{COMMANDS[name][0]}")
        (module if name == "app" else module.run).main(words[length:])
    elif name == "--version":
        print(f"toyformer {__version__}")
    elif name.removeprefix("demo").strip() in ("", "-h", "--help", "help"):
        print(usage())
    else:
        raise InputError(
            f"unknown command {name!r}{suggestion(name, COMMANDS)}: see toyformer --help"
        )


def _import_quickly(name: str) -> Any:
    """The libraries make millions of lasting objects, which the collector need never visit."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def guarded(work: Callable[[], object]) -> None:
    """Do the work as a program: an expected failure is one line and an exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # 記 on a console in cp1252
    earlier = signal.signal(signal.SIGTERM, _terminate)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            work()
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
