"""What a choice of font and characters would store, and what it leaves out."""

import math

import pandas as pd
from datasets import Dataset

from toyformer.data.glyphs.characters import describe_characters
from toyformer.data.glyphs.table import SPLITS, pixels_of
from toyformer.runs.results import Results
from toyformer.runs.summary import DemoSummary

MAX_SHEET_GLYPHS = 512


def take_inventory(glyphs: Dataset, left_out: dict[str, list[int]]) -> Results:
    """List each stored glyph and each omitted character, with a sample for a contact sheet."""
    table = glyphs.remove_columns("pixels").to_pandas()
    table = table.assign(aliases=table["aliases"].map("".join), reason="")
    counts = ", ".join(f"{(table['split'] == split).sum():,} {split}" for split in SPLITS)
    pixels = pixels_of(glyphs)
    stride = math.ceil(len(pixels) / MAX_SHEET_GLYPHS)
    results = Results("glyphs", table, {"sheet": pixels[::stride]}, DemoSummary(glyphs=len(pixels)))
    size = pixels.shape[-1]
    results.add_notes(f"Stored: {len(pixels):,} glyphs of {size} × {size} pixels ({counts}).")
    if aliases := "".join(table["aliases"]):
        results.add_notes(
            f"{len(aliases):,} characters look exactly like another, and share its glyph: "
            f"{describe_characters(aliases)}."
        )
    for reason, codes in left_out.items():
        results.add_notes(
            f"Left out, {len(codes):,} {reason}: {describe_characters(map(chr, codes))}."
        )
        chars = [chr(code) if chr(code).isprintable() else "" for code in codes]
        rows = {"char": chars, "codepoint": codes, "aliases": "", "split": "", "reason": reason}
        results.table = pd.concat([results.table, pd.DataFrame(rows)], ignore_index=True)
    return results
