"""Planning a comparison's models. A variant is a store at one value of each varied setting."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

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
class Member:
    """One model of a comparison. Those of a variant differ only in seed, rate and load."""

    recipe: Recipe
    variant: Variant
    dim: int | None = None
    """Its key dimension, if that is one of `--dims`."""
    memory_count: int | None = None
    """How many memories it is trained to hold, in a task where each number takes a model."""
    is_lr_trial: bool = False

    @property
    def label(self) -> str:
        """The name of its variant in tables and legends."""
        return label_of(self.variant, *([f"d = {self.dim}"] if self.dim else []))

    def with_training(
        self, memory_count: int | None, seed: int, lr: float, is_lr_trial: bool = False
    ) -> Self:
        """Return the model of the same variant that is trained in this way."""
        changes: dict[str, Any] = {"seed": seed, "lr": lr}
        if is_lr_trial:
            changes["tuning"] = True
        if memory_count:
            changes["memories"] = (memory_count,)
        recipe = self.recipe.model_copy(update=changes)
        return replace(self, recipe=recipe, memory_count=memory_count, is_lr_trial=is_lr_trial)

    @property
    def folder(self) -> str:
        """It does not depend on the other models, so that more can be added."""
        return self.name(says_seed=self.recipe.seed != 0, whole_paths=True)

    def name(self, says_seed: bool = True, whole_paths: bool = False) -> str:
        """All that tells it from the other models."""
        variant = self.variant if whole_paths else cut_paths_in(self.variant)
        varied = [f"{name.rpartition('.')[2]}-{x}" for name, x in variant["varied"].items()]
        numbers = {"state": variant.get("state"), "d": self.dim, "m": self.memory_count}
        names = [variant["store"], *varied, *(f"{k}{v}" for k, v in numbers.items() if v)]
        if says_seed:
            names.append(f"seed{self.recipe.seed}")
        name = "-".join(map(file_name, names))
        return f"tuning/{name}-lr{self.recipe.lr:g}" if self.is_lr_trial else name


def setting_named(text: str) -> str:
    """The setting that a flag, or an item of `--vary` such as `dim=8,16`, is about."""
    name = text.partition("=")[0].strip().replace("-", "_")
    return "model.key_dim" if name == "dim" else name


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


def plan_variants(
    recipe: Recipe, stores: Sequence[str], dims: Sequence[int | None], vary: dict[str, list[str]]
) -> list[Member]:
    """Return a member for each variant. A misspelt setting or an impossible value is an error."""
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
        variant: Variant = {"store": store, "varied": {name: settings[name] for name in vary}}
        found[repr(settings)] = Member(own, variant, dim)
    return list(found.values())


def within_budgets(
    member: Member, task: Task, budgets: Sequence[int], notes: list[str]
) -> list[Member]:
    """For each budget, the largest form that fits it. If none does, the store is a reference."""
    recipe = member.recipe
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

    reference = [Member(recipe, member.variant | {"state": None})]
    if len(stores) < len(parts) or math.isnan(state(2)):
        notes.append(f"Shown for reference, as its state cannot be resized: {member.label}.")
        return reference
    fitting = []
    too_small = []
    sizes = range(2, limits.MAX_DIM + 1)
    for budget in budgets:
        if count := bisect.bisect_right(sizes, float(budget), key=state):
            fitting.append(Member(sized(sizes[count - 1]), member.variant | {"state": budget}))
        else:
            too_small.append(f"{budget:,}")
    if too_small:
        notes.append(
            f"{member.label} needs a state of at least {state(2):,.0f} numbers, so it has no "
            f"line for {' or '.join(too_small)}."
        )
    return fitting or reference


def _changed(recipe: Recipe, changes: dict[str, Any]) -> Recipe:
    return validated(Recipe, recipe.flat() | changes)
