"""Comparing stores fairly: the same data and budget, with each one's learning rate tuned."""

import math
import uuid
from collections.abc import Sequence
from typing import Any, Literal

from toyformer import console
from toyformer.errors import DamagedError
from toyformer.evaluation.ranking import merge
from toyformer.glyphs import GlyphSet
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.settings import GlyphSource, Recipe
from toyformer.summary import Summary
from toyformer.tasks import Task, glyphs_for, make_task, task_class
from toyformer.workflow.contenders import Contender, within_budgets
from toyformer.workflow.job import Job
from toyformer.workflow.model_run import ModelRun
from toyformer.workflow.workers import Workers, usual_jobs


class Comparison:
    """The models of one `compare`. Making it checks every one of them before any is trained."""

    def __init__(
        self,
        job: Job,
        contenders: Sequence[Contender],
        budgets: Sequence[int] | None,
        resume: bool,
        callbacks: Sequence[Any],
    ) -> None:
        self.job, self.resume, self.callbacks = job, resume, callbacks
        self._glyph_sets: dict[str, GlyphSet] = {}
        self.notes: list[str] = []
        if budgets:
            contenders = [
                sized
                for each in contenders
                for sized in within_budgets(each, self._task(each.recipe, None), budgets)
            ]
        self.loads = {
            each: task_class(each.recipe.task).loads(each.recipe, self._glyphs(each.recipe))
            for each in contenders
        }
        self._largest = [self._model_run(c, loads[-1], 0, None) for c, loads in self.loads.items()]

    def run(self, seeds: Sequence[int], lrs: Sequence[float], jobs: int | None) -> Results:
        """Tune if there is a choice of rates, train every seed, and merge the results."""
        lrs = sorted(lrs)
        plan = [(c, load, seed) for c in self.loads for seed in seeds for load in self.loads[c]]
        trials = [(c, load, lr) for c in self.loads for load in self.loads[c] for lr in lrs]
        trials = trials if len(lrs) > 1 else []
        tuning = [self._model_run(c, load, seeds[0], lr, tuning=True) for c, load, lr in trials]
        members = [contender.folder(load, seed) for contender, load, seed in plan]
        about = self._begin(members, [run.name for run in tuning])

        count = len(plan) + len(trials)
        jobs = min(jobs or usual_jobs(self._largest), count)
        console.say(f"{count:,} model{'s' * (count > 1)}, {jobs} at a time.")
        steps = sum(contender.recipe.steps for contender, *_ in [*plan, *trials])
        with console.progress("training", steps) as advance, Workers(jobs, advance) as workers:
            scores: dict[Contender, dict[float, float]] = {}
            for (contender, _, lr), tried in zip(trials, self._train(tuning, workers), strict=True):
                own = scores.setdefault(contender, dict.fromkeys(lrs, 0.0))
                own[lr] += tried.summary.get("val/score", -math.inf)
            rates = {
                contender: self._best_rate(contender, own) for contender, own in scores.items()
            }
            given = lrs[0] if lrs else None
            final = [self._model_run(c, load, seed, rates.get(c, given)) for c, load, seed in plan]
            results = merge(self._train(final, workers))
        results.notes.extend(self.notes)
        results.summary = results.summary | about | {"tuning_notes": self.notes}
        return results

    def _begin(self, members: list[str], tuning: list[str]) -> Summary:
        job = self.job
        job.claim([*members, *tuning], self.resume)
        going_on = self.resume and files.holds_results(job.folder)
        earlier = files.load_summary(job.folder) if going_on else {}
        fresh = f"{job.folder.resolve().name}-{uuid.uuid4().hex[:4]}"
        job.tracker.group = job.tracker.group or earlier.get("group") or fresh
        about: Summary = {"members": members, "group": job.tracker.group}
        job.start(self.resume, about)
        if dropped := [name for name in earlier.get("members", []) if name not in members]:
            console.warn(
                f"left out of the table, though their folders stay: {', '.join(dropped)}; "
                "name earlier stores and seeds again to keep them"
            )
        return about

    def _best_rate(self, contender: Contender, scores: dict[float, float]) -> float:
        """The rate with the best score on the validation glyphs."""
        for lr in (lr for lr in scores if scores[lr] == -math.inf):
            self.notes.append(f"{contender.label} diverged at lr {lr:g}.")
        best = max(scores, key=scores.__getitem__)
        if best in (min(scores), max(scores)):
            side = "lower" if best == min(scores) else "higher"
            self.notes.append(
                f"{contender.label}: the best learning rate, {best:g}, is at the edge of those "
                f"tried, so a {side} one in --lrs may do better."
            )
        return best

    def _train(self, runs: Sequence[ModelRun], workers: Workers) -> list[Results]:
        waiting = []
        for run in runs:
            if (need := self._need_of(run)) != "nothing":
                run.resume = need == "to go on"
                waiting.append(run)
        workers.advance(sum(run.task.recipe.steps for run in runs if run not in waiting))
        for tracker in workers.do(waiting):
            self.job.tracker.take_note_of(tracker)
        return [files.load_results(run.folder) for run in runs]

    def _need_of(self, run: ModelRun) -> Literal["nothing", "to go on", "to start"]:
        """What is left to do for a run, given what its folder holds."""
        if not (self.resume and files.holds_results(run.folder)):
            return "to start"
        try:
            if not (stale := run.differences()):
                if files.load_summary(run.folder)["status"] == "diverged" or run.finished():
                    return "nothing"
                run.check_checkpoint()
                return "to go on"
        except DamagedError as damage:
            stale = [str(damage)]
        console.warn(f"training {run.name} again: {'; '.join(stale)}")
        return "to start"

    def _model_run(
        self,
        contender: Contender,
        load: int | None,
        seed: int,
        lr: float | None,
        tuning: bool = False,
    ) -> ModelRun:
        recipe, name = contender.recipe, contender.folder(load, seed)
        changes = {"seed": seed, "lr": lr or recipe.lr, "tuning": tuning or recipe.tuning}
        task = self._task(recipe.model_copy(update=changes), load)
        name = f"tuning/{name}-lr{lr:g}" if tuning else name
        return ModelRun(task, self.job, self.callbacks, name, contender)

    def _task(self, recipe: Recipe, load: int | None) -> Task:
        loaded = recipe.model_copy(update={"memories": (load,)}) if load else recipe
        return make_task(loaded, self._glyphs(recipe))

    def _glyphs(self, recipe: Recipe) -> GlyphSet:
        source = recipe.model_dump_json(include={*GlyphSource.model_fields, "random_bitmaps"})
        if source not in self._glyph_sets:
            self._glyph_sets[source] = glyphs_for(recipe)
        return self._glyph_sets[source]
