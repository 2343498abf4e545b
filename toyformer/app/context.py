"""What the app was started with: its glyphs, stores and trained models."""

from dataclasses import dataclass, field
from typing import Any

from toyformer.app.choices import Choices
from toyformer.config import Appearance, GlyphSource
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.loading import with_extra_glyphs
from toyformer.evaluation.ranking import rank_runs
from toyformer.evaluation.saved_models import find_trained_runs, load_models
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.experiments.setup import Setup
from toyformer.reporting.figures.palette import assign_line_styles
from toyformer.reporting.figures.titles import title_conditions
from toyformer.reporting.tables import ranking_table
from toyformer.runs.summary import RankingRow
from toyformer.stores import STORES
from toyformer.support.containers import deduplicate

MAX_MEMORIES = 4096
"""This limits the tabs that would otherwise be too slow to follow a slider."""


@dataclass
class LoadedModels:
    """A folder's trained models by label, best first."""

    folder: str
    models: dict[str, list[TrainedModel]]
    ranking: dict[str, RankingRow]
    capacities: dict[str, str]
    """These are formatted as in the report's table. A model that has none gets an empty string."""
    ranked_by: str
    missing: list[str]
    conditions: str


def load_comparison(folder: str, device: str) -> LoadedModels:
    """Load a folder's usable models, in the order in which their report ranks them."""
    runs, missing = find_trained_runs(folder)
    models = load_models(runs, device)
    merged = rank_runs(runs)
    ranking = {variant["label"]: variant for variant in merged.summary["ranking"]}
    ranked = {label: models[label] for label in ranking}
    header, rows = ranking_table(merged)
    capacities = {
        label: dict(zip(header, row, strict=True)).get("capacity", "")
        for label, row in zip(ranking, rows, strict=True)
    }
    ranked_by, conditions = merged.summary["ranked_by"], title_conditions(merged)
    return LoadedModels(folder, ranked, ranking, capacities, ranked_by, missing, conditions)


@dataclass(eq=False)
class AppContext:
    """The state that stays the same while the controls move."""

    glyphs: GlyphSet
    source: GlyphSource
    initial_stores: tuple[str, ...]
    """These stores are ticked when the page opens. They may include the user's own."""
    comparison: LoadedModels | None = None
    appearance: Appearance = field(default_factory=Appearance)
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.stores = tuple(deduplicate([*STORES, *self.initial_stores]))
        self.defaults = Choices(self.glyphs.showcase(), self.initial_stores)
        self.line_styles = assign_line_styles(self.stores)
        """Styles come from all the stores, so each looks the same whichever others are ticked."""

    def max_memories(self, tab: str) -> int:
        """Return the tab's limit on memories, which its slider, label and messages all use."""
        if tab == "recall":
            return len(self.glyphs)
        limits = [MAX_MEMORIES]
        if tab == "forgetting":
            limits.append(len(self.glyphs))
        if tab == "trained" and self.comparison:
            limits += [len(models[0].task.glyphs) for models in self.comparison.models.values()]
        return min(limits)

    def make_setup(self, flags: dict[str, Any], glyphs: GlyphSet | None = None) -> Setup:
        """Return the setup that a demo would build from these flags."""
        return Setup.from_flags(flags | {"device": self.device, "glyphs": glyphs})

    def glyphs_with(self, text: str) -> GlyphSet:
        """Return the glyphs, extended by any characters of `text` that they lack."""
        return with_extra_glyphs(self.glyphs, text, self.source)

    def glyph_flags(self, text: str) -> dict[str, Any]:
        """Return the flags with which a demo stores the same glyphs and pictures this text."""
        return {"char": text, **self.source.model_dump(exclude_defaults=True)}
