"""A table as LaTeX and as Markdown, in which every character of a user's text stays text."""

import re

from toyformer.reporting.tables import Table

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "β": r"$\beta$", "λ": r"$\lambda$", "η": r"$\eta$"}
)


def latex(table: Table) -> str:
    """A `tabular` that needs no package."""
    header, *rows = (
        " & ".join(_one_line(cell).translate(_LATEX) for cell in row) + r" \\"
        for row in (table[0], *table[1])
    )
    begin = r"\begin{tabular}{l" + "r" * (len(table[0]) - 1) + "}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def markdown(table: Table) -> str:
    """A table as GitHub reads it."""
    header, *rows = (
        [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(cell)) for cell in row]
        for row in (table[0], *table[1])
    )
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def _one_line(cell: str) -> str:
    return " ".join(cell.split())
