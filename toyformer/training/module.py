"""The LightningModule: batches, the loss, the optimiser, its schedule and what is logged."""

import itertools
from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader, IterableDataset

from toyformer.evaluation.examination import BRIEF
from toyformer.evaluation.metrics import glyph_scores, score
from toyformer.model.learned import fast_parameters
from toyformer.randomness import generator
from toyformer.settings import Recipe
from toyformer.tasks import Exam, Inputs, Task

LOG_EVERY = 25
FAST = 10
"""Parameters with far to go, such as β and the gain, learn this many times as fast."""


def share_of_peak_rate(recipe: Recipe, step: int) -> float:
    """The learning rate rises, holds, and falls to zero."""
    rising = (step + 1) / max(recipe.warmup * recipe.steps, 1)
    falling = (recipe.steps - step) / max(recipe.decay * recipe.steps, 1)
    return min(rising, 1, falling)


class Batches(IterableDataset[Any]):
    """Batch n depends on the seed, the rank and n alone, so a resumed run sees the same ones."""

    def __init__(self, task: Task, rank: int, first: int) -> None:
        self.task = task
        self.rank = rank
        self.first = first

    def __iter__(self) -> Iterator[Any]:
        recipe = self.task.recipe
        purpose = "training" if recipe.start_from is None else "further training"
        for number in itertools.count(self.first):
            yield self.task.batch(generator(purpose, recipe.seed, self.rank, number))


class GlyphModule(LightningModule):
    """Trains a transformer to draw the glyph that it is asked for."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.transformer = task.new_model()
        self._recent_losses: list[Tensor] = []
        self._scores: list[dict[str, float]] = []

    def train_dataloader(self) -> DataLoader[Any]:
        done = self.global_step * self.trainer.accumulate_grad_batches
        return DataLoader(Batches(self.task, self.global_rank, done), batch_size=None)

    def val_dataloader(self) -> DataLoader[Any]:
        task = self.task
        exams: Any = [task.exam("validation", m, BRIEF) for m in task.memories]
        return DataLoader(exams, batch_size=None)

    def configure_optimizers(self) -> Any:
        recipe = self.task.recipe
        fast = fast_parameters(self)
        others = [p for p in self.parameters() if not any(p is other for other in fast)]
        groups: Any = [{"params": others}, {"params": fast, "lr": FAST * recipe.lr}]
        # In mixed precision, Lightning cannot clip the gradients of a fused optimiser.
        fused = "mixed" not in recipe.trainer.precision
        adam = torch.optim.Adam(groups, recipe.lr, betas=(0.9, 0.98), fused=fused)
        schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda n: share_of_peak_rate(recipe, n))
        return [adam], [{"scheduler": schedule, "interval": "step"}]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Put the schedule at the saved step: version 1 checkpoints need not hold its state."""
        recipe = self.task.recipe
        step = checkpoint["global_step"]
        checkpoint["lr_schedulers"] = [{"last_epoch": step, "lr_lambdas": []}]
        groups = checkpoint["optimizer_states"][0]["param_groups"]
        for group, speed in zip(groups, (1, FAST), strict=True):
            group["lr"] = speed * recipe.lr * share_of_peak_rate(recipe, step)

    def training_step(self, batch: tuple[Inputs, Tensor], number: int) -> Tensor:
        # For a user's layer that draws random numbers: a checkpoint does not keep their state.
        position = self.global_step, number % self.trainer.accumulate_grad_batches
        seed = hash((self.task.recipe.seed, self.global_rank, position))
        (torch.default_generator if self.device.type == "cpu" else torch).manual_seed(seed)
        inputs, wanted = batch
        loss = binary_cross_entropy_with_logits(self.transformer(*inputs), wanted)
        self._recent_losses.append(loss.detach())
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Straight to the logger: `self.log` on every step would cost a tenth of a step's time."""
        step = self.global_step + 1
        if step % LOG_EVERY == 0 or step in (1, self.task.recipe.steps):
            loss = self.trainer.strategy.reduce(torch.stack(self._recent_losses).mean())
            self._recent_losses.clear()
            if self.logger is not None:
                rate = optimizer.param_groups[0]["lr"]
                self.logger.log_metrics({"train/loss": float(loss), "train/lr": rate}, step)

    def validation_step(self, exam: Exam, number: int) -> None:
        drawn = self.task.logits(self.transformer, exam.inputs).float().sigmoid()
        self._scores.append(glyph_scores(drawn, exam.answers.cpu(), self.task.glyphs))

    def on_validation_epoch_end(self) -> None:
        """Every rank has the same weights and the same exams, so there is nothing to reduce."""
        table = pd.DataFrame(self._scores)
        self._scores.clear()
        means = {f"val/{name}": float(table[name].mean()) for name in table}
        # Lightning takes `step` as the axis. Its own count would be one short.
        self.log_dict(means | {"val/score": score(table), "step": float(self.global_step)})
