"""The lock that lets only one command at a time write in a run folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from toyformer.errors import InputError, as_input_error

LOCK_FILE = ".writing"


@contextlib.contextmanager
def lock_folder(folder: Path, timeout: float = 0) -> Iterator[None]:
    """Lock the folder, or raise an error if it is still locked after `timeout` seconds.

    The operating system frees the lock of a process that dies. Folders that were created for the
    lock are removed again if they stay empty.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    lock = FileLock(folder / LOCK_FILE, timeout=timeout)
    try:
        with as_input_error(f"cannot write in {folder}", OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"another command is writing in {folder}: wait for it, or choose another --out"
                ) from None
        try:
            yield
        finally:
            # Delete the file first. After the release, it might be the next writer's lock.
            with contextlib.suppress(OSError):
                (folder / LOCK_FILE).unlink()
            lock.release()
    finally:
        for path in created:
            with contextlib.suppress(OSError):
                path.rmdir()
