"""The glyph table: a `datasets.Dataset` with a row for each distinct bitmap, and its file."""

import io
import json
import uuid
from pathlib import Path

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
"""The characters in the pictures. They are always test glyphs, so no model trains on them."""

LeftOut = dict[str, list[int]]
"""The code points that were asked for and not stored, by reason."""

Rendered = tuple[Dataset, LeftOut]


def build_table(bitmaps: dict[str, Bitmap], split_of: dict[str, str] | None = None) -> Dataset:
    """Merge characters that share a bitmap, so that no two splits can share one.

    With `split_of`, its characters keep their split and any other bitmap is a test glyph.
    """
    sharing: dict[bytes, list[str]] = {}
    for char in sorted(bitmaps):
        sharing.setdefault(bitmaps[char].tobytes(), []).append(char)
    names = list(sharing.values())
    split_of = split_of or _splits(sharing)
    pixels = np.stack([bitmaps[chars[0]] for chars in names])
    # Straight from the array: by way of Python lists this takes seconds.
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
    return _dataset(pa.table(columns, schema=features.arrow_schema))


def _features(size: int) -> Features:
    return Features(
        char=Value("string"),
        codepoint=Value("int32"),
        aliases=List(Value("string")),
        split=Value("string"),
        pixels=Array2D((size, size), "uint8"),
    )


def _dataset(table: pa.Table) -> Dataset:
    return Dataset(table, fingerprint=uuid.uuid4().hex)  # by default it would hash every pixel


def _splits(sharing: dict[bytes, list[str]]) -> dict[str, str]:
    """A tenth each for test and validation, by a hash of the bitmap: no seed moves a glyph."""
    held_out = max(1, int(HELD_OUT_SHARE * len(sharing))) if len(sharing) >= 3 else 0
    order = sorted(sharing, key=lambda b: (set(SHOWCASE).isdisjoint(sharing[b]), digest(b)))
    splits = ["test"] * held_out + ["validation"] * held_out + ["train"] * len(order)
    return {sharing[bitmap][0]: split for bitmap, split in zip(order, splits, strict=False)}


def pixels_of(table: Dataset) -> Bitmap:
    """All the bitmaps as one array, (glyphs, size, size)."""
    flat = table.data.column("pixels").combine_chunks().storage.flatten().flatten()
    pixels: Bitmap = flat.to_numpy().reshape(len(table), *table.features["pixels"].shape)
    return pixels


def rows_by_character(table: Dataset) -> dict[str, int]:
    """The row of each character, and of each alias."""
    names = zip(table["char"][:], table["aliases"][:], strict=True)
    return {name: row for row, (char, aliases) in enumerate(names) for name in (char, *aliases)}


def save_table(table: Dataset, path: Path, left_out: LeftOut | None = None) -> None:
    """Write a Parquet file that `datasets` opens too. Checksums show any later damage."""
    ours = json.dumps({"format_version": FORMAT_VERSION, "left_out": left_out or {}})
    arrow = table.data.table
    arrow = arrow.replace_schema_metadata({**arrow.schema.metadata, b"toyformer": ours})
    file = io.BytesIO()
    pq.write_table(arrow, file, compression="zstd", write_page_checksum=True)
    write_atomically(path, file.getvalue())


def read_table(path: Path) -> Rendered:
    """Open what `save_table`, or `Dataset.to_parquet`, wrote."""
    data = read_bytes(path, "glyph table", limits.MAX_FONT_BYTES)
    # A foreign file fails in too many ways to list.
    with as_input_error(f"{path} is not a readable glyph table", Exception):
        arrow = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        ours = json.loads((arrow.schema.metadata or {}).get(b"toyformer", "{}"))
        if ours.get("format_version", 1) > FORMAT_VERSION:
            raise ValueError("a later toyformer wrote it")
        table = _dataset(arrow)
        if not len(table) or table.features != _features(pixels_of(table).shape[-1]):
            raise ValueError("it is empty, or has other columns")
    return table, ours.get("left_out", {})
