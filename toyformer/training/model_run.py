"""One model's run: checking it, resuming it, training it, evaluating it and logging it."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import WandbLogger

from toyformer.config.recipe import RESULT_NEUTRAL_SETTINGS, split_hybrid
from toyformer.config.validation import flatten
from toyformer.errors import (
    DamagedFileError,
    DivergedError,
    InputError,
    RunError,
    SettingsChangedError,
    as_input_error,
)
from toyformer.evaluation.evaluate import evaluate_model
from toyformer.evaluation.ranking import rank_runs
from toyformer.evaluation.saved_models import (
    load_initial_weights,
    load_model,
    save_model,
    seen_fingerprints,
)
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.model import Transformer
from toyformer.reporting.origin import describe_origin
from toyformer.reporting.wandb_logging import sent_data
from toyformer.reporting.wandb_logging.run_config import model_config
from toyformer.reporting.wandb_logging.session import WandbSession
from toyformer.reporting.writer import RunWriter
from toyformer.runs import folder as run_folder
from toyformer.runs import layout, manifest
from toyformer.runs.lock import lock_folder
from toyformer.runs.results import Results
from toyformer.runs.summary import ISR_VERSION, ModelSummary
from toyformer.runs.users_code import (
    changed_files,
    collect_user_sources,
    save_sources,
    source_digests,
)
from toyformer.support import console, plugins
from toyformer.support.console import ProgressCallback
from toyformer.support.devices import choose_device
from toyformer.support.randomness import generator
from toyformer.tasks import Task
from toyformer.training.distributed import check_trainer_settings
from toyformer.training.fit import fit, restore_weights
from toyformer.training.lightning_module import GlyphModule
from toyformer.training.resuming import check_callbacks
from toyformer.training.variants import Member


class ModelRun:
    """The training of one model. The constructor checks all that it can, and writes no file."""

    def __init__(
        self,
        task: Task,
        writer: RunWriter,
        callbacks: Sequence[Any] | None,
        member: Member | None = None,
    ) -> None:
        self.task = task
        self.writer = writer
        self.folder = writer.folder
        self.member = member
        """The model's place in a comparison, if it belongs to one."""
        self.name = member.folder if member else task.store
        recipe = task.recipe
        model = task.new_model()
        text = task.showcase()  # Text that cannot be drawn fails here, before training.
        task.with_extra_glyphs(text).glyphs.rows(text)
        task.prompt(text, None, 0)
        slots = [
            *split_hybrid(recipe.model.context_store),
            *split_hybrid(recipe.model.weight_store),
        ]
        self.user_sources = collect_user_sources(*slots, recipe.scenario)
        source_copies = [
            f"{layout.LAYERS}/{name}" for sources in self.user_sources.values() for name in sources
        ]
        writer.check_files(*source_copies)
        self.user_objects = [plugins.resolve_plugin(spec) for spec in self.user_sources]
        """These objects are sent to a worker process, which may be unable to import them."""
        if self.user_sources:
            _check_backward(model, task, " or ".join(self.user_sources))
        check_trainer_settings(recipe, list(self.user_sources), callbacks or ())
        # A callback such as EarlyStopping keeps a state, which models must not share.
        self.callbacks = copy.deepcopy(callbacks or ()) if member else callbacks or ()

        self.resumed_summary: ModelSummary = {}
        """The summary of the run that is being resumed, or an empty dict."""
        self.is_complete = False
        """Whether the folder already holds all that training would leave there."""
        self.is_trained = False
        """Whether the folder holds the finished model, even if its evaluation is out of date."""
        self.has_steps_left = True
        has_checkpoint = (self.folder / layout.CHECKPOINT).exists()
        if writer.resume and (has_checkpoint or (self.folder / layout.SUMMARY).exists()):
            try:
                self._prepare_resume(run_folder.load_model_summary(self.folder))
            except (DamagedFileError, SettingsChangedError) as reason:
                if member is None:
                    raise
                console.warn(f"training {self.name} again: {reason}")
        writer.resume = bool(self.resumed_summary)
        self.callback_names = self.resumed_summary.get("callbacks", [])
        if self.has_steps_left:  # A comparison checks its models' callbacks itself.
            saved_names = [] if member else self.callback_names
            self.callback_names = check_callbacks(writer, saved_names, callbacks)
        if recipe.start_from is not None and not (
            self.is_complete or self.is_trained or (self.resumed_summary and has_checkpoint)
        ):
            load_initial_weights(model, task)

    def _prepare_resume(self, summary: ModelSummary) -> None:
        """Decide what `--resume` does with the run that is in the folder."""
        saved = flatten(run_folder.load_settings(self.folder))
        if differences := self._differences_from_saved(saved, summary):
            raise SettingsChangedError(f"cannot resume {self.folder}: {'; '.join(differences)}")
        if self.member and summary["status"] == "diverged":
            self.is_complete = True  # It would only diverge again.
        elif summary.get("complete") and self._saved_files_load():
            self.is_trained = True
            same_pictures = saved["char"] == self.task.recipe.char
            self.is_complete = same_pictures and summary.get("isr_version") == ISR_VERSION
        if self.is_complete or self.is_trained:
            self.has_steps_left = False
        else:
            progress = restore_weights(GlyphModule(self.task), self.folder / layout.CHECKPOINT)
            self.has_steps_left = not progress.ended
        self.resumed_summary = summary

    def _differences_from_saved(self, saved: dict[str, Any], summary: ModelSummary) -> list[str]:
        """Return the differences from the saved run that would change the results."""
        differences = [
            f"{key} is {saved.get(key)} there and {value} here"
            for key, value in flatten(self.writer.settings).items()
            if key.partition(".")[0] not in RESULT_NEUTRAL_SETTINGS and saved.get(key) != value
        ]
        if summary.get("glyphs") != self.task.glyphs.fingerprint:
            differences.append("the glyphs have changed")
        for spec, digests in summary.get("layers", {}).items():
            if spec in self.user_sources and (
                changed := changed_files(digests, self.user_sources[spec])
            ):
                differences.append(f"the source of {spec} has changed ({', '.join(changed)})")
        return differences

    def _saved_files_load(self) -> bool:
        """Return whether the saved model and results load, and warn if they do not."""
        try:
            load_model(self.folder)
            run_folder.load_results(self.folder)
        except InputError as damage:
            console.warn(f"{damage}; rebuilding it from the last checkpoint")
            return False
        return True

    def train_as_member(self, advance: ProgressCallback) -> WandbSession:
        """Train a comparison's model in any process. A divergence only warns, so others go on."""
        for plugin in self.user_objects:
            plugins.name_of(plugin)  # This registers the object under its name in this process.
        # A process of a comparison that was killed a moment ago may still be saving here.
        with lock_folder(self.folder, timeout=30):
            try:
                self.train(advance)
            except DivergedError as error:
                console.warn(f"{self.name} {error}")
        return self.writer.wandb

    def train(self, advance: ProgressCallback) -> Results[ModelSummary]:
        """Train, evaluate, save and log the model. `advance` is called as steps finish."""
        task = self.task
        saved = self._load_trained() if self.is_trained else None
        summary = self._begin_run()
        with self._open_wandb_run(summary) as wandb_run:
            logger = None
            callbacks = self.callbacks
            if wandb_run is not None:
                sent_data.define_chart_axes(wandb_run)
                logger = WandbLogger(experiment=wandb_run)
                callbacks = [*callbacks, PictureLogger()]
                if not wandb_run.offline:
                    summary["wandb_id"] = wandb_run.id
                    run_folder.save_summary(self.folder, summary)
            with self._record_failure(summary, wandb_run):
                model, progress, history = saved or fit(
                    task, self.folder, logger, callbacks, advance, bool(self.resumed_summary)
                )
                if not (self.folder / layout.CONFIG).exists():  # The folder was deleted meanwhile.
                    self.writer.resume = True  # This keeps the checkpoint.
                    self._begin_run()
                if saved:
                    advance(task.recipe.steps)
                else:
                    save_model(self.folder, model)
                results = evaluate_model(model)
                results.settings = self.writer.settings
                results.summary = summary | results.summary | progress | {"status": "finished"}
                if progress["steps"] < task.recipe.steps:
                    results.add_notes(
                        f"A callback stopped {self.name} at step {progress['steps']}."
                    )
                results.history = history.assign(label=task.store, seed=task.recipe.seed)
                ranked = rank_runs([results]).summary
                results.summary |= {"ranking": ranked["ranking"], "ranked_by": ranked["ranked_by"]}
                results.summary["origin"] = describe_origin(results, self.writer.invocation)
                self.writer.save(results)
            if wandb_run is not None:
                results.summary["logged_as"] = self.writer.wandb.log_results(
                    wandb_run, sent_data.log_model, results
                )
        # Only now is there nothing left for a resumed run to do.
        results.summary["complete"] = True
        run_folder.save_summary(self.folder, results.summary)
        return results

    def _load_trained(self) -> tuple[TrainedModel, ModelSummary, pd.DataFrame]:
        """Return what `fit` returned for the finished model in the folder."""
        results = run_folder.load_model_results(self.folder)
        model = TrainedModel(load_model(self.folder).transformer, self.task)
        steps, speed = results.summary["steps"], results.summary["steps_per_second"]
        progress = ModelSummary(steps=steps, steps_per_second=speed)
        return model.to(choose_device(self.task.recipe.device)).eval(), progress, results.history

    def _open_wandb_run(self, summary: ModelSummary) -> contextlib.AbstractContextManager[Any]:
        """Open the model's W&B run, under a name such as `context-recent-outer-seed0`."""
        recipe = self.task.recipe
        label = self.task.store
        name = f"{label}-seed{recipe.seed}"
        if self.member:
            label = self.member.label
            name = self.member.name()
        if recipe.scenario != "all":
            name = f"{recipe.scenario}-{name}"
        return self.writer.wandb.run(
            f"{recipe.task}-{name}",
            "tuning" if recipe.tuning else "final",
            model_config(self.writer.settings, summary) | {"label": label},
            summary.get("wandb_id"),
            member=self.member is not None,
        )

    def _begin_run(self) -> ModelSummary:
        task, previous = self.task, self.resumed_summary
        summary: ModelSummary = {
            "kind": "models",
            "member": previous.get("member", self.member is not None),
            "task": task.recipe.task,
            "store": task.store,
            "dim": task.recipe.key_dim,
            "memories": task.memories,
            "glyphs": task.glyphs.fingerprint,
            "layers": source_digests(self.user_sources),
            "callbacks": self.callback_names,
        }
        if "wandb_id" in previous:
            summary["wandb_id"] = previous["wandb_id"]
        if variant := self.member.variant if self.member else previous.get("line"):
            summary["line"] = variant
        self.writer.begin(summary)
        run_folder.save_glyphs(self.folder, task.glyphs.table)
        save_sources(self.folder, self.user_sources)
        if task.recipe.start_from is not None and not previous:
            seen = sorted(seen_fingerprints(Path(task.recipe.start_from).expanduser()))
            manifest.write_files(self.folder, {layout.SEEN: "\n".join(seen)})
        return summary

    @contextlib.contextmanager
    def _record_failure(self, summary: ModelSummary, wandb_run: Any) -> Iterator[None]:
        """Record why the work inside failed, in the summary and in W&B, and raise again."""
        try:
            yield
        except (KeyboardInterrupt, RunError, InputError) as error:
            summary["status"] = "diverged" if isinstance(error, DivergedError) else "stopped"
            if wandb_run is not None:
                wandb_run.summary["status"] = summary["status"]
            with contextlib.suppress(RunError):  # The disk may be full.
                run_folder.save_summary(self.folder, summary | {"message": str(error)})
            if isinstance(error, DivergedError):
                checkpoint = self.folder / layout.CHECKPOINT
                hint = f"; the last good checkpoint is {checkpoint}" if checkpoint.exists() else ""
                raise DivergedError(f"diverged: {error}; try a smaller --lr{hint}") from error
            raise


def _check_backward(model: Transformer, task: Task, layers: str) -> None:
    """Try a backward pass before any run is replaced, as a user's layer may fail only there."""
    with as_input_error(f"{layers} fails in a training step", Exception), torch.random.fork_rng([]):
        model.eval()(*task.batch(generator("trial"))[0]).sum().backward()


class PictureLogger(Callback):
    """A callback that logs the model's drawings to W&B after each validation."""

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        model = TrainedModel(module.transformer, module.task)
        sent_data.log_progress(trainer.logger.experiment, trainer.global_step, model)
