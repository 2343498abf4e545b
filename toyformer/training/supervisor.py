"""The callback that handles checkpoints, signals, divergence, timing and the progress bar."""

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
from toyformer.support.console import ProgressCallback

DIVERGED_LOSS = 10.0
"""A run that ends above this loss has diverged, even without a NaN. Guessing costs only 0.69."""


@dataclass(eq=False)
class Supervisor(Callback):
    """A callback that acts only between optimiser steps, so no checkpoint holds half of one."""

    recipe: Recipe
    checkpoint: Path
    advance: ProgressCallback
    seconds = 0.0
    """The time spent on training steps, without validation and checkpoints."""
    stopped_early = False
    """Whether a callback ended the training."""
    _pending_signal = 0
    _diverged = False

    def __post_init__(self) -> None:
        self._handles_signals = threading.current_thread() is threading.main_thread()
        self._previous_sigint_handler = signal.getsignal(signal.SIGINT)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step = trainer.global_step
        self._step_start_time = time.perf_counter()
        trainer.should_stop = self.stopped_early  # A resumed run that had ended takes no step.
        if self._handles_signals:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._record_signal)

    def _record_signal(self, number: int, frame: Any) -> None:
        self._pending_signal = number

    def restore_signal_handler(self) -> None:
        """Restore the handler for Ctrl-C. Lightning restores the one for SIGTERM itself."""
        if self._handles_signals:
            signal.signal(signal.SIGINT, self._previous_sigint_handler)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        step = trainer.global_step
        recipe = self.recipe
        loss = float(outputs["loss"])
        self._diverged |= not math.isfinite(loss) or (step == recipe.steps and loss > DIVERGED_LOSS)
        if step == self._step:
            return  # Gradients are still being accumulated.
        self._step = step
        self.seconds += time.perf_counter() - self._step_start_time
        self.advance(1, f"loss {loss:.4f}")
        if self._max_over_ranks(trainer, self._diverged):
            cause = f"loss reached {loss:.3g}" if loss > DIVERGED_LOSS else "model turned NaN"
            raise DivergedError(f"the {cause} at step {step}")
        # On a validation step, save only after validation, which updates the callbacks' state.
        if step % recipe.validate_every:
            self.on_validation_end(trainer, module)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        step = trainer.global_step
        stop_signal = self._max_over_ranks(trainer, self._pending_signal)
        self.stopped_early = trainer.should_stop
        is_last_step = stop_signal or self.stopped_early or step == self.recipe.steps
        if is_last_step or step % self.recipe.checkpoint_every == 0:
            if not all(parameter.isfinite().all() for parameter in pl_module.parameters()):
                raise DivergedError(f"the model turned NaN at step {step}")
            if trainer.is_global_zero:
                manifest.register(self.checkpoint.parent, self.checkpoint.name)
            trainer.save_checkpoint(self.checkpoint, weights_only=False)
        if stop_signal:
            raise Stopped(stop_signal, f"saved step {step}")
        self._step_start_time = time.perf_counter()

    def _max_over_ranks(self, trainer: Trainer, flag: int) -> int:
        """Return the flag's maximum over the ranks, so that they all stop at the same step."""
        local_flag = torch.tensor(int(flag), device=trainer.strategy.root_device)
        return int(trainer.strategy.reduce(local_flag, reduce_op="max"))

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "stopped_early": self.stopped_early}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]
        self.stopped_early = state_dict["stopped_early"]
