"""Cutting absolute paths to their last part, in what other people get to see.

The folders above a file tell its owner's name and how their disk is laid out. A run may have been
made on any system, so the paths of all of them are recognised everywhere.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from toyformer.support.files import digest

_ROOT = r"(?:~[\w.-]*|[A-Za-z]:|\\)?[/\\](?!\s)"
_BEFORE_A_PATH = r"""[\s=,('"]"""
_BEFORE_A_NAME = r"""(?=[^\s/\\),;:'"])"""
_WHOLE = re.compile(rf"^{_ROOT}(?:.*[/\\])?(?=[^/\\])", re.DOTALL)
# A folder's name may hold spaces, so it ends only where another path or another clause begins.
_FOLDER = rf"(?:(?!{_BEFORE_A_PATH}{_ROOT}|[,;:] [a-z\d]|\) and )[^/\\])*[/\\]"
_IN_TEXT = re.compile(rf"(?:^|(?<={_BEFORE_A_PATH})){_ROOT}(?:{_FOLDER})+{_BEFORE_A_NAME}")
_SHELL_WORD = re.compile(r"""((?:--(?:text|char)[ =])?(?:'[^']*'|"[^"]*"|\S)+)""")
_CHARACTERS = {"text", "char", "aliases", "taken_for", "heaviest"}
"""The settings, facts and columns that hold characters, among which a slash is only a slash."""


def cut_paths(text: str) -> str:
    """A note or a label without the folders of its absolute paths.

    >>> cut_paths("The keys in /home/me/my models/keys.npy are gone; see runs/keys.npy.")
    'The keys in keys.npy are gone; see runs/keys.npy.'
    """
    return _IN_TEXT.sub("", text)


def cut_paths_in_command(command: str) -> str:
    """The same for a command line, whose quoting is kept."""

    def cut(match: re.Match[str]) -> str:
        word = match[0]
        if word.startswith(("--text ", "--text=", "--char ", "--char=")):
            return word
        quote = word[0] if word[0] in "'\"" else ""
        return quote + _cut_value(word.removeprefix(quote))

    return _SHELL_WORD.sub(cut, command)


def cut_paths_in(data: Any, name: str = "") -> Any:
    """A copy of nested settings or facts, with every path cut. `name` is the key that they have."""
    if name in _CHARACTERS:
        return data
    if isinstance(data, Mapping):
        return {key: cut_paths_in(value, key) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [cut_paths_in(item, name) for item in data]
    if not isinstance(data, str):
        return data
    if name == "commands":
        return cut_paths_in_command(data)
    return cut_paths(data) if name.endswith("notes") else _cut_value(data)


def short_label(label: str, labels: Iterable[str] | None = None) -> str:
    """A line's label with its paths cut, which still tells it from the other `labels`.

    Two fonts may have one name. A label then ends in a fingerprint, as it does whenever the others
    are not known.
    """
    short = cut_paths(label)
    is_clear = labels is not None and all(cut_paths(x) != short for x in labels if x != label)
    return short if short == label or is_clear else f"{short} #{digest(label)[:4]}"


def _cut_value(value: str) -> str:
    """A flag's value is a path as a whole, or else may hold some, as `font=/a/b,/a/c` does."""
    return cut_paths(_WHOLE.sub("", value))
