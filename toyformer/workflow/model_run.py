"""One model's run folder, from its first file to its last."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch.loggers import WandbLogger

from toyformer import console
from toyformer.errors import DivergedError, InputError, RunError, Stopped, one_line
from toyformer.experiments.examination import add_pictures, examine
from toyformer.experiments.ranking import merge
from toyformer.experiments.tasks import Task
from toyformer.experiments.trained import TrainedModel
from toyformer.glyphs import GlyphSet, load_glyph_set
from toyformer.glyphs.loading import including
from toyformer.glyphs.table import save_table
from toyformer.model import Transformer
from toyformer.randomness import generator
from toyformer.reporting import logs
from toyformer.reporting.tracking import Tracker
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.runs.models import load_model, save_layers, save_model, users_layers
from toyformer.settings import Recipe
from toyformer.settings.validation import flatten
from toyformer.training.fit import fit
from toyformer.training.ranks import check_ranks
from toyformer.workflow.job import save_and_draw


def glyphs_for(recipe: Recipe) -> GlyphSet:
    """The glyphs that a recipe trains on."""
    glyphs = load_glyph_set(recipe)
    return glyphs.randomised(generator("random bitmaps")) if recipe.random_bitmaps else glyphs


@contextlib.contextmanager
def resumable(command: str, folder: Path) -> Iterator[None]:
    """If the work inside is stopped or cannot write, add how to go on."""
    how = f"go on with: toyformer {command} --resume --out {console.quoted(folder)}"
    try:
        yield
    except KeyboardInterrupt as stop:
        raise Stopped(
            getattr(stop, "signal_number", 2), f"{str(stop) or 'stopped'}; {how}"
        ) from None
    except DivergedError:
        raise
    except (RunError, OSError) as error:
        raise RunError(f"{error}; once that is mended, {how}") from error


class ModelRun:
    """Making one checks all that can be checked, and touches no file."""

    def __init__(self, task: Task, folder: Path, tracker: Tracker, member: bool = False) -> None:
        self.task, self.folder, self.tracker, self.member = task, folder, tracker, member
        recipe = task.recipe
        model = task.new_model()
        including(task.glyphs, task.showcase(), recipe).rows(task.showcase())
        self.layers = users_layers(recipe.model.context_store, recipe.model.weight_store)
        if self.layers:
            _try_learning(model, task, " or ".join(self.layers))
        check_ranks(recipe, list(self.layers))
        self.settings = recipe.model_dump(mode="json") | {"wandb": tracker.options.model_dump()}

    def differences(self) -> list[str]:
        """How the run that is in the folder differs from this one."""
        summary = files.load_summary(self.folder)
        saved, own = flatten(files.load_settings(self.folder)), flatten(self.settings)
        found = [
            f"{key} is {saved[key]} there and {own[key]} here"
            for key in own
            if key in saved and saved[key] != own[key] and not key.startswith(("wandb.", "device"))
        ]
        if summary.get("glyphs") != self.task.glyphs.fingerprint:
            found.append("the glyphs have changed")
        for spec, layer in summary.get("layers", {}).items():
            if spec in self.layers and self.layers[spec]["digest"] != layer["digest"]:
                found.append(f"the source of {spec} has changed")
        return found

    def finished(self) -> Results | None:
        """The folder's results, if they are whole and nothing is left to do."""
        if not files.load_summary(self.folder).get("complete"):
            return None
        try:
            load_model(self.folder)
            return files.load_results(self.folder)
        except InputError as damage:
            console.warn(f"{damage}; making it again from the last checkpoint")
            return None

    def train(self, resume: bool, name: str, label: str) -> Results:
        """Train, examine, save and log. With `resume`, go on from whatever the folder holds."""
        resume = resume and (self.folder / files.SUMMARY).exists()
        if resume and (results := self.finished()):
            return results
        summary = files.load_summary(self.folder) if resume else self._begin()
        summary = {key: summary[key] for key in summary if key not in ("message", "complete")}
        recipe = self.task.recipe
        config = self.settings | {"store": recipe.store, "label": label, "dim": recipe.key_dim}
        job_type = "tuning" if recipe.tuning else "final"
        with self.tracker.run(name, job_type, config, summary.get("wandb_id")) as run:
            if run is not None and not run.offline:
                summary["wandb_id"] = run.id
            files.save_summary(self.folder, summary | {"status": "running"})
            with self._recording_failure(summary, run):
                results = self._fit_and_examine(summary, resume, run)
            if run is not None:
                layers = [f"{files.LAYERS}/{layer['file']}" for layer in self.layers.values()]
                needed = [files.MODEL, files.CONFIG, files.GLYPHS, files.SUMMARY, *set(layers)]
                self.tracker.deliver(run, lambda run: logs.log_model(run, results, needed))
        # Only now is there nothing left for a resumed run to do.
        results.summary["complete"] = True
        files.save_summary(self.folder, results.summary)
        return results

    def _begin(self) -> dict[str, Any]:
        recipe = self.task.recipe
        files.clear(self.folder)
        files.save_config(self.folder, "train", self.settings)
        save_table(self.task.glyphs.table, self.folder / files.GLYPHS)
        summary = {
            "status": "running",
            "kind": "models",
            "member": self.member,
            "task": recipe.task,
            "store": recipe.store,
            "dim": recipe.key_dim,
            "memories": self.task.memories,
            "glyphs": self.task.glyphs.fingerprint,
            "layers": save_layers(self.folder, self.layers),
        }
        files.save_summary(self.folder, summary)
        return summary

    def _fit_and_examine(self, summary: dict[str, Any], resume: bool, run: Any) -> Results:
        logger, on_validation = None, None
        if run is not None:
            logs.define_axes(run)
            logger, on_validation = WandbLogger(experiment=run), functools.partial(_show, run)
        model, speed = fit(self.task, self.folder, logger, on_validation, resume=resume)
        save_model(self.folder, model)
        results = examine(model, None)
        results.summary = (
            summary | results.summary | {"status": "finished", "steps_per_second": speed}
        )
        results.settings, results.summary["files"] = self.settings, []
        results.summary["ranking"] = merge([results]).summary["ranking"]
        save_and_draw(results, self.folder)
        return results

    @contextlib.contextmanager
    def _recording_failure(self, summary: dict[str, Any], run: Any) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, RunError, InputError) as error:
            status = "diverged" if isinstance(error, DivergedError) else "stopped"
            if run is not None:
                run.summary["status"] = status
            with contextlib.suppress(RunError):  # the disk may be full
                files.save_summary(self.folder, summary | {"status": status, "message": str(error)})
            if isinstance(error, DivergedError):
                kept = self.folder / files.CHECKPOINT
                last = f"; the last good checkpoint is {kept}" if kept.exists() else ""
                raise DivergedError(f"diverged: {error}; try a smaller --lr{last}") from error
            raise


def _try_learning(model: Transformer, task: Task, layers: str) -> None:
    """A user's layer may run and yet pass no gradient. Find out before any run is replaced."""
    try:
        with torch.random.fork_rng(devices=[]):
            model.eval()(*task.batch(generator("trial"))[0]).sum().backward()
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{layers} fails in a training step: {one_line(error)}") from error


def _show(run: Any, model: TrainedModel, step: int) -> None:
    pictures = Results("models", pd.DataFrame())
    add_pictures(pictures, model, None, seed=0, animate=False)
    logs.log_progress(run, step, pictures.film(model.task.recipe.store))
