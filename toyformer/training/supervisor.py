"""What happens between steps: checkpoints, signals, divergence, the clock and the progress bar."""

import math
import signal
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from toyformer.config import Recipe
from toyformer.errors import DivergedError, Stopped
from toyformer.runs import manifest
from toyformer.support.console import Advance

HOPELESS_LOSS = 10.0
"""Guessing every pixel costs 0.69. A run that ends above this has diverged, if not to NaN."""


@dataclass(eq=False)
class Supervisor(Callback):
    """Acts only when a step is complete, so that a checkpoint never holds half of one."""

    recipe: Recipe
    checkpoint: Path
    advance: Advance
    seconds = 0.0
    """Spent on steps, without validation and checkpoints."""
    stopped_early = False
    """Whether a callback ended the training."""
    _pending_signal = 0
    _broken = False

    def __post_init__(self) -> None:
        self._handles_signals = threading.current_thread() is threading.main_thread()
        self._on_interrupt = signal.getsignal(signal.SIGINT)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step = trainer.global_step
        self._since = time.perf_counter()
        trainer.should_stop = self.stopped_early  # a resumed run that had ended takes no step
        if self._handles_signals:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._note_signal)

    def _note_signal(self, number: int, frame: Any) -> None:
        self._pending_signal = number

    def release_signals(self) -> None:
        """Give Ctrl-C back. Lightning restores the handler for SIGTERM itself."""
        if self._handles_signals:
            signal.signal(signal.SIGINT, self._on_interrupt)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        step = trainer.global_step
        recipe = self.recipe
        loss = float(outputs["loss"])
        self._broken |= not math.isfinite(loss) or (step == recipe.steps and loss > HOPELESS_LOSS)
        if step == self._step:
            return  # still accumulating gradients
        self._step = step
        self.seconds += time.perf_counter() - self._since
        self.advance(1, f"loss {loss:.4f}")
        if self._on_any_rank(trainer, self._broken):
            what = f"loss reached {loss:.3g}" if loss > HOPELESS_LOSS else "model turned NaN"
            raise DivergedError(f"the {what} at step {step}")
        if step % recipe.validate_every:  # or else after validation, which callbacks keep track of
            self.on_validation_end(trainer, module)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        step = trainer.global_step
        stop = self._on_any_rank(trainer, self._pending_signal)
        self.stopped_early = trainer.should_stop
        ending = stop or self.stopped_early or step == self.recipe.steps
        if ending or step % self.recipe.checkpoint_every == 0:
            if not all(parameter.isfinite().all() for parameter in pl_module.parameters()):
                raise DivergedError(f"the model turned NaN at step {step}")
            if trainer.is_global_zero:
                manifest.register(self.checkpoint.parent, self.checkpoint.name)
            trainer.save_checkpoint(self.checkpoint, weights_only=False)
        if stop:
            raise Stopped(stop, f"saved step {step}")
        self._since = time.perf_counter()

    def _on_any_rank(self, trainer: Trainer, flag: int) -> int:
        """All ranks must stop at the same step, whichever of them has the reason."""
        own = torch.tensor(int(flag), device=trainer.strategy.root_device)
        return int(trainer.strategy.reduce(own, reduce_op="max"))

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "stopped_early": self.stopped_early}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]
        self.stopped_early = state_dict["stopped_early"]
