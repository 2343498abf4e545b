"""What the app was started with: its glyphs, stores and trained models."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toyformer.app.choices import Choices
from toyformer.evaluation.ranking import merge
from toyformer.evaluation.trained import TrainedModel
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.loading import including
from toyformer.runs.models import load_models, trained_runs
from toyformer.settings import Appearance, GlyphSource
from toyformer.stores import STORES


@dataclass
class Comparison:
    """A folder's trained models by label, best first."""

    folder: Path
    models: dict[str, list[TrainedModel]]
    scores: dict[str, float]
    missing: list[str]


def open_comparison(folder: Path, device: str) -> Comparison:
    """The models that can be drawn with, ranked as their report ranks them."""
    runs, missing = trained_runs(folder)
    models = load_models(runs, device)
    scores = {entry["label"]: entry["score"] for entry in merge(runs).summary["ranking"]}
    return Comparison(folder, {label: models[label] for label in scores}, scores, missing)


@dataclass(eq=False)
class AppContext:
    """All that stays the same while the controls move."""

    glyphs: GlyphSet
    source: GlyphSource
    ticked: tuple[str, ...]
    """The stores that are ticked at first. They may include the user's own."""
    comparison: Comparison | None = None
    appearance: Appearance = field(default_factory=Appearance)
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.stores = tuple(dict.fromkeys([*STORES, *self.ticked]))
        self.defaults = Choices(self.glyphs.showcase(), self.ticked)

    def glyphs_with(self, text: str) -> GlyphSet:
        """The glyphs, and any characters of `text` that they lack."""
        return including(self.glyphs, text, self.source)

    def glyph_flags(self, text: str, count: int) -> dict[str, Any]:
        """The flags with which a demo stores so many of the same glyphs, and pictures this text."""
        return {"char": text, "memories": count, **self.source.model_dump(exclude_defaults=True)}
