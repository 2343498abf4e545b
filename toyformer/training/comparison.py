"""Comparing stores fairly: the same data and budget, with each one's learning rate tuned."""

import functools
import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from toyformer.cli.inputs import inputs_named_in
from toyformer.cli.job import Job, files_of
from toyformer.config import GlyphSource, Recipe
from toyformer.data.glyphs import GlyphSet
from toyformer.evaluation.ranking import merge
from toyformer.reporting.view import TRAINED_MODELS
from toyformer.runs import folder as files
from toyformer.runs import manifest
from toyformer.runs.results import Results
from toyformer.runs.summary import Summary
from toyformer.support import console
from toyformer.tasks import Task, glyphs_for, make_task, task_class
from toyformer.training.model_run import ModelRun, callback_names
from toyformer.training.variants import Contender, Member, within_budgets
from toyformer.training.worker_pool import WorkerPool, usual_jobs


class Comparison:
    """The models of one `compare`. Every one of them is checked before any is trained."""

    def __init__(self, job: Job, contenders: Sequence[Contender]) -> None:
        self.job = job
        self._glyphs_for = functools.cache(glyphs_for)
        self.notes: list[str] = []
        if budgets := job.flags.states:
            contenders = [
                sized
                for each in contenders
                for sized in within_budgets(each, self._task(each.recipe), budgets, self.notes)
            ]
        self.contenders = contenders

    def run(self, seeds: Sequence[int], lrs: Sequence[float]) -> Results:
        """Tune if there is a choice of rates, train every seed, and publish the ranking."""
        finals = []
        trials = []
        inputs: set[Path] = set()
        for each in self.contenders:
            recipe = each.recipe
            inputs.update(inputs_named_in(recipe))
            for count in task_class(recipe.task).memory_counts(recipe, self._glyphs(recipe)):
                finals += [Member(each, count, seed, max(lrs, default=recipe.lr)) for seed in seeds]
                if len(lrs) > 1:
                    trials += [Member(each, count, seeds[0], lr, tries_a_rate=True) for lr in lrs]
        members = finals + trials
        self.job.claim([member.folder for member in members], inputs)
        runs = [self._model_run(member) for member in trials or finals]
        if trials:  # these get their learning rates, and so their own checks, only later
            for member in finals:
                manifest.require_free(self.job.folder / member.folder, files_of(TRAINED_MODELS))
        about = self._begin([member.folder for member in finals], any(not r.done for r in runs))

        count = len(members)
        jobs = min(self.job.flags.jobs or usual_jobs(runs), count)
        console.say(f"{count:,} {'model' if count == 1 else 'models'}, {jobs} at a time.")
        steps = sum(member.recipe.steps for member in members)
        progress = console.training_progress("training", steps)
        with progress as advance, WorkerPool(jobs, advance) as workers:
            trained = self._train(runs, workers)
            if trials:
                scores = {each: dict.fromkeys(lrs, 0.0) for each in self.contenders}
                for trial, tried in zip(trials, trained, strict=True):
                    scores[trial.contender][trial.lr] += tried.summary.get("val/score", -math.inf)
                rates = {each: self._best_rate(each, own) for each, own in scores.items()}
                runs = [self._model_run(replace(m, lr=rates[m.contender])) for m in finals]
                trained = self._train(runs, workers)
        results = merge(trained)
        results.note(*self.notes)
        results.summary |= about | {"tuning_notes": self.notes}
        return self.job.publish(results, trained)

    def _begin(self, members: list[str], trains: bool) -> Summary:
        job = self.job
        going_on = job.resuming and files.is_run(job.folder)
        earlier = files.load_summary(job.folder) if going_on else {}
        callbacks = callback_names(job, earlier, trains)
        fresh = f"{job.folder.resolve().name}-{uuid.uuid4().hex[:4]}"
        job.tracker.group = job.tracker.group or earlier.get("group") or fresh
        about: Summary = {"members": members, "group": job.tracker.group, "callbacks": callbacks}
        job.begin(TRAINED_MODELS, about)
        if dropped := [name for name in earlier.get("members", []) if name not in members]:
            self.notes.append(
                f"Left out of the table, though their folders stay: {', '.join(dropped)}. "
                "Name earlier stores and seeds again to keep them."
            )
            console.warn(self.notes[-1])  # now, while there is time to stop
        return about

    def _best_rate(self, contender: Contender, scores: dict[float, float]) -> float:
        """The rate with the best score on the validation glyphs."""
        for lr, score in scores.items():
            if score == -math.inf:
                self.notes.append(f"{contender.label} diverged at lr {lr:g}.")
        best = max(scores, key=scores.__getitem__)
        if best in (min(scores), max(scores)):
            side = "lower" if best == min(scores) else "higher"
            self.notes.append(
                f"{contender.label}: the best learning rate, {best:g}, is at the edge of those "
                f"tried, so a {side} one in --lrs may do better."
            )
        return best

    def _train(self, runs: Sequence[ModelRun], workers: WorkerPool) -> list[Results]:
        workers.advance(sum(run.task.recipe.steps for run in runs if run.done))
        for tracker in workers.do([run for run in runs if not run.done]):
            self.job.tracker.take_note_of(tracker)
        return [files.load_results(run.folder) for run in runs]

    def _model_run(self, member: Member) -> ModelRun:
        return ModelRun(self._task(member.recipe), self.job, member)

    def _task(self, recipe: Recipe) -> Task:
        return make_task(recipe, self._glyphs(recipe))

    def _glyphs(self, recipe: Recipe) -> GlyphSet:
        """Models with the same glyphs share one set."""
        source = recipe.model_dump(include={*GlyphSource.model_fields, "random_bitmaps"})
        return self._glyphs_for(Recipe(**source))
