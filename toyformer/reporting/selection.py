"""Choosing, naming and colouring the lines of saved results."""

import dataclasses
from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib import colors

from toyformer.errors import InputError, suggestion
from toyformer.reporting.axes import labels_of
from toyformer.reporting.palette import Look, looks
from toyformer.reporting.panels import measured_in
from toyformer.results import Results
from toyformer.settings.appearance import Selection
from toyformer.summary import Entry

_SOME_COLOURS = "black, gray, red, orange, gold, green, teal, blue, navy, purple, pink, brown"


class Lines:
    """A selection, checked against the results that it is for.

    A name is a line's label, or a store, which stands for all its lines: `delta (state 4k)`, ...
    """

    def __init__(self, selection: Selection, sections: Sequence[Results]) -> None:
        self._known = list(dict.fromkeys(label for each in sections for label in _labels(each)))
        self._names = list(dict.fromkeys([*self._known, *map(_stem, self._known)]))
        asked = [
            name
            for item in selection.stores or ()
            for name in (
                [item] if item in self._names else item.replace(",", " ").split() or [item]
            )
        ]
        self.order = [label for name in asked for label in self._meant_by(name, "--stores")]
        self._texts = dict(self._pairs(selection.labels, "--labels", "TEXT"))
        self._colours = {
            label: _colour(colour)
            for name, colour in self._pairs(selection.colors, "--colors", "COLOR")
            for label in self._meant_by(name, "--colors")
        }
        shown = [self._renamed(label) for label in dict.fromkeys(self.order or self._known)]
        if twice := [name for name in shown if shown.count(name) > 1]:
            raise InputError(
                f"two lines would be called {twice[0]!r}: tell them apart with --labels"
            )
        self.panels = selection.panels or ()
        with_curves = [each.table for each in sections if "identified" in each.table]
        known = list(dict.fromkeys(name for table in with_curves for name in measured_in(table)))
        for name in self.panels:
            if name not in known:
                raise _unknown("panel", name, known)

    def _meant_by(self, name: str, flag: str) -> list[str]:
        if name not in self._names:
            raise _unknown(f"store in {flag}", name, self._names)
        return [name] if name in self._known else [x for x in self._known if _stem(x) == name]

    def _pairs(
        self, items: Sequence[str] | None, flag: str, what: str
    ) -> Iterator[tuple[str, str]]:
        """Both sides may hold `=`, as in `softmax:beta=2=β = 2`, so the longest known name wins."""
        for item in items or ():
            cuts = [at for at, char in enumerate(item) if char == "="]
            cut = max((at for at in cuts if item[:at].strip() in self._names), default=None)
            if cuts and cut is None:
                raise _unknown(f"store in {flag}", item[: cuts[-1]].strip(), self._names)
            if cut is None or not item[cut + 1 :].strip():
                raise InputError(f"write each of {flag} as NAME={what}, not {item!r}")
            yield item[:cut].strip(), item[cut + 1 :].strip()

    def _renamed(self, label: str) -> str:
        stem = _stem(label)
        text = self._texts.get(label) or self._texts.get(stem, stem) + label.removeprefix(stem)
        return "".join(char if char.isprintable() else " " for char in text)  # such as a newline

    def chosen_in(self, results: Results) -> list[str]:
        """The labels that are shown, in their order."""
        own = _labels(results)
        return [label for label in dict.fromkeys(self.order or own) if label in own]

    def looks(self, results: Results) -> dict[str, Look]:
        """By the lines' new names. A line looks the same whichever others are shown."""
        usual = looks(_labels(results))
        return {
            self._renamed(label): usual[label]._replace(
                hue=self._colours.get(label, usual[label].hue)
            )
            for label in self.chosen_in(results)
        }

    def shown(self, results: Results) -> Results:
        """A copy with the chosen lines alone, under their new names."""
        names = {label: self._renamed(label) for label in self.chosen_in(results)}
        table, summary, pictures = results.table, results.summary.copy(), dict(results.pictures)
        if "store" in table:
            labels = labels_of(table)
            parts = [table[labels == old].assign(label=new) for old, new in names.items()]
            table = pd.concat(parts or [table[:0]])  # pictures may follow the index, so it stays
        if "animations" in summary:
            drawn = [label for label in names if label in summary["animations"]]
            summary["animations"] = [names[label] for label in drawn]
            for kind in ("memories", "recalled"):
                pictures |= {f"{kind}/{names[x]}": results.pictures[f"{kind}/{x}"] for x in drawn}
        if "ranking" in summary:
            summary["ranking"] = [self._entry(e) for e in summary["ranking"] if e["label"] in names]
        settings = results.settings | {"panels": self.panels}
        return dataclasses.replace(
            results, table=table, summary=summary, pictures=pictures, settings=settings
        )

    def _entry(self, entry: Entry) -> Entry:
        curve = self._renamed(entry.get("curve", entry["label"]))
        return entry | {"label": self._renamed(entry["label"]), "curve": curve}


def _labels(results: Results) -> list[str]:
    """Every line, even one whose training did not finish."""
    measured = labels_of(results.table) if "store" in results.table else ()
    ranked = [entry["label"] for entry in results.summary.get("ranking", [])]
    return list(dict.fromkeys([*measured, *ranked]))


def _stem(label: str) -> str:
    return label.partition(" (")[0]


def _colour(name: str) -> str:
    if not colors.is_color_like(name) or colors.to_rgba(name)[3] == 0:
        raise InputError(
            f"unknown colour {name!r}{suggestion(name, colors.CSS4_COLORS)}: choose from "
            f"{_SOME_COLOURS}, any other CSS colour's name, or a code such as '#0072b2'"
        )
    return colors.to_hex(name, keep_alpha=True)


def _unknown(what: str, name: str, known: Sequence[str]) -> InputError:
    choices = f"choose from {', '.join(known)}" if known else "these results have none"
    return InputError(f"unknown {what}: {name!r}{suggestion(name, known)}; {choices}")
