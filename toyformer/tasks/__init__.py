"""The tasks that models are trained and evaluated on, each in its own file."""

from toyformer.config import Recipe
from toyformer.config.validation import flatten
from toyformer.data.glyphs import GlyphSet
from toyformer.errors import InputError, unknown_name_error
from toyformer.tasks.base import EvalBatch, ModelInputs, Task, load_recipe_glyphs
from toyformer.tasks.causal import CausalTask
from toyformer.tasks.context import ContextTask
from toyformer.tasks.weights import WeightsTask

__all__ = [
    "TASKS",
    "EvalBatch",
    "ModelInputs",
    "Task",
    "load_recipe_glyphs",
    "make_task",
    "task_class",
]

TASKS: dict[str, type[Task]] = {
    "context": ContextTask,
    "causal": CausalTask,
    "weights": WeightsTask,
}


def task_class(name: str) -> type[Task]:
    """Return the class of the task with this name."""
    if name not in TASKS:
        raise unknown_name_error("task", name, TASKS)
    return TASKS[name]


def make_task(recipe: Recipe, glyphs: GlyphSet | None = None) -> Task:
    """Build the task that the recipe names, loading its glyphs unless they are given."""
    cls = task_class(recipe.task)
    inapplicable = {name for task in TASKS.values() for name in task.settings} - set(cls.settings)
    for name in flatten(recipe.model_dump(exclude_defaults=True)):
        if name in inapplicable:
            raise InputError(f"{name} does not apply to the {recipe.task} task")
    return cls(recipe, load_recipe_glyphs(recipe) if glyphs is None else glyphs)
