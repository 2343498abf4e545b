"""A disk cache of rendered glyph tables. On any failure, the table is simply rendered again."""

import contextlib
import os
import unicodedata
from collections.abc import Callable
from pathlib import Path

import PIL
import platformdirs

from toyformer.data.glyphs.table import LoadedTable, read_table, save_table
from toyformer.errors import InputError, RunError
from toyformer.support.files import digest

RENDERING_VERSION = 2
"""Increase this when the same font and options would give another table."""


def cache_folder() -> Path:
    """Return `$TOYFORMER_CACHE`, or else the system's cache folder for this user."""
    return Path(os.environ.get("TOYFORMER_CACHE") or platformdirs.user_cache_dir("toyformer"))


def load_or_render(key: str, render: Callable[[], LoadedTable]) -> LoadedTable:
    """Return the cached table for `key` if it is intact, and otherwise render and cache it."""
    versions = (RENDERING_VERSION, PIL.__version__, unicodedata.unidata_version)
    path = cache_folder() / f"{digest(f'{versions} {key}')}.parquet"
    with contextlib.suppress(InputError):
        return read_table(path)
    rendered = render()
    # The write is atomic, so two processes that render at once do each other no harm.
    with contextlib.suppress(RunError):
        save_table(rendered.table, path, rendered.left_out)
    return rendered
