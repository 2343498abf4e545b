"""Ctrl-C goes to a whole process group, so a worker needs a group of its own."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

from toyformer.support.processes import start_module


def test_a_worker_leads_its_own_process_group(monkeypatch):
    Path("my_worker.py").write_text("import os; print(os.getpgrp())")
    monkeypatch.syspath_prepend(Path.cwd())
    with start_module("my_worker", stdout=subprocess.PIPE) as worker:
        assert int(worker.stdout.read()) == worker.pid != os.getpgrp()


def test_windows_is_asked_for_a_new_group_since_it_ignores_sessions():
    with (
        patch.object(sys, "platform", "win32"),
        patch.object(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, create=True),
        patch.object(subprocess, "Popen") as popen,
    ):
        start_module("my_worker")
    assert popen.call_args.kwargs["creationflags"] == 0x200
