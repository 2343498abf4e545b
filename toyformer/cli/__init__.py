"""The `toyformer` program, which finds a command by name and hands it its arguments.

Nothing slow is imported until a command is chosen.
"""

import ast
import importlib.util
import pkgutil
import sys
from typing import Any

from toyformer import __version__
from toyformer.errors import InputError, did_you_mean
from toyformer.support.console import say
from toyformer.support.program import handle_errors, pause_gc

_COMMAND_PREFIXES = {"demos": "demo ", "train": "", "commands": ""}
"""The prefix of each package's commands. A script's docstring is its line in the help."""


def command_modules() -> dict[str, str]:
    """Return the name of each command's module, keyed by what a user types."""
    return {
        prefix + script.name.replace("_", "-"): f"toyformer.{package}.{script.name}"
        for package, prefix in _COMMAND_PREFIXES.items()
        for script in pkgutil.iter_modules(importlib.import_module(f"toyformer.{package}").__path__)
        if script.name != "from_scratch"  # That script stands alone and is not a command.
    }


def full_command_name(name: str) -> str:
    """Return what a user types for a command, such as `demo recall` for `recall`."""
    return name if name in command_modules() else f"demo {name}"


def usage() -> str:
    """Return the help text. It parses the scripts, since importing them would import torch."""
    lines = [
        "usage: toyformer COMMAND [flags]\n\nSee how transformer layers remember.\n\ncommands:"
    ]
    for name, module in command_modules().items():
        spec: Any = importlib.util.find_spec(module)
        lines.append(f"  {name:<19}{ast.get_docstring(ast.parse(spec.loader.get_source(module)))}")
    lines.append("\nExample:\n  toyformer demo recall --stores outer relu2 softmax")
    return "\n".join([*lines, "\ntoyformer COMMAND --help lists a command's flags."])


def load_command(name: str) -> Any:
    """Import and return a command's module."""
    if name not in (known := command_modules()):
        raise InputError(
            f"unknown command {name!r}{did_you_mean(name, known)}: see toyformer --help"
        )
    return importlib.import_module(known[name])


def main(arguments: list[str] | None = None) -> None:
    """Run the command that the arguments name."""
    words = sys.argv[1:] if arguments is None else arguments
    length = 2 if words[:1] == ["demo"] else 1
    name = " ".join(words[:length])
    if name == "--version":
        say(f"toyformer {__version__}")
    elif name.removeprefix("demo").strip() in ("", "-h", "--help", "help"):
        say(usage())
    else:
        with handle_errors():
            with pause_gc():
                module = load_command(name)
            module.run(**module.run.parse(words[length:]))
