"""Which device the work runs on, and which process this is among several."""

import os

import torch

from toyformer.errors import InputError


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
    """CUDA if there is one. MPS lacks float64, so it is used only when asked for."""
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    return device


def torchrun_size() -> tuple[int, int] | None:
    """The processes on each machine and the machines, if torchrun started this process."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    devices = int(os.environ["LOCAL_WORLD_SIZE"])
    return devices, int(os.environ["WORLD_SIZE"]) // devices


def torchrun_rank() -> int:
    """This process's rank under torchrun, and otherwise 0."""
    return int(os.environ["RANK"]) if torchrun_size() else 0
