"""The glyph table: a `datasets.Dataset` with a row for each distinct bitmap, and its file."""

import io
import json
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Array2D, Dataset, Features, List, Value

from toyformer.data.glyphs.cell import Bitmap
from toyformer.errors import as_input_error
from toyformer.support import limits
from toyformer.support.files import digest, read_bytes, write_atomically

FORMAT_VERSION = 1
FILE_NAME = "glyphs.parquet"
SPLITS = ("train", "validation", "test")
HELD_OUT_SHARE = 0.1
SHOWCASE = "記憶"
"""Figures show these characters by default. They are test glyphs, so no model trains on them."""


class LoadedTable(NamedTuple):
    """A glyph table, with the requested code points that it does not hold."""

    table: Dataset
    left_out: dict[str, list[int]]


def build_table(bitmaps: dict[str, Bitmap], split_of: dict[str, str] | None = None) -> Dataset:
    """Build a table in which characters with equal bitmaps share a row, and therefore a split.

    With `split_of`, its characters keep their split and any other bitmap is a test glyph.
    """
    chars_by_bitmap: dict[bytes, list[str]] = {}
    for char in sorted(bitmaps):
        chars_by_bitmap.setdefault(bitmaps[char].tobytes(), []).append(char)
    names = list(chars_by_bitmap.values())
    split_of = split_of or _assign_splits(chars_by_bitmap)
    pixels = np.stack([bitmaps[chars[0]] for chars in names])
    # The column is built straight from the array, since going through Python lists takes seconds.
    column = pa.array(pixels.reshape(-1))
    for _ in range(2):
        offsets = np.arange(0, len(column) + 1, pixels.shape[-1], dtype=np.int32)
        column = pa.ListArray.from_arrays(offsets, column)
    features = _features(pixels.shape[-1])
    columns = {
        "char": [chars[0] for chars in names],
        "codepoint": [ord(chars[0]) for chars in names],
        "aliases": [chars[1:] for chars in names],
        "split": [next((split_of[c] for c in chars if c in split_of), "test") for chars in names],
        "pixels": pa.ExtensionArray.from_storage(features["pixels"](), column),
    }
    return _to_dataset(pa.table(columns, schema=features.arrow_schema))


def _features(size: int) -> Features:
    return Features(
        char=Value("string"),
        codepoint=Value("int32"),
        aliases=List(Value("string")),
        split=Value("string"),
        pixels=Array2D((size, size), "uint8"),
    )


def _to_dataset(table: pa.Table) -> Dataset:
    return Dataset(table, fingerprint=uuid.uuid4().hex)  # The default hashes every pixel.


def _assign_splits(chars_by_bitmap: dict[bytes, list[str]]) -> dict[str, str]:
    """Hold out a tenth each for test and validation, by a hash of the bitmap and not by a seed."""
    held_out = (
        max(1, int(HELD_OUT_SHARE * len(chars_by_bitmap))) if len(chars_by_bitmap) >= 3 else 0
    )
    order = sorted(
        chars_by_bitmap, key=lambda b: (set(SHOWCASE).isdisjoint(chars_by_bitmap[b]), digest(b))
    )
    splits = ["test"] * held_out + ["validation"] * held_out + ["train"] * len(order)
    return {chars_by_bitmap[bitmap][0]: split for bitmap, split in zip(order, splits, strict=False)}


def pixels_of(table: Dataset) -> Bitmap:
    """Return all the bitmaps as one array of shape (glyphs, size, size)."""
    flat = table.data.column("pixels").combine_chunks().storage.flatten().flatten()
    pixels: Bitmap = flat.to_numpy().reshape(len(table), *table.features["pixels"].shape)
    return pixels


def rows_by_character(table: Dataset) -> dict[str, int]:
    """Return the row index of each character and of each alias."""
    names = zip(table["char"][:], table["aliases"][:], strict=True)
    return {name: row for row, (char, aliases) in enumerate(names) for name in (char, *aliases)}


def save_table(table: Dataset, path: Path, left_out: dict[str, list[int]] | None = None) -> None:
    """Write a Parquet file that `datasets` can open too, with checksums to detect damage."""
    metadata = json.dumps({"format_version": FORMAT_VERSION, "left_out": left_out or {}})
    arrow = table.data.table
    arrow = arrow.replace_schema_metadata({**arrow.schema.metadata, b"toyformer": metadata})
    file = io.BytesIO()
    pq.write_table(arrow, file, compression="zstd", write_page_checksum=True)
    write_atomically(path, file.getvalue())


def read_table(path: Path) -> LoadedTable:
    """Read a file that `save_table` or `Dataset.to_parquet` wrote."""
    data = read_bytes(path, "glyph table", limits.MAX_FONT_BYTES)
    # A foreign file fails in too many ways to list.
    with as_input_error(f"{path} is not a readable glyph table", Exception):
        arrow = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        metadata = json.loads((arrow.schema.metadata or {}).get(b"toyformer", "{}"))
        if metadata.get("format_version", 1) > FORMAT_VERSION:
            raise ValueError("it was written by a newer version of toyformer")
        table = _to_dataset(arrow)
        if not len(table) or table.features != _features(pixels_of(table).shape[-1]):
            raise ValueError("it is empty, or has other columns")
    return LoadedTable(table, metadata.get("left_out", {}))
