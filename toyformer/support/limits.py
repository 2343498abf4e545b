"""Upper bounds, far above normal use, that refuse a typo before it exhausts the machine."""

import contextlib
import functools
import math
import os
from pathlib import Path

import psutil

from toyformer.errors import InputError

MAX_MEMORIES = 2**28
MAX_DIM = 4096
MAX_COMBINATIONS = 10_000
MIN_GLYPH_SIZE = 4
MAX_GLYPH_SIZE = 128

MEGABYTE = 2**20
MAX_FONT_BYTES = 512 * MEGABYTE
MAX_LIST_BYTES = 16 * MEGABYTE
MAX_CONFIG_BYTES = MEGABYTE
MAX_RUN_FILE_BYTES = 8192 * MEGABYTE

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def resource_limits() -> tuple[float, float]:
    """Return the number of cores and the bytes of memory that this process may use.

    A container or a SLURM job gets only a share of the machine. Linux keeps such limits in cgroups,
    and the limits of every ancestor of the process's cgroup apply too.
    """
    cores, memory = math.inf, psutil.virtual_memory().total
    if not OWN_CGROUPS.exists():
        return cores, memory
    cores = len(os.sched_getaffinity(0))
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        cgroup_path = Path(path.lstrip("/"))
        for level in (cgroup_path, *cgroup_path.parents):
            group = CGROUPS / controller / level
            # In each call, the first file belongs to cgroups v2 and the others to cgroups v1.
            memory = min([memory, *_read_limits(group, "memory.max", "memory.limit_in_bytes")])
            match _read_limits(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
                case [quota, period]:
                    cores = min(cores, quota / period)
    return cores, memory


def _read_limits(folder: Path, *names: str) -> list[int]:
    """Return the integers in those files that exist, skipping "max" and -1 (no limit)."""
    words = []
    for name in names:
        with contextlib.suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]


def require_memory(numbers: float, purpose: str, remedy: str) -> None:
    """Raise `InputError` if this many float32 numbers would not fit in the available memory."""
    needed = 4 * numbers
    _, total = resource_limits()
    if needed > 0.8 * total:
        raise InputError(
            f"{purpose} needs about {needed / 2**30:,.1f} GB of memory, over 80% of this machine's "
            f"{total / 2**30:,.1f} GB: {remedy}"
        )
