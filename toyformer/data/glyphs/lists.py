"""Reading a file of characters: JSON or YAML, a table, lines of codes, or running text."""

import json
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from toyformer.data.glyphs.characters import is_visible
from toyformer.data.glyphs.code_points import SPAN_PATTERN, code_points, is_single_item, parse_spans
from toyformer.data.glyphs.spreadsheets import (
    MAX_COLUMNS,
    NO_SEPARATOR,
    SEPARATORS,
    ParsedSpans,
    is_character,
    is_table,
    parse_all_cells,
    parse_character_column,
    split_rows,
)
from toyformer.errors import InputError, as_input_error
from toyformer.support import limits
from toyformer.support.containers import deduplicate
from toyformer.support.files import read_text

_DOCUMENT_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers", ".docx", ".doc", ".odt", ".rtf", ".pdf"}
_PARSERS: dict[str, Callable[[str], Any]] = {
    ".json": lambda text: json.loads(text, parse_int=str, parse_float=str),
    ".jsonl": lambda text: [json.loads(line) for line in text.split("\n") if line.strip()],
    **dict.fromkeys([".yaml", ".yml"], lambda text: yaml.load(text, yaml.BaseLoader)),
}
# This matches what may follow a code on its line: a character's name, a comment or a count.
_ANNOTATION = re.compile(r"[A-Za-z0-9]{2}|#.|^[0-9]$")
_LEADING_CODES = re.compile(rf"(?:{SPAN_PATTERN.pattern}(?![0-9A-Za-z])[\s{SEPARATORS}]*)++")


class CharacterList(NamedTuple):
    """A file's distinct characters, in order of code point, and how they were read."""

    chars: list[str]
    how: str

    def __str__(self) -> str:
        return f"{len(self.chars):,} character{'' if len(self.chars) == 1 else 's'}, {self.how}"


def read_character_list(path: Path, encoding: str | None = None) -> CharacterList:
    """Return the characters that a file lists, or raise `InputError` if the file is ambiguous."""
    suffix = path.suffix.lower()
    if suffix in _DOCUMENT_SUFFIXES:
        raise InputError(f"{path} is not plain text: save it as CSV or as text, in UTF-8")
    remedy = ", or name its encoding with --encoding"
    text = read_text(path, "character list", limits.MAX_LIST_BYTES, encoding, remedy)
    problem = f"cannot read the character list {path}"
    with as_input_error(problem, ValueError, RecursionError, yaml.YAMLError):
        if suffix in _PARSERS:
            spans, how = _parse_structured_data(_PARSERS[suffix](text))
        else:
            spans, how = _parse_lines(text, spreadsheet=suffix in (".csv", ".tsv"))
        return CharacterList(_unique_characters(spans), how)


def _unique_characters(spans: Iterable[range]) -> list[str]:
    """Return the visible characters in these ranges, visiting each code point only once."""
    chars: list[str] = []
    next_code = 0
    for span in sorted(set(spans), key=lambda span: span.start):
        chars += filter(is_visible, map(chr, range(max(span.start, next_code), span.stop)))
        next_code = max(next_code, span.stop)
    return chars


def _parse_structured_data(data: Any) -> ParsedSpans:
    """Find the characters in parsed JSON or YAML.

    The data may be a string, a list of strings, rows or records, or a mapping whose keys or values
    are characters.
    """
    if isinstance(data, dict):
        if all(map(is_character, data)):
            return ParsedSpans(parse_spans(data), "from the keys")
        lists = [name for name, value in data.items() if isinstance(value, list | dict)]
        if len(lists or data) == 1:
            (name,) = lists or data
            spans, how = _parse_structured_data(data[name])
            return ParsedSpans(spans, f"{how} under {name!r}")
        data = [list(pair) for pair in data.items()]
    entries = data if isinstance(data, list) else [data]
    if all(isinstance(entry, str) for entry in entries):
        if entries and all(len(entry) > 1 and entry.isdecimal() for entry in entries):
            raise InputError(f"it holds numbers, such as {entries[0]}: write codes as U+4E2D")
        return ParsedSpans(parse_spans(entries), "from the strings")
    names: list[str] = []
    if all(isinstance(entry, dict) for entry in entries):
        names = deduplicate(name for record in entries for name in record)[:MAX_COLUMNS]
        entries = [[record.get(name) for name in names] for record in entries]
    if all(isinstance(entry, list) for entry in entries):
        rows = [[str(cell) if isinstance(cell, str | int) else "" for cell in r] for r in entries]
        if parsed := (not names and parse_all_cells(rows)) or parse_character_column(rows, names):
            return parsed
    raise InputError('it does not hold a single list of characters, such as ["中", "文"]')


def _parse_lines(text: str, spreadsheet: bool) -> ParsedSpans:
    lines = [line.strip(" ") for line in text.splitlines()]
    rows, separator = split_rows(lines)
    if parsed := parse_all_cells(rows):
        return parsed
    if spreadsheet and separator in ",;\t":
        if parsed := parse_character_column(rows):
            return parsed
        raise InputError("no column has a single character or code in each cell")
    if parsed := _parse_code_lines(lines):
        return parsed
    if (spreadsheet and separator == NO_SEPARATOR) or is_table(rows, separator):
        return parse_character_column(rows) or _parse_running_text(
            [cell for row in rows for cell in row if cell]
        )
    words = [line.split() for line in lines]
    if (
        not parse_all_cells(words)
        and is_table(words, " ")
        and (parsed := parse_character_column(words))
    ):
        return parsed
    return _parse_running_text([line for line in lines if line.strip()])


def _parse_code_lines(lines: list[str]) -> ParsedSpans | None:
    """Read lines that start with codes, as Unicode's data files do, skipping names and comments."""
    has_comments = any(re.match(r"#[\s\w#]", line) for line in lines)
    content_lines = [
        line.strip() for line in lines if line.strip() and not (has_comments and line[0] == "#")
    ]
    starts = [_LEADING_CODES.match(line) for line in content_lines]
    if 2 * sum(map(bool, starts)) < max(len(content_lines), 1):
        return None
    has_names = any(
        start and _ANNOTATION.search(SPAN_PATTERN.sub("", start.string)) for start in starts
    )
    if not (has_names or has_comments or all(starts)):
        return None
    spans: list[range] = []
    for number, (line, start) in enumerate(zip(content_lines, starts, strict=True)):
        if start is None:
            if is_single_item(line) or not line.isascii():
                spans += parse_spans([line])
            elif number:  # Only the first line may be a heading.
                raise InputError(f"the line {line[:40]!r} does not start with a code, as others do")
            continue
        codes, rest = SPAN_PATTERN.findall(start[0]), line[start.end() :]
        if rest and not _ANNOTATION.search(SPAN_PATTERN.sub("", rest)):
            # The rest of the line holds more characters rather than a name.
            spans += parse_spans(re.split(f"[{SEPARATORS}]", rest))
        elif rest and len(codes) == 2 and codes[0].startswith("0x"):
            raise InputError(f"{line[:40]!r} maps one code to another: keep only the Unicode code")
        spans += map(code_points, codes)
    return ParsedSpans(spans, "from their codes")


def _parse_running_text(lines: list[str]) -> ParsedSpans:
    """Read every character of running text, including its digits and commas."""
    numbers = [re.match(r"[0-9A-Fa-f]{4,6}\b", line) for line in lines if line[0] != "#"]
    if len(numbers) > 1 and all(numbers) and any(n and re.search(r"\d\D", n[0]) for n in numbers):
        raise InputError("its lines start with what look like codes: write 4E2D as U+4E2D")
    if len(lines) > 2 and not is_single_item(lines[0]) and all(map(is_single_item, lines[1:])):
        warnings.warn(
            f"the list's first line, {lines[0][:40]!r}, counts as characters: if it is a heading, "
            "delete it or end the file's name in .csv",
            stacklevel=2,
        )
    return ParsedSpans(parse_spans(lines), "as running text")
