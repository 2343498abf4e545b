"""The records in summary.json, which hold the facts about a run that are not in its table."""

import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypeGuard

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

Number = Annotated[
    float,
    BeforeValidator(lambda saved: math.nan if saved is None else saved),
]
"""JSON has no NaN or infinity, so the file holds null and "inf"."""
ISR_VERSION = 2
"""This numbers the definition of the ISR. Results of different definitions are never mixed."""
Status = Literal["running", "stopped", "diverged", "finished"]

_Scores = TypedDict(
    "_Scores",
    {
        "val/score": Number,
        "test/score": Number,
        "test/score_error": Number,
        "test/identified": Number,
        "test/exact": Number,
    },
    total=False,
)


class Variant(TypedDict):
    """One entry of a ranking: a store as it was typed, and the value of each varied setting."""

    store: str
    varied: dict[str, Any]
    state: NotRequired[int | None]  # The state budget that it fits, or None if it fits none.


def label_of(variant: Variant, *details: str) -> str:
    """Return a variant's label, such as `softmax (heads 2, flip 0.3)`, with any further details."""
    parts = [f"{name.rpartition('.')[2]} {value}" for name, value in variant["varied"].items()]
    if size := variant.get("state"):
        parts.append(f"state {size}" if size % 1024 else f"state {size // 1024}k")
    elif "state" in variant:
        parts.append("reference")
    parts += details
    return f"{variant['store']} ({', '.join(parts)})" if parts else variant["store"]


class Origin(TypedDict):
    """The commands and facts behind a run. A report keeps them, since its source runs may move."""

    commands: list[str]
    facts: dict[str, str]


class _ModelFacts(TypedDict, total=False):
    store: str
    dim: int
    capacity: Number  # This is +∞ above the tested numbers of memories, and −∞ below them.
    capacity_error: Number
    capacity_at_least: Number  # The capacity, or the largest M tested if it lies beyond that.
    capacity_predicted: Number  # The law's capacity for the bare store.
    half_identified: Number
    parameters: Number
    state_size: Number
    steps_per_second: Number
    bits_per_parameter: Number


@with_config(ConfigDict(extra="allow"))
class RankingRow(_ModelFacts, total=False):
    """A variant's row of a ranking, averaged over its seeds. It also holds each metric's mean."""

    label: str
    status: Status
    lr: float
    seeds: int
    rank: int  # Variants that cannot be told apart share one.
    score: Number
    score_error: Number
    spread: Number  # The standard deviation of the score over seeds.
    most_memories: int
    learned: dict[str, Number]
    curve: str  # The label without the sizes. Variants that share it differ in nothing else.
    curve_name: str  # The name that a figure shows for the curve.
    sizes: dict[str, int | None]  # The settings that make the model larger or smaller.
    reference: bool  # Whether the variant fits none of the requested state sizes.


@with_config(ConfigDict(extra="allow"))
class Summary(TypedDict, total=False):
    """The fields that any kind of run may record."""

    status: Status
    kind: str
    message: str  # Why the run did not finish.
    notes: list[str]
    rows: int  # The number of rows in the table.
    headings: list[str]  # The names of the table's columns.
    files: list[str]  # The names of the figures and exports.
    sources: list[str]  # The runs that a report was made from.
    origin: Origin
    member: bool  # Whether the run lies inside a comparison or a report.
    task: str  # The task of the trained models, if any were measured.
    scenario: str  # The scenario that was measured. A demo leaves it out if it is `all`.
    isr_version: int

    # These fields describe the pictures of glyphs.
    text: str
    words: list[int] | None  # The length of each word of the text.
    columns: list[int]  # The numbers of memories in the grid.
    animations: list[str]


@with_config(ConfigDict(extra="allow"))
class DemoSummary(Summary, total=False):
    """The summary of a demo, or of `toyformer glyphs`."""

    criterion: str
    aged_among: int
    heaviest: list[str]
    keys: dict[str, str]  # Where the real keys came from, and their fingerprint.
    glyphs: int  # The number of glyphs that `toyformer glyphs` stored.


@with_config(ConfigDict(extra="allow"))
class RankingSummary(Summary, total=False):
    """The summary of some trained models, as `evaluate` and `report` merge them."""

    ranking: list[RankingRow]
    ranked_by: Literal["capacity", "score"]


@with_config(ConfigDict(extra="allow"))
class ComparisonSummary(RankingSummary, total=False):
    """The summary of `toyformer compare`."""

    members: list[str]  # The folders of the models.
    group: str  # The name of the W&B group.
    tuning_notes: list[str]
    callbacks: list[str]  # The class names of the callbacks that were passed from Python.


@with_config(ConfigDict(extra="allow"))
class ModelSummary(RankingSummary, _ModelFacts, _Scores, total=False):
    """The summary of one trained model."""

    memories: list[int]
    glyphs: str  # The fingerprint of the glyph set.
    steps: int  # This is fewer than planned if a callback stopped the training.
    learned: dict[str, Number]
    layers: dict[str, dict[str, str]]  # The digest of each source file of the user's own layers.
    callbacks: list[str]
    line: Variant  # The model's variant, if it belongs to a comparison.
    wandb_id: str  # The online W&B run that a resumed training continues.
    logged_as: str  # The id of the W&B run, online or offline, that holds the results.
    complete: bool  # Whether everything has been saved and logged.


def is_model_summary(summary: Mapping[str, Any]) -> TypeGuard[ModelSummary]:
    return "store" in summary


def is_comparison(summary: Mapping[str, Any]) -> TypeGuard[ComparisonSummary]:
    return "members" in summary


def is_ranking(summary: Mapping[str, Any]) -> TypeGuard[RankingSummary]:
    """Return whether a summary ranks models. Those of a finished model and comparison do too."""
    return "ranking" in summary


def is_demo(summary: Mapping[str, Any]) -> TypeGuard[DemoSummary]:
    return bool(summary.get("kind", "models") != "models")


def ranking_in(summary: Summary) -> list[RankingRow]:
    """Return the ranking in a summary, which is empty for a demo."""
    return summary["ranking"] if is_ranking(summary) else []


def real_keys_in(summary: Summary) -> dict[str, str]:
    """Return the record of a demo's real keys, which is empty if the keys were random."""
    return summary.get("keys", {}) if is_demo(summary) else {}


def validate_summary(saved: dict[str, Any]) -> Summary:
    """Check the content of a summary.json against the record for its kind of run."""
    record: type = DemoSummary if is_demo(saved) else ComparisonSummary
    summary: Summary = _adapter(
        ModelSummary if is_model_summary(saved) else record
    ).validate_python(saved)
    return summary


_adapter = functools.cache(TypeAdapter[Any])
