"""A ranking says only what the test showed, and the same on every machine."""

import math
import shutil
from pathlib import Path

import pytest

from tests.helpers import RELEASED, need, run
from toyformer.commands import report
from toyformer.evaluation.ranking import assign_ranks, rank_runs
from toyformer.reporting import exports
from toyformer.reporting.tables import Table, ranking_table
from toyformer.runs.folder import load_results


@pytest.fixture
def model():
    return load_results(RELEASED / "context")


def row(label, capacity, capacity_error=1.0, score=0.5, score_error=0.01, seeds=1):
    errors = {"capacity_error": capacity_error, "score_error": score_error}
    return {"label": label, "capacity": capacity, "score": score, "seeds": seeds} | errors


def ranks(rows, ranked_by="capacity"):
    return [(row.get("rank"), row["label"]) for row in assign_ranks(rows, ranked_by)]


def test_capacities_beyond_the_test_go_to_either_end_in_the_order_of_their_scores():
    rows = [
        row("diverged", math.nan, seeds=0),
        row("far below", -math.inf, score=0.1),
        row("below", -math.inf, score=0.99),
        row("small", 20, score=0.9),
        row("large", 200, score=0.2),
        row("above", math.inf, score=0.1),
        row("far above", math.inf, score=0.3),
    ]
    order = ["far above", "above", "large", "small", "below", "far below"]
    assert ranks(rows) == [*enumerate(order, 1), (None, "diverged")]
    assert [label for _, label in ranks(rows, "score")[:3]] == ["below", "small", "far above"]


def test_a_rank_is_shared_with_the_leader_of_a_group_and_does_not_chain():
    rows = [row("a", 100, 3), row("b", 90.1, 4), row("c", 89.9, 4), row("d", 85, 4)]
    assert ranks(rows) == [(1, "a"), (1, "b"), (3, "c"), (3, "d")]
    assert ranks([row("a", 16, 0), row("b", 16, 0), row("c", 15, 0)])[1:] == [(1, "b"), (3, "c")]


def test_scores_of_0_632_and_0_630_from_one_seed_share_a_rank():
    runs = [load_results(RELEASED / "context") for _ in range(2)]
    for steps, (results, share) in enumerate(zip(runs, [0.632, 0.630], strict=True)):
        results.settings["steps"] = steps
        results.table[["identified", "exact"]] = share
    merged = rank_runs(runs)
    assert [row[0][:2] for row in ranking_table(merged).rows] == ["1.", "1."]
    assert any("share a rank" in note for note in merged.notes)


@pytest.mark.parametrize(("law", "cell"), [(2817, "2,817"), (math.inf, "unlimited")])
def test_the_bare_stores_capacity_is_given_even_beyond_the_test(model, law, cell):
    model.summary["capacity_predicted"] = law
    header, (row,) = ranking_table(rank_runs([model]))
    assert row[header.index("bare store's\ncapacity")] == cell


@pytest.mark.parametrize(("share", "said"), [(0.009, True), (0.011, False)])
def test_a_ranking_says_if_nothing_was_learned(model, share, said):
    model.table[["identified", "exact"]] = share
    assert any("No model learned enough" in note for note in rank_runs([model]).notes) == said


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
