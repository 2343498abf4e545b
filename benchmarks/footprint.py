"""The estimate of a training run's memory, which refuses oversized runs, against its real peak."""

import tempfile
from collections.abc import Iterator

from benchmarks.commands import seconds_and_peak
from benchmarks.timing import Row
from toyformer.config import Recipe, validate_settings
from toyformer.config.validation import unflatten
from toyformer.config.yaml_files import read_config, recipes
from toyformer.tasks import make_task

SETTINGS = [
    "model.heads=16 dim=1024 batch=2000",
    "batch=40000",
    "model.width=2048 model.depth=2 model.weight_memories=2048",
    "model.depth=24 batch=2048",
    "model.weight_store=swiglu-untied model.weight_memories=32768 batch=2048",
    "model.context_store=outer dim=1024 batch=2048 train_memories=4",
    "model.heads=32 memories=1024",
    "task=causal model.context_store=gated-deltanet batch=16384 dim=64",
    "size=64 charset=hangul batch=4096",
    "task=weights model.width=512 model.weight_memories=50000 memories=64",
]


def footprint(device: str) -> Iterator[Row]:
    """The estimate should be from 0.8 to 2 times the peak, over two steps and the final test."""
    for text in SETTINGS:
        settings = {"steps": "2", "memories": "8"} | dict(pair.split("=") for pair in text.split())
        recipe_settings = read_config(recipes()[settings.get("task", "context")])
        estimate = (
            4e-6
            * make_task(
                validate_settings(Recipe, unflatten(recipe_settings | settings))
            ).estimate_peak_floats()
        )
        with tempfile.TemporaryDirectory() as folder:
            flags = [f"--{name}={value}" for name, value in settings.items()]
            flags += ["--out", folder, "--wandb.mode", "disabled", "--device", "cpu"]
            peak = seconds_and_peak(["-m", "toyformer", "train", *flags])[1]
        yield Row(f"estimated memory: `{text}`", "the measured peak", estimate, peak, 2, "MB")
