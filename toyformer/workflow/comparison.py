"""Comparing stores fairly: the same data and budget, with each one's learning rate tuned."""

import itertools
import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toyformer import console
from toyformer.devices import torchrun_size
from toyformer.errors import DamagedError, DivergedError, InputError
from toyformer.evaluation.ranking import merge
from toyformer.files import file_name
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.settings import Recipe
from toyformer.summary import Summary
from toyformer.tasks import glyphs_for, make_task, task_class
from toyformer.workflow.job import Job
from toyformer.workflow.model_run import ModelRun

_ONE_AND_MANY = {"seed": "seeds", "lr": "lrs", "dim": "dims", "model.key_dim": "dims"}


@dataclass(frozen=True)
class Contender:
    """A store at one key dimension; None is the recipe's own."""

    store: str
    dim: int | None

    @property
    def label(self) -> str:
        return self.store if self.dim is None else f"{self.store} (d = {self.dim})"


class Comparison:
    """The models of one `compare`. Making it checks every one of them before any is trained."""

    def __init__(
        self,
        job: Job,
        recipe: Recipe,
        stores: Sequence[str] | None,
        dims: Sequence[int] | None,
        resume: bool,
        callbacks: Sequence[Any],
    ) -> None:
        task = task_class(recipe.task)
        if f"model.{task.slot}" in job.given:
            raise InputError(
                f"compare sets model.{task.slot} itself: name the stores with --stores"
            )
        for one, many in _ONE_AND_MANY.items():
            if one in job.given and job.settings[many]:
                raise InputError(
                    f"--{one} would have no effect beside --{many}: give only --{many}"
                )
        if torchrun_size():
            raise InputError(
                "compare does not run under torchrun: use --trainer.devices or a sweep"
            )
        self.job, self.recipe, self.resume, self.glyphs = job, recipe, resume, glyphs_for(recipe)
        self.callbacks, self.loads = callbacks, task.loads(recipe, self.glyphs)
        sizes: Sequence[int | None] = dims or [None]
        self.contenders = [Contender(store, d) for store in stores or task.stores for d in sizes]
        for contender in self.contenders:
            self._model_run(contender, self.loads[-1], recipe.seed, recipe.lr, tuning=False)
        self.notes: list[str] = []

    def run(self, seeds: Sequence[int], lrs: Sequence[float]) -> Results:
        """Tune if there is a choice of rates, train every seed, and merge the results."""
        job = self.job
        plan = list(itertools.product(self.contenders, seeds, self.loads))
        members = [self._name(contender, load, seed) for contender, seed, load in plan]
        tried = itertools.product(self.contenders, self.loads, lrs if len(lrs) > 1 else [])
        tuning = [self._name(contender, load, seeds[0], lr) for contender, load, lr in tried]
        job.claim([*members, *tuning], self.resume)
        earlier = (
            files.load_summary(job.folder)
            if self.resume and files.holds_results(job.folder)
            else {}
        )
        fresh = f"{job.folder.resolve().name}-{uuid.uuid4().hex[:4]}"
        job.tracker.group = job.tracker.group or earlier.get("group") or fresh
        about: Summary = {"members": members, "group": job.tracker.group}
        job.start(self.resume, about)

        if dropped := [name for name in earlier.get("members", []) if name not in members]:
            console.warn(
                f"left out of the table, though their folders stay: {', '.join(dropped)}; "
                "name earlier stores and seeds again to keep them"
            )

        rates = {c: self._tune(c, seeds[0], sorted(lrs)) for c in self.contenders}
        runs = [self._train(c, load, seed, rates[c], tuning=False) for c, seed, load in plan]
        results = merge(runs)
        results.notes.extend(self.notes)
        results.summary = results.summary | about | {"tuning_notes": self.notes}
        return results

    def _tune(self, contender: Contender, seed: int, lrs: list[float]) -> float:
        """The rate with the best score on the validation glyphs."""
        if len(lrs) == 1:
            return lrs[0]
        scores = {}
        for lr in lrs:
            runs = [self._train(contender, load, seed, lr, tuning=True) for load in self.loads]
            scores[lr] = sum(run.summary.get("val/score", -math.inf) for run in runs)
            if scores[lr] == -math.inf:
                self.notes.append(f"{contender.label} diverged at lr {lr:g}.")
        best = max(lrs, key=scores.__getitem__)
        if best in (lrs[0], lrs[-1]):
            side = "lower" if best == lrs[0] else "higher"
            self.notes.append(
                f"{contender.label}: the best rate, {best:g}, is at the grid's edge; go {side}."
            )
        return best

    def _train(
        self, contender: Contender, load: int | None, seed: int, lr: float, tuning: bool
    ) -> Results:
        run = self._model_run(contender, load, seed, lr, tuning)
        name = run.folder.relative_to(self.job.folder).as_posix()
        try:
            if self.resume and files.holds_results(run.folder):
                try:
                    if not (stale := run.differences()):
                        if files.load_summary(run.folder)["status"] == "diverged":
                            return files.load_results(run.folder)
                        return run.train(True, name, contender.label)
                except DamagedError as damage:
                    stale = [str(damage)]
                console.warn(f"training {name} again: {'; '.join(stale)}")
            return run.train(False, name, contender.label)
        except DivergedError as error:
            console.warn(f"{name} {error}")
            return files.load_results(run.folder)

    def _model_run(
        self, contender: Contender, load: int | None, seed: int, lr: float, tuning: bool
    ) -> ModelRun:
        base = self.recipe
        shape = {
            task_class(base.task).slot: contender.store,
            "key_dim": contender.dim or base.model.key_dim,
        }
        changes: dict[str, Any] = {
            "model": base.model.model_copy(update=shape),
            "seed": seed,
            "lr": lr,
        }
        changes |= {"tuning": tuning or base.tuning, "memories": (load,) if load else base.memories}
        folder = self.job.folder / self._name(contender, load, seed, lr if tuning else None)
        task = make_task(base.model_copy(update=changes), self.glyphs)
        return ModelRun(task, folder, self.job, self.callbacks)

    @staticmethod
    def _name(contender: Contender, load: int | None, seed: int, tried: float | None = None) -> str:
        """A model's folder. It does not depend on the other models, so that more can be added."""
        details = {"d": contender.dim, "m": load, "seed": seed}
        name = file_name(contender.store) + "".join(f"-{k}{v}" for k, v in details.items() if v)
        return name if tried is None else f"tuning/{name}-lr{tried:g}"
