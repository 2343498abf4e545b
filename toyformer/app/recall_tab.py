"""The Recall tab. Its modes differ in what is stored first, the query, and how it is judged."""

import functools

import torch
from torch import Tensor

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import Card, Picture
from toyformer.app.text import LOST, taken_for, tidied
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.characters import word_lengths
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.errors import InputError
from toyformer.evaluation.metrics import right_pixels
from toyformer.experiments.glyph_trial import GlyphTrial
from toyformer.reporting.figures.bars import verdict
from toyformer.reporting.figures.titles import conditions
from toyformer.reporting.tables import NO_SIGNAL
from toyformer.runs.results import to_ink
from toyformer.stores import make_store

YOURS = "\U0010fffd"
"""The private character that a drawing is stored as."""


def typed(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Each store's recall of a text, with its ISR and what it is taken for."""
    text = tidied(choices.text)
    picture.drawn_by("recall", **context.glyph_flags(text), **choices.key_flags)
    _add_recalls(picture, context, choices, context.glyphs_with(text))


def drawn(picture: Picture, context: AppContext, choices: Choices) -> None:
    """The same for the user's own drawing."""
    picture.flags = {"char": YOURS, **choices.key_flags}
    _add_recalls(picture, context, choices, _with_drawing(context.glyphs, choices.drawing))
    picture.about_command = "No command takes a drawing, but this page's address keeps it."


def rubbed(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Each store's completion of a glyph that is its own key."""
    char = tidied(choices.text)[0]
    glyphs = context.glyphs_with(char)
    stored = glyphs.pictures_of(char)
    cue = torch.where(_marks(choices.rubbed, glyphs.size), glyphs.mean, stored)
    picture.drawn_by("recall", **context.glyph_flags(char), cue="masked")
    _add_recalls(picture, context, choices, glyphs, cue)
    picture.under_pad = to_ink(stored)
    picture.about_command = "This command draws the same with the lower half rubbed out:"


def _add_recalls(
    picture: Picture,
    context: AppContext,
    choices: Choices,
    glyphs: GlyphSet,
    cue: Pictures | None = None,
) -> None:
    """A card for what is stored, for the cue if there is one, and for each store."""
    setup, text = context.setup(picture.flags, glyphs), picture.flags["char"]
    shown, slots = glyphs.distinct_rows(text)
    count = picture.among(context, choices, fewest=len(shown))
    scene = GlyphTrial(setup, 0, count, shown)
    picture.words = word_lengths(text)
    picture.cards = [Card("stored", to_ink(scene.pixels[slots]))]
    if cue is not None:
        scene.own_cues = cue
        picture.cards.append(Card("cue", to_ink(cue)))

    def measure(name: str) -> tuple[float, Pictures]:
        recall = scene.recall(make_store(name), len(scene.rows), torch.arange(len(shown)))
        return recall.median_isr(), scene.as_shown(recall)[slots]

    plain_names = choices.with_beta(choices.stores)
    each = picture.of_each_store(plain_names, measure)
    recalls = torch.stack([pixels for _, pixels in each.values()])
    # One search for all the stores: reading every glyph is most of its time.
    nearest = glyphs.nearest(recalls)
    nearest[~recalls.any((2, 3))] = LOST
    rows = []
    for (name, (isr, pixels)), found in zip(each.items(), nearest, strict=True):
        reading = taken_for(found, glyphs, text).replace(YOURS, "yours")
        if (found == LOST).all():
            captions, failing = [NO_SIGNAL, "recall fails"], True
        elif cue is None:
            captions, failing = [*verdict(isr).split(": "), reading], isr >= 1
        else:
            # ISR would mislead: similar glyphs count as interference, yet draw the right picture.
            wrong = int((~right_pixels(pixels, shown, glyphs)).sum())
            errors = f"{wrong or 'no'} {'pixel' if wrong <= 1 else 'pixels'} wrong"
            captions, failing = [errors, reading], wrong > 0
        picture.cards.append(Card(plain_names[name], to_ink(pixels), captions, failing))
        rows.append({"store": name, "isr": isr, **setup.columns()})
    results = setup.results("recall", rows)
    picture.conditions = conditions(results)
    picture.captions += results.notes


@functools.lru_cache(1)
def _with_drawing(glyphs: GlyphSet, drawing: str) -> GlyphSet:
    marks = _marks(drawing, glyphs.size)
    if not marks.any():
        raise InputError("draw something on the pad")
    return glyphs.extended({YOURS: to_ink(marks.float())})


def _marks(number: str, size: int) -> Tensor:
    bits = int(number, 16)
    return torch.tensor([bool(bits >> pixel & 1) for pixel in range(size**2)]).view(size, size)
