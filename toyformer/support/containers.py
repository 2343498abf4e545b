"""Helpers for lists."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def deduplicate(items: Iterable[T]) -> list[T]:
    """Return the items without duplicates, in order of first appearance."""
    return list(dict.fromkeys(items))
