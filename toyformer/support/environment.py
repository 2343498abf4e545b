"""Changing environment variables temporarily."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set these variables, and on exit restore the whole environment, whoever changed it."""
    previous = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - previous:
            del os.environ[name]
        os.environ.update(previous)
