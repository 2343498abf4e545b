"""A run folder has one writer, and says what it lacks."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest
from lightning.pytorch.callbacks import LambdaCallback

from tests.helpers import RELEASED, TINY, unfinish, weights_of
from toyformer import InputError, load_model
from toyformer.commands import report
from toyformer.demos import weights
from toyformer.errors import RunError
from toyformer.runs.folder import describe_missing
from toyformer.support.files import write_atomically
from toyformer.train import compare, train

pytestmark = pytest.mark.usefixtures("undrawn")

HOLD_LOCK = """
import pathlib, toyformer.runs.lock
with toyformer.runs.lock.lock_folder(pathlib.Path("x")):
    print(flush=True)
    input()
"""


@pytest.mark.slow
def test_a_second_writer_is_refused_until_the_first_has_died():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD_LOCK], **pipes) as first:
        first.stdout.readline()
        for flags in ({"out": "x"}, {"out": "./x/../x", "overwrite": True}):
            with pytest.raises(InputError, match="another command is writing"):
                weights.run(**flags)
        first.kill()
    weights.run(out="x", memories=[4], stores="outer")
    assert not list(Path("x").glob(".*"))


def test_a_running_training_and_a_running_member_hold_their_folders():
    refused = []

    def intrude(trainer, module):
        for out in {"x", trainer.default_root_dir}:
            with pytest.raises(InputError, match="another command is writing"):
                weights.run(out=out, overwrite=True)
            refused.append(out)

    compare.run(**TINY, stores="outer", out="x", callbacks=[LambdaCallback(on_train_start=intrude)])
    assert len(refused) == 2


@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="needs Linux's /proc")  # noqa: PTH112
def test_a_folder_that_cannot_be_written_is_found_before_the_work(monkeypatch):
    monkeypatch.setattr(weights, "measure_weights", None)
    with pytest.raises(InputError, match="cannot write in"):
        weights.run(out="/proc/self/results")  # Not even root may write there.


def test_a_folder_deleted_during_training_ends_whole_or_with_an_error(tiny):
    def delete(trainer, module):
        if module.task.store == "relu":
            shutil.rmtree("x")

    callbacks = [LambdaCallback(on_train_start=delete)]
    tiny(out="x", callbacks=callbacks, model={"context_store": "relu"})
    assert load_model("x").draw("あ").shape == (1, 16, 16)
    shutil.rmtree("x")
    with pytest.raises((RunError, InputError), match="x/outer"):
        compare.run(**TINY, stores=["outer", "relu"], out="x", callbacks=callbacks)


def test_what_a_comparison_lacks_is_named():
    folder = Path(shutil.copytree(RELEASED / "comparison", "x"))
    assert describe_missing(folder) == []
    shutil.rmtree("x/delta")
    summary = Path("x/summary.json")
    summary.write_text(summary.read_text().replace('"finished"', '"running"'))
    notes = " ".join(report.run(folders="x").notes)
    assert "x has not finished" in notes
    assert "is missing some of its models: delta" in notes


def test_a_member_whose_checkpoint_is_cut_short_is_trained_again(capsys):
    compare.run(**TINY, stores="outer", out="x")
    expected = weights_of("x/outer")
    unfinish("x/outer")
    Path("x/outer/last.ckpt").write_bytes(Path("x/outer/last.ckpt").read_bytes()[:999])
    compare.run(out="x", resume=True)
    assert "training outer again: x/outer/last.ckpt is damaged" in capsys.readouterr().err
    assert weights_of("x/outer") == expected


@pytest.mark.parametrize("saved", ["semicolons", "tabs", "empty", "a column less"])
def test_a_table_saved_again_by_a_spreadsheet_is_named(saved):
    path = Path(shutil.copytree(RELEASED / "context", "x"), "results.csv")
    table = pd.read_csv(path)
    text = {
        "semicolons": table.to_csv(index=False, sep=";", decimal=","),
        "tabs": table.to_csv(index=False, sep="\t"),
        "empty": "",
        "a column less": table.drop(columns="exact").to_csv(index=False),
    }
    path.write_text(text[saved])
    with pytest.raises(InputError, match=r"results\.csv is damaged"):
        report.run(folders="x")


def test_a_table_with_a_mark_and_windows_line_ends_gives_the_same():
    path = Path(shutil.copytree(RELEASED / "context", "x"), "results.csv")
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert report.run(folders="x").table.equals(report.run(folders=RELEASED / "context").table)


def test_another_pictured_character_retrains_nothing(tiny):
    expected = weights_of(tiny(out="x").folder)
    steps = []
    counting = LambdaCallback(on_train_batch_end=lambda *_: steps.append(1))
    assert train.run(out="x", resume=True, char="の", callbacks=[counting]).summary["text"] == "の"
    assert (weights_of("x"), steps) == (expected, [])


def test_a_brief_lock_on_a_file_is_waited_out(monkeypatch):
    replace, refusals = os.replace, [PermissionError(13, "in use")] * 2

    def as_on_windows(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    write_atomically(Path("file"), "whole")
    assert [path.read_text() for path in Path().iterdir()] == ["whole"]


def test_an_empty_history_is_called_empty_and_needs_no_memory(tiny):
    Path(tiny(out="x").folder, "history.csv").write_bytes(b"")
    tracemalloc.start()
    with pytest.raises(InputError, match=r"history\.csv is damaged: the file is empty"):
        report.run(folders="x")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**26


def test_a_start_of_another_shape_names_the_setting(tiny):
    tiny(out="one")
    with pytest.raises(
        InputError, match=r"architecture: model\.write_gate is None there and True here$"
    ):
        train.run(start_from="one", model={"write_gate": True})


@pytest.mark.parametrize("line", ["model:\n  context_store:", "model:\n  key_dim:  # d", "steps:"])
def test_a_value_left_out_of_a_config_is_named(line):
    Path("my.yaml").write_text(f"charset:\n{line}\n")
    name = line.partition("#")[0].split()[-1].rstrip(":")
    with pytest.raises(InputError, match=f"{name} has no value in my.yaml"):
        train.run(config="my.yaml")
