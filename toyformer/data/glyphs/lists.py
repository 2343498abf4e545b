"""Reading a file of characters: JSON or YAML, a table, lines of codes, or running text."""

import json
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from toyformer.data.glyphs.characters import is_visible
from toyformer.data.glyphs.code_points import SPAN, code_points, is_item, spans_of
from toyformer.data.glyphs.spreadsheets import (
    MOST_COLUMNS,
    NO_SEPARATOR,
    SEPARATORS,
    Found,
    from_cells,
    from_column,
    is_character,
    is_table,
    split_rows,
)
from toyformer.errors import InputError, as_input_error
from toyformer.support import limits
from toyformer.support.containers import distinct
from toyformer.support.files import read_text

_DOCUMENTS = {".xlsx", ".xls", ".ods", ".numbers", ".docx", ".doc", ".odt", ".rtf", ".pdf"}
_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": lambda text: json.loads(text, parse_int=str, parse_float=str),
    ".jsonl": lambda text: [json.loads(line) for line in text.split("\n") if line.strip()],
    **dict.fromkeys([".yaml", ".yml"], lambda text: yaml.load(text, yaml.BaseLoader)),
}
_NAME = re.compile(r"[A-Za-z0-9]{2}|#.|^[0-9]$")  # or a comment, or a count
_LEADING_CODES = re.compile(rf"(?:{SPAN.pattern}(?![0-9A-Za-z])[\s{SEPARATORS}]*)++")


class CharacterList(NamedTuple):
    """A file's distinct characters, in order of code point, and how they were read."""

    chars: list[str]
    how: str

    def __str__(self) -> str:
        return f"{len(self.chars):,} character{'' if len(self.chars) == 1 else 's'}, {self.how}"


def read_list(path: Path, encoding: str | None = None) -> CharacterList:
    """The characters that a file lists. If they could be read in two ways, the error says why."""
    suffix = path.suffix.lower()
    if suffix in _DOCUMENTS:
        raise InputError(f"{path} is not plain text: save it as CSV or as text, in UTF-8")
    remedy = ", or name its encoding with --encoding"
    text = read_text(path, "character list", limits.MAX_LIST_BYTES, encoding, remedy)
    problem = f"cannot read the character list {path}"
    with as_input_error(problem, ValueError, RecursionError, yaml.YAMLError):
        if suffix in _PARSERS:
            spans, how = _from_data(_PARSERS[suffix](text))
        else:
            spans, how = _from_lines(text, spreadsheet=suffix in (".csv", ".tsv"))
        return CharacterList(_distinct(spans), how)


def _distinct(spans: Iterable[range]) -> list[str]:
    """Each code point is visited once, however many ranges cover it."""
    chars: list[str] = []
    done = 0
    for span in sorted(set(spans), key=lambda span: span.start):
        chars += filter(is_visible, map(chr, range(max(span.start, done), span.stop)))
        done = max(done, span.stop)
    return chars


def _from_data(data: Any) -> Found:
    """A string, a list of strings, rows or records, or a mapping with characters on one side."""
    if isinstance(data, dict):
        if all(map(is_character, data)):
            return spans_of(data), "from the keys"
        lists = [name for name, value in data.items() if isinstance(value, list | dict)]
        if len(lists or data) == 1:
            (name,) = lists or data
            spans, how = _from_data(data[name])
            return spans, f"{how} under {name!r}"
        data = [list(pair) for pair in data.items()]
    entries = data if isinstance(data, list) else [data]
    if all(isinstance(entry, str) for entry in entries):
        if entries and all(len(entry) > 1 and entry.isdecimal() for entry in entries):
            raise InputError(f"it holds numbers, such as {entries[0]}: write codes as U+4E2D")
        return spans_of(entries), "from the strings"
    names: list[str] = []
    if all(isinstance(entry, dict) for entry in entries):
        names = distinct(name for record in entries for name in record)[:MOST_COLUMNS]
        entries = [[record.get(name) for name in names] for record in entries]
    if all(isinstance(entry, list) for entry in entries):
        rows = [[str(cell) if isinstance(cell, str | int) else "" for cell in r] for r in entries]
        if found := (not names and from_cells(rows)) or from_column(rows, names):
            return found
    raise InputError('it holds no one list of characters, such as ["中", "文"]')


def _from_lines(text: str, spreadsheet: bool) -> Found:
    lines = [line.strip(" ") for line in text.splitlines()]
    rows, separator = split_rows(lines)
    if found := from_cells(rows):
        return found
    if spreadsheet and separator in ",;\t":
        if found := from_column(rows):
            return found
        raise InputError("no column has one character, or one code, to a cell")
    if found := _from_codes(lines):
        return found
    if (spreadsheet and separator == NO_SEPARATOR) or is_table(rows, separator):
        return from_column(rows) or _from_text([cell for row in rows for cell in row if cell])
    words = [line.split() for line in lines]
    if not from_cells(words) and is_table(words, " ") and (found := from_column(words)):
        return found
    return _from_text([line for line in lines if line.strip()])


def _from_codes(lines: list[str]) -> Found | None:
    """Lines that start with codes, as Unicode's own do. Names and # comments are passed over."""
    commented = any(re.match(r"#[\s\w#]", line) for line in lines)
    listed = [line.strip() for line in lines if line.strip() and not (commented and line[0] == "#")]
    starts = [_LEADING_CODES.match(line) for line in listed]
    if 2 * sum(map(bool, starts)) < max(len(listed), 1):
        return None
    named = any(start and _NAME.search(SPAN.sub("", start.string)) for start in starts)
    if not (named or commented or all(starts)):
        return None
    spans: list[range] = []
    for number, (line, start) in enumerate(zip(listed, starts, strict=True)):
        if start is None:
            if is_item(line) or not line.isascii():
                spans += spans_of([line])
            elif number:  # the first line may be a heading
                raise InputError(f"the line {line[:40]!r} does not start with a code, as others do")
            continue
        codes, rest = SPAN.findall(start[0]), line[start.end() :]
        if rest and not _NAME.search(SPAN.sub("", rest)):
            spans += spans_of(re.split(f"[{SEPARATORS}]", rest))  # more characters, not a name
        elif rest and len(codes) == 2 and codes[0].startswith("0x"):
            raise InputError(f"{line[:40]!r} maps one code to another: keep the Unicode one alone")
        spans += map(code_points, codes)
    return spans, "from their codes"


def _from_text(lines: list[str]) -> Found:
    """All that is written, digits and commas included."""
    numbers = [re.match(r"[0-9A-Fa-f]{4,6}\b", line) for line in lines if line[0] != "#"]
    if len(numbers) > 1 and all(numbers) and any(n and re.search(r"\d\D", n[0]) for n in numbers):
        raise InputError("its lines start with what look like codes: write 4E2D as U+4E2D")
    if len(lines) > 2 and not is_item(lines[0]) and all(map(is_item, lines[1:])):
        warnings.warn(
            f"the list's first line, {lines[0][:40]!r}, counts as characters: if it is a heading, "
            "delete it or end the file's name in .csv",
            stacklevel=2,
        )
    return spans_of(lines), "as running text"
