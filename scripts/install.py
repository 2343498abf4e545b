"""The two steps of the Makefile's setup that pip cannot decide by itself.

`install.py venv` makes .venv, and `install.py torch` puts a CPU build of PyTorch in the Python that
runs it, if that suits the machine. It runs before anything is installed, so it uses only the
standard library, and only syntax that Python 3.6 can read far enough to say that it is too old.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST = (3, 11)
NEWEST = (3, 14)
"""The last Python for which the PyTorch in constraints.txt has wheels."""
CPU_INDEX = os.environ.get("TORCH_CPU_INDEX") or "https://download.pytorch.org/whl/cpu"

VENV = Path(".venv")
READY = VENV / "ready"
"""The Makefile installs again whenever this changes. It names the Python, if we made the folder."""
INSTALLED = VENV / "core"
THIS_PYTHON = f"{sys.version} in {sys.base_prefix}"


def succeeds(*command: str) -> bool:
    """Whether a program exists and exits with status 0. Its output is not shown."""
    quiet = subprocess.DEVNULL
    found = shutil.which(command[0]) is not None
    return found and subprocess.call(command, stdout=quiet, stderr=quiet) == 0


def prepare_venv() -> None:
    """Keep a .venv that works, and otherwise make one with the Python that runs this."""
    is_supported = OLDEST <= sys.version_info[:2] <= NEWEST
    check = f"import pip, sys; sys.exit(not {OLDEST} <= sys.version_info[:2] <= {NEWEST})"
    works = succeeds(str(VENV / "bin/python"), "-c", check)
    if works and not (is_supported and another_python_failed()):
        if not READY.exists():
            READY.touch()
        return
    if not is_supported:
        oldest, newest, this = (f"{v[0]}.{v[1]}" for v in (OLDEST, NEWEST, sys.version_info))
        sys.exit(
            f"toyformer's tested libraries need Python {oldest} to {newest}, and this is {this}. "
            f"Choose another, as in: make run PYTHON=python{newest}"
        )
    if VENV.exists():
        print("Making .venv again, since it is unfinished or belongs to another Python.")
    if subprocess.call([sys.executable, "-m", "venv", "--clear", str(VENV)]) != 0:
        sys.exit(f"{sys.executable} could not make .venv.")
    READY.write_text(THIS_PYTHON)


def another_python_failed() -> bool:
    """Whether we made .venv with a different Python, and the install into it never finished."""
    made_by = READY.read_text() if READY.exists() else ""
    return made_by not in ("", THIS_PYTHON) and not INSTALLED.exists()


def install_cpu_torch() -> None:
    """On Linux, PyPI's PyTorch brings about 3 GB of CUDA, which only an NVIDIA GPU can use."""
    from importlib.metadata import distributions  # which Python 3.7 lacks

    if sys.platform != "linux" or succeeds("nvidia-smi", "--list-gpus"):
        return
    pins = Path("constraints.txt").read_text().splitlines()
    (version,) = (pin.partition("==")[2] for pin in pins if pin.startswith("torch=="))
    if any(torch.version.partition("+")[0] == version for torch in distributions(name="torch")):
        return  # The user may have chosen this build, for a GPU that is not visible from here.

    # Its dependencies are left to the main install, which takes them from the usual sources.
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", f"torch=={version}+cpu"]
    if succeeds(*pip):
        return
    print(f"There is no NVIDIA GPU, so PyTorch's CPU build comes from {CPU_INDEX}.", flush=True)
    if subprocess.call([*pip, "--index-url", CPU_INDEX, "--retries", "1"]) != 0:
        print("That failed, so pip will take its default PyTorch, which may be about 3 GB.")


if __name__ == "__main__":
    steps = {"venv": prepare_venv, "torch": install_cpu_torch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    steps[parser.parse_args().step]()
