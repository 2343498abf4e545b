"""A training survives signals, full disks, NaN and damaged files."""

import pickle
import resource
import shutil
import signal
from pathlib import Path

import pytest
import torch

from tests.helpers import (
    LONG,
    RELEASED,
    TINY,
    TOYFORMER,
    as_flags,
    run,
    step_of,
    stop_by,
    unfinish,
    weights_of,
)
from toyformer import InputError, load_model
from toyformer.commands import report
from toyformer.errors import DivergedError
from toyformer.train import compare, train
from toyformer.training.lightning_module import GlyphModule

pytestmark = pytest.mark.usefixtures("undrawn")


SHORT = TINY | {"steps": 30, "checkpoint_every": 5, "validate_every": 10}


@pytest.mark.parametrize(
    ("signal_number", "status", "changes"),
    [
        (signal.SIGINT, 130, {}),
        (signal.SIGTERM, 143, {"trainer.accumulate_grad_batches": 2}),
        (signal.SIGINT, 130, {"optimizer": "muon", "weight_decay": 0.1, "curriculum": 0.8}),
    ],
)
def test_a_stopped_run_resumes_bit_for_bit(signal_number, status, changes, program, at_step):
    settings = SHORT | changes
    at_step(13, lambda: signal.raise_signal(signal_number))
    output = program("train", *as_flags(settings), "--out", "x", status=status).err
    assert step_of("x") == 13
    assert "saved step 13; resume with: toyformer train --resume --out x" in output
    assert_resumes_as_if_never_stopped(settings)


@pytest.mark.long
def test_a_killed_run_resumes_bit_for_bit():
    command = [*TOYFORMER, "train", *as_flags(LONG), "--out", "x"]
    assert stop_by(signal.SIGKILL, command, "x/last.ckpt")[1] == -9
    assert 20 <= step_of("x") < LONG["steps"]
    assert_resumes_as_if_never_stopped(LONG)


def assert_resumes_as_if_never_stopped(settings):
    with pytest.raises(InputError, match="has not finished"):
        load_model("x")
    with pytest.raises(InputError, match=r"lr is [\d.]+ there and 0\.5 here"):
        train.run(out="x", resume=True, lr=0.5)
    shutil.move("x", "moved")
    resumed = train.run(out="moved", resume=True, steps=settings["steps"])
    straight = train.run(**settings)
    assert weights_of("moved") == weights_of(straight.folder)
    assert resumed.table.equals(straight.table)
    assert Path("moved/history.csv").read_text() == (straight.folder / "history.csv").read_text()


def test_a_signal_before_the_first_step_is_still_a_stop(tiny, monkeypatch):
    handler = signal.getsignal(signal.SIGINT)
    with monkeypatch.context() as patched:
        patched.setattr(GlyphModule, "setup", lambda *_, **__: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt, match="resume with"):
            tiny(out="x")
    assert signal.getsignal(signal.SIGINT) is handler
    train.run(out="x", resume=True)
    assert weights_of("x") == weights_of(tiny().folder)


def test_a_stopped_comparison_resumes(program, at_step):
    flags = [*as_flags(SHORT), "--stores", "outer", "relu", "--out", "x"]
    at_step(20, lambda: at_step(7, lambda: signal.raise_signal(signal.SIGINT)))  # the second model
    output = program("compare", *flags, status=130).err
    assert step_of("x/relu") == 7
    assert "resume with: toyformer compare --resume --out x" in output
    finished = Path("x/outer/model.safetensors").stat().st_mtime_ns
    assert compare.run(out="x", resume=True).table["store"].nunique() == 2
    assert Path("x/outer/model.safetensors").stat().st_mtime_ns == finished


@pytest.mark.parametrize("name", ["model.safetensors", "results.csv", "history.csv"])
def test_resuming_mends_a_finished_run_from_its_checkpoint(tiny, name, capsys):
    expected = weights_of(tiny(out="x").folder)
    Path("x", name).write_bytes(b"damaged")
    assert len(train.run(out="x", resume=True).table) == 2
    assert f"{name} is damaged" in capsys.readouterr().err
    assert weights_of("x") == expected


def test_a_run_killed_after_its_last_step_only_needs_evaluating(tiny):
    tiny(out="x", validate_every=3)
    expected = weights_of("x")
    unfinish("x")
    assert train.run(out="x", resume=True).summary["steps_per_second"] > 0
    assert weights_of("x") == expected
    assert len(train.run(out="x", resume=True).table) == 2


@pytest.mark.slow
def test_a_disk_that_takes_no_more_leaves_the_last_checkpoint(program, at_step):
    at_step(7, lambda: signal.raise_signal(signal.SIGTERM))
    program("train", *as_flags(SHORT), "--out", "x", status=143)
    good = Path("x/last.ckpt").read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) // 2, len(good) // 2))

    output = run(
        *TOYFORMER, "train", "--resume", "--out", "x", preexec_fn=limit_files, status=1
    ).stderr
    assert "cannot write x/last.ckpt: File too large" in output
    assert "Traceback" not in output
    assert Path("x/last.ckpt").read_bytes() == good
    assert not list(Path("x").glob(".*"))


def test_nan_stops_a_run_and_leaves_a_good_checkpoint(tiny):
    Path("my_gates.py").write_text(
        "import itertools, toyformer\ncalls = itertools.count()\n"
        "class Tiring(toyformer.GatedStore):\n"
        "    def gate(self, s): return s * (1 if next(calls) < 20 else float('nan'))\n"
    )
    with pytest.raises(DivergedError, match=r"NaN at step \d+.*last good checkpoint"):
        tiny(out="x", steps=40, checkpoint_every=5, model={"context_store": "my_gates.Tiring"})
    saved = torch.load("x/last.ckpt", weights_only=True)
    assert saved["global_step"] == 15
    assert all(weights.isfinite().all() for weights in saved["state_dict"].values())
    assert not Path("x/model.safetensors").exists()


@pytest.mark.parametrize("store", ["softmax", "least-squares", "delta"])
def test_a_wild_learning_rate_is_a_divergence(tiny, store):
    with pytest.raises(DivergedError, match="smaller --lr"):
        tiny(lr=1e6, task="causal", model={"context_store": store})


@pytest.mark.parametrize("damage", ["halved", "foreign", "missing"])
@pytest.mark.parametrize(
    "name",
    [
        "config.yaml",
        "summary.json",
        "model.safetensors",
        "glyphs.parquet",
        "results.csv",
        "pictures.safetensors",
    ],
)
def test_a_damaged_file_is_named(name, damage):
    path = Path(shutil.copytree(RELEASED / "context", "x"), name)
    data = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(data[: len(data) // 2] if damage == "halved" else b'{"hello": 1}\n')
    opened = (lambda: report.run(folders="x")) if name[0] in "rp" else (lambda: load_model("x"))
    with pytest.raises(InputError, match=name):
        opened()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(
    "damage", ["bare pickle", "pickled object", "flipped bit", "another model"]
)
def test_a_bad_checkpoint_is_refused_and_never_run(tiny, damage):
    tiny(out="x")
    unfinish("x")
    path = Path("x/last.ckpt")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    if damage == "pickled object":
        torch.save({"state_dict": Trap()}, path)
    elif damage == "another model":
        shutil.copy(tiny(dim=5).folder / "last.ckpt", path)
    else:
        path.write_bytes(data if damage == "flipped bit" else pickle.dumps(Trap()))
    with pytest.raises(InputError, match=r"last\.ckpt is damaged"):
        train.run(out="x", resume=True)
    assert not Path("sprung").exists()
