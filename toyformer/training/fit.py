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

from toyformer.errors import DivergedError, one_line
from toyformer.evaluation.saved_models import start_from
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.runs.folder import report_as_damaged
from toyformer.runs.layout import CHECKPOINT
from toyformer.runs.summary import ModelSummary
from toyformer.support.console import Advance
from toyformer.support.devices import choose_device
from toyformer.tasks import Task
from toyformer.training.checkpoints import AtomicCheckpoints
from toyformer.training.distributed import LocalRanks, cluster
from toyformer.training.lightning_module import GlyphModule
from toyformer.training.supervisor import Supervisor


def fit(
    task: Task,
    folder: Path,
    logger: Logger | None = None,
    callbacks: Sequence[Callback] = (),
    advance: Advance = lambda *progress: None,
    resume: bool = False,
    joining: LocalRanks | None = None,
) -> tuple[TrainedModel, ModelSummary, pd.DataFrame]:
    """Train, keeping a checkpoint in `folder`. Returns the model, its speed and its curves."""
    recipe = task.recipe
    module = GlyphModule(task)
    checkpoint = folder / CHECKPOINT
    done = restore(module, checkpoint).step if resume else 0
    device = torch.device(choose_device(recipe.device))
    ranks = recipe.trainer
    several = ranks.devices * ranks.num_nodes > 1
    if done:
        advance(done)
    elif recipe.start_from is not None:
        start_from(module.transformer, task)

    with _quiet_lightning(), cluster(recipe, folder, joining) as environment:
        supervisor = Supervisor(recipe, checkpoint, advance)
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.index and not several else ranks.devices,
            num_nodes=ranks.num_nodes,
            strategy=DDPStrategy(timeout=datetime.timedelta(minutes=10)) if several else "auto",
            precision=ranks.precision,
            accumulate_grad_batches=ranks.accumulate_grad_batches,
            gradient_clip_val=recipe.clip,
            max_steps=recipe.steps,
            val_check_interval=recipe.validate_every * ranks.accumulate_grad_batches,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=logger or False,
            callbacks=[*callbacks, supervisor],
            plugins=[AtomicCheckpoints(recipe), environment],
            default_root_dir=folder,
            enable_checkpointing=any(isinstance(c, Checkpoint) for c in callbacks),
            enable_progress_bar=any(isinstance(c, ProgressBar) for c in callbacks),
            enable_model_summary=any(isinstance(c, ModelSummaryCallback) for c in callbacks),
        )
        try:
            trainer.fit(module, ckpt_path=checkpoint if done else None)
        except torch.linalg.LinAlgError as error:
            # The same model ran before training began, so it is the weights that went wrong.
            step = trainer.global_step + 1
            raise DivergedError(f"the store failed at step {step}: {one_line(error)}") from error
        except SystemExit as leaving:
            # Lightning answers any interruption by exiting with 1. Pass on the real cause.
            raise leaving.__context__ or leaving from None
        finally:
            supervisor.release_signals()
    model = TrainedModel(module.transformer, task)
    steps = trainer.global_step
    progress: ModelSummary = {"steps": steps, "steps_per_second": steps / supervisor.seconds}
    return model.float().to(device).eval(), progress, pd.DataFrame(module.history)


class Progress(NamedTuple):
    """How far the training in a checkpoint got."""

    step: int
    ended: bool


def restore(module: GlyphModule, checkpoint: Path) -> Progress:
    """Load a checkpoint's weights, if there is one, to see that they fit."""
    if not checkpoint.exists():
        return Progress(0, ended=False)
    recipe = module.task.recipe
    saved = AtomicCheckpoints(recipe).load_checkpoint(checkpoint)
    with report_as_damaged(checkpoint):
        module.load_state_dict(saved["state_dict"])
        step = int(saved["global_step"])
        stopped_early = saved["callbacks"][Supervisor.__name__]["stopped_early"]
    return Progress(step, ended=stopped_early or step >= recipe.steps)


@contextlib.contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its tips about workers and hardware do not apply to batches made in under a millisecond."""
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
