"""Upper bounds, far above real use, so that a slip is refused before it fills the machine."""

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
def allowance() -> tuple[float, float]:
    """The cores and bytes that this process may use: a container or a SLURM job gets only a share.

    Linux keeps such limits in cgroups, and those of every cgroup above a process's own apply too.
    """
    cores, memory = math.inf, psutil.virtual_memory().total
    if not OWN_CGROUPS.exists():
        return cores, memory
    cores = len(os.sched_getaffinity(0))
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for level in (own, *own.parents):
            group = CGROUPS / controller / level
            # The first name in each is that of cgroups' version 2, and the others of version 1.
            memory = min([memory, *_numbers_in(group, "memory.max", "memory.limit_in_bytes")])
            match _numbers_in(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
                case [quota, period]:
                    cores = min(cores, quota / period)
    return cores, memory


def _numbers_in(folder: Path, *names: str) -> list[int]:
    """The numbers in those of these files that exist, but for "max" and -1, which mean no limit."""
    words = []
    for name in names:
        with contextlib.suppress(OSError):
            words += (folder / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]


def require_memory(numbers: float, purpose: str, remedy: str) -> None:
    """Refuse work that would hold more float32 numbers at once than the machine can."""
    needed = 4 * numbers
    _, total = allowance()
    if needed > 0.8 * total:
        raise InputError(
            f"{purpose} needs about {needed / 2**30:,.1f} GB of memory, over 80% of this machine's "
            f"{total / 2**30:,.1f} GB: {remedy}"
        )
