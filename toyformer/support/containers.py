"""Values by name, and lists without repeats."""

from collections.abc import Iterable
from typing import Any, TypeVar

T = TypeVar("T")
Keywords = dict[str, Any]
"""Values by name, as `**` passes them: settings, flags, options, or a row of results."""


def distinct(items: Iterable[T]) -> list[T]:
    """Each item once, where it first came."""
    return list(dict.fromkeys(items))
