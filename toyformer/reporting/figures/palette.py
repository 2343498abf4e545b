"""Colours that show on the current background, and the look of each store's line."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.colors import to_hex, to_rgb, to_rgba

from toyformer.reporting.tables import labels_of
from toyformer.stores import STORES, make_store
from toyformer.support.containers import distinct

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness,
# and two of Paul Tol's.
BLUE, VERMILION, GREEN, BLACK = "#0072B2", "#D55E00", "#009E73", "#000000"
ORANGE, PINK, SKY = "#E69F00", "#CC79A7", "#56B4E9"
INDIGO, OLIVE = "#332288", "#999933"
RED, GREY = "#D7191C", "#666666"
_ON_DARK = {BLACK: "#FFFFFF", BLUE: "#3D8FE0", INDIGO: "#A99BF5", RED: "#FF7B72", GREY: "#AAAAAA"}

FAMILIES = {
    "linear": BLUE,
    "mlp": VERMILION,
    "series": GREEN,
    "softmax": BLACK,
    "features": ORANGE,
    "fading": PINK,
    "selective": SKY,
    "channels": OLIVE,
    "positions": INDIGO,
}
_SPARE = (INDIGO, OLIVE, GREEN, ORANGE, PINK, SKY, VERMILION, BLUE, BLACK)
_DASHES = ((), (4, 1.6), (1, 1.3), (5, 1.4, 1, 1.4), (8, 2), (4, 1.2, 1, 1.2, 1, 1.2), (2, 3))
_MARKERS = [(shape, hollow) for hollow in (False, True) for shape in "os^DvP<X"]


def background() -> str:
    """The colour behind the lines."""
    layers = (rcParams["axes.facecolor"], rcParams["figure.facecolor"], "white")
    return next(to_hex(colour) for colour in layers if to_rgba(colour)[3] > 0)


def is_dark(colour: Any) -> bool:
    """Whether white shows on this colour better than black does."""
    return bool(np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) < 0.45)


def visible(colour: str) -> str:
    """One of the colours above or, on a dark background, its lighter twin."""
    return _ON_DARK.get(colour, colour) if is_dark(background()) else colour


def foreground() -> str:
    """Black, or white on a dark background."""
    return visible(BLACK)


def grey() -> str:
    """For lines and remarks that matter less."""
    return visible(GREY)


def red() -> str:
    """For a target, or a failure."""
    return visible(RED)


class Look(NamedTuple):
    """How one line is drawn. Its dashes and marker alone tell it from the others, as in print."""

    hue: str
    dashes: tuple[float, ...] = ()
    marker: tuple[str, bool] = ("", False)
    """Its shape, and whether it is hollow."""

    @property
    def colour(self) -> str:
        """The hue, as it is drawn on the current background."""
        return visible(self.hue)

    @property
    def line(self) -> dict[str, Any]:
        """Keywords for `Axes.plot`."""
        shape, hollow = self.marker
        return {
            "color": self.colour,
            "linestyle": (0, self.dashes) if self.dashes else "-",
            "marker": shape,
            "markeredgecolor": self.colour,
            "markerfacecolor": background() if hollow else self.colour,
        }


def _least_like(others: Iterable[Look], hue: str) -> Look:
    """The look in this hue that has least in common with the others."""
    others = list(others)
    pairs = Counter((look.dashes, look.marker) for look in others)
    dashes = Counter(look.dashes for look in others if look.hue == hue)
    markers = Counter(look.marker for look in others)
    pair = min(
        itertools.product(_DASHES, _MARKERS), key=lambda p: (pairs[p], dashes[p[0]], markers[p[1]])
    )
    return Look(hue, *pair)


_BUILT_IN: dict[str, Look] = {}
for _name in STORES:
    _hue = FAMILIES.get(make_store(_name).family, INDIGO)
    _BUILT_IN[_name] = _least_like(_BUILT_IN.values(), _hue)


def store_in(label: str) -> str:
    """`delta` for `delta:rate=0.5 (state 4k)`, and `mamba2+softmax` for a hybrid of those."""
    return re.sub(r":(?:[^+]|\+(?=\d))*", "", label.partition(" ")[0])


def looks(labels: Iterable[str]) -> dict[str, Look]:
    """A look for each label. A built-in store's never changes, and no look depends on the order."""
    labels = distinct(labels)
    chosen = {label: _BUILT_IN[label] for label in labels if label in _BUILT_IN}
    alone = len({store_in(label) for label in labels}) == 1
    hues: dict[str, str] = {}
    for label in sorted(set(labels) - set(chosen), key=_in_counting_order):
        store = store_in(label)
        if alone or store not in hues:  # colour tells stores apart or, for one store, its settings
            used = Counter(look.hue for look in chosen.values())
            hue = _BUILT_IN[store].hue if store in _BUILT_IN else None
            taken = hue is None or hue in hues.values() or (alone and hue in used)
            hues[store] = hue if hue and not taken else min(_SPARE, key=used.__getitem__)
        chosen[label] = _least_like(chosen.values(), hues[store])
    return {label: chosen[label] for label in labels}


def looks_in(table: pd.DataFrame) -> dict[str, Look]:
    """The look of each line of a table: that of its column `look`, or else the usual one."""
    if "look" in table:
        return dict(zip(labels_of(table), table["look"], strict=True))
    return looks(labels_of(table))


def _in_counting_order(label: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), label) + label
