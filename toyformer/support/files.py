"""Reading text as people save it, and writing files so that none is ever half there."""

import contextlib
import hashlib
import itertools
import json
import os
import re
import time
import uuid
from pathlib import Path

from toyformer.errors import InputError, RunError, as_input_error, one_line
from toyformer.support.limits import MEGABYTE

PARTIAL = ".partial"


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    """A user's file, or an error that says why it cannot be had."""
    with as_input_error(f"cannot read the {what} {path}", OSError):
        if not path.exists():
            raise InputError(f"the {what} {path} does not exist")
        size = path.stat().st_size
        with path.open("rb") as file:
            # A pipe reports no size, so the read itself is bounded too.
            blocks = iter(lambda: file.read(size or MEGABYTE), b"")
            most = 1 if size else limit // MEGABYTE + 1
            data = b"" if size > limit else b"".join(itertools.islice(blocks, most))
    if max(size, len(data)) > limit:
        raise InputError(f"the {what} {path} is larger than the limit of {limit // MEGABYTE} MB")
    return data


def read_text(
    path: Path, what: str, limit: int, encoding: str | None = None, remedy: str = ""
) -> str:
    """Text in the encoding that its byte-order mark shows, or else `encoding`, or else UTF-8."""
    data = read_bytes(path, what, limit)
    shown = json.detect_encoding(data)
    chosen = shown if shown in ("utf-8-sig", "utf-16", "utf-32") else encoding or "UTF-8"
    with contextlib.suppress(UnicodeError):
        if "\0" not in (text := data.decode(chosen)):  # unmarked UTF-16 is UTF-8 full of NULs
            return text.replace("\ufeff", "")
    raise InputError(f"the {what} {path} is not {chosen} text: save it as UTF-8{remedy}")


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
            for pause in (0.05, 0.2, 1, 2):
                with contextlib.suppress(PermissionError):  # on Windows, a virus scanner has it
                    partial.replace(path)
                    return
                time.sleep(pause)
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
