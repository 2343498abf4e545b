"""A ranking says only what the test showed, and the same on every machine."""

import math
import shutil
from pathlib import Path

import pytest

from tests.helpers import RELEASED, need, run
from toyformer.commands import report
from toyformer.evaluation.ranking import rank_runs
from toyformer.reporting import exports
from toyformer.reporting.tables import Table, ranking_table
from toyformer.runs.folder import load_results


@pytest.fixture
def model():
    return load_results(RELEASED / "context")


@pytest.mark.parametrize("predicted", [1025, 7.2e7, math.inf])
def test_a_prediction_beyond_the_test_is_only_a_bound(model, predicted):
    model.table["memories"] = [4, 1024]
    for value, cell in {predicted: "> 1,024", 1024: "1,024"}.items():
        model.summary["capacity_predicted"] = value
        header, (row,) = ranking_table(rank_runs([model]))
        assert row[header.index("predicted")] == cell


@pytest.mark.parametrize(("share", "said"), [(0.009, True), (0.011, False)])
def test_a_ranking_says_if_nothing_was_learned(model, share, said):
    model.table[["identified", "exact"]] = share
    assert any("nothing was learned" in note for note in rank_runs([model]).notes) == said


@pytest.mark.slow
def test_the_exported_rankings_leave_out_the_speed():
    folder = report.run(folders=RELEASED / "comparison").folder
    assert "steps/s" in (folder / "report.html").read_text()
    for name in ("ranking.md", "ranking.tex"):
        assert "params" in (folder / name).read_text()
        assert "steps/s" not in (folder / name).read_text()


@pytest.mark.slow
def test_labels_with_symbols_compile_in_pdflatex():
    pdflatex = need(shutil.which("pdflatex"), "pdflatex")
    labels = ["τ = √d", "α ≤ 0.5", *(chr(code) for code in exports.LATEX_ESCAPES)]
    table = exports.to_latex(Table(["store"], [[f"1. {label}"] for label in labels]))
    assert table.isascii()
    page = rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    Path("paper.tex").write_text(page)
    run(pdflatex, "-halt-on-error", "paper.tex", env={"TEXMFVAR": str(Path.cwd())})
    assert Path("paper.pdf").stat().st_size
