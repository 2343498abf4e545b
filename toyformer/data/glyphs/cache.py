"""Rendered tables, kept between runs. Nothing here is needed: any failure means rendering again."""

import contextlib
import os
import unicodedata
from collections.abc import Callable
from pathlib import Path

import PIL
import platformdirs

from toyformer.data.glyphs.table import Rendered, read_table, save_table
from toyformer.errors import InputError, RunError
from toyformer.support.files import digest

RENDERING_VERSION = 2
"""Raise it when the same font and options would give another table."""


def cache_folder() -> Path:
    """`$TOYFORMER_CACHE`, or the system's usual place."""
    return Path(os.environ.get("TOYFORMER_CACHE") or platformdirs.user_cache_dir("toyformer"))


def cached(key: str, render: Callable[[], Rendered]) -> Rendered:
    """The table for `key`, from the cache if it is there and whole."""
    versions = (RENDERING_VERSION, PIL.__version__, unicodedata.unidata_version)
    path = cache_folder() / f"{digest(f'{versions} {key}')}.parquet"
    with contextlib.suppress(InputError):
        return read_table(path)
    table, left_out = render()
    # The write is atomic, so two processes that render at once do each other no harm.
    with contextlib.suppress(RunError):
        save_table(table, path, left_out)
    return table, left_out
