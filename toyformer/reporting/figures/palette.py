"""Colours that show on the current background, and the line style of each variant."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.colors import to_hex, to_rgb, to_rgba

from toyformer.reporting.tables import variant_labels
from toyformer.stores import STORES, make_store
from toyformer.support.containers import deduplicate

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness,
# and two of Paul Tol's.
BLUE, VERMILION, GREEN, BLACK = "#0072B2", "#D55E00", "#009E73", "#000000"
ORANGE, PINK, SKY = "#E69F00", "#CC79A7", "#56B4E9"
INDIGO, OLIVE = "#332288", "#999933"
RED, GREY = "#D7191C", "#666666"
_ON_DARK = {BLACK: "#FFFFFF", BLUE: "#3D8FE0", INDIGO: "#A99BF5", RED: "#FF7B72", GREY: "#AAAAAA"}

FAMILY_HUES = {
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
_SPARE_HUES = (INDIGO, OLIVE, GREEN, ORANGE, PINK, SKY, VERMILION, BLUE, BLACK)
_DASHES = ((), (4, 1.6), (1, 1.3), (5, 1.4, 1, 1.4), (8, 2), (4, 1.2, 1, 1.2, 1, 1.2), (2, 3))
_MARKERS = [(shape, hollow) for hollow in (False, True) for shape in "os^DvP<X"]


def background() -> str:
    """Return the colour behind the lines."""
    layers = (rcParams["axes.facecolor"], rcParams["figure.facecolor"], "white")
    return next(to_hex(colour) for colour in layers if to_rgba(colour)[3] > 0)


def is_dark(colour: Any) -> bool:
    """Return whether white shows on this colour better than black does."""
    return bool(np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) < 0.45)


def adapt_to_background(colour: str) -> str:
    """Return the colour or, on a dark background, its lighter counterpart if it has one."""
    return _ON_DARK.get(colour, colour) if is_dark(background()) else colour


def foreground() -> str:
    """Return black, or white on a dark background."""
    return adapt_to_background(BLACK)


def grey() -> str:
    """Return the colour for lines and remarks that matter less."""
    return adapt_to_background(GREY)


def red() -> str:
    """Return the colour that marks a target or a failure."""
    return adapt_to_background(RED)


class LineStyle(NamedTuple):
    """The style of one line. Its dashes and marker tell it from the others even without colour."""

    hue: str
    dashes: tuple[float, ...] = ()
    marker: tuple[str, bool] = ("", False)
    """This holds the marker's shape, and whether it is hollow."""

    @property
    def colour(self) -> str:
        """Return the hue as it is drawn on the current background."""
        return adapt_to_background(self.hue)

    @property
    def plot_kwargs(self) -> dict[str, Any]:
        """Return the keyword arguments for `Axes.plot`."""
        shape, hollow = self.marker
        return {
            "color": self.colour,
            "linestyle": (0, self.dashes) if self.dashes else "-",
            "marker": shape,
            "markeredgecolor": self.colour,
            "markerfacecolor": background() if hollow else self.colour,
        }


def _most_distinct_style(others: Iterable[LineStyle], hue: str) -> LineStyle:
    """Return the style in this hue that has least in common with the others."""
    others = list(others)
    pairs = Counter((style.dashes, style.marker) for style in others)
    dashes = Counter(style.dashes for style in others if style.hue == hue)
    markers = Counter(style.marker for style in others)
    pair = min(
        itertools.product(_DASHES, _MARKERS), key=lambda p: (pairs[p], dashes[p[0]], markers[p[1]])
    )
    return LineStyle(hue, *pair)


_BUILT_IN_STYLES: dict[str, LineStyle] = {}
for _name in STORES:
    _hue = FAMILY_HUES.get(make_store(_name).family, INDIGO)
    _BUILT_IN_STYLES[_name] = _most_distinct_style(_BUILT_IN_STYLES.values(), _hue)


def store_name_in(label: str) -> str:
    """Return `delta` for `delta:rate=0.5 (state 4k)`, and `mamba2+softmax` for such a hybrid."""
    return re.sub(r":(?:[^+]|\+(?=\d))*", "", label.partition(" ")[0])


def assign_line_styles(labels: Iterable[str]) -> dict[str, LineStyle]:
    """Return a style for each label, whatever their order. A built-in store's never changes."""
    labels = deduplicate(labels)
    styles = {label: _BUILT_IN_STYLES[label] for label in labels if label in _BUILT_IN_STYLES}
    single_store = len({store_name_in(label) for label in labels}) == 1
    hues: dict[str, str] = {}
    for label in sorted(set(labels) - set(styles), key=_natural_sort_key):
        store = store_name_in(label)
        # Colour tells the stores apart or, if there is only one store, its settings.
        if single_store or store not in hues:
            hue_counts = Counter(style.hue for style in styles.values())
            hue = _BUILT_IN_STYLES[store].hue if store in _BUILT_IN_STYLES else None
            is_taken = hue is None or hue in hues.values() or (single_store and hue in hue_counts)
            hues[store] = (
                hue if hue and not is_taken else min(_SPARE_HUES, key=hue_counts.__getitem__)
            )
        styles[label] = _most_distinct_style(styles.values(), hues[store])
    return {label: styles[label] for label in labels}


def line_styles_in(table: pd.DataFrame) -> dict[str, LineStyle]:
    """Return each variant's style, from the table's `line_style` column if it has one."""
    if "line_style" in table:
        return dict(zip(variant_labels(table), table["line_style"], strict=True))
    return assign_line_styles(variant_labels(table))


def _natural_sort_key(label: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), label) + label
