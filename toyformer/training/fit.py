"""Setting up Lightning's Trainer and running it."""

import contextlib
import datetime
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import Logger
from lightning.pytorch.strategies import DDPStrategy

from toyformer import console
from toyformer.errors import DivergedError, InputError, Stopped, one_line
from toyformer.experiments.tasks import Task
from toyformer.experiments.trained import TrainedModel
from toyformer.runs.folder import CHECKPOINT, blaming
from toyformer.settings.flags import choose_device
from toyformer.settings.recipe import torchrun_rank
from toyformer.training.checkpoints import AtomicCheckpoints
from toyformer.training.data import GlyphData
from toyformer.training.module import GlyphModule
from toyformer.training.ranks import LocalRanks, cluster
from toyformer.training.supervisor import Supervisor


def fit(
    task: Task,
    folder: Path,
    logger: Logger | None = None,
    on_validation: Callable[[TrainedModel, int], None] | None = None,
    *,
    resume: bool = False,
    joining: LocalRanks | None = None,
) -> tuple[TrainedModel, float]:
    """Train, keeping a checkpoint in `folder`. Returns the model and its steps per second.

    `on_validation` is shown the model and the step each time that it is validated.
    """
    recipe, module = task.recipe, GlyphModule(task)
    model, checkpoint = TrainedModel(module.transformer, task), folder / CHECKPOINT
    done = saved_step(module, checkpoint) if resume else 0
    device, ranks = torch.device(choose_device(recipe.device)), recipe.trainer
    first_rank = joining is None and torchrun_rank() == 0
    bar = console.progress(recipe.store, recipe.steps, done, show=first_rank)

    with _quiet_lightning(), cluster(recipe, folder, joining) as environment, bar as advance:
        supervisor = Supervisor(module, checkpoint, advance)
        callbacks: list[Callback] = [supervisor]
        if on_validation is not None:
            shown = LambdaCallback(
                on_validation_end=lambda t, _: on_validation(model, t.global_step)
            )
            callbacks.insert(0, shown)
        several = ranks.devices * ranks.num_nodes > 1
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.index and not several else ranks.devices,
            num_nodes=ranks.num_nodes,
            strategy=DDPStrategy(timeout=datetime.timedelta(minutes=10)) if several else "auto",
            precision=ranks.precision,
            accumulate_grad_batches=ranks.accumulate_grad_batches,
            max_steps=recipe.steps,
            val_check_interval=recipe.validate_every * ranks.accumulate_grad_batches,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=logger or False,
            callbacks=callbacks,
            plugins=[AtomicCheckpoints(), environment],
            default_root_dir=folder,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, datamodule=GlyphData(task), ckpt_path=checkpoint if done else None)
        except (torch.linalg.LinAlgError, InputError) as error:
            # The same model ran before training began, so it is the weights that went wrong.
            step = trainer.global_step + 1
            raise DivergedError(f"the store failed at step {step}: {one_line(error)}") from error
        except SystemExit as leaving:
            # Interrupted before the first step, Lightning exits with 1. Pass on the real cause.
            raise leaving.__context__ or leaving from None
        finally:
            supervisor.release_signals()
        if supervisor.signal_number:
            raise Stopped(supervisor.signal_number, f"saved step {trainer.global_step}")
    return model.float().to(device).eval(), recipe.steps / supervisor.seconds


def saved_step(module: GlyphModule, checkpoint: Path) -> int:
    """The step that a checkpoint holds, once it is known to fit the model; 0 if there is none."""
    if not checkpoint.exists():
        return 0
    saved = AtomicCheckpoints().load_checkpoint(checkpoint)
    with blaming(checkpoint):
        module.load_state_dict(saved["state_dict"])
        return int(saved["global_step"])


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
