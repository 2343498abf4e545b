"""One model's run: checking it, resuming it, training it, evaluating it and logging it."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import WandbLogger

from toyformer.config.recipe import INCIDENTAL, parts_of
from toyformer.config.validation import flatten
from toyformer.errors import (
    DamagedError,
    DivergedError,
    InputError,
    RunError,
    StaleError,
    as_input_error,
)
from toyformer.evaluation.evaluate import evaluate_model
from toyformer.evaluation.ranking import merge
from toyformer.evaluation.saved_models import glyphs_seen, load_model, save_model, start_from
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.model import Transformer
from toyformer.reporting.origin import origin_of
from toyformer.reporting.wandb_logging import logs
from toyformer.reporting.wandb_logging.configs import model_config
from toyformer.reporting.wandb_logging.tracker import WandbSession
from toyformer.reporting.writer import RunWriter
from toyformer.runs import folder as files
from toyformer.runs import layout, manifest
from toyformer.runs.lock import writing
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary
from toyformer.runs.users_code import changed_files, digests_of, save_sources, users_sources
from toyformer.support import console, plugins
from toyformer.support.console import Advance
from toyformer.support.randomness import generator
from toyformer.tasks import Task
from toyformer.training.distributed import check_ranks
from toyformer.training.fit import fit, restore
from toyformer.training.lightning_module import GlyphModule
from toyformer.training.resuming import check_callbacks
from toyformer.training.variants import Member


class ModelRun:
    """Making one checks all that can be checked, and touches no file."""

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
        """Its place in a comparison, if it has one."""
        self.name = member.folder if member else task.store
        recipe = task.recipe
        model = task.new_model()
        text = task.showcase()  # one that cannot be pictured says so now
        task.including(text).glyphs.rows(text)
        task.prompt(text, None, 0)
        slots = [*parts_of(recipe.model.context_store), *parts_of(recipe.model.weight_store)]
        self.layers = users_sources(*slots, recipe.scenario)
        copies = [f"{layout.LAYERS}/{name}" for sources in self.layers.values() for name in sources]
        writer.check_files(*copies)
        self.users_objects = [plugins.passed_as(spec) for spec in self.layers]
        """A process that cannot import them is sent these."""
        if self.layers:
            _try_learning(model, task, " or ".join(self.layers))
        check_ranks(recipe, list(self.layers), callbacks or ())
        # A callback such as EarlyStopping keeps a state, which models must not share.
        self.callbacks = copy.deepcopy(callbacks or ()) if member else callbacks or ()

        self.earlier: ModelSummary = {}
        """The summary of the run to go on with, if there is one."""
        self.done = False
        """Whether the folder already holds all that training would leave there."""
        self.has_steps_left = True
        has_checkpoint = (self.folder / layout.CHECKPOINT).exists()
        if writer.resume and (has_checkpoint or (self.folder / layout.SUMMARY).exists()):
            try:
                self._take_up(files.load_model_summary(self.folder))
            except (DamagedError, StaleError) as reason:
                if member is None:
                    raise
                console.warn(f"training {self.name} again: {reason}")
        writer.resume = bool(self.earlier)
        self.callback_names = self.earlier.get("callbacks", [])
        if self.has_steps_left:
            self.callback_names = check_callbacks(writer, self.callback_names, callbacks)
        if recipe.start_from is not None and not (self.done or (self.earlier and has_checkpoint)):
            start_from(model, task)

    def _take_up(self, summary: ModelSummary) -> None:
        """Decide what `--resume` does with the run that is in the folder."""
        saved = flatten(files.load_settings(self.folder))
        if differences := self._differences(saved, summary):
            raise StaleError(f"cannot resume {self.folder}: {'; '.join(differences)}")
        if self.member and summary["status"] == "diverged":
            self.done = True  # it would only diverge again
        elif summary.get("complete") and saved["char"] == self.task.recipe.char:
            self.done = self._is_whole()
        checkpoint = self.folder / layout.CHECKPOINT
        self.has_steps_left = not (self.done or restore(GlyphModule(self.task), checkpoint).ended)
        self.earlier = summary

    def _differences(self, saved: dict[str, Any], summary: ModelSummary) -> list[str]:
        """How the run that is in the folder differs from this one in ways that change results."""
        found = [
            f"{key} is {saved.get(key)} there and {value} here"
            for key, value in flatten(self.writer.settings).items()
            if key.partition(".")[0] not in INCIDENTAL and saved.get(key) != value
        ]
        if summary.get("glyphs") != self.task.glyphs.fingerprint:
            found.append("the glyphs have changed")
        for spec, digests in summary.get("layers", {}).items():
            if spec in self.layers and (changed := changed_files(digests, self.layers[spec])):
                found.append(f"the source of {spec} has changed ({', '.join(changed)})")
        return found

    def _is_whole(self) -> bool:
        try:
            load_model(self.folder)
            files.load_results(self.folder)
        except InputError as damage:
            console.warn(f"{damage}; making it again from the last checkpoint")
            return False
        return True

    def train_as_member(self, advance: Advance) -> WandbSession:
        """Train, in this process or another. A model that diverges does not stop the rest."""
        for each in self.users_objects:
            plugins.name_of(each)  # by which this process then finds it
        # A process of a comparison that was killed a moment ago may still be saving here.
        with writing(self.folder, patience=30):
            try:
                self.train(advance)
            except DivergedError as error:
                console.warn(f"{self.name} {error}")
        return self.writer.wandb

    def train(self, advance: Advance) -> Results[ModelSummary]:
        """Train, examine, save and log. `advance` is told of the steps as they are done."""
        task = self.task
        summary = self._begin()
        with self._open_run(summary) as run:
            logger = None
            callbacks = self.callbacks
            if run is not None:
                logs.define_axes(run)
                logger = WandbLogger(experiment=run)
                callbacks = [*callbacks, LogPictures()]
                if not run.offline:
                    summary["wandb_id"] = run.id
                    files.save_summary(self.folder, summary)
            with self._recording_failure(summary, run):
                model, progress, history = fit(
                    task, self.folder, logger, callbacks, advance, bool(self.earlier)
                )
                if not (self.folder / layout.CONFIG).exists():  # the folder was deleted meanwhile
                    self.writer.resume = True  # which keeps the checkpoint
                    self._begin()
                save_model(self.folder, model)
                results = evaluate_model(model)
                results.settings = self.writer.settings
                results.summary = summary | results.summary | progress | {"status": "finished"}
                if progress["steps"] < task.recipe.steps:
                    results.note(f"A callback stopped {self.name} at step {progress['steps']}.")
                results.history = history.assign(label=task.store, seed=task.recipe.seed)
                results.summary["ranking"] = merge([results]).summary["ranking"]
                results.summary["origin"] = origin_of(results, self.writer.invocation)
                self.writer.save(results)
            if run is not None:
                results.summary["logged_as"] = self.writer.wandb.deliver(
                    run, logs.log_model, results
                )
        # Only now is there nothing left for a resumed run to do.
        results.summary["complete"] = True
        files.save_summary(self.folder, results.summary)
        return results

    def _open_run(self, summary: ModelSummary) -> contextlib.AbstractContextManager[Any]:
        """Its W&B run, under a name such as `context-recent-outer-seed0`."""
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

    def _begin(self) -> ModelSummary:
        task, earlier = self.task, self.earlier
        summary: ModelSummary = {
            "kind": "models",
            "member": earlier.get("member", self.member is not None),
            "task": task.recipe.task,
            "store": task.store,
            "dim": task.recipe.key_dim,
            "memories": task.memories,
            "glyphs": task.glyphs.fingerprint,
            "layers": digests_of(self.layers),
            "callbacks": self.callback_names,
        }
        if "wandb_id" in earlier:
            summary["wandb_id"] = earlier["wandb_id"]
        if line := self.member.variant if self.member else earlier.get("line"):
            summary["line"] = line
        self.writer.begin(summary)
        files.save_glyphs(self.folder, task.glyphs.table)
        save_sources(self.folder, self.layers)
        if task.recipe.start_from is not None and not earlier:
            seen = sorted(glyphs_seen(Path(task.recipe.start_from).expanduser()))
            manifest.write_files(self.folder, {layout.SEEN: "\n".join(seen)})
        return summary

    @contextlib.contextmanager
    def _recording_failure(self, summary: ModelSummary, run: Any) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, RunError, InputError) as error:
            summary["status"] = "diverged" if isinstance(error, DivergedError) else "stopped"
            if run is not None:
                run.summary["status"] = summary["status"]
            with contextlib.suppress(RunError):  # the disk may be full
                files.save_summary(self.folder, summary | {"message": str(error)})
            if isinstance(error, DivergedError):
                kept = self.folder / layout.CHECKPOINT
                last = f"; the last good checkpoint is {kept}" if kept.exists() else ""
                raise DivergedError(f"diverged: {error}; try a smaller --lr{last}") from error
            raise


def _try_learning(model: Transformer, task: Task, layers: str) -> None:
    """A user's layer may run and yet pass no gradient. Find out before any run is replaced."""
    with as_input_error(f"{layers} fails in a training step", Exception), torch.random.fork_rng([]):
        model.eval()(*task.batch(generator("trial"))[0]).sum().backward()


class LogPictures(Callback):
    """After each validation, what the model draws so far goes to W&B."""

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        model = TrainedModel(module.transformer, module.task)
        logs.log_progress(trainer.logger.experiment, trainer.global_step, model)
