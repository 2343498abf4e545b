"""Every tested model is a line, which its training names, or else a note says why it is not."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import RELEASED, TINY, unfinish
from toyformer import load_model
from toyformer.commands import report
from toyformer.demos import recall
from toyformer.train import compare, evaluate, train

pytestmark = pytest.mark.usefixtures("undrawn")


def labels(results):
    return sorted(entry["label"] for entry in results.summary["ranking"])


def test_the_training_names_a_line_and_the_test_fills_its_columns():
    compare.run(**TINY, stores="relu", vary="similarity=1,0.7", out="cmp")
    tested = evaluate.run(folders="cmp", similarity=0.5, out="x")
    assert labels(tested) == ["relu (similarity 0.7)", "relu (similarity 1.0)"]
    assert pd.read_csv("x/results.csv")["similarity"].tolist() == [0.5] * 4


def test_models_that_a_test_treats_alike_stay_two_lines(tiny):
    tiny(out="a")
    tiny(out="b", scenario="recent")
    tested = evaluate.run(folders=["a", "b"], scenario="recent")
    assert labels(tested) == ["softmax (scenario all)", "softmax (scenario recent)"]
    assert set(tested.table["scenario"]) == {"recent"}


@pytest.mark.parametrize(
    "rank",
    [
        lambda: evaluate.run(folders="cmp"),
        lambda: report.run(folders="cmp"),
        lambda: recall.run(run="cmp", memories=4),
    ],
    ids=["evaluate", "report", "demo"],
)
def test_a_model_that_is_gone_or_unfinished_gets_a_note(rank):
    compare.run(**TINY, stores=["outer", "relu", "softmax"], jobs=1, out="cmp")
    shutil.rmtree("cmp/outer")
    unfinish("cmp/relu")
    summary = Path("cmp/relu/summary.json")
    summary.write_text(summary.read_text().replace('"finished"', '"stopped"'))
    results = rank()
    assert set(results.table["label"]) == {"softmax"}
    for store in ("outer", "relu"):
        assert any(store in note for note in results.notes), results.notes


def test_a_second_run_of_one_seed_gets_a_note(tiny):
    tiny(out="runs/a")
    tiny(out="runs/b")
    assert any("several runs with seed 0" in note for note in report.run(folders="runs").notes)


def test_a_resumed_comparison_says_which_models_it_no_longer_ranks():
    compare.run(**TINY, stores=["outer", "relu"], jobs=1, out="cmp")
    fewer = compare.run(stores="relu", resume=True, out="cmp")
    assert any("left out of the table" in note and "outer" in note for note in fewer.notes)


def test_a_resumed_comparison_names_the_seed_that_it_no_longer_ranks():
    compare.run(**TINY, stores="outer", seeds=[0, 1, 2], jobs=1, out="cmp")
    fewer = compare.run(seeds=[1], resume=True, out="cmp")
    assert any("kept: seed 0 of outer, seed 2 of outer." in note for note in fewer.notes)


def test_a_state_size_that_a_store_cannot_meet_gets_a_true_note():
    Path("my_layer.py").write_text(
        "from torch import nn\n"
        "class Mixer(nn.Linear):\n"
        "    def __init__(self, width): super().__init__(width, width)\n"
        "    def state_size(self, tokens): return 10\n"
    )
    stores = ["window", "my_layer.Mixer"]
    results = compare.run(**TINY, task="causal", stores=stores, states=[40, 100], jobs=1)
    assert labels(results) == ["my_layer.Mixer (reference)", "window (state 100)"]
    notes = " ".join(results.notes)
    assert "window needs a state of at least 64 numbers, so it has no line for 40." in notes
    assert (
        "my_layer.Mixer is shown only for reference, because its state cannot be resized." in notes
    )


def test_glyphs_that_an_earlier_training_saw_are_not_called_unseen(tiny):
    first = load_model(tiny(out="a").folder).task
    train.run(start_from="a", charset="greek", memories=4, out="b")
    shutil.rmtree("a")
    kana = first.glyphs.chars
    unseen = first.unseen_chars("".join(kana))
    results = evaluate.run(folders="b", charset="kana", memories=len(kana))
    assert (
        f"Above {len(unseen)} memories, each glyph is stored under several keys." in results.notes
    )


def test_two_blocks_are_tested_among_few_memories_and_many_at_once(tiny):
    tiny(out="a", model={"depth": 2, "context_store": "outer"})
    table = evaluate.run(folders="a", memories=[16, 5000]).table
    assert table["memories"].tolist() == [16, 5000]
    assert table["identified"].notna().all()


def test_a_recall_among_thousands_can_be_inspected(tiny):
    model = load_model(tiny(charset="han").folder)
    weights = model.inspect("記", memories=5000)
    assert len(weights) == 5000
    assert weights.query("is_target")["char"].tolist() == ["記"]


def test_char_changes_only_the_picture_of_a_model_of_the_weights_task():
    usual = evaluate.run(folders=RELEASED / "weights")
    other = evaluate.run(folders=RELEASED / "weights", char="あ")
    assert other.table.equals(usual.table)
    assert other.summary["text"] == "あ" != usual.summary["text"]
