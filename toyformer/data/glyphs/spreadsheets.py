"""Finding the characters among a spreadsheet's headings, counts and notes."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable
from functools import cached_property

from toyformer.data.glyphs.code_points import is_item, spans_of
from toyformer.errors import InputError

Rows = list[list[str]]
Found = tuple[Iterable[range], str]
"""Code points, and the words that say where in the file they were."""

SEPARATORS = "\t;,，、"
NO_SEPARATOR = "\0"
MOST_COLUMNS = 100
"""How far to the right the column of characters is looked for."""
_NUMBER = re.compile(
    r"[-+]?[0-9][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?%?|(?i:nan?|n/a|null|inf|infinity)"
)
"""A count or a share, or what programs write for one that is missing."""


class TableColumn:
    """The cells below a heading, and the name by which messages refer to them."""

    def __init__(self, name: str, cells: tuple[str, ...]) -> None:
        self.name = name
        self.cells = cells
        self.count = sum(map(is_character, cells))

    @cached_property
    def spans(self) -> list[range]:
        return [span for cell in self.cells if is_item(cell) for span in spans_of([cell])]

    @cached_property
    def is_distinct(self) -> bool:
        return len(set(self.spans)) == len(self.spans)


def split_rows(lines: list[str]) -> tuple[Rows, str]:
    """The cells of each line, and the separator that the file uses."""
    # A line that is one character, even a comma, says nothing about the separator.
    sample = "\n".join([line[:500] for line in lines if len(line.strip('"')) > 1][:50])
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(SEPARATORS, key=sample.count, reverse=True)
    separator = sniffer.preferred[0] if sniffer.preferred[0] in sample else NO_SEPARATOR
    with contextlib.suppress(csv.Error):  # it finds none where rows differ in length
        separator = sniffer.sniff(sample, SEPARATORS).delimiter
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # a quotation mark that is never closed is one of the characters
        rows = [line.split(separator) for line in lines]
    return [[cell.strip() for cell in row] for row in rows], separator


def is_table(rows: Rows, separator: str) -> bool:
    """Whether most of a text file's rows are a character and its numbers, or a record of it."""
    filled = [cells for row in rows if (cells := [cell for cell in row if cell])]
    tabbed = separator == "\t"
    # Prose has spaces and commas too, so beside those, words need more evidence than numbers.
    with_words = tabbed or (separator in ",;" and len(filled) > 3)
    records = sum(
        len(row) > 1
        and any(map(is_character, row))
        and (with_words or sum(not _NUMBER.fullmatch(cell) for cell in row) == 1)
        for row in filled
    )
    return records >= max(len(filled) / 2, 1 if tabbed else 2)


def from_cells(rows: Rows) -> Found | None:
    """Every cell, if each holds one character or code, and no column is one of small counts."""
    filled = [row for row in rows if any(row)]
    cells = {cell for row in filled for cell in row}
    if not all(map(is_item, cells)):
        return None
    if (
        len(filled) > 1
        and max(map(len, filled)) <= MOST_COLUMNS
        and len({sum(map(bool, row)) for row in filled}) == 1
    ):
        columns = [set(column) - {""} for column in itertools.zip_longest(*filled, fillvalue="")]
        counts = [all(map(_NUMBER.fullmatch, column)) for column in columns if column]
        if len(counts) > 1 and counts.count(False) == 1:
            if all(len(cell) < 2 and cell.isascii() for cell in cells):
                raise InputError(
                    "its digits could be counts or characters: "
                    "add a heading if they are counts, or else list one character to a line"
                )
            return None
    return spans_of(cells), "listed one by one"


def from_column(rows: Rows, heading: list[str] | None = None) -> Found | None:
    """The column of characters. Unless given, the heading lies above the first character."""
    columns = list(itertools.zip_longest(*(row[:MOST_COLUMNS] for row in rows), fillvalue=""))
    counts = [sum(map(is_character, column)) for column in columns]
    if len(columns) == 1:  # with no other column, digits are not counts
        listed = [is_item(cell) for cell in columns[0] if cell]
        word = columns[0][0].isascii() and columns[0][0].isalpha()
        counts = [2 * sum(listed) + word > len(listed)]
    if not any(counts):
        return None
    start = 0 if heading else _first_record(rows, columns[counts.index(max(counts))])
    # A title above the heading, or a row of units below it, fills fewer cells than it does.
    heading = heading or max(reversed(rows[:start]), key=lambda r: sum(map(bool, r)), default=[])
    if len(columns) > 1 and sum(map(bool, heading)) == 1 and (grid := from_cells(rows[start:])):
        return grid  # under a title, which names no column
    names = {place: f"the column {cell[:40]!r}" for place, cell in enumerate(heading) if cell}
    named = [
        TableColumn(names.get(place, f"column {place + 1}"), cells[start:])
        for place, cells in enumerate(columns)
    ]
    candidates = _character_columns(named)
    column = candidates[0] if len(candidates) == 1 else _only_distinct_column(candidates)
    for number, cell in enumerate(column.cells, start + 1):
        if not is_item(cell):
            if len(columns) == 1 and not any(heading):
                return None
            raise InputError(
                f"row {number} of {column.name} holds {cell[:40]!r}, not one character"
            )
    reason = ", the only one whose characters are all distinct" if len(candidates) > 1 else ""
    return column.spans, f"from {column.name}{reason}"


def _character_columns(columns: list[TableColumn]) -> list[TableColumn]:
    """The column with the most characters, and any others that could be the one that is meant."""
    fullest, *others = sorted(columns, key=lambda column: -column.count)
    candidates = [fullest]
    for column in others:
        if 2 * column.count < fullest.count:
            break
        # A column with longer cells usually holds notes. But a stray cell such as "Total" must
        # not rule out the characters, or their radicals would be read in their place.
        is_plausible = (
            all(map(is_item, column.cells))
            or column.count == fullest.count
            or (not fullest.is_distinct and column.is_distinct)
        )
        # A column of the same characters' codes adds nothing.
        if is_plausible and not any(set(column.spans) <= set(c.spans) for c in candidates):
            candidates.append(column)
    return candidates


def _only_distinct_column(candidates: list[TableColumn]) -> TableColumn:
    """A table lists each character once, while what describes it, such as its radical, repeats."""
    distinct = [column for column in candidates if column.is_distinct]
    if len(distinct) == 1:
        return distinct[0]
    *names, last = (column.name for column in distinct or candidates)
    problem = "with no repeats" if distinct else "and each repeats some"
    raise InputError(
        f"{', '.join(names)} and {last} {'both' if len(names) == 1 else 'all'} hold characters, "
        f"{problem}: keep one column, or for all of them leave nothing else in the file"
    )


def _first_record(rows: Rows, column: tuple[str, ...]) -> int:
    """Where the column's characters start."""
    start = next((row for row, cell in enumerate(column) if is_character(cell)), len(rows) - 1)
    if _heads_numbers(rows, start):
        return start + 1
    while start and _NUMBER.fullmatch(column[start - 1]) and is_item(column[start - 1]):
        start -= 1  # digits are characters like the rest of their column
    return start


def _heads_numbers(rows: Rows, start: int) -> bool:
    """A heading may be one character too, as 字 is. A word above numbers gives it away."""
    cells, below = rows[start][:MOST_COLUMNS], [row for row in rows[start + 1 :] if any(row)]
    headed = any(sum(map(bool, row)) >= sum(map(bool, cells)) for row in rows[:start])
    if headed or not below or any(map(_NUMBER.fullmatch, cells)):
        return False
    return any(
        cell[:1].isalpha() and all(n < len(row) and _NUMBER.fullmatch(row[n]) for row in below)
        for n, cell in enumerate(cells)
    )


def is_character(cell: str) -> bool:
    """A digit alone does not show that its column is the characters': it may be a count."""
    return bool(cell) and not _NUMBER.fullmatch(cell) and is_item(cell)
