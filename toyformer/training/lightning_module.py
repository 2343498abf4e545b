"""The LightningModule: batches, the loss, the optimiser, its schedule and what is logged."""

import itertools
import statistics
from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader

from toyformer.config import Recipe
from toyformer.evaluation.evaluate import BRIEF
from toyformer.evaluation.metrics import glyph_scores, score
from toyformer.model.learned import fast_parameters
from toyformer.support.randomness import generator
from toyformer.tasks import EvalBatch, ModelInputs, Task

LOG_EVERY = 25
CURVE_MEMORIES = 32
CURVE_RECALLS = 64
"""The size of the batch behind `val/loss`: small, so that it adds little to the time."""
FAST = 10
"""Parameters with far to go, such as β and the gain, learn this many times as fast."""


def lr_multiplier(recipe: Recipe, step: int) -> float:
    """The learning rate rises, holds, and falls to zero."""
    rising = (step + 1) / max(recipe.warmup * recipe.steps, 1)
    falling = (recipe.steps - step) / max(recipe.decay * recipe.steps, 1)
    return min(rising, 1, falling)


class GlyphModule(LightningModule):
    """Trains a transformer to draw the glyph that it is asked for."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.transformer = task.new_model()
        self.history: list[dict[str, float]] = []
        """The learning curves so far."""
        self._recent_losses: list[Tensor] = []
        memories = min(CURVE_MEMORIES, task.recipe.train_memories)
        self._curve_exam = task.eval_batch("validation", memories, CURVE_RECALLS)

    def train_dataloader(self) -> Iterator[Any]:
        """Batch n depends on the seed, the rank and n alone, so a resumed run sees the same."""
        recipe = self.task.recipe
        purpose = "training" if recipe.start_from is None else "further training"
        for number in itertools.count(self.global_step * self.trainer.accumulate_grad_batches):
            yield self.task.batch(generator(purpose, recipe.seed, self.global_rank, number))

    def val_dataloader(self) -> DataLoader[Any]:
        task = self.task
        exams: Any = [task.eval_batch("validation", m, BRIEF) for m in task.memories]
        return DataLoader(exams, batch_size=None)

    def configure_optimizers(self) -> Any:
        recipe = self.task.recipe
        fast = fast_parameters(self)
        others = [p for p in self.parameters() if p not in set(fast)]
        groups: Any = [{"params": others}, {"params": fast, "lr": FAST * recipe.lr}]
        # In mixed precision, Lightning cannot clip the gradients of a fused optimiser.
        fused = "mixed" not in recipe.trainer.precision
        adam = torch.optim.Adam(groups, recipe.lr, betas=(0.9, 0.98), fused=fused)
        schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda n: lr_multiplier(recipe, n))
        return [adam], [{"scheduler": schedule, "interval": "step"}]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["curves"] = self.history, self._recent_losses

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self._recent_losses = checkpoint["curves"]

    def training_step(self, batch: tuple[ModelInputs, Tensor], number: int) -> Tensor:
        # For a user's layer that draws random numbers: a checkpoint does not keep their state.
        position = self.global_step, number % self.trainer.accumulate_grad_batches
        seed = hash((self.task.recipe.seed, self.global_rank, position))
        (torch.default_generator if self.device.type == "cpu" else torch).manual_seed(seed)
        inputs, wanted = batch
        loss = binary_cross_entropy_with_logits(self.transformer(*inputs), wanted)
        self._recent_losses.append(loss.detach())
        return loss

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        """Straight to the logger: `self.log` on every step would cost a tenth of a step's time."""
        super().optimizer_step(*arguments, **options)
        step = self.global_step + 1  # Lightning counts it once this returns
        if step % LOG_EVERY == 0 or step in (1, self.task.recipe.steps):
            self._record_losses(step)

    def on_train_end(self) -> None:
        if self._recent_losses:  # a callback stopped the training between two points of the curves
            self._record_losses(self.global_step)

    def _record_losses(self, step: int) -> None:
        losses = {"train/loss": self._training_loss(), "val/loss": self._validation_loss()}
        self.history.append({"step": step, **losses})
        if self.logger is not None:
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            self.logger.log_metrics(losses | {"train/lr": rate}, step)

    def _training_loss(self) -> float:
        """The mean over the ranks, and over the batches since it was last asked for."""
        own = statistics.fmean(map(float, self._recent_losses))
        self._recent_losses.clear()
        return float(self.trainer.strategy.reduce(torch.tensor(own, device=self.device)))

    @torch.no_grad()
    def _validation_loss(self) -> float:
        # An exam of the weights task asks for all that is stored, which may be thousands.
        questions, *stored = self._curve_exam.inputs
        wanted = self.task.glyphs.pixels[self._curve_exam.answers[:, :CURVE_RECALLS]]
        was_training = self.training
        self.eval()  # or a user's layer, such as a batch norm, would learn from this batch
        logits = self.task.logits(self.transformer, (questions[:, :CURVE_RECALLS], *stored))
        self.train(was_training)
        return float(binary_cross_entropy_with_logits(logits, wanted.to(logits)))

    def validation_step(self, exam: EvalBatch, number: int) -> None:
        """Lightning averages over the exams. Every rank has the same ones, and the same weights."""
        drawn = self.task.logits(self.transformer, exam.inputs).float().sigmoid()
        scores = glyph_scores(drawn, exam.answers.cpu(), self.task.glyphs)
        scores["score"] = score(pd.DataFrame([scores]))
        self.log_dict({f"val/{name}": value for name, value in scores.items()}, batch_size=1)
        # Lightning takes `step` as the axis. Its own count would be one short.
        self.log("step", float(self.global_step), reduce_fx="max", batch_size=1)

    def on_validation_epoch_end(self) -> None:
        """Let callbacks monitor the losses too. The logger gets those from `_record_losses`."""
        losses = {"val/loss": self._validation_loss()}
        if self.history:
            losses["train/loss"] = self.history[-1]["train/loss"]
        self.log_dict(losses, logger=False)
