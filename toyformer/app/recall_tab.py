"""The Recall tab. Its modes differ in what is stored first, the query, and how it is judged."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import Card, Picture
from toyformer.app.text import LOST, taken_for, tidied
from toyformer.errors import InputError
from toyformer.evaluation.metrics import right_pixels
from toyformer.experiments.scene import Scene
from toyformer.experiments.setup import Setup
from toyformer.glyphs.characters import word_lengths
from toyformer.glyphs.glyph_set import Pictures, Rows
from toyformer.reporting.figures.bars import verdict
from toyformer.reporting.figures.titles import conditions
from toyformer.reporting.tables import NO_SIGNAL
from toyformer.results import to_ink
from toyformer.stores import make_store

Verdict = tuple[list[str], bool]
"""A recall's captions, and whether it fails."""


def typed(context: AppContext, choices: Choices) -> Picture:
    """Each store's recall of a text, with its ISR and what it is taken for."""
    text = tidied(choices.text)
    glyphs = context.glyphs_with(text)
    rows, slots = glyphs.distinct_rows(text)
    picture = Picture(words=word_lengths(text))
    count = picture.among(context, choices, fewest=len(rows))
    scene = Scene(context.setup(choices, glyphs=glyphs), 0, count, rows)

    def judge(isr: float, pixels: Pictures, nearest: Rows) -> Verdict:
        return _by_isr(isr, taken_for(nearest, glyphs, text))

    picture.cards = [Card("stored", to_ink(scene.pixels[slots]))]
    _add_recalls(picture, choices, scene, judge, slots.tolist())
    return picture.drawn_by("recall", **context.glyph_flags(text, count), **choices.key_flags)


def drawn(context: AppContext, choices: Choices) -> Picture:
    """The same for the user's own drawing."""
    glyphs = context.glyphs
    drawing = _marks(choices.drawing, glyphs.size).float()
    if not drawing.any():
        raise InputError("draw something on the pad")
    picture = Picture(about_command="No command takes a drawing, but this page's address keeps it.")
    count = picture.among(context, choices)
    scene = Scene(context.setup(choices, glyphs=glyphs), 0, count)
    scene.values[0] = scene.as_values(drawing[None])[0]

    def judge(isr: float, pixels: Pictures, nearest: Rows) -> Verdict:
        return _by_isr(isr, f"taken for {glyphs.chars[nearest] if nearest >= 0 else 'yours'}")

    picture.cards = [Card("stored", to_ink(drawing[None]))]
    _add_recalls(picture, choices, scene, judge, rival=drawing)
    return picture


def rubbed(context: AppContext, choices: Choices) -> Picture:
    """Each store's completion of a glyph that is its own key."""
    char = tidied(choices.text)[0]
    glyphs = context.glyphs_with(char)
    row = glyphs.rows(char)
    stored = glyphs.pixels[row]
    picture = Picture(
        under_pad=to_ink(stored),
        about_command="This command draws the same with the lower half rubbed out:",
    )
    count = picture.among(context, choices)
    setup = Setup(dim=glyphs.size**2, cue="masked", device=context.device, glyphs=glyphs)
    scene = Scene(setup, 0, count, row)
    scene.own_cues = torch.where(_marks(choices.rubbed, glyphs.size), glyphs.mean, stored)

    def judge(isr: float, pixels: Pictures, nearest: Rows) -> Verdict:
        # ISR would mislead: similar glyphs count as interference, yet draw the right picture.
        wrong = int((~right_pixels(pixels, row, glyphs)).sum())
        errors = f"{wrong or 'no'} {'pixel' if wrong <= 1 else 'pixels'} wrong"
        return [errors, taken_for(nearest, glyphs, char)], wrong > 0

    picture.cards = [Card("stored", to_ink(stored)), Card("cue", to_ink(scene.own_cues))]
    _add_recalls(picture, choices, scene, judge)
    return picture.drawn_by("recall", **context.glyph_flags(char, count), cue="masked")


def _add_recalls(
    picture: Picture,
    choices: Choices,
    scene: Scene,
    judge: Callable[[float, Pictures, Rows], Verdict],
    slots: Sequence[int] = (0,),
    rival: Pictures | None = None,
) -> None:
    """A card for each store. `slots` says which of the scene's first memories each glyph shows."""
    plain_names = choices.with_beta(choices.stores)
    setup = scene.setup
    assert setup.glyphs is not None

    def measure(name: str) -> tuple[float, Pictures]:
        recall = scene.recall(make_store(name), len(scene.rows), torch.arange(max(slots) + 1))
        if not recall.interference.isfinite().all():
            raise InputError("its recall holds NaN or infinity")
        return recall.median_isr(), scene.as_shown(recall)[list(slots)]

    each = picture.of_each_store(plain_names, measure)
    recalls = torch.stack([pixels for _, pixels in each.values()])
    # One search for all the stores: reading every glyph is most of its time.
    nearest = setup.glyphs.nearest(recalls, rival)
    nearest[~recalls.any((2, 3))] = LOST
    rows = []
    for (name, (isr, pixels)), found in zip(each.items(), nearest, strict=True):
        if (found == LOST).all():
            captions, failing = [NO_SIGNAL, "recall fails"], True
        else:
            captions, failing = judge(isr, pixels, found)
        picture.cards.append(Card(plain_names[name], to_ink(pixels), captions, failing))
        rows.append({"store": name, "isr": isr, **setup.columns()})
    results = setup.results("recall", rows)
    picture.conditions = conditions(results)
    picture.captions += results.notes


def _by_isr(isr: float, reading: str) -> Verdict:
    return [*verdict(isr).split(": "), reading], isr >= 1


def _marks(number: str, size: int) -> Tensor:
    bits = int(number, 16)
    return torch.tensor([bool(bits >> pixel & 1) for pixel in range(size**2)]).view(size, size)
