"""The glyph table: a `datasets.Dataset` with a row for each distinct bitmap, and its file."""

import io
import json
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Array2D, Dataset, Features, List, Value

from toyformer.errors import InputError, one_line
from toyformer.glyphs.cell import Bitmap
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


def build_table(bitmaps: dict[str, Bitmap], split_of: dict[str, str] | None = None) -> Dataset:
    """Merge characters that share a bitmap, so that no two splits can share one.

    With `split_of`, its characters keep their split and any other bitmap is a test glyph.
    """
    sharing: dict[bytes, list[str]] = {}
    for char in sorted(bitmaps):
        sharing.setdefault(bitmaps[char].tobytes(), []).append(char)
    names = list(sharing.values())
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
        "split": _splits(sharing) if split_of is None else _kept_splits(names, split_of),
        "pixels": pa.ExtensionArray.from_storage(features["pixels"](), column),
    }
    return _dataset(pa.table(columns, schema=features.arrow_schema))


def replace_rows(table: Dataset, rows: list[int], others: Dataset) -> Dataset:
    """`table` with `others` in the place of some rows, in order of code point."""
    both = pa.concat_tables([table.data.table, others.data.table.cast(table.data.table.schema)])
    kept = np.delete(np.arange(len(both)), rows)
    return _dataset(both.take(kept[both["codepoint"].to_numpy()[kept].argsort()]))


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


def _splits(sharing: dict[bytes, list[str]]) -> list[str]:
    """A tenth each for test and validation, by a hash of the bitmap: no seed moves a glyph."""
    held_out = max(1, int(HELD_OUT_SHARE * len(sharing))) if len(sharing) >= 3 else 0
    order = sorted(sharing, key=lambda b: (set(SHOWCASE).isdisjoint(sharing[b]), digest(b)))
    split = dict.fromkeys(order[:held_out], "test")
    split |= dict.fromkeys(order[held_out : 2 * held_out], "validation")
    return [split.get(bitmap, "train") for bitmap in sharing]


def _kept_splits(names: list[list[str]], split_of: dict[str, str]) -> list[str]:
    return [next((split_of[c] for c in chars if c in split_of), "test") for chars in names]


def pixels_of(table: Dataset) -> Bitmap:
    """All the bitmaps as one array, (glyphs, size, size)."""
    flat = table.data.column("pixels").combine_chunks().storage.flatten().flatten()
    pixels: Bitmap = flat.to_numpy().reshape(len(table), *table.features["pixels"].shape)
    return pixels


def rows_by_character(table: Dataset) -> dict[str, int]:
    """The row of each character, and of each alias."""
    rows = {char: row for row, char in enumerate(table.data.column("char").to_pylist())}
    # Through Arrow, because a Python list for every row is slow, and few rows have aliases.
    aliases = table.data.column("aliases").combine_chunks()
    owners = aliases.value_parent_indices().to_pylist()
    rows.update(zip(aliases.flatten().to_pylist(), owners, strict=True))
    return rows


def save_table(table: Dataset, path: Path, left_out: LeftOut | None = None) -> None:
    """Write a Parquet file that `datasets` opens too. Checksums show any later damage."""
    ours = json.dumps({"format_version": FORMAT_VERSION, "left_out": left_out or {}})
    arrow = table.data.table
    arrow = arrow.replace_schema_metadata({**arrow.schema.metadata, b"toyformer": ours})
    file = io.BytesIO()
    pq.write_table(arrow, file, compression="zstd", write_page_checksum=True)
    write_atomically(path, file.getvalue())


def read_table(path: Path) -> tuple[Dataset, LeftOut]:
    """Open what `save_table`, or `Dataset.to_parquet`, wrote."""
    data = read_bytes(path, "glyph table", limits.MAX_FONT_BYTES)
    try:
        arrow = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        ours = json.loads((arrow.schema.metadata or {}).get(b"toyformer", "{}"))
        if ours.get("format_version", 1) > FORMAT_VERSION:
            raise ValueError("a later toyformer wrote it")
        table = _dataset(arrow)
        if not len(table) or table.features != _features(pixels_of(table).shape[-1]):
            raise ValueError("it is empty, or has other columns")
    except Exception as error:  # a foreign file fails in too many ways to list
        raise InputError(f"{path} is not a readable glyph table: {one_line(error)}") from error
    return table, ours.get("left_out", {})
