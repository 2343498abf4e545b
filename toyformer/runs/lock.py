"""A run folder has one writer."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from toyformer.errors import InputError, as_input_error

LOCK = ".writing"


@contextlib.contextmanager
def writing(folder: Path, patience: float = 0) -> Iterator[None]:
    """Hold the folder, or say that it is held. The system frees the lock of a process that dies.

    Folders that were made for this and stay empty are removed again.
    """
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock = FileLock(folder / LOCK, timeout=patience)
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
            # Deleted after the release, the file might already be the next writer's lock.
            with contextlib.suppress(OSError):
                (folder / LOCK).unlink()
            lock.release()
    finally:
        for path in made:
            with contextlib.suppress(OSError):
                path.rmdir()
