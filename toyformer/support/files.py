"""Reading users' files within a size limit, and writing files atomically."""

import codecs
import contextlib
import hashlib
import itertools
import os
import re
import time
import uuid
from pathlib import Path

import webencodings

from toyformer.errors import InputError, RunError, as_input_error, one_line_message
from toyformer.support.limits import MEGABYTE

PARTIAL_SUFFIX = ".partial"


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    """Return a file's contents, or raise an `InputError` that calls the file `what`."""
    with as_input_error(f"cannot read the {what} {path}", OSError):
        if not path.exists():
            raise InputError(f"the {what} {path} does not exist")
        size = path.stat().st_size
        with path.open("rb") as file:
            # A pipe reports no size, so the read itself is bounded too.
            blocks = iter(lambda: file.read(size or MEGABYTE), b"")
            max_blocks = 1 if size else limit // MEGABYTE + 1
            data = b"" if size > limit else b"".join(itertools.islice(blocks, max_blocks))
    if max(size, len(data)) > limit:
        raise InputError(f"the {what} {path} is larger than the limit of {limit // MEGABYTE} MB")
    return data


def read_text(
    path: Path, what: str, limit: int, encoding: str | None = None, remedy: str = ""
) -> str:
    """Return a file's text, decoded with `encoding`, which defaults to UTF-8.

    A byte-order mark of UTF-8 or UTF-16 takes precedence over `encoding`.
    """
    data = read_bytes(path, what, limit)
    name = encoding or "UTF-8"
    # Given only a name, webencodings would accept just the web's encodings and not all of Python's.
    requested = webencodings.Encoding(name, codecs.lookup(name))
    problem = f"is not {name} text: save it as UTF-8{remedy}"
    with contextlib.suppress(UnicodeError):
        text, used = webencodings.decode(data, requested, errors="strict")
        if "\0" not in text:  # Unmarked UTF-16 can decode as UTF-8 that is full of NULs.
            return text.replace("\ufeff", "")
        if used is not requested:
            problem = "has a byte-order mark, but is not UTF-8 or UTF-16 text: save it as UTF-8"
    raise InputError(f"the {what} {path} {problem}")


def write_atomically(path: Path, data: bytes | str, durable: bool = True) -> None:
    """Write a temporary file and rename it, so that a crash leaves the old file or the new one.

    A `durable` write survives a power cut too, but is slow for thousands of files.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(data.encode() if isinstance(data, str) else data)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            for pause in (0.05, 0.2, 1, 2):
                # On Windows, a virus scanner may have the file open for a moment.
                with contextlib.suppress(PermissionError):
                    partial.replace(path)
                    return
                time.sleep(pause)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"cannot write {path}: {one_line_message(error)}") from error


def safe_file_name(text: str) -> str:
    """Return a file name for `text` that is legal on Windows and unique even if case is ignored."""
    slug = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:60]
    if slug == text and not re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", slug):
        return slug
    return f"{slug}-{digest(text)[:6]}".lstrip("-")


def digest(data: bytes | str) -> str:
    """Return the first 16 hexadecimal digits of the data's SHA-256 hash."""
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:16]
