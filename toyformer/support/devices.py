"""Choosing the device to run on, and finding this process's place under torchrun."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Iterator

import torch

from toyformer.errors import InputError, RunError, one_line_message


def require_available(device: str) -> str:
    """Return `device` unchanged, or raise `InputError` if this machine does not have it."""
    try:
        device_type = "cpu" if device == "auto" else torch.device(device).type
    except RuntimeError:
        device_type = ""
    if device_type not in ("cpu", "cuda", "mps"):
        raise InputError(f"device should be auto, cpu, cuda, cuda:N or mps, not {device!r}")
    if (
        device_type != "cpu"
        and (torch.device(device).index or 0) >= getattr(torch, device_type).device_count()
    ):
        raise InputError(f"device {device} is not available on this machine: use --device cpu")
    return device


def choose_device(device: str) -> str:
    """Resolve "auto" to CUDA if a GPU works, and otherwise to the CPU.

    MPS lacks float64, so it is used only when it is requested by name.
    """
    if device != "auto":
        return device
    return "cuda" if torch.cuda.is_available() and _cuda_works() else "cpu"


@functools.cache
def _cuda_works() -> bool:
    """Run a small sum, because torch also reports GPUs that are too old for its build."""
    local_device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        torch.ones(1, device=local_device).sum().item()
    except (RuntimeError, AssertionError) as error:
        problem = f"the GPU cannot be used ({one_line_message(error)})"
        if torchrun_size():  # A rank on the CPU could not communicate with ranks on GPUs.
            raise RunError(f"{problem}: free {local_device} or use --device cpu") from error
        warnings.warn(f"{problem}: using the CPU", stacklevel=1)
        return False
    return True


@contextlib.contextmanager
def out_of_memory_as_error() -> Iterator[None]:
    """Turn a failed allocation on any device into a `RunError` that says what to do."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On the CPU and on MPS, torch raises a plain RuntimeError, so we must check the message.
        pattern = "MemoryError|out of memory|DefaultCPUAllocator|bad_alloc|Invalid buffer size"
        if not re.search(pattern, repr(error)):
            raise
        raise RunError(
            "out of memory: use fewer memories, a smaller model or a smaller batch; on a GPU, you "
            "can also try --device cpu"
        ) from error


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set the number of torch's CPU threads for the duration of the context."""
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


def torchrun_size() -> tuple[int, int] | None:
    """Return the processes per node and the number of nodes, or None outside torchrun."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    return devices, int(os.environ["WORLD_SIZE"]) // devices


def torchrun_rank() -> int:
    """Return this process's global rank under torchrun, and otherwise 0."""
    return int(os.environ["RANK"]) if torchrun_size() else 0
