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


class LoopbackEnvironment(LightningEnvironment):
    """The cluster environment of processes on this machine, which meet on a loopback port."""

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


def check_trainer_settings(
    recipe: Recipe, user_layers: list[str], callbacks: Sequence[object]
) -> None:
    """Raise an error if the requested processes, precision or callbacks cannot work here."""
    devices, nodes = requested = recipe.trainer.devices, recipe.trainer.num_nodes
    device_type = torch.device(choose_device(recipe.device)).type
    if device_type == "mps" and recipe.trainer.precision == "64-true":
        raise InputError("MPS has no float64: use --trainer.precision 32 or --device cpu")
    if (started := torchrun_size()) not in (None, requested):
        raise InputError(f"torchrun started (devices, num_nodes) = {started}, not {requested}")
    if started is None and nodes > 1:
        raise InputError("trainer.num_nodes above 1 needs torchrun on each machine")
    max_devices = (
        4 * (os.cpu_count() or 1)
        if device_type == "cpu"
        else getattr(torch, device_type).device_count()
    )
    if devices > max_devices:
        raise InputError(
            f"trainer.devices is {devices}; this machine can run {max_devices} on {device_type}"
        )
    if devices > 1 and ":" in recipe.device:
        raise InputError(
            f"--device {recipe.device} is one device: choose several with CUDA_VISIBLE_DEVICES"
        )
    unimportable = [name for name in user_layers if not is_importable(name)]
    spawns_ranks = started is None and devices > 1
    if spawns_ranks and unimportable:
        raise InputError(f"other processes cannot import {unimportable[0]}: put it in a module")
    if spawns_ranks and callbacks:
        raise InputError(
            "callbacks cannot be passed to other processes: start the script with torchrun"
        )
    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise InputError("each callback must be an instance of lightning.pytorch.Callback")


@contextlib.contextmanager
def cluster_environment(
    recipe: Recipe, folder: Path, rank_environment: LoopbackEnvironment | None
) -> Iterator[ClusterEnvironment]:
    """Yield this process's cluster environment. Without torchrun, rank 0 starts the other ranks."""
    devices, threads = recipe.trainer.devices, torch.get_num_threads()
    processes: list[subprocess.Popen[bytes]] = []
    environment: ClusterEnvironment = LightningEnvironment()
    if torchrun_size():
        environment = TorchElasticEnvironment()
    elif devices > 1:
        environment = rank_environment or LoopbackEnvironment(0)
        threads = max(1, threads // devices)
        if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
        for rank in range(1, 1 if rank_environment else devices):
            # Pass the device, since the ranks might not all choose the same one.
            arguments = [folder, choose_device(recipe.device), rank, environment.main_port]
            processes.append(start_module("toyformer.training.rank_main", *arguments))
    try:
        with torch_threads(threads):
            yield environment
    finally:
        for process in processes:
            process.kill()
            process.wait()
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
