"""`compare` trains and ranks models, and `report` merges and redraws them."""

import json
import math
import re
import shutil
from pathlib import Path

import pytest
from matplotlib.text import Text

from tests.helpers import TINY, without_drawing
from toyformer import InputError, load_model
from toyformer.commands import report
from toyformer.demos import weights
from toyformer.errors import DivergedError
from toyformer.evaluation.ranking import rank_runs
from toyformer.reporting.figures.palette import assign_line_styles
from toyformer.train import compare

GATE = "import toyformer\nclass Mine(toyformer.GatedStore):\n    def gate(self, s): return {}\n"


def tiny_comparison(**changes):
    return compare.run(**TINY | {"out": "x"} | changes)


def model_mtimes():
    return {p.parent.name: p.stat().st_mtime_ns for p in Path("x").rglob("model.safetensors")}


@pytest.mark.slow
def test_a_comparison_ranks_its_models(smoke_comparison):
    best, worst = smoke_comparison.summary["ranking"]
    rows = smoke_comparison.table.query("store == 'softmax'")
    assert (best["label"], worst["label"]) == ("softmax", "outer")
    assert best["score"] == pytest.approx((rows["identified"].mean() + rows["exact"].mean()) / 2)
    assert (worst["capacity_predicted"], worst["state_size"]) == (pytest.approx(17), 16 * 64)
    assert worst["capacity"] == -math.inf  # So short a training leaves its drawings blurred.
    assert best["capacity"] > 16
    assert (best["rank"], worst["rank"]) == (1, 2)
    assert "isr_predicted" not in smoke_comparison.table
    assert set(smoke_comparison.figures) == {"grid", "curves", "learning", "state"}
    page = (smoke_comparison.folder / "report.html").read_text()
    assert "rests on one seed" in page
    assert all(
        address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)', page)
    )


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_rates_are_picked_on_validation_glyphs_and_seeds_are_spread():
    results = compare.run(
        config="smoke", steps=30, out="x", stores=["softmax"], lrs=[1e-6, 0.003], seeds=[0, 1]
    )
    tuning = [json.loads(path.read_text()) for path in Path("x/tuning").glob("*/summary.json")]
    assert len(tuning) == 2
    assert not any("test/score" in summary for summary in tuning)
    (entry,) = results.summary["ranking"]
    scores = results.table.groupby("seed")[["identified", "exact"]].mean().mean(axis=1)
    assert (entry["lr"], entry["seeds"]) == (0.003, 2)
    assert (entry["score"], entry["spread"]) == pytest.approx((scores.mean(), scores.std()))
    assert any("edge" in note for note in results.notes)
    assert any("edge" in note for note in report.run(folders="x").notes)


@pytest.mark.usefixtures("undrawn")
def test_tuning_runs_of_every_size_picture_the_same_validation_glyph():
    results = tiny_comparison(stores=["outer"], dims=[4, 5, 16], tuning=True)
    assert len(results.summary["animations"]) == 3
    glyphs = load_model(results.folder / "outer-d4").task.glyphs
    assert glyphs.rows(results.summary["text"]) in glyphs.splits["validation"]


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_dimensions_are_told_apart_and_equals_tie():
    results = tiny_comparison(stores=["relu2", "relu:power=2"], dims=[4, 8], seeds=[0, 1])
    assert len(set(results.table["label"])) == 4
    assert "relu2 (d = 4)" in set(results.table["label"])
    ranks = {row["label"]: row["rank"] for row in results.summary["ranking"]}
    assert ranks["relu2 (d = 4)"] == ranks["relu:power=2 (d = 4)"]
    assert any("share a rank" in note for note in results.notes)
    assert not any("like for like" in note for note in results.notes)


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_report_flags_stores_of_unequal_dimension_and_skips_earlier_reports(tiny):
    tiny(out="runs/a", dim=4, model={"context_store": "outer"})
    tiny(out="runs/b", dim=8)
    assert any("(outer: d = 4; softmax: d = 8)" in n for n in report.run(folders="runs").notes)
    assert not (report.run(folders="runs").folder / "section-2").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_the_weights_recipe_trains_a_model_for_each_load():
    results = compare.run(
        config="weights", charset="kana", stores=["outer", "relu2"], memories=[8, 16], steps=3
    )
    assert results.table.groupby("store")["memories"].agg(list).to_dict() == {
        "outer": [8, 16],
        "relu2": [8, 16],
    }
    assert list(results.animation("outer")) == [8, 16]


@pytest.mark.usefixtures("undrawn")
def test_a_model_that_diverges_is_reported_and_the_others_go_on(capsys):
    Path("my_gates.py").write_text(GATE.format("s.sqrt()"))
    results = tiny_comparison(stores=["my_gates.Mine", "outer"])
    assert [(e["label"], e["status"]) for e in results.summary["ranking"]] == [
        ("outer", "finished"),
        ("my_gates.Mine", "diverged"),
    ]
    assert "diverged" in capsys.readouterr().out


def test_a_comparison_in_which_all_diverge_fails_after_saying_so():
    with pytest.raises(DivergedError, match="every model"):
        tiny_comparison(stores=["softmax"], lr=1e6)
    assert "diverged" in Path("x/report.html").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_resume_trains_only_what_is_missing_or_stale():
    Path("my_gates.py").write_text(GATE.format("s**3"))
    first = tiny_comparison(stores=["outer", "relu", "my_gates.Mine"])
    before = model_mtimes()

    def retrained(**flags):
        compare.run(out="x", resume=True, **flags)
        changed = {name[:8] for name, time in model_mtimes().items() if before.get(name) != time}
        before.update(model_mtimes())
        return changed

    assert retrained() == retrained(checkpoint_every=100, validate_every=3) == set()
    shutil.rmtree("x/relu")
    assert retrained() == {"relu"}
    assert compare.run(out="x", resume=True).table.equals(first.table)
    Path("my_gates.py").write_text(GATE.format("s**5"))
    assert retrained() == {"my_gates"}
    Path("x/outer/model.safetensors").write_bytes(b"")
    assert retrained() == {"outer"}
    assert retrained(stores=["outer"], seeds=[0, 1]) == {"outer-se"}
    assert retrained(steps=7) == {"outer", "outer-se"}
    tiny_comparison(stores=["delta"], overwrite=True)
    assert set(model_mtimes()) == {"delta"}


@pytest.mark.usefixtures("undrawn")
def test_resume_says_when_it_starts_afresh_or_leaves_a_model_out(capsys):
    tiny_comparison(stores=["outer"], resume=True)
    assert "no run to resume in x, so a new run is starting there" in capsys.readouterr().err
    tiny_comparison(stores=["relu"], resume=True)
    assert "their folders are kept: seed 0 of outer." in capsys.readouterr().err


@pytest.mark.slow
def test_a_report_merges_runs_and_flags_what_differs(tiny):
    for out, changes in {
        "a": {},
        "b": {"seed": 1},
        "c": {"steps": 7, "flip": 0, "charset": "latin"},
    }.items():
        with without_drawing():
            tiny(out=f"all/{out}", **changes)
    with without_drawing():
        seeds = report.run(folders=["all/a", "all/b"])
    assert [(entry["label"], entry["seeds"]) for entry in seeds.summary["ranking"]] == [
        ("softmax", 2)
    ]
    too_narrow, too_short = sorted(seeds.notes, reverse=True)
    assert "The model is 16 wide" in too_narrow
    assert "No model learned enough" in too_short  # Six steps are too few.
    weights.run(out="all/demo")
    page = (report.run(folders="all").folder / "report.html").read_text()
    for expected in (
        "budget (steps: 6, 7)",
        "their glyphs",
        "recipe (flip: 0.3, 0.0)",
        "Demo: weights",
    ):
        assert expected in page
    with pytest.raises(InputError, match="would replace"):
        report.run(folders="all/a", out="all/a", overwrite=True)


@pytest.mark.slow
def test_a_report_redraws_the_same_figures_from_the_files(smoke_comparison):
    again = report.run(folders=smoke_comparison.folder)
    for name in ("curves.png", "grid.png", "learning.png", "state.png", "animation.gif"):
        assert (again.folder / name).read_bytes() == (smoke_comparison.folder / name).read_bytes()


@pytest.mark.filterwarnings("error:Glyph")  # matplotlib's warning for a box
@pytest.mark.slow
def test_users_text_stays_text(tiny):
    name = "<script>$x^$記"
    tiny(out=name, char="$<")
    with without_drawing():
        tiny(out="=other", char="$<", charset="latin")
    results = report.run(folders=[name, "=other"])
    page = (results.folder / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;$x^$記" in page
    assert f"softmax ({name})" in [
        text.get_text() for text in results.figures["grid"].findobj(Text)
    ]


def test_a_store_looks_the_same_everywhere_and_unlike_any_other():
    many = assign_line_styles(["relu:power=5", "relu2", "relu", "mine.A", "mine.B", "softmax"])
    assert many["relu"] == assign_line_styles(["relu"])["relu"]
    assert many["relu"].colour == many["relu2"].colour != many["softmax"].colour
    assert len({str(look.plot_kwargs) for look in many.values()}) == 6


@pytest.mark.usefixtures("undrawn")
def test_one_seed_that_never_fills_up_does_not_hide_the_others(tiny):
    runs = [tiny(seed=seed) for seed in range(3)]
    for run, isr in zip(runs, [2, 0.5, 1], strict=True):  # The capacities are 5, beyond 8, and 8.
        run.table["isr"] = [0, isr]
    assert rank_runs(runs).summary["ranking"][0]["capacity"] == 8
