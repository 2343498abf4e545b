"""The `Results` that every experiment and training returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeGuard, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from typing_extensions import TypeVar

from toyformer.errors import InputError
from toyformer.runs.summary import ModelSummary, Origin, Summary, is_model_summary
from toyformer.support.containers import deduplicate

Ink = NDArray[np.uint8]
"""An array of pictures in which 0 is paper and 255 is ink."""
HISTORY_COLUMNS = {"label": str, "seed": int, "step": int, "train/loss": float, "val/loss": float}
EXAMPLE_QUANTILES = {"median": 0.5, "worst": 1.0}
"""A trained model's `pictures["examples"]` holds its recalls at these quantiles of the error."""
Summary_co = TypeVar("Summary_co", bound=Summary, default=Summary, covariant=True)


@dataclass
class Results(Generic[Summary_co]):
    """A table and named pictures. A command adds the settings, the figures and the folder."""

    kind: str
    """The command whose view shows these results, or `models`."""
    table: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    pictures: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    summary: Summary_co = field(default_factory=cast(Any, dict), repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    figures: dict[str, Any] = field(default_factory=dict)
    """The matplotlib figures, by name."""
    folder: Path = Path()
    """The folder in which a command saved these results."""
    history: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """The learning curves of trained models."""

    @property
    def _base_summary(self) -> Summary:
        """The summary, as the record that every kind of run shares."""
        return self.summary

    @property
    def notes(self) -> list[str]:
        """The caveats that a reader must know before trusting the numbers."""
        return self._base_summary.setdefault("notes", [])

    def add_notes(self, *notes: str) -> None:
        """Add these notes, except those that are already there."""
        self.summary["notes"] = deduplicate([*self.notes, *notes])

    @property
    def task(self) -> str | None:
        """The task of the trained models that were measured, or None for bare stores."""
        return self._base_summary.get("task")

    @property
    def most_memories(self) -> int:
        return int(self.table["memories"].max())

    @property
    def origin(self) -> Origin:
        """The commands and facts behind these results. It is empty until a command saves them."""
        return self._base_summary.get("origin", Origin(commands=[], facts={}))

    def add_animation(self, label: str, frames: dict[int, Ink]) -> None:
        """Store the pictures, (characters, H, W), that `label` drew at each number of memories."""
        counts = sorted(frames)
        self._base_summary.setdefault("animations", []).append(label)
        self.pictures[f"memories/{label}"] = np.array(counts)
        self.pictures[f"recalled/{label}"] = np.stack([frames[count] for count in counts])

    def animation(self, label: str) -> dict[int, Ink]:
        """Return the pictures that `label` drew, by number of memories."""
        memories, frames = self.pictures[f"memories/{label}"], self.pictures[f"recalled/{label}"]
        return dict(zip(memories.tolist(), frames, strict=True))


def is_model(results: Results) -> TypeGuard[Results[ModelSummary]]:
    """Return whether these are the results of one trained model."""
    return is_model_summary(results.summary)


def to_ink(pixels: torch.Tensor) -> Ink:
    """Convert pixels to bytes, clamping them to [0, 1] first."""
    return (pixels.nan_to_num().clamp(0, 1) * 255).round().byte().cpu().numpy()


def stack_to_ink(pictures_per_model: list[torch.Tensor]) -> Ink:
    """Stack several models' pictures into one array of bytes."""
    if len({pictures.shape for pictures in pictures_per_model}) > 1:
        raise InputError("these models draw glyphs of different sizes: give --run one at a time")
    return to_ink(torch.stack(pictures_per_model))
