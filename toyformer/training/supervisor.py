"""What happens between steps: checkpoints, signals, divergence, the clock and the progress bar."""

import math
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from toyformer.errors import DivergedError
from toyformer.training.module import GlyphModule

HOPELESS_LOSS = 10.0
"""Guessing every pixel costs 0.69. A run that ends above this has diverged, if not to NaN."""


class Supervisor(Callback):
    """Acts only when a step is complete, so that a checkpoint never holds half of one."""

    def __init__(self, module: GlyphModule, checkpoint: Path, advance: Callable[..., None]) -> None:
        self.module, self.checkpoint, self.advance = module, checkpoint, advance
        self.signal_number = 0
        self.seconds = 0.0
        """Spent on steps, without validation and checkpoints."""
        self._handles_signals = threading.current_thread() is threading.main_thread()
        self._on_interrupt = signal.getsignal(signal.SIGINT)
        self._broken = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step, self._since = trainer.global_step, time.perf_counter()
        if self._handles_signals:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._note_signal)

    def _note_signal(self, number: int, frame: Any) -> None:
        self.signal_number = number

    def release_signals(self) -> None:
        """Give Ctrl-C back. Lightning restores the handler for SIGTERM itself."""
        if self._handles_signals:
            signal.signal(signal.SIGINT, self._on_interrupt)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        step, recipe, loss = trainer.global_step, self.module.task.recipe, self.module.loss
        self._broken |= not math.isfinite(loss) or (step == recipe.steps and loss > HOPELESS_LOSS)
        if step == self._step:
            return  # still accumulating gradients
        self._step = step
        self.seconds += time.perf_counter() - self._since
        self.advance(1, f"loss {loss:.4f}")

        stop, broken = self._on_any_rank(trainer, self.signal_number, self._broken)
        due = stop or step % recipe.checkpoint_every == 0 or step == recipe.steps
        if broken or (due and not all(p.isfinite().all() for p in self.module.parameters())):
            what = (
                f"the loss reached {loss:.3g}" if loss > HOPELESS_LOSS else "the model turned NaN"
            )
            raise DivergedError(f"{what} at step {step}")
        if due:
            trainer.save_checkpoint(self.checkpoint, weights_only=False)
        if stop:
            self.signal_number, trainer.should_stop, trainer.limit_val_batches = stop, True, 0
        self._since = time.perf_counter()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._since = time.perf_counter()

    def _on_any_rank(self, trainer: Trainer, *flags: int) -> list[int]:
        """All ranks must stop at the same step, whichever of them has the reason."""
        if trainer.world_size == 1:
            return list(flags)
        shared = torch.tensor(flags, device=self.module.device)
        torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
        return shared.tolist()

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]
