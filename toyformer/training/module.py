"""The LightningModule: the loss, the optimiser and what is logged."""

from typing import Any

import pandas as pd
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from toyformer.experiments.examination import score
from toyformer.experiments.metrics import glyph_scores
from toyformer.experiments.tasks import Exam, Inputs, Task
from toyformer.experiments.trained import on_device_of
from toyformer.model.learned import Scalar
from toyformer.settings import Recipe

LOG_EVERY = 25
SCALAR_SPEED = 10
"""β, the ridge, the rate and the gain have far to go, so they learn this many times as fast."""


def learning_rate(recipe: Recipe, step: int) -> float:
    """Rise, hold, and fall to zero. It depends on the step alone, so there is nothing to resume."""
    rising = (step + 1) / max(recipe.warmup * recipe.steps, 1)
    falling = (recipe.steps - step) / max(recipe.decay * recipe.steps, 1)
    return recipe.lr * min(rising, 1, falling)


class GlyphModule(LightningModule):
    """Trains a transformer to draw the glyph that it is asked for."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, self.transformer = task, task.new_model()
        self.loss = 0.0
        self._recent_losses: list[float] = []
        self._scores: list[dict[str, float]] = []

    def configure_optimizers(self) -> torch.optim.Adam:
        self._learning = list(self.parameters())
        scalars = [module.raw for module in self.modules() if isinstance(module, Scalar)]
        others = [p for p in self._learning if not any(p is scalar for scalar in scalars)]
        groups = [{"params": others, "speed": 1}, {"params": scalars, "speed": SCALAR_SPEED}]
        # Fused Adam unscales float16 gradients itself, which would be too late for clipping.
        fused = self.task.recipe.trainer.precision != "16-mixed"
        return torch.optim.Adam(groups, self.task.recipe.lr, betas=(0.9, 0.98), fused=fused)

    def training_step(self, batch: tuple[Inputs, Tensor], number: int) -> Tensor:
        # For a user's layer that draws random numbers: a checkpoint does not keep their state.
        position = self.global_step, number % self.trainer.accumulate_grad_batches
        torch.default_generator.manual_seed(
            hash((self.task.recipe.seed, self.global_rank, position))
        )
        inputs, wanted = batch
        loss = binary_cross_entropy_with_logits(self.transformer(*inputs), wanted)
        self.loss = loss.item()
        self._recent_losses.append(self.loss)
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        recipe, step = self.task.recipe, self.global_step + 1
        torch.nn.utils.clip_grad_norm_(
            self._learning, recipe.clip, foreach=self.device.type != "mps"
        )
        rate = learning_rate(recipe, step - 1)
        for group in optimizer.param_groups:
            group["lr"] = group["speed"] * rate
        if step % LOG_EVERY == 0 or step in (1, recipe.steps):
            loss = torch.tensor(self._recent_losses, device=self.device).mean()
            self._recent_losses.clear()
            loss = self.trainer.strategy.reduce(loss, reduce_op="mean")
            self._record({"train/loss": float(loss), "train/lr": rate}, step)

    def validation_step(self, exam: Exam, number: int) -> None:
        drawn = self.transformer(*exam.inputs).float().sigmoid()
        self._scores.append(glyph_scores(drawn, exam.answers.cpu(), self.task.glyphs))

    def on_validation_epoch_end(self) -> None:
        """Every rank has the same weights and the same exams, so there is nothing to reduce."""
        table = pd.DataFrame(self._scores)
        self._scores.clear()
        means = {f"val/{name}": float(table[name].mean()) for name in table}
        self._record(means | {"val/score": score(table)}, self.global_step)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        like = self.transformer.mean_glyph
        if isinstance(batch, Exam):
            return batch._replace(inputs=on_device_of(like, batch.inputs))
        return on_device_of(like, batch[0]), batch[1].to(like)

    def _record(self, metrics: dict[str, float], step: int) -> None:
        """Straight to the logger: `self.log` on every step would cost a tenth of a step's time."""
        if self.logger is not None and self.trainer.is_global_zero:
            self.logger.log_metrics(metrics, step)
