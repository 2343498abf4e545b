"""The flags that `train` and `compare` share."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from toyformer.cli.job import CommonFlags, Job
from toyformer.config import Recipe, flags


class TrainingFlags(CommonFlags, Recipe):
    """A training recipe, together with the flags that say how to run it."""

    dim: flags.Dimension | None = Field(default=None, exclude=True)
    """short for --model.key_dim"""
    resume: bool = False
    """resume the run in --out"""
    callbacks: tuple[Any, ...] = Field(default=(), exclude=True, repr=False)
    """Not a flag: Lightning's callbacks, from Python."""


def passed_callbacks(job: Job[TrainingFlags]) -> Sequence[Any] | None:
    """Return the callbacks, or None if the keyword was left out, which differs from `[]`."""
    return job.settings.callbacks if "callbacks" in job.explicit_flags else None
