"""Groups of flags that several commands share."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from toyformer.config import flags
from toyformer.config.flags import Integer, Text
from toyformer.config.validation import Settings
from toyformer.errors import InputError
from toyformer.support import limits

Preparation = Literal["raw", "centred", "whitened"]


def _require_known_encoding(name: str) -> str:
    try:
        b"x".decode(name, "replace")
    except LookupError:
        raise InputError(f"--encoding {name} is not a known text encoding") from None
    return name


class GlyphSource(Settings):
    """Which glyphs to store."""

    charset: flags.InputFile = None
    """han (the default), hangul, kana, latin, greek, cyrillic, ascii, all, or a file"""
    text: Text | None = None
    """the characters themselves, in place of a charset"""
    font: flags.InputFile = None
    """a font file, a saved glyph table or a folder of pictures (default: the bundled Unifont)"""
    face: Annotated[Integer, Field(ge=0)] = 0
    """which font to use from a file that holds several, counted from 0"""
    size: Annotated[Integer, Field(ge=limits.MIN_GLYPH_SIZE, le=limits.MAX_GLYPH_SIZE)] | None = (
        None
    )
    """a glyph's width and height in pixels (default: 16, or a saved table's own)"""
    encoding: Annotated[Text, AfterValidator(_require_known_encoding)] | None = None
    """the text encoding of a --charset file that is not UTF-8, such as gbk or shift_jis"""


class KeySource(Settings):
    """Where a demo's keys come from."""

    dim: flags.Dimension | None = None
    """the key dimension (default: 64, or the dimension of the keys in --keys)"""
    keys: flags.InputFile = None
    """a .npy or .safetensors file or index, or hf://owner/model/file (default: random keys)"""
    tensor: Text | None = None
    """the name of the matrix in the --keys file; leave it out to have the names listed"""
    transpose: bool = False
    """the keys are the matrix's columns, not its rows"""
    prepare: Preparation = "raw"
    """leave the keys as they are, subtract their mean, or also whiten them"""
    keys_fingerprint: Annotated[Text | None, Field(repr=False)] = None
    """This is not a flag. A saved config holds it, so that a rerun can detect changed keys."""


class Wandb(Settings):
    """Where a run is logged."""

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """auto is online if you are logged in, and otherwise offline"""
    project: Annotated[Text, Field(pattern=r"^[^/\\#?%:]{1,128}$")] | None = None
    """the W&B project (default: toyformer)"""
    entity: Text | None = None
    """the W&B user or team"""
    group: Text | None = None
    """the W&B group (default: a new one for each comparison)"""
    log_model: bool | None = None
    """upload the model's files (default: only if they hold no glyphs or code of your own)"""
