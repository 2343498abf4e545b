"""Finding the characters among a spreadsheet's headings, counts and notes."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from toyformer.data.glyphs.code_points import is_single_item, parse_spans
from toyformer.errors import InputError

SEPARATORS = "\t;,，、"
NO_SEPARATOR = "\0"
MAX_COLUMNS = 100
"""Only this many columns are searched for the characters."""
_NUMBER = re.compile(
    r"[-+]?[0-9][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?%?|(?i:nan?|n/a|null|inf|infinity)"
)
"""This matches a count, a percentage, or what programs write for a missing number."""


class ParsedSpans(NamedTuple):
    """Ranges of code points, with a phrase that tells the user where in the file they were."""

    spans: Iterable[range]
    how: str


class TableColumn:
    """The cells below a heading, and the name by which messages refer to them."""

    def __init__(self, name: str, cells: tuple[str, ...]) -> None:
        self.name = name
        self.cells = cells
        self.num_characters = sum(map(is_character, cells))

    @cached_property
    def spans(self) -> list[range]:
        return [span for cell in self.cells if is_single_item(cell) for span in parse_spans([cell])]

    @cached_property
    def is_distinct(self) -> bool:
        return len(set(self.spans)) == len(self.spans)


def split_rows(lines: list[str]) -> tuple[list[list[str]], str]:
    """Return the cells of each line, and the separator that the file uses."""
    # A line that is one character, even a comma, says nothing about the separator.
    sample = "\n".join([line[:500] for line in lines if len(line.strip('"')) > 1][:50])
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(SEPARATORS, key=sample.count, reverse=True)
    separator = sniffer.preferred[0] if sniffer.preferred[0] in sample else NO_SEPARATOR
    with contextlib.suppress(csv.Error):  # The sniffer fails if rows differ in length.
        separator = sniffer.sniff(sample, SEPARATORS).delimiter
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # An unclosed quotation mark is one of the listed characters.
        rows = [line.split(separator) for line in lines]
    return [[cell.strip() for cell in row] for row in rows], separator


def is_table(rows: list[list[str]], separator: str) -> bool:
    """Return whether most rows hold a character together with numbers or other fields about it."""
    nonempty_rows = [cells for row in rows if (cells := [cell for cell in row if cell])]
    is_tab_separated = separator == "\t"
    # Prose has spaces and commas too, so beside those, words need more evidence than numbers.
    allow_words = is_tab_separated or (separator in ",;" and len(nonempty_rows) > 3)
    records = sum(
        len(row) > 1
        and any(map(is_character, row))
        and (allow_words or sum(not _NUMBER.fullmatch(cell) for cell in row) == 1)
        for row in nonempty_rows
    )
    return records >= max(len(nonempty_rows) / 2, 1 if is_tab_separated else 2)


def parse_all_cells(rows: list[list[str]]) -> ParsedSpans | None:
    """Read every cell, if each holds one character or code and no column holds small counts."""
    nonempty_rows = [row for row in rows if any(row)]
    cells = {cell for row in nonempty_rows for cell in row}
    if not all(map(is_single_item, cells)):
        return None
    if (
        len(nonempty_rows) > 1
        and max(map(len, nonempty_rows)) <= MAX_COLUMNS
        and len({sum(map(bool, row)) for row in nonempty_rows}) == 1
    ):
        columns = [
            set(column) - {""} for column in itertools.zip_longest(*nonempty_rows, fillvalue="")
        ]
        counts = [all(map(_NUMBER.fullmatch, column)) for column in columns if column]
        if len(counts) > 1 and counts.count(False) == 1:
            if all(len(cell) < 2 and cell.isascii() for cell in cells):
                raise InputError(
                    "its digits could be counts or characters: "
                    "add a heading if they are counts, or else list one character to a line"
                )
            return None
    return ParsedSpans(parse_spans(cells), "listed one by one")


def parse_character_column(
    rows: list[list[str]], heading: list[str] | None = None
) -> ParsedSpans | None:
    """Read the column of characters. By default, the heading is above the first character."""
    columns = list(itertools.zip_longest(*(row[:MAX_COLUMNS] for row in rows), fillvalue=""))
    counts = [sum(map(is_character, column)) for column in columns]
    if len(columns) == 1:  # With no other column, digits are not counts.
        is_item_by_cell = [is_single_item(cell) for cell in columns[0] if cell]
        starts_with_word = columns[0][0].isascii() and columns[0][0].isalpha()
        counts = [2 * sum(is_item_by_cell) + starts_with_word > len(is_item_by_cell)]
    if not any(counts):
        return None
    start = 0 if heading else _first_data_row(rows, columns[counts.index(max(counts))])
    # A title above the heading, or a row of units below it, fills fewer cells than it does.
    heading = heading or max(reversed(rows[:start]), key=lambda r: sum(map(bool, r)), default=[])
    if (
        len(columns) > 1
        and sum(map(bool, heading)) == 1
        and (grid := parse_all_cells(rows[start:]))
    ):
        return grid  # The heading is only a title, and names no column.
    names = {index: f"the column {cell[:40]!r}" for index, cell in enumerate(heading) if cell}
    table_columns = [
        TableColumn(names.get(index, f"column {index + 1}"), cells[start:])
        for index, cells in enumerate(columns)
    ]
    candidates = _candidate_columns(table_columns)
    column = candidates[0] if len(candidates) == 1 else _only_distinct_column(candidates)
    for number, cell in enumerate(column.cells, start + 1):
        if not is_single_item(cell):
            if len(columns) == 1 and not any(heading):
                return None
            raise InputError(
                f"row {number} of {column.name} holds {cell[:40]!r}, not one character"
            )
    reason = ", the only one whose characters are all distinct" if len(candidates) > 1 else ""
    return ParsedSpans(column.spans, f"from {column.name}{reason}")


def _candidate_columns(columns: list[TableColumn]) -> list[TableColumn]:
    """Return the column with the most characters, and any others that the user may have meant."""
    fullest, *others = sorted(columns, key=lambda column: -column.num_characters)
    candidates = [fullest]
    for column in others:
        if 2 * column.num_characters < fullest.num_characters:
            break
        # A column with longer cells usually holds notes. But a stray cell such as "Total" must
        # not rule out the characters, or their radicals would be read in their place.
        is_plausible = (
            all(map(is_single_item, column.cells))
            or column.num_characters == fullest.num_characters
            or (not fullest.is_distinct and column.is_distinct)
        )
        # A column of the same characters' codes adds nothing.
        if is_plausible and not any(set(column.spans) <= set(c.spans) for c in candidates):
            candidates.append(column)
    return candidates


def _only_distinct_column(candidates: list[TableColumn]) -> TableColumn:
    """Return the only candidate without repeats, or raise `InputError`.

    A table lists each character once, while an attribute such as its radical repeats.
    """
    without_repeats = [column for column in candidates if column.is_distinct]
    if len(without_repeats) == 1:
        return without_repeats[0]
    *names, last = (column.name for column in without_repeats or candidates)
    problem = "with no repeats" if without_repeats else "and each repeats some"
    raise InputError(
        f"{', '.join(names)} and {last} {'both' if len(names) == 1 else 'all'} hold characters, "
        f"{problem}: keep one column, or, to use all of them, remove everything else from the file"
    )


def _first_data_row(rows: list[list[str]], column: tuple[str, ...]) -> int:
    """Return the index of the row in which the column's characters start."""
    start = next((row for row, cell in enumerate(column) if is_character(cell)), len(rows) - 1)
    if _is_heading_above_numbers(rows, start):
        return start + 1
    while start and _NUMBER.fullmatch(column[start - 1]) and is_single_item(column[start - 1]):
        start -= 1  # Digits in this column are characters too.
    return start


def _is_heading_above_numbers(rows: list[list[str]], start: int) -> bool:
    """Return whether row `start` is a heading, judging by a word above a column of numbers.

    Its length does not tell, because a heading such as 字 is a single character too.
    """
    cells, below = rows[start][:MAX_COLUMNS], [row for row in rows[start + 1 :] if any(row)]
    has_heading = any(sum(map(bool, row)) >= sum(map(bool, cells)) for row in rows[:start])
    if has_heading or not below or any(map(_NUMBER.fullmatch, cells)):
        return False
    return any(
        cell[:1].isalpha() and all(n < len(row) and _NUMBER.fullmatch(row[n]) for row in below)
        for n, cell in enumerate(cells)
    )


def is_character(cell: str) -> bool:
    """Return whether a cell holds one character or code. A digit does not, as it may be a count."""
    return bool(cell) and not _NUMBER.fullmatch(cell) and is_single_item(cell)
