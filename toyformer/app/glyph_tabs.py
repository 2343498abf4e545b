"""The tabs that show glyphs."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from toyformer.app.choices import Choices
from toyformer.app.exhibit import Exhibit
from toyformer.app.picture import Card, Picture, among, joined
from toyformer.errors import InputError
from toyformer.evaluation.isr import MAX_ISR, Recall
from toyformer.evaluation.metrics import right_pixels
from toyformer.experiments.forgetting import measure_forgetting
from toyformer.experiments.scene import Scene
from toyformer.experiments.setup import Setup
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.characters import characters_in, word_lengths
from toyformer.memories.grids import doubling
from toyformer.reporting.bars import verdict
from toyformer.reporting.forgetting import forgetting_figures
from toyformer.results import to_ink
from toyformer.stores import make_store

LONGEST_TEXT = 16
MOST_MEMORIES = 4096


def typed(exhibit: Exhibit, choices: Choices) -> Picture:
    """Each store's recall of a text, with its ISR and what it is taken for."""
    text = _tidied(choices.text)
    glyphs = exhibit.glyphs_with(text)
    rows, slots = glyphs.distinct_rows(text)
    count = max(min(choices.memories, len(glyphs)), len(rows))
    setup = Setup(choices.dim, choices.similarity, device=exhibit.device, glyphs=glyphs)
    scene = Scene(setup, 0, count, rows)
    picture = Picture(among(count, choices.memories), words=word_lengths(text))

    def card(name: str) -> Card:
        store = make_store(choices.with_beta(name))
        recall = scene.recall(store, count, torch.arange(len(rows)))
        drawn = scene.as_pictures(recall)[slots]
        return _judged_by_isr(name, drawn, recall, _read(drawn, glyphs, text))

    cards = picture.of_each_store(choices.stores, card)
    picture.cards = [Card("stored", to_ink(scene.pixels[slots])), *cards.values()]
    keys = {"dim": choices.dim, "similarity": choices.similarity}
    return picture.drawn_by(
        "recall", **_flags(exhibit, map(choices.with_beta, cards), text, count), **keys
    )


def drawn(exhibit: Exhibit, choices: Choices) -> Picture:
    """The same for the user's own drawing."""
    glyphs, own = exhibit.glyphs, _marks(choices.drawing, exhibit.glyphs.size).float()
    if not own.any():
        raise InputError("draw something on the pad")
    count, first = min(choices.memories, len(glyphs)), torch.tensor([0])
    setup = Setup(choices.dim, choices.similarity, device=exhibit.device, glyphs=glyphs)
    scene = Scene(setup, 0, count)
    scene.values[0] = scene.as_values(own[None])[0]
    picture = Picture(among(count, choices.memories))

    def card(name: str) -> Card:
        recall = scene.recall(make_store(choices.with_beta(name)), count, first)
        recalled = scene.as_pictures(recall)
        row = int(glyphs.nearest(recalled, rival=own))
        return _judged_by_isr(name, recalled, recall, glyphs.chars[row] if row >= 0 else "yours")

    cards = picture.of_each_store(choices.stores, card)
    picture.cards = [Card("stored", to_ink(own[None])), *cards.values()]
    picture.about_command = "No command takes a drawing, but this page's address keeps it."
    return picture


def rubbed(exhibit: Exhibit, choices: Choices) -> Picture:
    """Each store's completion of a glyph that is its own key."""
    char = _tidied(choices.text)[0]
    glyphs = exhibit.glyphs_with(char)
    count, row = min(choices.memories, len(glyphs)), glyphs.rows(char)
    scene = Scene(Setup(cue="masked", device=exhibit.device, glyphs=glyphs), 0, count, row)
    stored = scene.pixels[:1]
    scene.own_cues = cue = torch.where(_marks(choices.rubbed, glyphs.size), glyphs.mean, stored)
    picture = Picture(among(count, choices.memories), under_pad=to_ink(stored))

    def card(name: str) -> Card:
        # ISR would mislead: similar glyphs count as interference, yet draw the right picture.
        store = make_store(choices.with_beta(name))
        recalled = scene.as_pictures(scene.recall(store, count, torch.tensor([0])))
        wrong = int((~right_pixels(recalled, row, glyphs)).sum())
        pixels = f"{wrong or 'no'} {'pixel' if wrong <= 1 else 'pixels'} wrong"
        captions = [pixels, f"taken for {_read(recalled, glyphs, char)}"]
        return Card(name, to_ink(recalled), captions, failing=wrong > 0)

    cards = picture.of_each_store(choices.stores, card)
    picture.cards = [Card("stored", to_ink(stored)), Card("cue", to_ink(cue)), *cards.values()]
    picture.about_command = "This command draws the same with the lower half rubbed out:"
    return picture.drawn_by(
        "recall", **_flags(exhibit, map(choices.with_beta, cards), char, count), cue="masked"
    )


def forgetting(exhibit: Exhibit, choices: Choices) -> Picture:
    """Each store's recall of a text at each age, from the newest to the oldest."""
    text = _tidied(choices.text).replace(" ", "")[:4]  # as many as the demo's grid shows
    glyphs = exhibit.glyphs_with(text)
    count = max(min(choices.memories, len(glyphs), MOST_MEMORIES), len(characters_in(text)))
    setup = Setup(choices.dim, choices.similarity, device=exhibit.device, glyphs=glyphs)
    picture = Picture(among(count, choices.memories))
    ages = sorted({0, *doubling(4, count - 1)[::2], count - 1})  # few enough for a phone's width
    each = picture.of_each_store(
        choices.aged, lambda name: measure_forgetting([name], text, count, ages, setup)
    )
    picture.chart = lambda: next(
        f for name, f in forgetting_figures(joined(each)) if name == "grid"
    )
    keys = {"dim": choices.dim, "similarity": choices.similarity}
    return picture.drawn_by("forgetting", **_flags(exhibit, each, text, count), ages=ages, **keys)


def trained(exhibit: Exhibit, choices: Choices) -> Picture:
    """A text as each trained model draws it, the best model first."""
    if (comparison := exhibit.comparison) is None:
        return Picture(
            "No trained models",
            caption="Start the app with a folder that toyformer train or toyformer compare left: "
            "toyformer app --run FOLDER",
        )
    text = _tidied(choices.text)
    tasks = [same[0].task for same in comparison.models.values()]
    most = min(MOST_MEMORIES, *(len(task.glyphs) for task in tasks))
    count = max(min(choices.memories, most), len(set(characters_in(text))))
    in_context = [task for task in tasks if not task.fixed_memories]
    heading = among(count, choices.memories) if in_context else "Glyphs held in the weights"
    picture = Picture(heading, words=word_lengths(text), problems=[*comparison.missing])
    glyphs = tasks[0].including(text).glyphs
    picture.cards.append(Card("stored", to_ink(glyphs.pixels[glyphs.rows(text)])))
    for rank, (label, same) in enumerate(comparison.models.items(), 1):
        # Models that hold glyphs in their weights come in a few sizes: take the nearest.
        model = min(same, key=lambda model: abs(model.task.memories[0] - count))
        task = model.task
        try:
            pixels = model.draw(text, memories=None if task.fixed_memories else count)
            captions = [f"taken for {_read(pixels, task.including(text).glyphs, text)}"]
        except InputError as error:
            picture.problems.append(f"Cannot show {label}: {error}.")
            continue
        captions.append(f"score {comparison.scores[label]:.3f}")
        if task.fixed_memories:
            captions.append(f"holds {task.memories[0]:,} glyphs")
            if lost := task.unseen(text):
                captions.append(f"never stored {''.join(lost)}")
        picture.cards.append(Card(f"{rank}. {label}", to_ink(pixels), captions))

    held_out = min((len(task.glyphs.splits[task.split]) for task in in_context), default=count)
    if 0 < len(in_context) < len(tasks):
        picture.about_command = "No one command draws models of these different tasks."
    elif count > held_out:
        picture.about_command = f"A command can draw these among at most {held_out:,} memories."
    else:
        memories = count if in_context else None
        picture.drawn_by("recall", run=comparison.folder, char=text, memories=memories)
    return picture


def _tidied(text: str) -> str:
    """The characters that can be seen, with one space between words."""
    if not 0 < len(characters_in(text)) <= LONGEST_TEXT:
        raise InputError(f"type from 1 to {LONGEST_TEXT} characters")
    return " ".join(filter(None, ("".join(characters_in(word)) for word in text.split())))


def _read(pixels: Tensor, glyphs: GlyphSet, text: str) -> str:
    """`text` with each character replaced by the glyph that its recall is nearest to."""
    nearest = iter(glyphs.nearest(pixels).tolist())

    def read(char: str) -> str:
        row = next(nearest)
        return char if row == glyphs.rows(char) else glyphs.chars[row]  # Α and A share a row

    return "".join(char if char == " " else read(char) for char in text)


def _judged_by_isr(name: str, pixels: Tensor, recall: Recall, taken_for: str) -> Card:
    if not pixels.isfinite().all():
        raise InputError("its recall holds NaN or infinity")
    isr = recall.median_isr()
    captions = verdict(isr).split(": ") if isr < MAX_ISR else ["no signal", "recall fails"]
    return Card(name, to_ink(pixels), [*captions, f"taken for {taken_for}"], failing=isr >= 1)


def _marks(number: str, size: int) -> Tensor:
    bits = int(number, 16)
    return torch.tensor([bool(bits >> pixel & 1) for pixel in range(size**2)]).view(size, size)


def _flags(exhibit: Exhibit, stores: Iterable[str], text: str, count: int) -> dict[str, Any]:
    source = exhibit.source.model_dump(exclude_defaults=True)
    return {"stores": list(stores), "char": text, "memories": count, **source}
