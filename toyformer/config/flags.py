"""The types of the flags. A flag means the same wherever it applies."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from toyformer.config.validation import flatten
from toyformer.stores import Store, make_store, name_of
from toyformer.support import devices, limits, plugins
from toyformer.support.containers import distinct


def _one_or_several(given: Any) -> list[Any]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if is_several else [given]


def _as_pairs(given: Any) -> list[Any]:
    """From Python or YAML, `{"flip": [0, 0.3]}` is `flip=0,0.3`."""
    if not isinstance(given, Mapping):
        return _one_or_several(given)
    return [
        f"{name}={','.join(map(str, _one_or_several(values)))}"
        for name, values in flatten(given).items()
    ]


def _as_list(given: Any) -> list[Any]:
    """`--stores outer relu2`, `--stores outer,relu2` and `stores="outer"` all work."""
    items = _one_or_several(given)
    plugins.require_distinct_names(item for item in items if isinstance(item, Store | type))
    parts: list[Any] = []
    for item in items:
        if isinstance(item, str) and _has_thousands(item):
            raise ValueError(
                f"is a list, in which {item} is several numbers: for one, leave out the comma, "
                "and for several, put spaces between them"
            )
        parts += item.strip("[]").replace(",", " ").split() if isinstance(item, str) else [item]
    if not parts:
        raise ValueError("cannot be empty")
    return parts


def _has_thousands(text: str) -> bool:
    """Whether a comma is more likely to be inside a number, as in 16,384, than between two."""
    for start in re.finditer(r"(?<![\w.])(?=(\d{1,3}),(\d{3})(?![\w.]))", text):
        if start[2][0] == "0" or int(start[1] + start[2]).bit_count() == 1:
            return True
    return bool(re.search(r"\d,0\d\d", text))


def _with_ranges(given: Any) -> list[Any]:
    """`0-4` is 0 1 2 3 4."""
    numbers: list[Any] = []
    for item in _as_list(given):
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


def _no_thousands_point(given: Any) -> Any:
    if isinstance(given, str) and re.fullmatch(r"\s*[1-9]\d{0,2}(\.\d{3})+\s*", given):
        raise ValueError(f"should be a whole number without a point, not {given}")
    return given


def _not_a_switch(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError(f"should be a number, not {given}")
    if isinstance(given, str) and "e" in given.lower():  # 1e3 is a whole number too
        try:
            return float(given)
        except ValueError:
            return given
    return given


def _as_on_the_axes(given: Any) -> Any:
    """Figures write 4,096 as 4k."""
    short = re.fullmatch(r"(\d{1,12})([kM])", given) if isinstance(given, str) else None
    return int(short[1]) * {"k": 2**10, "M": 2**20}[short[2]] if short else given


def _text(given: Any) -> Any:
    """YAML reads `char: 7` as a number, and Python callers pass paths."""
    if isinstance(given, os.PathLike):
        return os.fspath(given)
    return str(given) if type(given) is int else given


def _name(given: Any) -> Any:
    """From Python, a store or a scenario may come as an object or a class."""
    is_scenario = hasattr(given, "arrange")
    return name_of(given) if is_scenario or isinstance(given, Store | str | type) else given


def _known_store(name: str) -> str:
    make_store(name)
    return name


# Marks on the flags that name an input, which no command may then replace.
READS_FILE = "a file or a folder"
READS_RUNS = "trained models"

T = TypeVar("T")
Several = Annotated[
    tuple[T, ...], BeforeValidator(_as_list), AfterValidator(lambda items: tuple(distinct(items)))
]
Unsplit = Annotated[tuple[T, ...], BeforeValidator(_one_or_several)]
"""Several paths or names of lines, which may hold commas and spaces."""
Pairs = Annotated[tuple[str, ...], BeforeValidator(_as_pairs)]
"""Items such as `outer=teal`."""
Text = Annotated[str, BeforeValidator(_text)]
InputFile = Annotated[Text | None, READS_FILE]
InputRuns = Annotated[Text | None, READS_RUNS]
Whole = Annotated[int, BeforeValidator(_not_a_switch), BeforeValidator(_no_thousands_point)]
Number = Annotated[float, BeforeValidator(_not_a_switch)]
Count = Annotated[Whole, Field(gt=0, le=2**31)]
Positive = Annotated[Number, Field(gt=0, le=1e6)]
Share = Annotated[Number, Field(ge=0, le=1)]
Dimension = Annotated[Whole, Field(ge=2, le=limits.MAX_DIM)]
MemoryCount = Annotated[
    Whole, Field(gt=0, le=limits.MAX_MEMORIES), BeforeValidator(_as_on_the_axes)
]
LayerName = Annotated[str, BeforeValidator(_name)]

StoreNames = Several[Annotated[LayerName, AfterValidator(_known_store)]]
MemoryCounts = Annotated[Several[MemoryCount], AfterValidator(lambda counts: tuple(sorted(counts)))]
Characters = Annotated[Text, Field(max_length=64)]

# Those from here on bring their line of the help with them.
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
    Unsplit[Text],
    Field(min_length=1, description="run folders, comparisons, or folders that hold them"),
    READS_RUNS,
]
ScenarioName = Annotated[
    Text,
    BeforeValidator(_name),
    Field(description="what is asked for: all, recent, overwrite, needles or my_module.Mine"),
]

ScenarioOrOwn = Annotated[
    ScenarioName | None,
    Field(
        description="what is asked for: all, recent, overwrite, needles or my_module.Mine "
        "(default: all, or a model's own)"
    ),
]
Similarity = Annotated[
    Number, Field(gt=0, le=1, description="cosine between a query and its key; under 1 is noisy")
]
SimilarityOrOwn = Annotated[
    Similarity | None,
    Field(description="cosine between a query and its key (default: 1, or a model's own)"),
]
Seed = Annotated[Whole, Field(ge=0, lt=2**32, description="the seed of all random numbers")]
Seeds = Annotated[Several[Seed], BeforeValidator(_with_ranges)]
Trials = Annotated[Count, Field(le=10**5, description="fresh sets of memories to average over")]
QueryCount = Annotated[Count, Field(le=4096, description="queries in each trial")]
Device = Annotated[
    Text,
    AfterValidator(devices.available),
    Field(description="auto (CUDA if present), cpu, cuda or mps"),
]
