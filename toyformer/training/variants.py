"""The lines of a comparison: each store, at each value of what is varied."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toyformer.cli.merging import setting_named
from toyformer.config import Recipe, validated
from toyformer.config.recipe import INCIDENTAL, parts_of
from toyformer.errors import InputError
from toyformer.model.slots import is_a_store
from toyformer.runs.summary import Variant, label_of
from toyformer.stores import make_store, name_of
from toyformer.support import limits
from toyformer.support.files import file_name
from toyformer.support.paths import cut_paths_in
from toyformer.tasks import Task, task_class


@dataclass(frozen=True, eq=False)
class Contender:
    """A recipe, and what tells it from the others. Its models differ only in seed and rate."""

    recipe: Recipe
    line: Variant
    dim: int | None = None
    """Its key dimension, if that is one of `--dims`."""

    @property
    def label(self) -> str:
        if self.dim is None:
            return label_of(self.line)
        return label_of(self.line, f"d = {self.dim}")


@dataclass(frozen=True)
class Member:
    """One of a contender's models."""

    contender: Contender
    memory_count: int | None
    """What it is trained to hold, where each number of memories takes a model."""
    seed: int
    lr: float
    tries_a_rate: bool = False

    @property
    def recipe(self) -> Recipe:
        changes: dict[str, Any] = {"seed": self.seed, "lr": self.lr}
        if self.tries_a_rate:
            changes["tuning"] = True
        if self.memory_count:
            changes["memories"] = (self.memory_count,)
        return self.contender.recipe.model_copy(update=changes)

    @property
    def folder(self) -> str:
        """It does not depend on the other models, so that more can be added."""
        return self.name(says_seed=self.seed != 0, whole_paths=True)

    def name(self, says_seed: bool = True, whole_paths: bool = False) -> str:
        """All that tells it from the other models."""
        line = self.contender.line if whole_paths else cut_paths_in(self.contender.line)
        varied = [f"{name.rpartition('.')[2]}-{x}" for name, x in line["varied"].items()]
        numbers = {"state": line.get("state"), "d": self.contender.dim, "m": self.memory_count}
        names = [line["store"], *varied, *(f"{k}{v}" for k, v in numbers.items() if v)]
        if says_seed:
            names.append(f"seed{self.seed}")
        name = "-".join(map(file_name, names))
        return f"tuning/{name}-lr{self.lr:g}" if self.tries_a_rate else name


def varied_settings(vary: Sequence[str], recipe: Recipe) -> dict[str, list[str]]:
    """`model.heads=1,2` as `{"model.heads": ["1", "2"]}`."""
    slot = f"model.{task_class(recipe.task).slot}"
    settings = {}
    for text in vary:
        name = setting_named(text)
        chosen = [value.strip() for value in text.partition("=")[2].split(",")]
        if not (name and all(chosen)) or name in settings:
            raise InputError(f"cannot read --vary {text}: name a setting once, as model.heads=1,2")
        if flag := {"seed": "seeds", slot: "stores", "memories": "memories"}.get(name):
            raise InputError(f"--vary cannot set {name}: use --{flag}")
        if name.partition(".")[0] in INCIDENTAL:
            raise InputError(f"--vary {name} would change no result")
        settings[name] = chosen
    if (count := math.prod(map(len, settings.values()))) > limits.MAX_COMBINATIONS:
        raise InputError(
            f"--vary has {count:,} combinations, and the limit is {limits.MAX_COMBINATIONS:,}"
        )
    return settings


def contenders(
    recipe: Recipe, stores: Sequence[str], dims: Sequence[int | None], vary: dict[str, list[str]]
) -> list[Contender]:
    """One for every combination. A misspelt setting or an impossible value is an error here."""
    found = {}
    for store, dim, values in itertools.product(stores, dims, itertools.product(*vary.values())):
        typed = {name: None if x == "null" else x for name, x in zip(vary, values, strict=True)}
        if "charset" in typed:
            typed.setdefault("text", None)  # which would otherwise take its place
        if dim:
            typed["model.key_dim"] = str(dim)
        own = _changed(recipe, typed)
        own = _changed(own, {f"model.{task_class(own.task).slot}": store})
        settings = own.flat()
        line: Variant = {"store": store, "varied": {name: settings[name] for name in vary}}
        found[repr(settings)] = Contender(own, line, dim)
    return list(found.values())


def within_budgets(
    contender: Contender, task: Task, budgets: Sequence[int], notes: list[str]
) -> list[Contender]:
    """For each budget, the largest form that fits it. If none does, the store is a reference."""
    recipe = contender.recipe
    tokens = task.tokens_for(max(task.memories))
    if task.fixed_memories:
        raise InputError(f"--states does not apply to the {recipe.task} task, which has no state")
    parts = parts_of(task.store)
    stores = [make_store(part) for part in parts if is_a_store(part)]

    def sized(n: int) -> Recipe:
        """A store with a `size`, such as a window, grows by that, and any other by its keys."""
        resized = [store.with_defaults(size=n) for store in stores]
        if resized != stores:
            return _changed(recipe, {f"model.{task.slot}": "+".join(map(name_of, resized))})
        return _changed(recipe, {"model.key_dim": n})

    def state(n: int) -> float:
        return sum(
            block.heads * make_store(block.context_store).state_size(tokens, *block.head_sizes)
            for block in sized(n).model.blocks()
        )

    reference = [Contender(recipe, contender.line | {"state": None})]
    if len(stores) < len(parts) or math.isnan(state(2)):
        notes.append(f"Shown for reference, as its state cannot be resized: {contender.label}.")
        return reference
    fitting = []
    too_small = []
    sizes = range(2, limits.MAX_DIM + 1)
    for budget in budgets:
        if count := bisect.bisect_right(sizes, float(budget), key=state):
            fitting.append(Contender(sized(sizes[count - 1]), contender.line | {"state": budget}))
        else:
            too_small.append(f"{budget:,}")
    if too_small:
        notes.append(
            f"{contender.label} needs a state of at least {state(2):,.0f} numbers, so it has no "
            f"line for {' or '.join(too_small)}."
        )
    return fitting or reference


def _changed(recipe: Recipe, changes: dict[str, Any]) -> Recipe:
    return validated(Recipe, recipe.flat() | changes)
