"""Training with DDP, on two CPU processes that meet on loopback."""

import json
import signal
import sys
from pathlib import Path

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from tests.browser import free_port
from tests.helpers import (
    BIN,
    LONG,
    TINY,
    as_flags,
    leet,
    run,
    step_of,
    stop_by,
    weights_of,
)
from toyformer import load_model
from toyformer.support.randomness import generator
from toyformer.train import compare

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn")]
SPY = """
import json, os, torch
class Spy(torch.nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)
    def forward(self, x):
        if self.training:
            with open(f"rank{torch.distributed.get_rank()}.jsonl", "a") as log:
                print(json.dumps([x.sum().item(), self.weight.sum().item()]), file=log)
        return super().forward(x)
"""


def under_torchrun(*flags):
    rendezvous = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [BIN / "torchrun", "--nproc-per-node", 2, *rendezvous, "-m", "toyformer", "train"]
    return list(map(str, [*command, *flags]))


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def test_ranks_see_different_batches_keep_equal_weights_and_log_one_run(program):
    Path("my_spy.py").write_text(SPY)
    flags = [*as_flags(TINY), "--task", "causal", "--model.context_store", "my_spy.Spy"]
    flags += ["--wandb.mode", "offline", "--out", "x"]
    program("train", *flags, "--trainer.devices", 2)
    first, second = (
        list(map(json.loads, Path(f"rank{r}.jsonl").read_text().splitlines())) for r in (0, 1)
    )
    assert len(first) == len({weight for _, weight in first}) == 6
    for (batch, weight), (other_batch, other_weight) in zip(first, second, strict=True):
        assert batch != other_batch
        assert weight == other_weight
    assert leet("runs", "x/wandb")["states"] == {"finished": 1}


@pytest.mark.long
def test_the_logged_loss_is_the_mean_over_ranks(tiny):
    folder = tiny(trainer={"devices": 2}, wandb={"mode": "offline"}).folder
    task = load_model(folder).task
    batches = [task.batch(generator("training", 0, rank, 0)) for rank in (0, 1)]
    losses = [binary_cross_entropy_with_logits(task.new_model()(*x), y).item() for x, y in batches]
    logged = leet("history", folder / "wandb", "--keys", "train/loss")["rows"][0]["train/loss"]
    assert logged == pytest.approx(sum(losses) / 2, 1e-5)
    assert logged != pytest.approx(losses[0], 1e-5)

    model = task.new_model()
    mean_loss = sum(binary_cross_entropy_with_logits(model(*x), y) for x, y in batches) / 2
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(mean_loss, model.parameters())])
    keys = ["train/grad_norm", "learned/blocks.0.context.beta"]
    norms, betas = (leet("history", folder / "wandb", "--keys", key)["rows"] for key in keys)
    assert norms[0][keys[0]] == pytest.approx(gradient.norm().item(), 1e-4)
    assert len(betas) == 2


@pytest.mark.long
def test_two_ranks_stop_together_and_resume_bit_for_bit(program, at_step):
    settings = LONG | {"trainer.devices": 2, "steps": 100}
    # A cluster starts a job with the same command each time, so the first has --resume too.
    flags = [*as_flags(settings), "--out", "x", "--resume", "--wandb.mode", "offline"]
    stop_by(signal.SIGTERM, under_torchrun(*flags), "x/last.ckpt")
    assert step_of("x") < 95
    at_step(95, lambda: signal.raise_signal(signal.SIGTERM))
    program("train", *flags, status=143)
    assert step_of("x") == 95
    run(*under_torchrun(*flags))
    straight = compare.run(**settings, stores=["softmax"]).folder / "softmax"
    assert weights_of("x") == weights_of(straight)
    assert len(list(Path("x/wandb").glob("offline-run-*"))) == 3  # Only the first rank logs.

    # With nothing left to do, the second rank leaves without waiting for the first.
    second = {"TORCHELASTIC_RUN_ID": "1", "RANK": "1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    assert not program("train", *flags, env=second).out
