"""What every experiment and training returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from toyformer.summary import Origin, Summary

HISTORY_COLUMNS = {"label": str, "seed": int, "step": int, "train/loss": float, "val/loss": float}


@dataclass
class Results:
    """A table and named pictures. A command adds the settings, the figures and the folder."""

    kind: str
    """The command whose view shows these results, or `models`."""
    table: pd.DataFrame = field(repr=False)
    pictures: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    summary: Summary = field(default_factory=Summary, repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    figures: dict[str, Any] = field(default_factory=dict)
    """matplotlib figures by name."""
    folder: Path | None = None
    history: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    """The learning curves of trained models."""

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        return self.summary.setdefault("notes", [])

    @property
    def origin(self) -> Origin:
        """What was run. It is empty for results that no command has saved."""
        return self.summary.get("origin", Origin(commands=[], facts={}))

    def add_animation(self, label: str, memories: list[int], frames: torch.Tensor) -> None:
        """Keep what `label` drew, (frames, characters, H, W), at each number of memories."""
        self.summary.setdefault("animations", []).append(label)
        self.pictures[f"memories/{label}"] = np.array(memories)
        self.pictures[f"recalled/{label}"] = to_ink(frames)

    def animation(self, label: str) -> dict[int, NDArray[np.uint8]]:
        """What `label` drew, by number of memories."""
        memories, frames = self.pictures[f"memories/{label}"], self.pictures[f"recalled/{label}"]
        return dict(zip(memories.tolist(), frames, strict=True))


def to_ink(pixels: torch.Tensor) -> NDArray[np.uint8]:
    """Pixels in 0..1, or beyond it, as bytes."""
    if pixels.is_floating_point():
        pixels = (pixels.nan_to_num().clamp(0, 1) * 255).round().byte()
    return pixels.cpu().numpy()
