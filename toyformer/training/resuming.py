"""Resuming a stopped training: checking its callbacks, and telling the user what to type."""

import contextlib
from collections.abc import Iterator, Sequence

from toyformer.errors import DivergedError, InputError, RunError, Stopped
from toyformer.reporting.writer import RunWriter
from toyformer.runs.folder import resume_command
from toyformer.support import console
from toyformer.support.containers import deduplicate


@contextlib.contextmanager
def advise_resuming(writer: RunWriter) -> Iterator[None]:
    """Add the command that resumes the run to an interruption or a write error from inside."""
    try:
        yield
    except KeyboardInterrupt as stop:
        advice = resume_command(writer.command, writer.folder)
        message = f"{str(stop) or 'stopped'}; resume with: {advice}"
        raise Stopped(getattr(stop, "signal_number", 2), message) from None
    except DivergedError:
        raise
    except (RunError, OSError) as error:
        advice = resume_command(writer.command, writer.folder)
        raise RunError(f"{error}; once that is fixed, resume with: {advice}") from error


def check_callbacks(
    writer: RunWriter, saved_names: Sequence[str], callbacks: Sequence[object] | None
) -> list[str]:
    """Return the callbacks' names. If a saved one is missing, raise an error or warn."""
    names = [type(callback).__name__ for callback in callbacks or ()]
    if missing := " and ".join(name for name in deduplicate(saved_names) if name not in names):
        if callbacks is None:
            raise InputError(
                f"{writer.folder} was started with the callback {missing}, which cannot be saved "
                f"with a run: resume with {resume_command(writer.command, writer.folder)}, or "
                "pass callbacks=[] to continue without it"
            )
        console.warn(f"continuing without the callback {missing}")
    return names
