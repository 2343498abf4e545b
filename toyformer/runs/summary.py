"""The facts about a run that are not in its table: what its summary.json holds."""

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
Status = Literal["running", "stopped", "diverged", "finished"]

_Scores = TypedDict(
    "_Scores",
    {"val/score": Number, "test/score": Number, "test/identified": Number, "test/exact": Number},
    total=False,
)


class Variant(TypedDict):
    """What `compare` asked of a model: its store as typed, and the value of each varied setting."""

    store: str
    varied: dict[str, Any]
    state: NotRequired[int | None]  # the budget that it fits, or None if it fits none of them


def label_of(variant: Variant, *details: str) -> str:
    """`softmax (heads 2, flip 0.3)`, with any further details."""
    named = [f"{name.rpartition('.')[2]} {value}" for name, value in variant["varied"].items()]
    if size := variant.get("state"):
        named.append(f"state {size}" if size % 1024 else f"state {size // 1024}k")
    elif "state" in variant:
        named.append("reference")
    named += details
    return f"{variant['store']} ({', '.join(named)})" if named else variant["store"]


class Origin(TypedDict):
    """What was run. A report keeps it, since the runs that it was made from may move."""

    commands: list[str]
    facts: dict[str, str]


class _ModelFacts(TypedDict, total=False):
    store: str
    dim: int
    capacity: Number
    capacity_at_least: Number  # the capacity or, if it lies beyond the test, the most M tested
    capacity_predicted: Number
    half_identified: Number
    parameters: Number
    state_size: Number
    steps_per_second: Number
    bits_per_parameter: Number


@with_config(ConfigDict(extra="allow"))
class RankingRow(_ModelFacts, total=False):
    """A line of a ranking, averaged over its seeds. It also holds the mean of each metric."""

    label: str
    status: Status
    lr: float
    seeds: int
    score: Number
    spread: Number
    most_memories: int
    curve: str  # its label less the size of its state: such lines form one curve
    reference: bool  # it fits none of the state sizes that were asked for


@with_config(ConfigDict(extra="allow"))
class Summary(TypedDict, total=False):
    """What any kind of run may record."""

    status: Status
    kind: str
    message: str  # why it did not finish
    notes: list[str]
    rows: int  # of its table
    headings: list[str]  # of its table
    files: list[str]  # its figures and exports
    sources: list[str]  # the runs that a report was made from
    origin: Origin
    member: bool  # it lies inside a comparison or a report
    task: str  # of the trained models, if its results are of any

    # Pictures of glyphs.
    text: str
    words: list[int] | None  # the length of each word of the text
    columns: list[int]  # the numbers of memories in the grid
    animations: list[str]


@with_config(ConfigDict(extra="allow"))
class DemoSummary(Summary, total=False):
    """The summary of a demo, or of `toyformer glyphs`."""

    scenario: str  # unless it is `all`
    criterion: str
    aged_among: int
    heaviest: list[str]
    keys: dict[str, str]  # where real keys came from, and their fingerprint
    glyphs: int  # how many `toyformer glyphs` stored


@with_config(ConfigDict(extra="allow"))
class RankingSummary(Summary, total=False):
    """The summary of some trained models, as `evaluate` and `report` merge them."""

    ranking: list[RankingRow]


@with_config(ConfigDict(extra="allow"))
class ComparisonSummary(RankingSummary, total=False):
    """The summary of `toyformer compare`."""

    members: list[str]  # the folders of its models
    group: str  # in W&B
    tuning_notes: list[str]
    callbacks: list[str]  # the classes of those that were passed from Python


@with_config(ConfigDict(extra="allow"))
class ModelSummary(RankingSummary, _ModelFacts, _Scores, total=False):
    """The summary of one trained model."""

    memories: list[int]
    glyphs: str  # their fingerprint
    steps: int  # fewer than were planned, if a callback stopped it
    learned: dict[str, Number]
    layers: dict[str, dict[str, str]]  # the digest of each source file of the user's own layers
    callbacks: list[str]
    line: Variant  # its place in a comparison
    wandb_id: str  # the online run in which a resumed training goes on
    logged_as: str  # the id of the run, online or not, that holds its results
    complete: bool  # nothing is left to save or log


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
