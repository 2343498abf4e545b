"""Planning a comparison's models. A variant is a store at one value of each varied setting."""

import bisect
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from toyformer.config import Recipe, validate_settings
from toyformer.config.recipe import RESULT_NEUTRAL_SETTINGS, split_hybrid
from toyformer.errors import InputError
from toyformer.model.slots import is_a_store
from toyformer.runs.summary import Variant, label_of
from toyformer.stores import make_store, name_of
from toyformer.support import limits
from toyformer.support.files import safe_file_name
from toyformer.support.paths import shorten_paths_in_data
from toyformer.tasks import Task, task_class


@dataclass(frozen=True, eq=False)
class Member:
    """One model of a comparison. A variant's members differ in seed, lr and memory count."""

    recipe: Recipe
    variant: Variant
    dim: int | None = None
    """The key dimension, if `--dims` set it."""
    memory_count: int | None = None
    """The number of memories that the model learns, in a task that trains one model per count."""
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
        """The name of its folder, which is independent of the other models so more can be added."""
        return self.name(with_seed=self.recipe.seed != 0, full_paths=True)

    def name(self, with_seed: bool = True, full_paths: bool = False) -> str:
        """Return a name that tells this model from the others of its comparison."""
        variant = self.variant if full_paths else shorten_paths_in_data(self.variant)
        varied = [f"{name.rpartition('.')[2]}-{x}" for name, x in variant["varied"].items()]
        numbers = {"state": variant.get("state"), "d": self.dim, "m": self.memory_count}
        names = [variant["store"], *varied, *(f"{k}{v}" for k, v in numbers.items() if v)]
        if with_seed:
            names.append(f"seed{self.recipe.seed}")
        name = "-".join(map(safe_file_name, names))
        return f"tuning/{name}-lr{self.recipe.lr:g}" if self.is_lr_trial else name


def describe_member_folder(folder: str) -> str:
    """Return `seed 1 of outer` for `outer-seed1`. The folder of seed 0 does not name its seed."""
    match = re.fullmatch(r"(.+)-seed(\d+)", folder)
    return f"seed {match[2]} of {match[1]}" if match else f"seed 0 of {folder}"


def setting_name(text: str) -> str:
    """Return the setting that a flag, or an item of `--vary` such as `dim=8,16`, refers to."""
    name = text.partition("=")[0].strip().replace("-", "_")
    return "model.key_dim" if name == "dim" else name


def parse_varied_settings(vary: Sequence[str], recipe: Recipe) -> dict[str, list[str]]:
    """Parse `--vary`, so that `model.heads=1,2` gives `{"model.heads": ["1", "2"]}`."""
    slot = f"model.{task_class(recipe.task).slot}"
    settings = {}
    for text in vary:
        name = setting_name(text)
        values = [value.strip() for value in text.partition("=")[2].split(",")]
        if not (name and all(values)) or name in settings:
            raise InputError(f"cannot read --vary {text}: name a setting once, as model.heads=1,2")
        if flag := {"seed": "seeds", slot: "stores", "memories": "memories"}.get(name):
            raise InputError(f"--vary cannot set {name}: use --{flag}")
        if name.partition(".")[0] in RESULT_NEUTRAL_SETTINGS:
            raise InputError(f"--vary {name} would change no result")
        settings[name] = values
    if (count := math.prod(map(len, settings.values()))) > limits.MAX_COMBINATIONS:
        raise InputError(
            f"--vary has {count:,} combinations, and the limit is {limits.MAX_COMBINATIONS:,}"
        )
    return settings


def plan_variants(
    recipe: Recipe, stores: Sequence[str], dims: Sequence[int | None], vary: dict[str, list[str]]
) -> list[Member]:
    """Return a member for each variant. A misspelt setting or an impossible value is an error."""
    members = {}
    for store, dim, values in itertools.product(stores, dims, itertools.product(*vary.values())):
        changes = {name: None if x == "null" else x for name, x in zip(vary, values, strict=True)}
        if "charset" in changes:
            changes.setdefault("text", None)  # The recipe's text would otherwise override it.
        if dim:
            changes["model.key_dim"] = str(dim)
        member_recipe = _update_recipe(recipe, changes)
        member_recipe = _update_recipe(
            member_recipe, {f"model.{task_class(member_recipe.task).slot}": store}
        )
        settings = member_recipe.flat()
        variant: Variant = {"store": store, "varied": {name: settings[name] for name in vary}}
        members[repr(settings)] = Member(member_recipe, variant, dim)
    return list(members.values())


def resize_to_budgets(
    member: Member, task: Task, budgets: Sequence[int], notes: list[str]
) -> list[Member]:
    """Return the member at the largest size that fits each state budget.

    A store that fits no budget, or cannot be resized, is returned unchanged as a reference.
    """
    recipe = member.recipe
    tokens = task.tokens_for(max(task.memories))
    if task.fixed_memories:
        raise InputError(f"--states does not apply to the {recipe.task} task, which has no state")
    parts = split_hybrid(task.store)
    stores = [make_store(part) for part in parts if is_a_store(part)]

    def resize_recipe(n: int) -> Recipe:
        """Resize a store that has a `size`, such as a window, or else set the key dimension."""
        resized = [store.with_defaults(size=n) for store in stores]
        if resized != stores:
            return _update_recipe(recipe, {f"model.{task.slot}": "+".join(map(name_of, resized))})
        return _update_recipe(recipe, {"model.key_dim": n})

    def state_size(n: int) -> float:
        return sum(
            block.heads * make_store(block.context_store).state_size(tokens, *block.head_sizes)
            for block in resize_recipe(n).model.blocks()
        )

    reference = [Member(recipe, member.variant | {"state": None})]
    if len(stores) < len(parts) or math.isnan(state_size(2)):
        notes.append(
            f"{member.label} is shown only for reference, because its state cannot be resized."
        )
        return reference
    fitting = []
    too_small = []
    sizes = range(2, limits.MAX_DIM + 1)
    for budget in budgets:
        if count := bisect.bisect_right(sizes, float(budget), key=state_size):
            fitting.append(
                Member(resize_recipe(sizes[count - 1]), member.variant | {"state": budget})
            )
        else:
            too_small.append(f"{budget:,}")
    if too_small:
        notes.append(
            f"{member.label} needs a state of at least {state_size(2):,.0f} numbers, so it has no "
            f"line for {' or '.join(too_small)}."
        )
    return fitting or reference


def _update_recipe(recipe: Recipe, changes: dict[str, Any]) -> Recipe:
    return validate_settings(Recipe, recipe.flat() | changes)
