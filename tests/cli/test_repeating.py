"""A run's config.yaml, and the command that its report prints, each repeat it."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import TINY, as_flags
from toyformer import cli

pytestmark = pytest.mark.usefixtures("undrawn", "cmp")

SMALL = " ".join(as_flags(TINY))
FEW = "--charset kana --memories 8 --trials 1"
SEVEN = "outer least-squares relu relu2 swiglu relu3 softmax"
VARIED = {
    "demo recall": [
        f"{FEW} --stores softmax:beta=2 --dim 8 --similarity 0.8 --char あい --no-centre",
        f"{FEW} --scenario recent --stores {SEVEN}",
        f"{FEW} --scenario overwrite",
        f"{FEW} --cue noisy --damage 0.3 --stores relu",
        f"{FEW} --keys keys.npy --prepare centred --stores relu",
        "--run cmp --memories 8",
        "--run cmp --memories 8 --similarity 1",
        "--run cmp --memories 8 --stores relu --scenario recent --seed 3",
    ],
    "demo weights": [
        "--memories 8 --dim 8 --similarity 0.5 --stores delta",
        "--run cmp --memories 8",
        "--run cmp --memories 8 --similarity 1 --stores outer relu --char あ",
    ],
    "demo interference": [
        "--memories 8 16 --trials 2 --scenario recent --stores outer --seed 1",
        "--memories 8 --trials 2 --keys keys.npy --transpose --stores relu",
    ],
    "demo capacity": ["--stores outer --dims 4 8 --trials 2 --criterion identified"],
    "demo edit": ["--run held --char い --into あ"],
    "demo forgetting": [
        f"{FEW} --stores window:size=2 --ages 0 3 --similarity 0.9",
        "--run cmp --memories 8 --trials 2 --ages 0 7 --similarity 1",
    ],
    "demo gradient": ["--text 'a b\"c$' --steps 2 --lr 0.5 --stores outer relu"],
    "demo long-context": ["--memories 64 --trials 1 --dim 8 --stores softmax-su"],
    "glyphs": ["--text あいう --size 8"],
    "train": [
        f"{SMALL} --task causal --dim 4 --model.context_store mamba2+softmax --no-model.orthogonal",
        f"{SMALL} --config needles --no-model.write_gate --lr 0.02 --seed 2",
        "--start-from cmp/relu --similarity 1 --flip 0 --charset greek --memories 4",
        "--task weights --charset kana --steps 3 --memories 8 --model.width 16",
    ],
    "compare": [
        f"{SMALL} --stores relu --vary similarity=1,0.7 --jobs 1",
        f"{SMALL} --stores delta --states 100 --seeds 1 --lrs 0.01 0.02 --jobs 1",
    ],
    "evaluate": [
        "cmp",
        "cmp --similarity 1 --memories 16",
        "cmp/relu --charset greek --scenario recent",
    ],
    "report": ["cmp --stores relu --style paper"],
}


def test_every_command_that_has_results_is_tried():
    assert set(VARIED) == set(cli.command_modules()) - {"app"}


@pytest.mark.parametrize(
    ("command", "flags"), [(command, flags) for command in VARIED for flags in VARIED[command]]
)
def test_a_run_is_repeated_by_its_config_and_by_its_printed_command(program, command, flags):
    np.save("keys.npy", np.random.default_rng(0).normal(size=(24, 16)))
    if "held" in flags:
        program("train", "--task", "weights", "--text", "あいう", "--steps", "2", "--out", "held")
    program(*command.split(), *shlex.split(flags), "--out", "first")
    table = Path("first/results.csv").read_text()
    assert table.count("\n") > 1

    program(*command.split(), "--config", "first", "--out", "configured")
    assert Path("configured/results.csv").read_text() == table

    *_, printed = json.loads(Path("first/summary.json").read_text())["origin"]["commands"]
    program(*shlex.split(printed)[1:], "--out", "printed")
    assert Path("printed/results.csv").read_text() == table
