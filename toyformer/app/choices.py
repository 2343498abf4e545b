"""The values of the app's controls, and their encoding as a URL's query string."""

import dataclasses
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qs, urlencode

from toyformer.errors import InputError
from toyformer.stores import make_store, name_of
from toyformer.support.containers import deduplicate

MODES = {"typed": "Typed", "drawn": "Drawn", "rubbed": "Rubbed out"}
STORE_LISTS = ("stores", "weighed", "aged")


class SliderRange(NamedTuple):
    """A slider's label, limits and step."""

    label: str
    low: float
    high: float
    step: float


RANGES = {
    "dim": SliderRange("Key dimension", 2, 256, 1),
    "beta": SliderRange("β", 0.5, 32, 0.5),
    "similarity": SliderRange("Query similarity", 0.1, 1, 0.01),
}
"""The memories are not here, since each tab has its own limit in `AppContext.max_memories`."""


@dataclass(frozen=True)
class Choices:
    """The value of each control. The tabs share these values."""

    text: str
    stores: tuple[str, ...]
    weighed: tuple[str, ...] = ("outer", "softmax")
    """The Weights tab has room for few stores, so it has a list of its own."""
    aged: tuple[str, ...] = ("outer", "softmax", "mamba2", "window")
    """The Forgetting tab's own list starts with two stores that forget and two that do not."""
    tab: str = "recall"
    mode: str = "typed"
    memories: int = 256
    dim: int = 64
    beta: float = 8
    similarity: float = 1
    drawing: str = "0"
    """A pad's marks are a hexadecimal number, whose bit n is pixel n."""
    rubbed: str = "0"

    def validate(self, names: Iterable[str]) -> Self:
        """Return a copy with these controls' counts rounded. Raise an error for a bad number."""
        numbers: dict[str, Any] = {
            n: _check_number(n, getattr(self, n)) for n in names if n in RANGES
        }
        return dataclasses.replace(self, **numbers)

    @property
    def key_flags(self) -> dict[str, Any]:
        """Return how keys and queries are sampled, under the names of the demos' flags."""
        return {"dim": self.dim, "similarity": self.similarity}

    def with_beta(self, names: Iterable[str]) -> dict[str, str]:
        """Map each store's name, with the slider's β filled in where unset, to its plain name."""
        plain_names = {}
        for name in names:
            plain = make_store(name)
            store = plain.with_defaults(beta=self.beta)
            plain_names[name if store == plain else name_of(store)] = name
        return plain_names

    def to_query(self, defaults: "Choices", in_use: Collection[str]) -> str:
        """Return a URL's query string, without the controls that are both unused and unchanged."""
        fields = {
            name: " ".join(value) if name in STORE_LISTS else value
            for name, value in vars(self).items()
            if value is not None and (name in in_use or value != getattr(defaults, name))
        }
        return "?" + urlencode(fields)

    def from_query(
        self, query: str, tabs: Collection[str], stores: Collection[str]
    ) -> tuple[Self, str]:
        """Return these choices updated from a query string, and a warning if part of it is bad."""
        changes, ignored = {}, []
        for name, (*_, text) in parse_qs(query.removeprefix("?"), True).items():
            try:
                if name in vars(self):
                    changes[name] = _parse_field(name, text, {"tab": tabs, "mode": MODES}, stores)
            except (ValueError, OverflowError):
                ignored.append(f"{name}={text}")
        warning = f"The URL asks for {', '.join(ignored)}, which this app does not offer."
        return dataclasses.replace(self, **changes), warning if ignored else ""


def _check_number(name: str, value: float | None) -> float:
    label, low, high, step = RANGES[name]
    if value is None or not low <= value <= high:
        raise InputError(f"{label} must be a number from {low:,} to {high:,}")
    return round(value) if step == 1 else value


def _parse_field(
    name: str, text: str, options: dict[str, Collection[str]], stores: Collection[str]
) -> Any:
    if name in RANGES:
        return _check_number(name, float(text))
    if name == "memories" and float(text) >= 1:
        return round(float(text))
    # Only offered stores pass: any other name would be imported, and anyone can write a URL.
    if name in STORE_LISTS and set(text.split()) <= set(stores):
        return tuple(deduplicate(text.split()))
    if name in ("drawing", "rubbed") and re.fullmatch("[0-9a-f]+", text):
        return text
    if name == "text" or text in options.get(name, ()):
        return text
    raise ValueError(text)
