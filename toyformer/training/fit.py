"""Setting up Lightning's Trainer and running it."""

import contextlib
import datetime
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.callbacks import ModelSummary as ModelSummaryCallback
from lightning.pytorch.loggers import Logger
from lightning.pytorch.strategies import DDPStrategy

from toyformer.errors import DivergedError, one_line_message
from toyformer.evaluation.saved_models import load_initial_weights
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.runs.folder import report_as_damaged
from toyformer.runs.layout import CHECKPOINT
from toyformer.runs.summary import ModelSummary
from toyformer.support.console import ProgressCallback
from toyformer.support.devices import choose_device
from toyformer.tasks import Task
from toyformer.training.checkpoints import AtomicCheckpointIO
from toyformer.training.distributed import LoopbackEnvironment, cluster_environment
from toyformer.training.lightning_module import GlyphModule
from toyformer.training.supervisor import Supervisor

DDP_TIMEOUT = datetime.timedelta(minutes=10)


def fit(
    task: Task,
    folder: Path,
    logger: Logger | None = None,
    callbacks: Sequence[Callback] = (),
    advance: ProgressCallback = lambda *progress: None,
    resume: bool = False,
    rank_environment: LoopbackEnvironment | None = None,
) -> tuple[TrainedModel, ModelSummary, pd.DataFrame]:
    """Train with a checkpoint in `folder`, and return the model, its speed and its loss curves."""
    recipe = task.recipe
    module = GlyphModule(task)
    checkpoint = folder / CHECKPOINT
    steps_done = restore_weights(module, checkpoint).step if resume else 0
    device = torch.device(choose_device(recipe.device))
    hardware = recipe.trainer
    is_distributed = hardware.devices * hardware.num_nodes > 1
    if steps_done:
        advance(steps_done)
    elif recipe.start_from is not None:
        load_initial_weights(module.transformer, task)

    with _quiet_lightning(), cluster_environment(recipe, folder, rank_environment) as environment:
        supervisor = Supervisor(recipe, checkpoint, advance)
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.index and not is_distributed else hardware.devices,
            num_nodes=hardware.num_nodes,
            strategy=DDPStrategy(timeout=DDP_TIMEOUT) if is_distributed else "auto",
            precision=hardware.precision,
            accumulate_grad_batches=hardware.accumulate_grad_batches,
            gradient_clip_val=recipe.clip,
            max_steps=recipe.steps,
            val_check_interval=recipe.validate_every * hardware.accumulate_grad_batches,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=logger or False,
            callbacks=[*callbacks, supervisor],
            plugins=[AtomicCheckpointIO(recipe), environment],
            default_root_dir=folder,
            enable_checkpointing=any(isinstance(c, Checkpoint) for c in callbacks),
            enable_progress_bar=any(isinstance(c, ProgressBar) for c in callbacks),
            enable_model_summary=any(isinstance(c, ModelSummaryCallback) for c in callbacks),
        )
        try:
            trainer.fit(module, ckpt_path=checkpoint if steps_done else None)
        except torch.linalg.LinAlgError as error:
            # The same model ran before training began, so it is the weights that went wrong.
            step = trainer.global_step + 1
            raise DivergedError(
                f"the store failed at step {step}: {one_line_message(error)}"
            ) from error
        except SystemExit as exit_error:
            # Lightning answers any interruption by exiting with 1. Pass on the real cause.
            raise exit_error.__context__ or exit_error from None
        finally:
            supervisor.restore_signal_handler()
    model = TrainedModel(module.transformer, task)
    steps = trainer.global_step
    progress: ModelSummary = {"steps": steps, "steps_per_second": steps / supervisor.seconds}
    return model.float().to(device).eval(), progress, pd.DataFrame(module.history)


class CheckpointProgress(NamedTuple):
    """The step that a checkpoint reached, and whether its training had ended."""

    step: int
    ended: bool


def restore_weights(module: GlyphModule, checkpoint: Path) -> CheckpointProgress:
    """Load the checkpoint's weights, if it exists, to check that they fit. Return its progress."""
    if not checkpoint.exists():
        return CheckpointProgress(0, ended=False)
    recipe = module.task.recipe
    saved = AtomicCheckpointIO(recipe).load_checkpoint(checkpoint)
    with report_as_damaged(checkpoint):
        module.load_state_dict(saved["state_dict"])
        step = int(saved["global_step"])
        stopped_early = saved["callbacks"][Supervisor.__name__]["stopped_early"]
    return CheckpointProgress(step, ended=stopped_early or step >= recipe.steps)


@contextlib.contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Silence Lightning, whose tips do not apply to batches made in under a millisecond."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.filterwarnings("ignore", module=r"lightning\.")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
