"""Starting another Python process that runs a part of this same toyformer."""

import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any


def start_module(
    module: str, *arguments: object, environment: Mapping[str, str] = os.environ, **pipes: Any
) -> subprocess.Popen[bytes]:
    """Run `python -m module`. Ctrl-C reaches this process alone, which must stop that one."""
    if sys.platform == "win32":
        own_group: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        own_group: dict[str, Any] = {"start_new_session": True}
    # -P and this process's path: the working folder may hold another toyformer, such as a clone.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        env={**environment, "PYTHONPATH": os.pathsep.join(sys.path)},
        **own_group,
        **pipes,
    )
