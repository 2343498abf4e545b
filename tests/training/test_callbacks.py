"""Lightning's own callbacks work in `train` and `compare`, and survive a resume."""

import signal
from pathlib import Path

import pandas as pd
import pytest
from lightning.pytorch.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint

import toyformer
from tests.helpers import TINY, step_of, unfinish, weights_of
from toyformer import GatedStore, InputError, load_model
from toyformer.commands import report
from toyformer.train import compare, train

pytestmark = pytest.mark.usefixtures("undrawn")

PATIENT = TINY | {"steps": 100, "validate_every": 2}


def never_good_enough():
    """Stop at the fourth validation: one sets the score, and three fail to beat it."""
    return EarlyStopping("val/score", mode="max", min_delta=1)


@pytest.mark.slow
def test_early_stopping_leaves_an_ordinary_run():
    results = train.run(**PATIENT, callbacks=[never_good_enough()], out="x")
    assert results.summary["steps"] == step_of("x") == 8
    assert load_model("x").draw("あ").shape == (1, 16, 16)
    assert "A callback stopped softmax at step 8." in report.run(folders="x").notes
    expected = weights_of("x")
    unfinish("x")
    train.run(out="x", resume=True)
    assert weights_of("x") == expected


@pytest.mark.parametrize("step", [3, 4])
@pytest.mark.slow
def test_a_callback_keeps_its_state_through_a_stop(step):
    def interrupt(trainer, *_):
        if trainer.global_step == step:
            signal.raise_signal(signal.SIGINT)

    callbacks = [never_good_enough(), LambdaCallback(on_train_batch_end=interrupt)]
    with pytest.raises(KeyboardInterrupt, match=f"saved step {step}"):
        train.run(**PATIENT, callbacks=callbacks, out="x")
    train.run(out="x", resume=True, callbacks=[never_good_enough()])
    assert weights_of("x") == weights_of(
        train.run(**PATIENT, callbacks=[never_good_enough()]).folder
    )


@pytest.mark.slow
def test_each_model_of_a_comparison_gets_its_own_copy():
    callbacks = [never_good_enough(), ModelCheckpoint(monitor="val/score", mode="max")]
    compare.run(**PATIENT, stores=["outer", "relu"], callbacks=callbacks, out="x")
    assert step_of("x/outer") == step_of("x/relu") == 8
    assert len(list(Path("x").glob("*/checkpoints/*.ckpt"))) == 2
    assert callbacks[0].wait_count == 0


class Fussy(GatedStore):
    def gate(self, similarity):
        if Path("x/last.ckpt").exists():
            raise InputError("the gate has had enough")
        return similarity


def test_errors_keep_their_own_cause(tiny):
    with pytest.raises(InputError, match="had enough"):
        tiny(out="x", checkpoint_every=2, model={"context_store": Fussy()})
    with pytest.raises(InputError, match="must be an instance of"):
        tiny(callbacks=[EarlyStopping])


def stopping_at(step):
    def interrupt(trainer, *_):
        if trainer.global_step == step:
            signal.raise_signal(signal.SIGINT)

    return LambdaCallback(on_train_batch_end=interrupt)


@pytest.mark.parametrize("command", [train, compare])
def test_resuming_without_the_callbacks_is_refused_and_the_advice_works(command, program):
    name = command.__name__.rpartition(".")[2]
    settings = PATIENT | ({"stores": "softmax"} if command is compare else {})
    with pytest.raises(KeyboardInterrupt) as stop:
        command.run(**settings, callbacks=[never_good_enough(), stopping_at(3)], out="x")
    advice = str(stop.value).partition("resume with: ")[2]
    output = program(name, "--resume", "--out", "x", status=2).err
    assert "the callback EarlyStopping and LambdaCallback" in output
    assert advice in output

    call = advice.removesuffix(" in Python").replace("(...)", "()")
    eval(
        call,
        {
            "toyformer": toyformer,
            "EarlyStopping": never_good_enough,
            "LambdaCallback": LambdaCallback,
        },
    )
    assert step_of("x" if command is train else "x/softmax") == 8


def test_a_run_goes_on_without_its_callbacks_when_that_is_asked_for(tiny, capsys):
    with pytest.raises(KeyboardInterrupt):
        tiny(callbacks=[stopping_at(3)], out="x")
    train.run(out="x", resume=True, callbacks=[])
    assert "without the callback LambdaCallback" in capsys.readouterr().err
    assert step_of("x") == TINY["steps"]


def test_the_validation_loss_can_stop_a_run_whose_history_ends_there():
    results = train.run(**PATIENT, callbacks=[EarlyStopping("val/loss", min_delta=9)], out="x")
    assert pd.read_csv("x/history.csv")["step"].tolist() == [1, 8]
    unfinish("x")
    assert train.run(out="x", resume=True).history.equals(results.history)
