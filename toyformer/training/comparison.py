"""Comparing stores fairly: the same data and budget, with each one's learning rate tuned."""

import functools
import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from toyformer.config import GlyphSource, ModelConfig, Recipe
from toyformer.data.glyphs import GlyphSet
from toyformer.errors import InputError
from toyformer.evaluation.ranking import rank_runs
from toyformer.model.slots import modules_in
from toyformer.reporting.origin import Invocation
from toyformer.reporting.writer import RunWriter
from toyformer.runs import folder as run_folder
from toyformer.runs.inputs import input_paths
from toyformer.runs.results import Results
from toyformer.runs.summary import ComparisonSummary, ModelSummary, is_comparison
from toyformer.support import console
from toyformer.tasks import Task, load_recipe_glyphs, make_task, task_class
from toyformer.training.model_run import ModelRun
from toyformer.training.resuming import check_callbacks
from toyformer.training.variants import Member, describe_member_folder, resize_to_budgets
from toyformer.training.worker_pool import WorkerPool, default_job_count


class Comparison:
    """The models of one `compare`. Every one of them is checked before any is trained."""

    def __init__(
        self,
        variants: Sequence[Member],
        writer: RunWriter,
        train_invocation: Callable[[dict[str, Any]], Invocation],
        callbacks: Sequence[Any] | None,
        state_budgets: Sequence[int],
    ) -> None:
        """Plan the variants. `train_invocation` maps a model's settings to its `train` command."""
        self.writer = writer
        self.train_invocation = train_invocation
        self.callbacks = callbacks
        self.notes: list[str] = []
        self._glyphs_for = functools.cache(load_recipe_glyphs)
        if state_budgets:
            variants = [
                resized
                for member in variants
                for resized in resize_to_budgets(
                    member, self._make_task(member.recipe), state_budgets, self.notes
                )
            ]
        self.variants = variants
        if not (writer.resume and run_folder.is_run(writer.folder)):
            _require_equal_treatment([member.recipe.model for member in variants])

    def run(self, seeds: Sequence[int], lrs: Sequence[float], jobs: int | None) -> Results:
        """Tune the learning rate if there are several, train every seed, and publish a ranking."""
        finals, trials = self._plan_members(seeds, lrs)
        members = finals + trials
        inputs = {path for member in self.variants for path in input_paths(member.recipe)}
        self.writer.check_members([member.folder for member in members], inputs)
        runs = [self._make_model_run(member) for member in trials or finals]
        if trials:  # The final models are checked in full only once their rates are chosen.
            for member in finals:
                self.writer.for_member(member.folder).check_files()
        summary = self._begin_run([member.folder for member in finals], runs)

        count = len(members)
        jobs = min(jobs or default_job_count(runs), count)
        console.say(f"{count:,} {'model' if count == 1 else 'models'}, {jobs} at a time.")
        steps = sum(member.recipe.steps for member in members)
        progress = console.training_progress("training", steps)
        with progress as advance, WorkerPool(jobs, advance) as workers:
            trained = self._train(runs, workers)
            if trials:
                best_lrs = self._best_lrs(trials, trained)
                finals = [
                    member.with_training(
                        member.memory_count, member.recipe.seed, best_lrs[member.label]
                    )
                    for member in finals
                ]
                trained = self._train(list(map(self._make_model_run, finals)), workers)
        results = rank_runs(trained)
        results.add_notes(*self.notes)
        summary["tuning_notes"] = self.notes
        results.summary.update(summary)
        return self.writer.publish(results, trained)

    def _plan_members(
        self, seeds: Sequence[int], lrs: Sequence[float]
    ) -> tuple[list[Member], list[Member]]:
        """Return the models that are ranked, and those that only try a learning rate."""
        finals, trials = [], []
        for member in self.variants:
            recipe = member.recipe
            for count in task_class(recipe.task).memory_counts(recipe, self._glyph_set(recipe)):
                lr = max(lrs, default=recipe.lr)
                finals += [member.with_training(count, seed, lr) for seed in seeds]
                if len(lrs) > 1:
                    trials += [member.with_training(count, seeds[0], lr, True) for lr in lrs]
        return finals, trials

    def _begin_run(self, members: list[str], runs: Sequence[ModelRun]) -> ComparisonSummary:
        writer = self.writer
        previous: ComparisonSummary = {}
        if writer.resume and run_folder.is_run(writer.folder):
            saved = run_folder.load_summary(writer.folder)
            previous = saved if is_comparison(saved) else {}
        callbacks = previous.get("callbacks", [])
        if unfinished := [run for run in runs if run.has_steps_left]:
            for run in unfinished:
                callbacks = [*callbacks, *run.resumed_summary.get("callbacks", [])]
            callbacks = check_callbacks(writer, callbacks, self.callbacks)
        new_group = f"{writer.folder.resolve().name}-{uuid.uuid4().hex[:4]}"
        group = writer.wandb.group = writer.wandb.group or previous.get("group") or new_group
        summary = ComparisonSummary(members=members, group=group, callbacks=callbacks)
        writer.begin(summary.copy())
        if dropped := [name for name in previous.get("members", []) if name not in members]:
            models = ", ".join(map(describe_member_folder, dropped))
            self.notes.append(
                f"These models are left out of the table, but their folders are kept: {models}. "
                "To include them, name their stores and seeds again."
            )
            console.warn(self.notes[-1])  # Warn now, while there is still time to stop.
        return summary

    def _best_lrs(
        self, trials: Sequence[Member], trained: Sequence[Results[ModelSummary]]
    ) -> dict[str, float]:
        """Return each variant's learning rate with the best score on the validation glyphs."""
        scores: dict[str, dict[float, float]] = defaultdict(lambda: defaultdict(float))
        for trial, results in zip(trials, trained, strict=True):
            scores[trial.label][trial.recipe.lr] += results.summary.get("val/score", -math.inf)
        return {label: self._best_lr(label, by_lr) for label, by_lr in scores.items()}

    def _best_lr(self, label: str, scores: dict[float, float]) -> float:
        for lr, score in scores.items():
            if score == -math.inf:
                self.notes.append(f"{label} diverged at lr {lr:g}.")
        best = max(scores, key=scores.__getitem__)
        if best in (min(scores), max(scores)):
            side = "lower" if best == min(scores) else "higher"
            self.notes.append(
                f"{label}: the best learning rate, {best:g}, is at the edge of those "
                f"tried, so a {side} one in --lrs may do better."
            )
        return best

    def _train(self, runs: Sequence[ModelRun], workers: WorkerPool) -> list[Results[ModelSummary]]:
        workers.advance(sum(run.task.recipe.steps for run in runs if run.is_complete))
        for tracker in workers.train_all([run for run in runs if not run.is_complete]):
            self.writer.wandb.merge_state_from(tracker)
        return [run_folder.load_model_results(run.folder) for run in runs]

    def _make_model_run(self, member: Member) -> ModelRun:
        writer = self.writer
        settings = member.recipe.model_dump(mode="json") | writer.appearance.model_dump()
        settings["wandb"] = writer.settings["wandb"]
        writer = writer.for_member(
            member.folder,
            command="train",
            settings=settings,
            invocation=self.train_invocation(settings),
        )
        return ModelRun(self._make_task(member.recipe), writer, self.callbacks, member)

    def _make_task(self, recipe: Recipe) -> Task:
        return make_task(recipe, self._glyph_set(recipe))

    def _glyph_set(self, recipe: Recipe) -> GlyphSet:
        """Return the recipe's glyph set, which models with the same glyphs share."""
        source = recipe.model_dump(include={*GlyphSource.model_fields, "random_bitmaps"})
        return self._glyphs_for(Recipe(**source))


def _require_equal_treatment(models: Sequence[ModelConfig]) -> None:
    """Refuse to rank a user's module beside stores that get what it cannot be given."""
    modules = [name for model in models for name in modules_in(model)]
    for setting in ("orthogonal", "head_start"):
        if modules and any(getattr(model, setting) for model in models):
            raise InputError(
                f"--model.{setting} helps only the layers that are stores, so the module "
                f"{modules[0]} would not be ranked fairly: use --no-model.{setting}, as --config "
                "causal does"
            )
