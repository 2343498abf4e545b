"""The Recall tab. Its modes differ in what is stored first, the query, and how it is judged."""

import functools

import torch
from torch import Tensor

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import Card, Picture
from toyformer.app.text import LOST, normalize_text, taken_for_caption
from toyformer.data.glyphs import GlyphSet
from toyformer.data.glyphs.characters import word_lengths
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.errors import InputError
from toyformer.evaluation.isr import LOST_ISR, MAX_ISR
from toyformer.evaluation.metrics import correct_pixels
from toyformer.experiments.glyph_trial import GlyphTrial
from toyformer.reporting.figures.titles import title_conditions
from toyformer.reporting.tables import NO_SIGNAL, format_isr
from toyformer.runs.results import to_ink
from toyformer.stores import make_store

DRAWING_CHAR = "\U0010fffd"
"""A drawing is stored under this private-use character."""


def draw_typed_text(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Show each store's recall of a text, with its ISR and what it is taken for."""
    text = normalize_text(choices.text)
    picture.set_command("recall", **context.glyph_flags(text), **choices.key_flags)
    _add_recalls(picture, context, choices, context.glyphs_with(text))


def draw_sketch(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Show each store's recall of the user's own drawing."""
    picture.flags = {"char": DRAWING_CHAR, **choices.key_flags}
    _add_recalls(picture, context, choices, _with_drawing(context.glyphs, choices.drawing))
    picture.command_note = "No command accepts a drawing, but this page's URL includes yours."


def draw_rubbed_out(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Show each store's completion of a partly erased glyph that is its own key."""
    char = normalize_text(choices.text)[0]
    glyphs = context.glyphs_with(char)
    stored = glyphs.pictures_of(char)
    cue = torch.where(_decode_pad_mask(choices.rubbed, glyphs.size), glyphs.mean, stored)
    picture.set_command("recall", **context.glyph_flags(char), cue="masked")
    _add_recalls(picture, context, choices, glyphs, cue)
    picture.pad_background = to_ink(stored)
    picture.command_note = "This command draws the same picture with the lower half rubbed out:"


def _add_recalls(
    picture: Picture,
    context: AppContext,
    choices: Choices,
    glyphs: GlyphSet,
    cue: Pictures | None = None,
) -> None:
    """Add a card for what is stored, one for the cue if there is one, and one for each store."""
    setup, text = context.make_setup(picture.flags, glyphs), picture.flags["char"]
    text_rows, slots = glyphs.unique_rows(text)
    count = picture.resolve_memories(context, choices, fewest=len(text_rows))
    trial = GlyphTrial(setup, 0, count, text_rows)
    picture.words = word_lengths(text)
    picture.cards = [Card("stored", to_ink(trial.pixels[slots]))]
    if cue is not None:
        trial.custom_cues = cue
        picture.cards.append(Card("cue", to_ink(cue)))

    def measure(name: str) -> tuple[list[float], Pictures]:
        recall = trial.recall(make_store(name), len(trial.rows), torch.arange(len(text_rows)))
        ratios = recall.angles(trial.mean_value).radians.tan()
        # A recall at a right angle or more to its target has no signal.
        ratios = ratios.where(ratios >= 0, MAX_ISR).clamp(max=MAX_ISR)
        return ratios[slots].tolist(), trial.as_display_pictures(recall)[slots]

    plain_names = choices.with_beta(choices.stores)
    by_store = picture.measure_each_store(plain_names, measure)
    recalls = torch.stack([pixels for _, pixels in by_store.values()])
    # One search serves all the stores, since most of its time goes into reading every glyph.
    nearest = glyphs.nearest(recalls)
    nearest[~recalls.any((2, 3))] = LOST
    rows = []
    for (name, (ratios, pixels)), nearest_rows in zip(by_store.items(), nearest, strict=True):
        reading = taken_for_caption(nearest_rows, glyphs, text).replace(DRAWING_CHAR, "yours")
        if (nearest_rows == LOST).all():
            captions, failing = _verdict([MAX_ISR] * len(ratios)), True
        elif cue is None:
            captions, failing = [*_verdict(ratios), reading], max(ratios) >= 1
        else:
            # ISR would mislead: similar glyphs count as interference, yet draw the right picture.
            wrong = int((~correct_pixels(pixels, text_rows, glyphs)).sum())
            errors = f"{wrong or 'no'} {'pixel' if wrong <= 1 else 'pixels'} wrong"
            captions, failing = [errors, reading], wrong > 0
        picture.cards.append(Card(plain_names[name], to_ink(pixels), captions, failing))
        rows.append({"store": name, **setup.condition_columns()})
    results = setup.results("recall", rows)
    picture.conditions = title_conditions(results)
    picture.captions += results.notes


def _verdict(ratios: list[float]) -> list[str]:
    """Return the captions for a text whose characters came back with these ISRs.

    Each character is judged by itself, since a median would hide the ones that are lost.
    """
    worst, recalled = max(ratios), sum(ratio < 1 for ratio in ratios)
    isr = f"ISR {format_isr(worst)}" if worst < LOST_ISR else NO_SIGNAL
    if len(ratios) == 1:
        return [isr, "recall works" if recalled else "recall fails"]
    worst_isr = f"worst {isr}" if worst < LOST_ISR else f"worst has {NO_SIGNAL}"
    return [worst_isr, f"{recalled} of {len(ratios)} recalled"]


@functools.lru_cache(1)
def _with_drawing(glyphs: GlyphSet, drawing: str) -> GlyphSet:
    mask = _decode_pad_mask(drawing, glyphs.size)
    if not mask.any():
        raise InputError("draw something on the pad")
    return glyphs.with_bitmaps({DRAWING_CHAR: to_ink(mask.float())})


def _decode_pad_mask(number: str, size: int) -> Tensor:
    bits = int(number, 16)
    return torch.tensor([bool(bits >> pixel & 1) for pixel in range(size**2)]).view(size, size)
