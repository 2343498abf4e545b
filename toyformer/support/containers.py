"""Values by name, and lists without repeats."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def distinct(items: Iterable[T]) -> list[T]:
    """Each item once, where it first came."""
    return list(dict.fromkeys(items))
