"""Reading text as people save it, and writing files so that none is ever half there."""

import codecs
import hashlib
import os
import re
import uuid
from pathlib import Path

from toyformer.errors import InputError, RunError, one_line

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
]
PARTIAL = ".partial"


def decode(data: bytes, path: Path, encoding: str | None = None) -> str:
    """Text in the encoding that its byte-order mark shows, or else `encoding`, or else UTF-8."""
    marked = (name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark))
    chosen = next(marked, encoding or "utf-8")
    try:
        text = data.decode(chosen)
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 with no mark can pass for UTF-8 full of NULs
        likely = _likely_encodings(data)
        raise InputError(
            f"{path} is not {chosen} text"
            + (f" (it could be {', '.join(likely)})" if likely else "")
            + ": save it as UTF-8, or name its encoding with --encoding"
        )
    return text.replace("\ufeff", "")


def _likely_encodings(data: bytes) -> list[str]:
    wide = ["utf-16-le", "utf-16-be"]
    candidates = wide if b"\0" in data else ["gbk", "big5", "shift_jis", "euc-kr", "cp1252", *wide]
    return [name for name in candidates if "\ufffd" not in data.decode(name, "replace")]


def write_atomically(path: Path, data: bytes | str, durable: bool = True) -> None:
    """Write beside the target and rename, so that a crash leaves the old file or the new one."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(data.encode() if isinstance(data, str) else data)
                file.flush()
                if durable:  # through a power cut too, which is slow for thousands of files
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"cannot write {path}: {one_line(error)}") from error


def file_name(text: str) -> str:
    """A name for `text` that is legal on Windows, and distinct where case is not."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:60]
    if plain == text and not re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", plain):
        return plain
    return f"{plain}-{digest(text)[:6]}".lstrip("-")


def digest(data: bytes | str) -> str:
    """A short fingerprint."""
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:16]
