"""A step under Lightning and W&B against a bare loop over the same model and batches."""

import contextlib
import io
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from lightning.pytorch.loggers import WandbLogger
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.timing import Row, interleaved_medians, require_agreement
from toyformer.config import Recipe, Wandb
from toyformer.data.glyphs import load_glyph_set
from toyformer.reporting.wandb_logging.session import WandbSession
from toyformer.support.randomness import generator
from toyformer.tasks import Task, make_task
from toyformer.training.fit import fit
from toyformer.training.lightning_module import GlyphModule

STEPS = 100
ROUNDS = 21
"""Many short rounds, since a shared machine's speed drifts within seconds."""


def training(device: str) -> Iterator[Row]:
    recipe = Recipe(steps=STEPS, device=device)
    task, weights = make_task(recipe, load_glyph_set(recipe)), {}

    def with_lightning() -> float:
        with (
            tempfile.TemporaryDirectory() as folder,
            WandbSession(Wandb(mode="offline"), Path(folder)).run(
                "benchmark", "benchmark", {}
            ) as run,
            contextlib.redirect_stderr(io.StringIO()),
        ):
            model, progress, _ = fit(task, Path(folder), WandbLogger(experiment=run))
        weights["ours"] = model.transformer.to_pixels.weight
        return 1 / progress["steps_per_second"]

    def bare() -> float:
        taken, weights["bare"] = _bare_loop(task, device)
        return taken / STEPS

    times = interleaved_medians(with_lightning, bare, rounds=ROUNDS)
    require_agreement(weights["ours"], weights["bare"], "the trained model")
    yield Row("a step of the `context` recipe", "a bare loop", *times, 1.15)


def _bare_loop(task: Task, device: str) -> tuple[float, torch.Tensor]:
    module = GlyphModule(task).to(device)
    model, ([optimiser], [schedule]) = module.transformer, module.configure_optimizers()
    parameters, start = list(model.parameters()), time.perf_counter()
    for step in range(STEPS):
        inputs, wanted = task.batch(generator("training", task.recipe.seed, 0, step))
        logits = model(*(x.to(device) for x in inputs))
        loss = binary_cross_entropy_with_logits(logits, wanted.to(device))
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(parameters, task.recipe.clip, foreach=device != "mps")
        optimiser.step()
        schedule["scheduler"].step()
    loss.item()  # waits for a GPU
    return time.perf_counter() - start, model.to_pixels.weight
