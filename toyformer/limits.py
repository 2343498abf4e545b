"""Upper bounds, far above real use, so that a slip is refused before it fills the machine."""

import proclimits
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


def require_memory(numbers: float, purpose: str, remedy: str) -> None:
    """Refuse work that would hold more float32 numbers at once than the machine can."""
    budget = proclimits.get_memory_budget()  # a container's or a SLURM job's
    needed, total = 4 * numbers, budget.limit if budget else psutil.virtual_memory().total
    if needed > 0.8 * total:
        raise InputError(
            f"{purpose} needs about {needed / 2**30:,.1f} GB of memory, over 80% of this machine's "
            f"{total / 2**30:,.1f} GB: {remedy}"
        )
