"""Starting another Python process that runs a module of this same copy of toyformer."""

import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any


def start_module(
    module: str, *arguments: object, environment: Mapping[str, str] = os.environ, **pipes: Any
) -> subprocess.Popen[bytes]:
    """Start `python -m module` in its own process group.

    Ctrl-C therefore reaches only the parent, which is responsible for stopping the child.
    """
    if sys.platform == "win32":
        group_options: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        group_options: dict[str, Any] = {"start_new_session": True}
    # The working folder may hold another toyformer, such as a clone. With -P and this process's
    # import path, the child imports the same one as its parent.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        env={**environment, "PYTHONPATH": os.pathsep.join(sys.path)},
        **group_options,
        **pipes,
    )
