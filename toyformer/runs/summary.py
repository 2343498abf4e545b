"""The facts about a run that are not in its table: what its summary.json holds."""

import math
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BeforeValidator, ConfigDict, with_config
from typing_extensions import TypedDict

Number = Annotated[
    float,
    BeforeValidator(lambda saved: math.nan if saved is None else saved),
]
"""JSON has no NaN or infinity, so the file holds null and "inf"."""
Status = Literal["running", "stopped", "diverged", "finished"]

UsersLayers = dict[str, dict[str, str]]
"""For each of the user's own layers, the digest of each saved source file, its own file first."""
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


def label_of(line: Variant, *details: str) -> str:
    """`softmax (heads 2, flip 0.3)`, with any further details."""
    named = [f"{name.rpartition('.')[2]} {value}" for name, value in line["varied"].items()]
    if size := line.get("state"):
        named.append(f"state {size}" if size % 1024 else f"state {size // 1024}k")
    elif "state" in line:
        named.append("reference")
    named += details
    return f"{line['store']} ({', '.join(named)})" if named else line["store"]


class Origin(TypedDict):
    """What was run. A report keeps it, since the runs that it was made from may move."""

    commands: list[str]
    facts: dict[str, str]


class _Facts(TypedDict, total=False):
    status: Status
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
class RankingRow(_Facts, total=False):
    """A line of a ranking, averaged over its seeds. It also holds the mean of each metric."""

    label: str
    lr: float
    seeds: int
    score: Number
    spread: Number
    most_memories: int
    curve: str  # its label less the size of its state: such lines form one curve
    reference: bool  # it fits none of the state sizes that were asked for


@with_config(ConfigDict(extra="allow"))
class Summary(_Facts, _Scores, total=False):
    """A run has those of these that apply to it."""

    kind: str
    message: str  # why it did not finish
    notes: list[str]
    rows: int  # of its table
    headings: list[str]  # of its table
    files: list[str]  # its figures
    sources: list[str]  # the runs that a report was made from
    origin: Origin

    # Pictures of glyphs.
    text: str
    words: list[int] | None  # the length of each word of the text
    columns: list[int]  # the numbers of memories in the grid
    animations: list[str]

    # A trained model.
    task: str
    memories: list[int]
    glyphs: str | int  # their fingerprint; for `toyformer glyphs`, their number
    steps: int  # fewer than were planned, if a callback stopped it
    learned: dict[str, Number]
    layers: UsersLayers
    callbacks: list[str]  # the classes of those that were passed from Python
    wandb_id: str  # the online run in which a resumed training goes on
    logged_as: str  # the id of the run, online or not, that holds its results
    complete: bool  # nothing is left to save or log

    # A comparison.
    ranking: list[RankingRow]
    members: list[str]  # the folders of its models
    member: bool  # this is one of those
    line: Variant  # its place in the comparison
    group: str
    tuning_notes: list[str]

    # Demos.
    scenario: str  # unless it is `all`
    criterion: str
    aged_among: int
    heaviest: list[str]
    keys: dict[str, str]  # where real keys came from, and their fingerprint
