"""Selecting, renaming and recolouring the variants of saved results."""

import copy
from collections.abc import Collection, Sequence

import pandas as pd
from matplotlib import colors

from toyformer.config.appearance import Selection
from toyformer.errors import InputError, did_you_mean, unknown_name_error
from toyformer.evaluation.ranking import assign_ranks
from toyformer.reporting.columns import measured_columns
from toyformer.reporting.figures.palette import LineStyle, assign_line_styles
from toyformer.reporting.tables import variant_labels
from toyformer.runs.results import Results
from toyformer.runs.summary import RankingRow, is_ranking, ranking_in
from toyformer.support.containers import deduplicate
from toyformer.support.paths import short_label

_EXAMPLE_COLOURS = "black, gray, red, orange, gold, green, teal, blue, navy, purple, pink, brown"


class VariantSelection:
    """The user's selection of variants, checked against the results that it is for.

    A name is a variant's label, such as `delta (state 4k)`, or a store, which stands for all its
    variants.
    """

    def __init__(self, selection: Selection, sections: Sequence[Results]) -> None:
        known = {label: [label] for section in sections for label in _variant_labels(section)}
        self._known_labels = known
        self._labels_by_name = known | {short_label(label, known): [label] for label in known}
        for stem in map(_label_stem, known):
            self._labels_by_name.setdefault(
                stem, [label for label in known if _label_stem(label) == stem]
            )

        self._order: list[str] = []
        for item in selection.stores or ():
            # A label may hold commas and spaces, which otherwise separate names.
            names = [item] if item in self._labels_by_name else item.replace(",", " ").split()
            for name in names or [item]:
                check_known("store in --stores", name, self._labels_by_name)
                self._order += self._labels_by_name[name]
        self._order = deduplicate(self._order)

        self._new_names = self._parse_assignments(selection.labels, "--labels", "TEXT")
        colour_names = self._parse_assignments(selection.colors, "--colors", "COLOR")
        self._colours = {
            label: _parse_colour(colour)
            for name, colour in colour_names.items()
            for label in self._labels_by_name[name]
        }
        display_names = list(map(self._display_name, self._order or known))
        for name in display_names:
            if display_names.count(name) > 1:
                raise InputError(
                    f"two lines would be called {name!r}: tell them apart with --labels"
                )

        self._axes = {"against": selection.against, "measure": selection.measure}
        self._panels = selection.panels or ()
        with_curves = [section.table for section in sections if "identified" in section.table]
        measured = deduplicate(name for table in with_curves for name in measured_columns(table))
        for name in self._panels:
            check_known("panel", name, measured)

    def _parse_assignments(
        self, items: Sequence[str] | None, flag: str, what: str
    ) -> dict[str, str]:
        """Parse NAME=VALUE items, splitting each after the longest known name.

        Both sides may hold `=`, as in `softmax:beta=2=β = 2`.
        """
        pairs = {}
        for item in items or ():
            cuts = [index for index, char in enumerate(item) if char == "="]
            known = [index for index in cuts if item[:index].strip() in self._labels_by_name]
            cut = max(known or cuts, default=len(item))
            name, value = item[:cut].strip(), item[cut + 1 :].strip()
            if not value:
                raise InputError(f"write each of {flag} as NAME={what}, not {item!r}")
            check_known(f"store in {flag}", name, self._labels_by_name)
            pairs[name] = value
        return pairs

    def _display_name(self, label: str) -> str:
        short = short_label(label, self._known_labels)
        stem = _label_stem(short)
        text = self._new_names.get(label) or self._new_names.get(short)
        text = text or self._new_names.get(stem, stem) + short.removeprefix(stem)
        return "".join(char if char.isprintable() else " " for char in text)  # such as a newline

    def selected_labels(self, results: Results) -> list[str]:
        """Return the labels of the selected variants, in the order in which they are shown."""
        available = _variant_labels(results)
        return [label for label in self._order or available if label in available]

    def apply(self, results: Results) -> Results:
        """Return a copy that holds only the selected variants, with their new names and styles."""
        names = {label: self._display_name(label) for label in self.selected_labels(results)}
        selected = copy.copy(results)
        selected.settings = results.settings | {"panels": self._panels} | self._axes
        selected.summary = summary = results.summary.copy()
        selected.pictures = results.pictures.copy()
        if "store" in results.table:
            # Styles come from all the labels, so a line looks the same whichever others are shown.
            styles = assign_line_styles(_variant_labels(results))
            for label in styles.keys() & self._colours:
                styles[label] = styles[label]._replace(hue=self._colours[label])
            selected.table = _select_and_relabel(results.table, names, styles)
            if not results.history.empty:
                selected.history = _select_and_relabel(results.history, names, styles)
        if "animations" in summary:
            summary["animations"] = []
            for label, name in names.items():
                if label in results.summary["animations"]:
                    selected.add_animation(name, results.animation(label))
        if is_ranking(summary):
            rows = [
                self._rename_ranking_row(row) for row in summary["ranking"] if row["label"] in names
            ]
            summary["ranking"] = assign_ranks(rows, summary["ranked_by"])
        return selected

    def _rename_ranking_row(self, variant: RankingRow) -> RankingRow:
        curve = self._display_name(variant.get("curve", variant["label"]))
        return variant | {"label": self._display_name(variant["label"]), "curve_name": curve}


def check_known(what: str, name: str, known: Collection[str]) -> None:
    """Raise an error that lists the known names if `name` is not one of them."""
    if name not in known:
        raise unknown_name_error(what, name, known)


def _select_and_relabel(
    table: pd.DataFrame, names: dict[str, str], styles: dict[str, LineStyle]
) -> pd.DataFrame:
    labels = variant_labels(table)
    table = table.assign(label=labels.map(names), line_style=labels.map(styles))
    # The index is kept, since pictures may be looked up by it.
    return pd.concat([table[labels == label] for label in names] or [table[:0]])


def _variant_labels(results: Results) -> list[str]:
    """Return the label of every variant, even one whose training did not finish."""
    measured = variant_labels(results.table) if "store" in results.table else ()
    ranked = [variant["label"] for variant in ranking_in(results.summary)]
    return deduplicate([*measured, *ranked])


def _label_stem(label: str) -> str:
    return label.partition(" (")[0]


def _parse_colour(name: str) -> str:
    if not colors.is_color_like(name) or colors.to_rgba(name)[3] == 0:
        raise InputError(
            f"unknown colour {name!r}{did_you_mean(name, colors.CSS4_COLORS)}: choose from "
            f"{_EXAMPLE_COLOURS}, any other CSS colour's name, or a code such as '#0072b2'"
        )
    return colors.to_hex(name, keep_alpha=True)
