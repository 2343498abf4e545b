"""Shortening absolute paths to their last component in output that other people will see.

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
_LEADING_FOLDERS = re.compile(rf"^{_ROOT}(?:.*[/\\])?(?=[^/\\])", re.DOTALL)
# A folder's name may hold spaces, so it ends only where another path or another clause begins.
_FOLDER = rf"(?:(?!{_BEFORE_A_PATH}{_ROOT}|[,;:] [a-z\d]|\) and )[^/\\])*[/\\]"
_FOLDERS_IN_TEXT = re.compile(rf"(?:^|(?<={_BEFORE_A_PATH})){_ROOT}(?:{_FOLDER})+{_BEFORE_A_NAME}")
_SHELL_WORD = re.compile(r"""((?:--(?:text|char)[ =])?(?:'[^']*'|"[^"]*"|\S)+)""")
_CHARACTER_FIELDS = {"text", "char", "aliases", "taken_for", "heaviest"}
"""These settings, facts and columns hold characters, so a slash in them is not part of a path."""


def shorten_paths(text: str) -> str:
    """Return a note or a label with the folders removed from its absolute paths.

    >>> cut_paths("The keys in /home/me/my models/keys.npy are gone; see runs/keys.npy.")
    'The keys in keys.npy are gone; see runs/keys.npy.'
    """
    return _FOLDERS_IN_TEXT.sub("", text)


def shorten_paths_in_command(command: str) -> str:
    """Return a command line with its absolute paths shortened and its quoting preserved."""

    def shorten_word(match: re.Match[str]) -> str:
        word = match[0]
        if word.startswith(("--text ", "--text=", "--char ", "--char=")):
            return word
        quote = word[0] if word[0] in "'\"" else ""
        return quote + _shorten_flag_value(word.removeprefix(quote))

    return _SHELL_WORD.sub(shorten_word, command)


def shorten_paths_in_data(data: Any, name: str = "") -> Any:
    """Return a copy of nested data with its absolute paths shortened. `name` is its key."""
    if name in _CHARACTER_FIELDS:
        return data
    if isinstance(data, Mapping):
        return {key: shorten_paths_in_data(value, key) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [shorten_paths_in_data(item, name) for item in data]
    if not isinstance(data, str):
        return data
    if name == "commands":
        return shorten_paths_in_command(data)
    return shorten_paths(data) if name.endswith("notes") else _shorten_flag_value(data)


def short_label(label: str, labels: Iterable[str] | None = None) -> str:
    """Return a label with its paths shortened, in a form that differs from the other `labels`.

    Two fonts in different folders may have the same file name. The label then ends in a hash, as it
    also does whenever the other labels are not known.
    """
    short = shorten_paths(label)
    is_unique = labels is not None and all(shorten_paths(x) != short for x in labels if x != label)
    return short if short == label or is_unique else f"{short} #{digest(label)[:4]}"


def _shorten_flag_value(value: str) -> str:
    """Shorten a flag's value, which is one path or may contain several, as in `font=/a,/b/c`."""
    return shorten_paths(_LEADING_FOLDERS.sub("", value))
