"""The types of the flags. A flag means the same in every command that has it."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from toyformer.config.validation import flatten
from toyformer.stores import Store, make_store, name_of
from toyformer.support import devices, limits, plugins
from toyformer.support.containers import deduplicate


def _ensure_list(value: Any) -> list[Any]:
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    return list(value) if is_collection else [value]


def _parse_pairs(value: Any) -> list[Any]:
    """Convert a mapping from Python or YAML, such as `{"flip": [0, 0.3]}`, to `flip=0,0.3`."""
    if not isinstance(value, Mapping):
        return _ensure_list(value)
    return [
        f"{name}={','.join('null' if x is None else str(x) for x in _ensure_list(values))}"
        for name, values in flatten(value).items()
    ]


def _parse_list(value: Any) -> list[Any]:
    """Return a list for `--stores outer relu2`, `--stores outer,relu2` or `stores="outer"`."""
    items = _ensure_list(value)
    plugins.require_distinct_names(item for item in items if isinstance(item, Store | type))
    parts: list[Any] = []
    for item in items:
        if isinstance(item, str) and _has_thousands_comma(item):
            raise ValueError(
                f"is a list, in which {item} is several numbers: for one, leave out the comma, "
                "and for several, put spaces between them"
            )
        parts += item.strip("[]").replace(",", " ").split() if isinstance(item, str) else [item]
    if not parts:
        raise ValueError("cannot be empty")
    return parts


def _has_thousands_comma(text: str) -> bool:
    """Return whether a comma is more likely to be inside a number, as in 16,384, than after it."""
    for start in re.finditer(r"(?<![\w.])(?=(\d{1,3}),(\d{3})(?![\w.]))", text):
        if start[2][0] == "0" or int(start[1] + start[2]).bit_count() == 1:
            return True
    return bool(re.search(r"\d,0\d\d", text))


def _expand_ranges(value: Any) -> list[Any]:
    """Expand each range in a list, so that `0-4` becomes 0 1 2 3 4."""
    numbers: list[Any] = []
    for item in _parse_list(value):
        if not (ends := re.fullmatch(r"(\d{1,10})[-–](\d{1,10})", str(item))):
            numbers.append(item)
        elif 0 <= int(ends[2]) - int(ends[1]) < 1000:
            numbers += range(int(ends[1]), int(ends[2]) + 1)
        else:
            raise ValueError(
                f"should be a range from low to high, as in 0-4, "
                f"of at most 1,000 numbers, not {item}"
            )
    return numbers


def _reject_thousands_point(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,2}(\.\d{3})+\s*", value):
        raise ValueError(f"should be a whole number without a point, not {value}")
    return value


def _parse_number(value: Any) -> Any:
    """Reject a bool, and convert scientific notation so that 1e3 counts as an integer too."""
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {value}")
    if isinstance(value, str) and "e" in value.lower():
        try:
            return float(value)
        except ValueError:
            return value
    return value


def _parse_size_suffix(value: Any) -> Any:
    """Convert a count such as 4k to 4,096, since that is how the figures' axes write it."""
    match = re.fullmatch(r"(\d{1,12})([kM])", value) if isinstance(value, str) else None
    return int(match[1]) * {"k": 2**10, "M": 2**20}[match[2]] if match else value


def _to_text(value: Any) -> Any:
    """Convert a path, or an integer such as YAML's `char: 7`, to a string."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if type(value) is int else value


def _to_name(value: Any) -> Any:
    """Return the name of a store or a scenario that Python code passed as an object or a class."""
    is_scenario = hasattr(value, "arrange")
    return name_of(value) if is_scenario or isinstance(value, Store | str | type) else value


def _require_known_store(name: str) -> str:
    make_store(name)
    return name


# These annotations mark the flags that name an input, which no command may then overwrite.
READS_FILE = "a file or a folder"
READS_RUNS = "trained models"

T = TypeVar("T")
ListOf = Annotated[
    tuple[T, ...],
    BeforeValidator(_parse_list),
    AfterValidator(lambda items: tuple(deduplicate(items))),
]
UnsplitListOf = Annotated[tuple[T, ...], BeforeValidator(_ensure_list)]
"""The items are paths or line labels, so they are not split at commas or spaces."""
Pairs = Annotated[tuple[str, ...], BeforeValidator(_parse_pairs)]
"""Each item is a name and a value, such as `outer=teal`."""
Text = Annotated[str, BeforeValidator(_to_text)]
InputFile = Annotated[Text | None, READS_FILE]
InputRuns = Annotated[Text | None, READS_RUNS]
Integer = Annotated[int, BeforeValidator(_parse_number), BeforeValidator(_reject_thousands_point)]
Number = Annotated[float, BeforeValidator(_parse_number)]
Count = Annotated[Integer, Field(gt=0, le=2**31)]
PositiveNumber = Annotated[Number, Field(gt=0, le=1e6)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Dimension = Annotated[Integer, Field(ge=2, le=limits.MAX_DIM)]
MemoryCount = Annotated[
    Integer, Field(gt=0, le=limits.MAX_MEMORIES), BeforeValidator(_parse_size_suffix)
]
LayerName = Annotated[str, BeforeValidator(_to_name)]

StoreNames = ListOf[Annotated[LayerName, AfterValidator(_require_known_store)]]
MemoryCounts = Annotated[ListOf[MemoryCount], AfterValidator(lambda counts: tuple(sorted(counts)))]
Characters = Annotated[Text, Field(max_length=64)]

# The types below include their own help text.
Stores = Annotated[
    StoreNames, Field(description="the stores, as in outer relu2 softmax:beta=4 my_module.MyStore")
]
OptionalMemoryCounts = Annotated[
    MemoryCounts | None, Field(description="how many memories to store, as in 16 256 4k")
]
Char = Annotated[
    Characters | None,
    Field(description="the characters to picture (default: 記, or else a test glyph)"),
]

Folders = Annotated[
    UnsplitListOf[Text],
    Field(min_length=1, description="run folders, comparisons, or folders that hold them"),
    READS_RUNS,
]
ScenarioName = Annotated[
    Text,
    BeforeValidator(_to_name),
    Field(
        description="which memories are queried: all, recent, overwrite, needles or my_module.Mine"
    ),
]

OptionalScenario = Annotated[
    ScenarioName | None,
    Field(
        description="which memories are queried: all, recent, overwrite, needles or my_module.Mine "
        "(default: all, or a model's own)"
    ),
]
Similarity = Annotated[
    Number,
    Field(
        gt=0,
        le=1,
        description="the cosine similarity between a query and its key; below 1, queries are noisy",
    ),
]
OptionalSimilarity = Annotated[
    Similarity | None,
    Field(
        description="the cosine similarity between a query and its key "
        "(default: 1, or a model's own)"
    ),
]
Seed = Annotated[Integer, Field(ge=0, lt=2**32, description="the random seed")]
Seeds = Annotated[ListOf[Seed], BeforeValidator(_expand_ranges)]
Trials = Annotated[
    Count, Field(le=10**5, description="the number of trials, each with new memories")
]
QueryCount = Annotated[Count, Field(le=4096, description="the number of queries in each trial")]
Device = Annotated[
    Text,
    AfterValidator(devices.require_available),
    Field(description="auto (CUDA if present), cpu, cuda or mps"),
]
