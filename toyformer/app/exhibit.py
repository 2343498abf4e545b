"""What the app was started with: its glyphs, stores and trained models."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

from toyformer.app.choices import Choices
from toyformer.evaluation.ranking import merge
from toyformer.evaluation.trained import TrainedModel
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.loading import including
from toyformer.runs import folder as files
from toyformer.runs.models import load_models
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
    models = load_models(folder, device)
    runs = [run for run in files.find_runs(folder) if (run / files.MODEL).exists()]
    ranking = merge([files.load_results(run) for run in runs]).summary["ranking"]
    scores = {entry["label"]: entry["score"] for entry in ranking}
    ranked = {label: models[label] for label in scores}
    return Comparison(folder, ranked, scores, [])


@dataclass(eq=False)
class Exhibit:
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
        # Characters from outside the set are drawn from the font, too slowly to repeat in a drag.
        self.glyphs_with = functools.lru_cache(4)(
            lambda text: including(self.glyphs, text, self.source)
        )
