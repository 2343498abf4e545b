"""Which device the work runs on, and which process this is among several."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Iterator

import torch

from toyformer.errors import InputError, RunError, one_line


def available(device: str) -> str:
    """The device's name, if this machine has it."""
    try:
        kind = "cpu" if device == "auto" else torch.device(device).type
    except RuntimeError:
        kind = ""
    if kind not in ("cpu", "cuda", "mps"):
        raise InputError(f"device should be auto, cpu, cuda, cuda:N or mps, not {device!r}")
    if kind != "cpu" and (torch.device(device).index or 0) >= getattr(torch, kind).device_count():
        raise InputError(f"device {device} is not available on this machine: use --device cpu")
    return device


def choose_device(device: str) -> str:
    """CUDA if there is one that works. MPS lacks float64, so it is used only when asked for."""
    if device != "auto":
        return device
    return "cuda" if torch.cuda.is_available() and _cuda_works() else "cpu"


@functools.cache
def _cuda_works() -> bool:
    """A GPU that is too old for this build of torch is found, and fails at its first sum."""
    own = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        torch.ones(1, device=own).sum().item()
    except (RuntimeError, AssertionError) as error:
        trouble = f"the GPU cannot be used ({one_line(error)})"
        if torchrun_size():  # a rank on the CPU could not meet those whose GPUs work
            raise RunError(f"{trouble}: free {own} or use --device cpu") from error
        warnings.warn(f"{trouble}: using the CPU", stacklevel=1)
        return False
    return True


@contextlib.contextmanager
def out_of_memory_as_error() -> Iterator[None]:
    """Inside this, a failed allocation on any device is a `RunError` that says what to do."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On the CPU and on MPS, torch raises a plain RuntimeError, so only its words tell.
        signs = "MemoryError|out of memory|DefaultCPUAllocator|bad_alloc|Invalid buffer size"
        if not re.search(signs, repr(error)):
            raise
        raise RunError(
            "the memory is used up: use fewer memories, a smaller model or batch or, "
            "in the place of a GPU, --device cpu"
        ) from error


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Inside this, torch uses so many threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def torchrun_size() -> tuple[int, int] | None:
    """The processes on each machine and the machines, if torchrun started this process."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    return devices, int(os.environ["WORLD_SIZE"]) // devices


def torchrun_rank() -> int:
    """This process's rank under torchrun, and otherwise 0."""
    return int(os.environ["RANK"]) if torchrun_size() else 0
