"""One look for every figure: a colour for each family of stores, and dashes for its variants."""

import contextlib
import functools
import io
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import matplotlib
import matplotlib.figure
from matplotlib import font_manager

from toyformer.glyphs.fonts import UNIFONT
from toyformer.stores import STORES, make_store

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, BLACK = "#0072B2", "#D55E00", "#009E73", "#000000"
ORANGE, PINK, SKY = "#E69F00", "#CC79A7", "#56B4E9"
RED, GREY = "#D7191C", "#666666"

FAMILIES = {"linear": BLUE, "mlp": VERMILION, "series": GREEN, "softmax": BLACK, "features": ORANGE}
_DASHES = ((), (4, 1.6), (1, 1.3), (5, 1.4, 1, 1.4), (8, 2), (4, 1.2, 1, 1.2, 1, 1.2), (2, 3))
_MARKERS = "os^Dv<>P"


class Look(NamedTuple):
    """How one store's lines are drawn."""

    colour: str
    variant: int

    @property
    def line(self) -> dict[str, Any]:
        """Keywords for `Axes.plot`."""
        dashes = _DASHES[self.variant % len(_DASHES)]
        return {
            "color": self.colour,
            "linestyle": (0, dashes) if dashes else "-",
            "marker": _MARKERS[self.variant % len(_MARKERS)],
        }


_BUILT_IN = {
    name: Look(colour, variant)
    for family, colour in FAMILIES.items()
    for variant, name in enumerate(name for name in STORES if make_store(name).family == family)
}


def looks(labels: Iterable[str]) -> dict[str, Look]:
    """A built-in store always looks the same. Any other takes a variant free in this figure."""
    labels = list(labels)
    chosen = {label: _BUILT_IN[label] for label in labels if label in _BUILT_IN}
    for label in (label for label in labels if label not in chosen):
        name = label.split()[0].partition(":")[0]
        own = Look((PINK, SKY)[zlib.crc32(name.encode()) % 2], 0)
        colour, first = _BUILT_IN.get(name, own)
        free = (Look(colour, variant) for variant in itertools.count(first))
        chosen[label] = next(look for look in free if look not in chosen.values())
    return chosen


class Figure(matplotlib.figure.Figure):
    """Shows itself in a notebook without pyplot, whose global state a library should not touch."""

    def __init__(self, width: float, height: float, layout: Any = "constrained") -> None:
        super().__init__((width, height), dpi=150, layout=layout)

    def render(self, kind: str) -> bytes:
        """The figure as `png`, `svg` or `pdf`, with no date in it, so that a seed repeats it."""
        undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
        quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
        file = io.BytesIO()
        with house_style():
            self.savefig(file, format=kind, metadata=undated.get(kind), **quick)
            self.set_layout_engine(None)  # laid out once is enough, and twice as fast
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


@functools.cache
def _font_families() -> list[str]:
    """With the bundled font to fall back on, 記 in a title is never a box."""
    font_manager.fontManager.addfont(UNIFONT)
    return ["DejaVu Sans", font_manager.FontProperties(fname=UNIFONT).get_name()]


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    """Make figures inside this. Users' text stays text: `$` starts no formula."""
    settings: Any = {
        "font.family": _font_families(),
        "font.size": 12,
        "text.parse_math": False,
        "text.usetex": False,
        "axes.axisbelow": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 13,
        "figure.titlesize": 15,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "grid.color": "#E8E8E8",
        "lines.linewidth": 1.8,
        "lines.markersize": 4.5,
        "legend.frameon": False,
        "legend.handlelength": 3.2,
        "savefig.bbox": None,
        "svg.hashsalt": "toyformer",
    }
    with matplotlib.rc_context(settings):
        yield
