"""Make the folder 103ae72. It was run once, here, with the Python of that release's checkout."""

import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import calls
import numpy as np
import torch
from lightning.pytorch.callbacks import LambdaCallback
from safetensors.torch import save_file
from torch.nn.functional import normalize

import toyformer
from toyformer import cli
from toyformer.train import train

HERE = Path(__file__).resolve().parent
OUT = HERE / "103ae72"
WITH_OPTIONS = [
    "least-squares:ridge=0.5",
    "softmax:beta=2",
    "mamba2:keep=0.5",
    "window:size=4",
    "top-k:k=2",
]
OWN = ["Odd:power=5", "FadingGate", "InverseDistance"]
DERIVED = ["Thresholded", "Squashed", "Opposite", "Negated", "Pessimist"]
STORES = [*toyformer.STORES, *WITH_OPTIONS, *(f"my_classes.{name}" for name in OWN + DERIVED)]

GLYPHS = "--charset kana --size 8"
TINY = f"{GLYPHS} --steps 12 --batch 16 --train-memories 8 --memories 4 8 --device cpu"
TINY += " --model.width 8 --model.weight_memories 8"
SMALL = f"{TINY} --model.key_dim 4"
SOME = "--stores outer gated-deltanet softmax"
RUNS = {
    "hybrid": f"train --config causal {SMALL} --model.context_store mamba2+softmax",
    "noisy": f"train {SMALL} --similarity 0.8 --model.context_store relu2 --seed 3",
    "started": f"train --start-from noisy {GLYPHS} --steps 6 --batch 16 --memories 4 8 --lr 0.01",
    "scenario": f"train --config overwrite {SMALL} --model.context_store gated-deltanet",
    "own-store": f"train {SMALL} --scenario my_classes.Oldest --model.context_store my_classes.Odd",
    "own-module": f"train --config causal {SMALL} --model.context_store my_classes.RunningMean",
    "varied": f"compare {SMALL} --stores mesanet --vary model.heads=1,2 --jobs 1",
    "states": f"compare {TINY} --stores delta window --states 48 --jobs 1",
    "evaluated": "evaluate noisy --memories 6 16",
    "evaluated-comparison": "evaluate varied --memories 6 --similarity 0.9",
    "recall-run": "demo recall --run noisy --memories 4 8",
    "weights-run": "demo weights --run hybrid --memories 8",
    "recall-scenario": f"demo recall {GLYPHS} {SOME} --scenario recent --memories 16 --dim 8",
    "recall-masked": f"demo recall {GLYPHS} {SOME} --cue masked --memories 8",
    "recall-own": f"demo recall {GLYPHS} --scenario my_classes.Oldest --memories 8 --stores "
    "my_classes.Bare my_classes.Odd:power=5 my_classes.Thresholded my_classes.Negated",
    "recall-keys": f"demo recall {GLYPHS} {SOME} --keys keys.npy --memories 4 16",
    "interference-keys": f"demo interference {SOME} --keys keys.npy --prepare whitened "
    "--memories 4 16 --trials 2 --similarity 0.9",
    "interference": f"demo interference --stores {' '.join(toyformer.STORES)} --memories 4 80 "
    "--dim 8 --trials 2 --seed 5",
    "forgetting": f"demo forgetting {GLYPHS} {SOME} --memories 12 --ages 0 3 10 --trials 4",
    "capacity": f"demo capacity {SOME} --dims 4 8 --limit 64 --trials 2",
    "long-context": "demo long-context --memories 16 256 --trials 2",
    "weights": f"demo weights {SOME} --memories 8",
    "gradient": f"demo gradient {GLYPHS} --steps 4",
    "glyphs": f"glyphs {GLYPHS}",
}
MODELS = ["hybrid", "noisy", "started", "scenario", "own-store", "own-module"]
KEPT = {".yaml", ".csv", ".json", ".safetensors", ".parquet", ".npy", ".py"}


def flattened(tree, path=""):
    """Nested dicts of tensors as one, with slashes in its names."""
    if isinstance(tree, torch.Tensor):
        return {path[1:]: tree.contiguous().clone()}
    branches = (flattened(branch, f"{path}/{name}") for name, branch in tree.items())
    return {name: tensor for branch in branches for name, tensor in branch.items()}


def inputs():
    mask = torch.rand(2, 140) > 0.2
    mask[:, [0, calls.CUT]] = True
    keys = normalize(torch.randn(80, 8), dim=-1)
    return {
        "x": torch.randn(2, 140, calls.WIDTH),
        "mask": mask,
        "keys": keys,
        "queries": normalize(keys + 0.1 * torch.randn_like(keys), dim=-1),
        "values": torch.randn(80, 3),
        "strength": torch.rand(80) * (torch.arange(80) % 7 != 3),
        "keep": 1 - 0.1 * torch.rand(80),
    }


def as_if_trained(layer):
    """No parameter is left at its start, so that one which fails to load is noticed."""
    for parameter in layer.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return layer


def of_a_layer(store, kind, given):
    layer = as_if_trained(calls.context_memory(store, kind))
    state = calls.state_at_the_cut(layer, given)
    return {
        "parameters": layer.state_dict(),
        "outputs": calls.layer_outputs(layer, given),
        "state": dict(enumerate(state)),
        "decoded": calls.decoded(layer, state, given),
    }


def of_a_store(store, given):
    mlp = as_if_trained(calls.weight_memory(store))
    return {
        **{kind: of_a_layer(store, kind, given) for kind in calls.LAYERS},
        "mlp": {"parameters": mlp.state_dict(), "output": mlp(given["x"][:, :3])},
        "recalls": calls.recalls(store, given),
        "memory": calls.memory_reads(store, given),
        "predictions": calls.predictions(store),
    }


@torch.no_grad()
def record_stores():
    torch.manual_seed(0)
    given = inputs()
    save_file(given, OUT / "inputs.safetensors")
    stores = {store: of_a_store(store, given) for store in STORES}
    save_file(flattened(stores), OUT / "stores.safetensors")


def stop_half_way(trainer, *_):
    if trainer.global_step == 5:
        signal.raise_signal(signal.SIGTERM)


def record_runs():
    np.save("keys.npy", np.random.default_rng(0).normal(0.5, 1, (100, 8)).astype("float32"))
    for name, line in RUNS.items():
        cli.main([*line.split(), "--out", name])
    stopper = LambdaCallback(on_train_batch_start=stop_half_way)
    with contextlib.suppress(KeyboardInterrupt):
        train.run(config="scenario", out="stopped", callbacks=[stopper])
    models = {name: calls.model_outputs(name) for name in MODELS}
    save_file(flattened(models), OUT / "models.safetensors")
    for path in Path().glob("*-keys/summary.json"):  # which say where the keys were, in full
        path.write_text(path.read_text("utf-8").replace(f"{Path.cwd()}/", ""), "utf-8")
    for path in Path().glob("**/*.*"):
        if path.suffix in KEPT or path == Path("stopped/last.ckpt"):
            (OUT / "runs" / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, OUT / "runs" / path)


if __name__ == "__main__":
    os.environ["WANDB_MODE"] = "disabled"
    torch.set_num_threads(1)
    OUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record_stores()
        record_runs()
