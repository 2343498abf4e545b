"""Choosing, naming and colouring the lines of saved results."""

import copy
from collections.abc import Collection, Sequence

import pandas as pd
from matplotlib import colors

from toyformer.config.appearance import Selection
from toyformer.errors import InputError, suggestion, unknown
from toyformer.reporting.columns import measured_in
from toyformer.reporting.figures.palette import Look, looks
from toyformer.reporting.tables import labels_of
from toyformer.runs.results import Results
from toyformer.runs.summary import RankingRow, is_ranking, ranking_in
from toyformer.support.containers import distinct
from toyformer.support.paths import short_label

_SOME_COLOURS = "black, gray, red, orange, gold, green, teal, blue, navy, purple, pink, brown"


class LineSelection:
    """A selection, checked against the results that it is for.

    A name is a line's label, or a store, which stands for all its lines: `delta (state 4k)`, ...
    """

    def __init__(self, selection: Selection, sections: Sequence[Results]) -> None:
        known = {label: [label] for each in sections for label in _labels(each)}
        self._known = known
        self._meant_by = known | {short_label(label, known): [label] for label in known}
        for stem in map(_stem, known):
            self._meant_by.setdefault(stem, [label for label in known if _stem(label) == stem])

        self._order: list[str] = []
        for item in selection.stores or ():
            # A label may hold commas and spaces, which otherwise separate names.
            names = [item] if item in self._meant_by else item.replace(",", " ").split()
            for name in names or [item]:
                check_known("store in --stores", name, self._meant_by)
                self._order += self._meant_by[name]
        self._order = distinct(self._order)

        self._texts = self._pairs(selection.labels, "--labels", "TEXT")
        self._colours = {
            label: _colour(colour)
            for name, colour in self._pairs(selection.colors, "--colors", "COLOR").items()
            for label in self._meant_by[name]
        }
        shown = list(map(self._renamed, self._order or known))
        for name in shown:
            if shown.count(name) > 1:
                raise InputError(
                    f"two lines would be called {name!r}: tell them apart with --labels"
                )

        self._panels = selection.panels or ()
        with_curves = [each.table for each in sections if "identified" in each.table]
        measured = distinct(name for table in with_curves for name in measured_in(table))
        for name in self._panels:
            check_known("panel", name, measured)

    def _pairs(self, items: Sequence[str] | None, flag: str, what: str) -> dict[str, str]:
        """Both sides may hold `=`, as in `softmax:beta=2=β = 2`, so the longest known name wins."""
        pairs = {}
        for item in items or ():
            cuts = [at for at, char in enumerate(item) if char == "="]
            known = [at for at in cuts if item[:at].strip() in self._meant_by]
            cut = max(known or cuts, default=len(item))
            name, value = item[:cut].strip(), item[cut + 1 :].strip()
            if not value:
                raise InputError(f"write each of {flag} as NAME={what}, not {item!r}")
            check_known(f"store in {flag}", name, self._meant_by)
            pairs[name] = value
        return pairs

    def _renamed(self, label: str) -> str:
        short = short_label(label, self._known)
        stem = _stem(short)
        text = self._texts.get(label) or self._texts.get(short)
        text = text or self._texts.get(stem, stem) + short.removeprefix(stem)
        return "".join(char if char.isprintable() else " " for char in text)  # such as a newline

    def chosen_in(self, results: Results) -> list[str]:
        """The labels that are shown, in their order."""
        own = _labels(results)
        return [label for label in self._order or own if label in own]

    def shown(self, results: Results) -> Results:
        """A copy with the chosen lines alone, under their new names and with their looks."""
        names = {label: self._renamed(label) for label in self.chosen_in(results)}
        shown = copy.copy(results)
        shown.settings = results.settings | {"panels": self._panels}
        shown.summary = summary = results.summary.copy()
        shown.pictures = results.pictures.copy()
        if "store" in results.table:
            # From all the labels, so that a line looks the same whichever others are shown.
            styles = looks(_labels(results))
            for label in styles.keys() & self._colours:
                styles[label] = styles[label]._replace(hue=self._colours[label])
            shown.table = _relabelled(results.table, names, styles)
            if not results.history.empty:
                shown.history = _relabelled(results.history, names, styles)
        if "animations" in summary:
            summary["animations"] = []
            for label, name in names.items():
                if label in results.summary["animations"]:
                    shown.add_animation(name, results.animation(label))
        if is_ranking(summary):
            summary["ranking"] = [self._entry(e) for e in summary["ranking"] if e["label"] in names]
        return shown

    def _entry(self, entry: RankingRow) -> RankingRow:
        curve = self._renamed(entry.get("curve", entry["label"]))
        return entry | {"label": self._renamed(entry["label"]), "curve": curve}


def check_known(what: str, name: str, known: Collection[str]) -> None:
    """Refuse any other name, and list the good ones."""
    if name not in known:
        raise unknown(what, name, known)


def _relabelled(
    table: pd.DataFrame, names: dict[str, str], styles: dict[str, Look]
) -> pd.DataFrame:
    labels = labels_of(table)
    table = table.assign(label=labels.map(names), look=labels.map(styles))
    # Pictures may follow the index, so it stays.
    return pd.concat([table[labels == label] for label in names] or [table[:0]])


def _labels(results: Results) -> list[str]:
    """Every line, even one whose training did not finish."""
    measured = labels_of(results.table) if "store" in results.table else ()
    ranked = [entry["label"] for entry in ranking_in(results.summary)]
    return distinct([*measured, *ranked])


def _stem(label: str) -> str:
    return label.partition(" (")[0]


def _colour(name: str) -> str:
    if not colors.is_color_like(name) or colors.to_rgba(name)[3] == 0:
        raise InputError(
            f"unknown colour {name!r}{suggestion(name, colors.CSS4_COLORS)}: choose from "
            f"{_SOME_COLOURS}, any other CSS colour's name, or a code such as '#0072b2'"
        )
    return colors.to_hex(name, keep_alpha=True)
