"""`--config` repeats a run of any release."""

from pathlib import Path

import pandas as pd
import pytest

from tests.releases.saved import FINISHED, assert_draw_alike, command_of, for_each, table_of
from toyformer.commands import report
from toyformer.train import train

pytestmark = pytest.mark.usefixtures("undrawn")

SETTINGS = ["store", "label", "memories", "age", "dim", "similarity", "seed", "method"]


@for_each(FINISHED)
def test_a_run_repeats_from_its_config(run, program):
    """The same points are measured and the same models trained. A demo's samples may differ."""
    command = command_of(run)
    in_this_process = ["--jobs", 1] if command == ["compare"] else []
    # The file is named, since a folder called `causal` would be taken for that recipe.
    program(*command, "--config", run / "config.yaml", *in_this_process, "--out", "again")
    saved = table_of(run).filter(["char", "split"] if command == ["glyphs"] else SETTINGS)
    again = table_of("again")
    if "others" in again:  # `demo weights --run` adds a row that sums the lighter memories.
        again = again.query("others == 0").reset_index()
    pd.testing.assert_frame_equal(again[saved.columns], saved, check_dtype=False)
    for path in run.rglob("model.safetensors"):
        assert_draw_alike(Path("again", path.parent.relative_to(run)), path.parent)


@for_each(["4920a85/causal", "103ae72/started", "3b163e1/own-store"])
def test_a_repeat_with_another_seed_joins_the_line_of_its_run(run):
    train.run(config=run / "config.yaml", seed=7, out="again")
    table = report.run(folders=[run, "again"]).table
    assert table["label"].nunique() == 1
    assert table["seed"].nunique() == 2
