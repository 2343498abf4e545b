"""Exporting a table as LaTeX or Markdown, with every special character escaped."""

import re

from toyformer.reporting.tables import Table

_MATH_SYMBOLS = r"""
    α \alpha  β \beta  γ \gamma  δ \delta  ε \varepsilon  ϵ \epsilon  ζ \zeta  η \eta  θ \theta
    ι \iota  κ \kappa  λ \lambda  μ \mu  ν \nu  ξ \xi  ο o  π \pi  ρ \rho  σ \sigma  ς \varsigma
    τ \tau  υ \upsilon  φ \varphi  ϕ \phi  χ \chi  ψ \psi  ω \omega
    Γ \Gamma  Δ \Delta  Θ \Theta  Λ \Lambda  Ξ \Xi  Π \Pi  Σ \Sigma  Φ \Phi  Ψ \Psi  Ω \Omega
    ± \pm  − -  × \times  · \cdot  ⊙ \odot  ⊗ \otimes  √ \surd  ∑ \sum  ∂ \partial  ∇ \nabla
    ≤ \leq  ≥ \geq  ≠ \neq  ≈ \approx  ∼ \sim  ≪ \ll  ≫ \gg  ∝ \propto  ∈ \in  ∞ \infty
    → \rightarrow  ← \leftarrow  ℓ \ell  ‖ \|  ′ '  ᵀ ^\top  ⁺ ^+  ⁻ ^-
    ⁰ ^0  ¹ ^1  ² ^2  ³ ^3  ⁴ ^4  ⁵ ^5  ⁶ ^6  ⁷ ^7  ⁸ ^8  ⁹ ^9
    ₀ _0  ₁ _1  ₂ _2  ₃ _3  ₄ _4  ₅ _5  ₆ _6  ₇ _7  ₈ _8  ₉ _9
"""
"""pdfLaTeX sets these symbols only in math mode. Each is followed by its command."""
LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {char: f"${command}$" for char, command in re.findall(r"(\S) (\S+)", _MATH_SYMBOLS)}
)


def to_latex(table: Table) -> str:
    """Return the table as a `tabular` that needs no package."""
    header, *rows = (
        " & ".join(_collapse_whitespace(cell).translate(LATEX_ESCAPES) for cell in row) + r" \\"
        for row in (table.header, *table.rows)
    )
    begin = r"\begin{tabular}{l" + "r" * (len(table.header) - 1) + "}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def to_markdown(table: Table) -> str:
    """Return the table as GitHub-flavoured Markdown."""
    header, *rows = (
        [re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _collapse_whitespace(cell)) for cell in row]
        for row in (table.header, *table.rows)
    )
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def _collapse_whitespace(cell: str) -> str:
    return " ".join(cell.split())
