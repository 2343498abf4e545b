"""The `toyformer` program: finds a command by name and hands it its arguments.

Nothing slow is imported until a command is chosen.
"""

import ast
import contextlib
import gc
import importlib.util
import io
import pkgutil
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

from toyformer import __version__
from toyformer.errors import InputError, RunError, Stopped, one_line, suggestion

_PACKAGES = {"demos": "demo ", "train": "", "commands": ""}
"""Each script in these is a command, and its docstring is its line in the help."""


def commands() -> dict[str, str]:
    """Each command's module, by what a user types."""
    return {
        prefix + script.name.replace("_", "-"): f"toyformer.{package}.{script.name}"
        for package, prefix in _PACKAGES.items()
        for script in pkgutil.iter_modules(importlib.import_module(f"toyformer.{package}").__path__)
        if script.name != "from_scratch"  # which stands alone
    }


def full_name(name: str) -> str:
    """What a user types for the command in the file of this name."""
    return name if name in commands() else f"demo {name}"


def usage() -> str:
    """The list of commands. Their scripts are read, since importing them would import torch."""
    lines = [
        "usage: toyformer COMMAND [flags]\n\nSee how transformer layers remember.\n\ncommands:"
    ]
    for name, module in commands().items():
        spec: Any = importlib.util.find_spec(module)
        lines.append(f"  {name:<19}{ast.get_docstring(ast.parse(spec.loader.get_source(module)))}")
    lines.append("\nExample:\n  toyformer demo recall --stores outer relu2 softmax")
    return "\n".join([*lines, "\ntoyformer COMMAND --help lists a command's flags."])


def load(name: str) -> Any:
    """A command's module."""
    if name not in (known := commands()):
        raise InputError(f"unknown command {name!r}{suggestion(name, known)}: see toyformer --help")
    return importlib.import_module(known[name])


def main(arguments: list[str] | None = None) -> None:
    """Run the command that the arguments name."""
    words = sys.argv[1:] if arguments is None else arguments
    length = 2 if words[:1] == ["demo"] else 1
    name = " ".join(words[:length])
    if name == "--version":
        print(f"toyformer {__version__}")
    elif name.removeprefix("demo").strip() in ("", "-h", "--help", "help"):
        print(usage())
    else:
        with as_a_program():
            with collector_paused():
                module = load(name)
            module.run(**module.run.parse(words[length:]))


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """The libraries make millions of lasting objects, which the collector need never visit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def as_a_program() -> Iterator[None]:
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
