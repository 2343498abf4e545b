"""The processes of a run on several devices.

Lightning's own launcher runs the whole program again for each rank, which suits neither a
comparison nor a notebook. Here the other ranks are started for one model, from its run folder.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from lightning.pytorch import Callback
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    TorchElasticEnvironment,
)

from toyformer.config import Recipe
from toyformer.errors import InputError
from toyformer.support.devices import choose_device, torch_threads, torchrun_size
from toyformer.support.plugins import is_importable
from toyformer.support.processes import start_module


class LocalRanks(LightningEnvironment):
    """One of several processes on this machine, which meet on a loopback port."""

    def __init__(self, rank: int, port: int | None = None) -> None:
        super().__init__()
        self._rank, self._main_port = rank, port or -1

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        return "127.0.0.1"

    def local_rank(self) -> int:
        return self._rank

    def node_rank(self) -> int:
        return 0


def check_ranks(recipe: Recipe, layers: list[str], callbacks: Sequence[object]) -> None:
    """Refuse processes, a precision or callbacks that cannot be had. `layers` are the user's."""
    devices, nodes = wanted = recipe.trainer.devices, recipe.trainer.num_nodes
    kind = torch.device(choose_device(recipe.device)).type
    if kind == "mps" and recipe.trainer.precision == "64-true":
        raise InputError("MPS has no float64: use --trainer.precision 32 or --device cpu")
    if (started := torchrun_size()) not in (None, wanted):
        raise InputError(f"torchrun started (devices, num_nodes) = {started}, not {wanted}")
    if started is None and nodes > 1:
        raise InputError("trainer.num_nodes above 1 needs torchrun on each machine")
    most = 4 * (os.cpu_count() or 1) if kind == "cpu" else getattr(torch, kind).device_count()
    if devices > most:
        raise InputError(f"trainer.devices is {devices}; this machine can run {most} on {kind}")
    if devices > 1 and ":" in recipe.device:
        raise InputError(
            f"--device {recipe.device} is one device: choose several with CUDA_VISIBLE_DEVICES"
        )
    unimportable = [name for name in layers if not is_importable(name)]
    starts_others = started is None and devices > 1
    if starts_others and unimportable:
        raise InputError(f"other processes cannot import {unimportable[0]}: put it in a module")
    if starts_others and callbacks:
        raise InputError("callbacks cannot reach other processes: start the script with torchrun")
    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise InputError("each of callbacks must be an instance of lightning.pytorch.Callback")


@contextlib.contextmanager
def cluster(
    recipe: Recipe, folder: Path, joining: LocalRanks | None
) -> Iterator[ClusterEnvironment]:
    """Where this process stands among the ranks. Without torchrun, the first starts the rest."""
    devices, threads = recipe.trainer.devices, torch.get_num_threads()
    others: list[subprocess.Popen[bytes]] = []
    environment: ClusterEnvironment = LightningEnvironment()
    if torchrun_size():
        environment = TorchElasticEnvironment()
    elif devices > 1:
        environment = joining or LocalRanks(0)
        threads = max(1, threads // devices)
        if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
        for rank in range(1, 1 if joining else devices):
            # They are told the device: left to choose, they might not all choose the same.
            arguments = [folder, choose_device(recipe.device), rank, environment.main_port]
            others.append(start_module("toyformer.training.rank_main", *arguments))
    try:
        with torch_threads(threads):
            yield environment
    finally:
        for process in others:
            process.kill()
            process.wait()
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
