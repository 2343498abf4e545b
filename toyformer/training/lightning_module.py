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
from torch.nn.utils import get_total_norm
from torch.utils.data import DataLoader

from toyformer.config import Recipe
from toyformer.evaluation.evaluate import VALIDATION_RECALLS
from toyformer.evaluation.learned_values import learned_values
from toyformer.evaluation.metrics import glyph_scores, score
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.support.randomness import generator
from toyformer.tasks import EvalBatch, ModelInputs, Task
from toyformer.training.optimizers import make_optimizer

LOG_EVERY = 25
VAL_LOSS_MEMORIES = 32
VAL_LOSS_QUERIES = 64
"""The batch behind `val/loss` is this small so that it adds little to the training time."""


def lr_multiplier(recipe: Recipe, step: int) -> float:
    """Return the factor on the learning rate: a linear warmup, a plateau and a decay to zero."""
    warmup = (step + 1) / max(recipe.warmup * recipe.steps, 1)
    decay = (recipe.steps - step) / max(recipe.decay * recipe.steps, 1)
    return min(warmup, 1, decay)


class GlyphModule(LightningModule):
    """The LightningModule that trains a transformer to draw the glyph that it is asked for."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.transformer = task.new_model()
        self.history: list[dict[str, float]] = []
        """The learning curves so far."""
        self._recent_losses: list[Tensor] = []
        self._gradient_metrics: dict[str, float] = {}
        memories = min(VAL_LOSS_MEMORIES, task.recipe.train_memories)
        self._val_loss_batch = task.eval_batch("validation", memories, VAL_LOSS_QUERIES)

    def train_dataloader(self) -> Iterator[Any]:
        """Yield batches that depend only on the seed, rank and index, so that resuming is exact."""
        recipe = self.task.recipe
        purpose = "training" if recipe.start_from is None else "further training"
        accumulate = self.trainer.accumulate_grad_batches
        for batch_idx in itertools.count(self.global_step * accumulate):
            rng = generator(purpose, recipe.seed, self.global_rank, batch_idx)
            yield self.task.batch(rng, progress=batch_idx / (recipe.steps * accumulate))

    def val_dataloader(self) -> DataLoader[Any]:
        task = self.task
        batches: Any = [task.eval_batch("validation", m, VALIDATION_RECALLS) for m in task.memories]
        return DataLoader(batches, batch_size=None)

    def configure_optimizers(self) -> Any:
        recipe = self.task.recipe
        optimizer = make_optimizer(self.transformer, recipe)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: lr_multiplier(recipe, step)
        )
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["curves"] = self.history, self._recent_losses

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self._recent_losses = checkpoint["curves"]

    def training_step(self, batch: tuple[ModelInputs, Tensor], batch_idx: int) -> Tensor:
        # Reseed for a user's layer that draws random numbers, as checkpoints keep no RNG state.
        position = self.global_step, batch_idx % self.trainer.accumulate_grad_batches
        seed = hash((self.task.recipe.seed, self.global_rank, position))
        (torch.default_generator if self.device.type == "cpu" else torch).manual_seed(seed)
        inputs, targets = batch
        loss = binary_cross_entropy_with_logits(self.transformer(*inputs), targets)
        self._recent_losses.append(loss.detach())
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Measure the gradient of a step that is logged, before Lightning clips it."""
        if self.logger is not None and self._is_logged(self.global_step + 1):
            gradients = [p.grad for p in self.parameters() if p.grad is not None]
            self._gradient_metrics = {"train/grad_norm": float(get_total_norm(gradients))}

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Step, and log directly: `self.log` on every step would cost a tenth of a step's time."""
        super().optimizer_step(*args, **kwargs)
        step = self.global_step + 1  # Lightning counts the step only after this returns.
        if self._is_logged(step):
            self._record_losses(step)

    def _is_logged(self, step: int) -> bool:
        return step % LOG_EVERY == 0 or step in (1, self.task.recipe.steps)

    def on_train_end(self) -> None:
        if self._recent_losses:  # A callback stopped training between two points of the curves.
            self._record_losses(self.global_step)

    def _record_losses(self, step: int) -> None:
        losses = {"train/loss": self._pop_training_loss(), "val/loss": self._validation_loss()}
        self.history.append({"step": step, **losses})
        if self.logger is not None:
            self.logger.log_metrics(losses | self._pop_diagnostics(), step)

    def _pop_diagnostics(self) -> dict[str, float]:
        """Return what only the logger gets. Only rank 0 has one, so no other rank takes part."""
        metrics, self._gradient_metrics = self._gradient_metrics, {}
        metrics["train/lr"] = self.trainer.optimizers[0].param_groups[0]["lr"]
        learned = learned_values(TrainedModel(self.transformer, self.task))
        return metrics | {f"learned/{name}": value for name, value in learned.items()}

    def _pop_training_loss(self) -> float:
        """Return the mean loss over the ranks and the batches since the last call."""
        local_mean = statistics.fmean(map(float, self._recent_losses))
        self._recent_losses.clear()
        return float(self.trainer.strategy.reduce(torch.tensor(local_mean, device=self.device)))

    @torch.no_grad()
    def _validation_loss(self) -> float:
        # The weights task's evaluation batch queries every memory, and there may be thousands.
        queries, *context = self._val_loss_batch.inputs
        targets = self.task.glyphs.pixels[self._val_loss_batch.target_rows[:, :VAL_LOSS_QUERIES]]
        was_training = self.training
        self.eval()  # Otherwise a user's layer, such as a batch norm, would learn from this batch.
        logits = self.task.logits(self.transformer, (queries[:, :VAL_LOSS_QUERIES], *context))
        self.train(was_training)
        return float(binary_cross_entropy_with_logits(logits, targets.to(logits)))

    def validation_step(self, batch: EvalBatch, batch_idx: int) -> None:
        """Score one evaluation batch. Lightning averages them, and every rank has the same ones."""
        predictions = self.task.logits(self.transformer, batch.inputs).float().sigmoid()
        scores = glyph_scores(predictions, batch.target_rows.cpu(), self.task.glyphs)
        scores["score"] = score(pd.DataFrame([scores]))
        self.log_dict({f"val/{name}": value for name, value in scores.items()}, batch_size=1)
        # Lightning uses `step` as the x-axis. Its own count would be one short.
        self.log("step", float(self.global_step), reduce_fx="max", batch_size=1)

    def on_validation_epoch_end(self) -> None:
        """Let callbacks monitor the losses too. The logger gets those from `_record_losses`."""
        losses = {"val/loss": self._validation_loss()}
        if self.history:
            losses["train/loss"] = self.history[-1]["train/loss"]
        self.log_dict(losses, logger=False)
