"""What the controls are set to, and the same as an address."""

import dataclasses
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qs, urlencode

from toyformer.errors import InputError
from toyformer.stores import make_store, name_of
from toyformer.support.containers import distinct

MODES = {"typed": "Typed", "drawn": "Drawn", "rubbed": "Rubbed out"}
STORE_LISTS = ("stores", "weighed", "aged")


class Range(NamedTuple):
    """What a slider may be set to."""

    label: str
    low: float
    high: float
    step: float


RANGES = {
    "dim": Range("Key dimension", 2, 256, 1),
    "beta": Range("β", 0.5, 32, 0.5),
    "similarity": Range("Query similarity", 0.1, 1, 0.01),
}
"""The memories are not here, since each tab has its own limit: `AppContext.most_memories`."""


@dataclass(frozen=True)
class Choices:
    """A field for each control. The tabs share them."""

    text: str
    stores: tuple[str, ...]
    weighed: tuple[str, ...] = ("outer", "softmax")
    """The Weights tab has room for few stores, so it has a list of its own."""
    aged: tuple[str, ...] = ("outer", "softmax", "mamba2", "window")
    """So has the Forgetting tab, which starts with two stores that forget and two that do not."""
    tab: str = "recall"
    mode: str = "typed"
    memories: int = 256
    dim: int = 64
    beta: float = 8
    similarity: float = 1
    drawing: str = "0"
    """A pad's marks as a hexadecimal number, whose bit n is pixel n."""
    rubbed: str = "0"

    def validated(self, names: Iterable[str]) -> Self:
        """Refuse a bad number in one of these controls, and round those that count things."""
        numbers: dict[str, Any] = {n: _number(n, getattr(self, n)) for n in names if n in RANGES}
        return dataclasses.replace(self, **numbers)

    @property
    def key_flags(self) -> dict[str, Any]:
        """How keys and queries are drawn, under the names that `Setup` and the demos share."""
        return {"dim": self.dim, "similarity": self.similarity}

    def with_beta(self, names: Iterable[str]) -> dict[str, str]:
        """Each store with the slider's β, if it has one that is not set, and its plain name."""
        plain_names = {}
        for name in names:
            plain = make_store(name)
            store = plain.with_defaults(beta=self.beta)
            plain_names[name if store == plain else name_of(store)] = name
        return plain_names

    def address(self, defaults: "Choices", in_use: Collection[str]) -> str:
        """The query of an address. It leaves out what is neither in use nor changed."""
        kept = {
            name: " ".join(value) if name in STORE_LISTS else value
            for name, value in vars(self).items()
            if value is not None and (name in in_use or value != getattr(defaults, name))
        }
        return "?" + urlencode(kept)

    def from_address(
        self, address: str, tabs: Collection[str], stores: Collection[str]
    ) -> tuple[Self, str]:
        """These choices as an address's query changes them, and a warning if part of it is bad."""
        changes, ignored = {}, []
        for name, (*_, text) in parse_qs(address.removeprefix("?"), True).items():
            try:
                if name in vars(self):
                    changes[name] = _read(name, text, {"tab": tabs, "mode": MODES}, stores)
            except (ValueError, OverflowError):
                ignored.append(f"{name}={text}")
        warning = f"This app does not offer the address's {', '.join(ignored)}." if ignored else ""
        return dataclasses.replace(self, **changes), warning


def _number(name: str, value: float | None) -> float:
    label, low, high, step = RANGES[name]
    if value is None or not low <= value <= high:
        raise InputError(f"{label} must be a number from {low:,} to {high:,}")
    return round(value) if step == 1 else value


def _read(
    name: str, text: str, options: dict[str, Collection[str]], stores: Collection[str]
) -> Any:
    if name in RANGES:
        return _number(name, float(text))
    if name == "memories" and float(text) >= 1:
        return round(float(text))
    # Only the stores on offer: any other name would be imported, and an address may be anyone's.
    if name in STORE_LISTS and set(text.split()) <= set(stores):
        return tuple(distinct(text.split()))
    if name in ("drawing", "rubbed") and re.fullmatch("[0-9a-f]+", text):
        return text
    if name == "text" or text in options.get(name, ()):
        return text
    raise ValueError(text)
