"""The Recall tab. Its modes differ in what is stored first, the query, and how it is judged."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import Card, Picture
from toyformer.app.text import taken_for, tidied
from toyformer.errors import InputError
from toyformer.evaluation.isr import MAX_ISR, Recall
from toyformer.evaluation.metrics import right_pixels
from toyformer.experiments.scene import Scene
from toyformer.experiments.setup import Setup
from toyformer.glyphs.characters import word_lengths
from toyformer.reporting.figures.bars import verdict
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
    count = picture.among(choices.memories, len(glyphs), fewest=len(rows))
    scene = Scene(Setup(**choices.key_flags, device=context.device, glyphs=glyphs), 0, count, rows)

    def judge(recall: Recall, pixels: Tensor) -> Verdict:
        return _by_isr(recall, taken_for(pixels, glyphs, text))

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
    count = picture.among(choices.memories, len(glyphs))
    scene = Scene(Setup(**choices.key_flags, device=context.device, glyphs=glyphs), 0, count)
    scene.values[0] = scene.as_values(drawing[None])[0]

    def judge(recall: Recall, pixels: Tensor) -> Verdict:
        row = int(glyphs.nearest(pixels, rival=drawing))
        return _by_isr(recall, f"taken for {glyphs.chars[row] if row >= 0 else 'yours'}")

    picture.cards = [Card("stored", to_ink(drawing[None]))]
    _add_recalls(picture, choices, scene, judge)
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
    count = picture.among(choices.memories, len(glyphs))
    scene = Scene(Setup(cue="masked", device=context.device, glyphs=glyphs), 0, count, row)
    scene.own_cues = torch.where(_marks(choices.rubbed, glyphs.size), glyphs.mean, stored)

    def judge(recall: Recall, pixels: Tensor) -> Verdict:
        # ISR would mislead: similar glyphs count as interference, yet draw the right picture.
        wrong = int((~right_pixels(pixels, row, glyphs)).sum())
        errors = f"{wrong or 'no'} {'pixel' if wrong <= 1 else 'pixels'} wrong"
        return [errors, taken_for(pixels, glyphs, char)], wrong > 0

    picture.cards = [Card("stored", to_ink(stored)), Card("cue", to_ink(scene.own_cues))]
    _add_recalls(picture, choices, scene, judge)
    return picture.drawn_by("recall", **context.glyph_flags(char, count), cue="masked")


def _add_recalls(
    picture: Picture,
    choices: Choices,
    scene: Scene,
    judge: Callable[[Recall, Tensor], Verdict],
    slots: Sequence[int] = (0,),
) -> None:
    """A card for each store. `slots` says which of the scene's first memories each glyph shows."""
    plain_names = choices.with_beta(choices.stores)

    def card(name: str) -> Card:
        recall = scene.recall(make_store(name), len(scene.rows), torch.arange(max(slots) + 1))
        pixels = scene.as_pictures(recall)[list(slots)]
        if not pixels.isfinite().all():
            raise InputError("its recall holds NaN or infinity")
        return Card(plain_names[name], to_ink(pixels), *judge(recall, pixels))

    picture.cards += picture.of_each_store(plain_names, card).values()


def _by_isr(recall: Recall, reading: str) -> Verdict:
    isr = recall.median_isr()
    captions = verdict(isr).split(": ") if isr < MAX_ISR else ["no signal", "recall fails"]
    return [*captions, reading], isr >= 1


def _marks(number: str, size: int) -> Tensor:
    bits = int(number, 16)
    return torch.tensor([bool(bits >> pixel & 1) for pixel in range(size**2)]).view(size, size)
