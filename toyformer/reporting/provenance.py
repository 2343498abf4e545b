"""What was run: the command that repeats it, and its main settings in words."""

import shlex
import subprocess
import sys
from collections.abc import Mapping
from typing import Any


def command_line(command: str, flags: Mapping[str, Any]) -> str:
    """`toyformer demo recall --stores outer relu2`, quoted for this system's shell."""
    words = ["toyformer", *command.split()]
    for name, value in flags.items():
        flag = name if "." in name else name.replace("_", "-")
        values = [
            "null" if each is None else str(each)
            for each in (value if isinstance(value, list | tuple) else [value])
        ]
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif name == "folders":
            words += values
        elif any(each.startswith("-") for each in values):  # or it would be taken for a flag
            words += [f"--{flag}={each}" for each in values]
        else:
            words += [f"--{flag}", *values]
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(words)
