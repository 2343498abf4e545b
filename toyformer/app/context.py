"""What the app was started with: its glyphs, stores and trained models."""

from dataclasses import dataclass, field
from typing import Any

from toyformer.app.choices import Choices
from toyformer.config import Appearance, GlyphSource
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.loading import including
from toyformer.evaluation.ranking import merge
from toyformer.evaluation.saved_models import load_models, trained_runs
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.experiments.setup import Setup
from toyformer.reporting.figures.palette import looks
from toyformer.reporting.figures.titles import conditions
from toyformer.stores import STORES
from toyformer.support.containers import distinct

MOST_MEMORIES = 4096
"""For the tabs whose work would not otherwise follow a slider."""


@dataclass
class LoadedModels:
    """A folder's trained models by label, best first."""

    folder: str
    models: dict[str, list[TrainedModel]]
    scores: dict[str, float]
    missing: list[str]
    conditions: str


def open_comparison(folder: str, device: str) -> LoadedModels:
    """The models that can be drawn with, ranked as their report ranks them."""
    runs, missing = trained_runs(folder)
    models = load_models(runs, device)
    merged = merge(runs)
    scores = {entry["label"]: entry["score"] for entry in merged.summary["ranking"]}
    ranked = {label: models[label] for label in scores}
    return LoadedModels(folder, ranked, scores, missing, conditions(merged))


@dataclass(eq=False)
class AppContext:
    """All that stays the same while the controls move."""

    glyphs: GlyphSet
    source: GlyphSource
    ticked: tuple[str, ...]
    """The stores that are ticked at first. They may include the user's own."""
    comparison: LoadedModels | None = None
    appearance: Appearance = field(default_factory=Appearance)
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.stores = tuple(distinct([*STORES, *self.ticked]))
        self.defaults = Choices(self.glyphs.showcase(), self.ticked)
        self.looks = looks(self.stores)
        """From all the stores, so that each looks the same whichever others are ticked."""

    def most_memories(self, tab: str) -> int:
        """The limit that the slider, its label and every message go by."""
        if tab == "recall":
            return len(self.glyphs)
        limits = [MOST_MEMORIES]
        if tab == "forgetting":
            limits.append(len(self.glyphs))
        if tab == "trained" and self.comparison:
            limits += [len(same[0].task.glyphs) for same in self.comparison.models.values()]
        return min(limits)

    def setup(self, flags: dict[str, Any], glyphs: GlyphSet | None = None) -> Setup:
        """The experiment that a demo makes of these flags."""
        return Setup.of_flags(flags | {"device": self.device, "glyphs": glyphs})

    def glyphs_with(self, text: str) -> GlyphSet:
        """The glyphs, and any characters of `text` that they lack."""
        return including(self.glyphs, text, self.source)

    def glyph_flags(self, text: str) -> dict[str, Any]:
        """The flags with which a demo stores the same glyphs, and pictures this text."""
        return {"char": text, **self.source.model_dump(exclude_defaults=True)}
