"""What a release saved opens and gives what it gave, and opening changes no byte of it."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

from tests.helpers import DATA, RELEASED
from tests.releases.saved import (
    FINISHED,
    assert_same_ink,
    files_in,
    for_each,
    runs_with,
    table_of,
)
from toyformer import load_glyphs, load_model
from toyformer.commands import report
from toyformer.demos import edit, recall, weights
from toyformer.train import evaluate

ONE_OF_EACH_KIND = [
    # Each kind is taken from the oldest release that has it, whose summaries lack the most.
    *(f"4920a85/{name}" for name in ("comparison", "weights")),
    *(run for run in FINISHED if run.startswith("4920a85/demos/")),
    *(f"103ae72/{name}" for name in ("evaluated", "forgetting", "weights-run")),
    *(f"3b163e1/{name}" for name in ("edit", "report")),
]
INSPECTED = load_file(DATA / "103ae72/models.safetensors")
DRAWINGS = {
    **{
        f"4920a85/{name}": ("記憶", {}, ink)
        for name, ink in load_file(RELEASED / "drawn.safetensors").items()
    },
    **{
        f"103ae72/{name.removesuffix('/drawn')}": ("記憶", {"memories": 8, "seed": 1}, ink)
        for name, ink in INSPECTED.items()
        if name.endswith("/drawn")
    },
    **{
        f"3b163e1/{name}": ("あい", {"seed": 1}, ink)
        for name, ink in load_file(DATA / "3b163e1/drawn.safetensors").items()
        if name != "resumed"
    },
}
"""For each model, what it was asked to draw and what its release drew."""


@pytest.fixture
def run(run):
    """Every test here ends by checking that the run is as it was."""
    before = files_in(run)
    yield run
    assert files_in(run) == before


@for_each(FINISHED)
@pytest.mark.usefixtures("undrawn")
def test_a_report_has_the_numbers_that_were_saved(run):
    report.run(folders=run, out="redrawn")
    saved = table_of(run).drop(columns=["isr_predicted", "capacity_predicted"], errors="ignore")
    pd.testing.assert_frame_equal(table_of("redrawn")[saved.columns], saved, check_dtype=False)


@for_each(["3b163e1/comparison", "3b163e1/forgetting", "103ae72/capacity", "103ae72/evaluated"])
@pytest.mark.usefixtures("undrawn")
def test_an_earlier_isr_keeps_its_note_in_a_report_of_a_report(run):
    for source, out in [(run, "first"), ("first", "second")]:
        notes = report.run(folders=source, out=out).notes
        assert sum("by other definitions" in note for note in notes) == 1
    pd.testing.assert_frame_equal(table_of("second"), table_of("first"))


@for_each(["3b163e1/comparison"])
@pytest.mark.usefixtures("undrawn")
def test_an_earlier_isr_is_never_ranked_beside_todays(run, tiny):
    tiny(model={"context_store": "relu3"}, out="new")
    for sources, out in [([run, "new"], "first"), ("first", "second")]:
        merged = report.run(folders=sources, out=out)
        assert merged.summary["ranked_by"] == "score"
        assert set(merged.table.dropna(subset="isr")["store"]) == {"relu3"}
        assert "isr_predicted" not in merged.table
        ranking = pd.DataFrame(merged.summary["ranking"])
        assert ranking.dropna(subset="capacity")["store"].tolist() == ["relu3"]
        assert sum("0.1.0" in note for note in merged.notes) == 1


@for_each(ONE_OF_EACH_KIND)
@pytest.mark.slow
def test_a_report_redraws_a_run(run):
    report.run(folders=run, out="redrawn")
    pictures = list(Path("redrawn").glob("*.png"))
    assert pictures
    for path in pictures:
        darkest, lightest = Image.open(path).convert("L").getextrema()
        assert darkest < lightest, path
    assert "<img" in Path("redrawn/report.html").read_text("utf-8")


@for_each(["3b163e1/comparison", "3b163e1/own-store"])
@pytest.mark.usefixtures("undrawn")
def test_a_report_has_the_learning_curves_that_were_saved(run):
    report.run(folders=run, out="redrawn")
    found, saved = (pd.read_csv(Path(folder, "history.csv")) for folder in ("redrawn", run))
    pd.testing.assert_frame_equal(found[saved.columns], saved)


@pytest.mark.parametrize(
    ("run", "text", "options", "ink"),
    [pytest.param(name, *drawing, id=name) for name, drawing in DRAWINGS.items()],
    indirect=["run"],
)
def test_a_model_draws_what_it_drew(run, text, options, ink):
    assert_same_ink(load_model(run).draw(text, **options), ink)


@for_each([f"103ae72/{name.split('/')[0]}" for name in INSPECTED if name.endswith("/weights")])
def test_a_model_weighs_its_memories_as_it_did(run):
    found = load_model(run).inspect("記", memories=8, seed=1)["weight"].to_list()
    assert_close(torch.tensor(found), INSPECTED[f"{run}/weights"], atol=1e-3, rtol=1e-3)


@for_each(
    [
        *(f"4920a85/{name}" for name in ("causal", "weights", "comparison")),
        *(f"103ae72/{name}" for name in ("hybrid", "started", "own-module", "states")),
        *(f"3b163e1/{name}" for name in ("held", "own-store", "comparison")),
    ]
)
@pytest.mark.usefixtures("undrawn")
def test_a_model_is_evaluated_and_shown_again(run):
    stores = set(table_of(run)["store"])
    for results in (evaluate.run(folders=run), recall.run(run=run)):
        assert set(results.table["store"]) == stores
        assert results.table["pixel_accuracy"].between(0.5, 1).all()


@for_each(["4920a85/context", "103ae72/hybrid", "3b163e1/comparison"])
@pytest.mark.usefixtures("undrawn")
def test_a_model_is_looked_into(run):
    assert set(weights.run(run=run, memories=[8]).table["store"]) == set(table_of(run)["store"])


@for_each(["4920a85/weights"])
@pytest.mark.usefixtures("undrawn")
def test_a_weights_model_is_edited(run):
    assert edit.run(run=run, char="あ", into="い").table["edit"].notna().any()


@for_each(runs_with("stopped/glyphs.parquet", "**/glyphs/glyphs.parquet"))
def test_a_glyph_table_opens_with_its_splits(run):
    saved = pyarrow.parquet.read_table(run / "glyphs.parquet").to_pydict()
    found = load_glyphs(font=run / "glyphs.parquet").with_format(None).to_dict()
    for column in ("char", "codepoint", "aliases", "split", "pixels"):
        assert found[column] == saved[column], column
