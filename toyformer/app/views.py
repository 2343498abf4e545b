"""What each tab shows for its controls, from the experiments and figures that the commands use."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec

import torch
from torch import Tensor

from toyformer.app import markup
from toyformer.errors import InputError
from toyformer.evaluation.trained import TrainedModel
from toyformer.experiments.interference import measure_interference
from toyformer.experiments.random_memories import Setup
from toyformer.experiments.scene import Scene, Staging
from toyformer.experiments.weights import measure_weights
from toyformer.glyphs import GlyphSet
from toyformer.glyphs.characters import characters_in
from toyformer.glyphs.loading import including
from toyformer.memories.grids import doubling
from toyformer.reporting.bars import verdict, weight_bars
from toyformer.reporting.curves import isr_chart
from toyformer.reporting.style import house_style
from toyformer.results import to_ink
from toyformer.settings import GlyphSource
from toyformer.stores import make_store, name_of

TYPED, DRAWN, RUBBED = "A character", "My own drawing", "A character, partly rubbed out"
PAPER, INK, UNKNOWN = "0", "1", "2"
"""A pixel of the pad, whose value is a string of them."""
LONGEST_WORD = 12

P = ParamSpec("P")
_one_at_a_time = threading.Lock()  # matplotlib's settings and torch's thread count are global


def _view(
    show: Callable[Concatenate["Views", P], str],
) -> Callable[Concatenate["Views", P], str]:
    """Bad input becomes a message on the page, and the app goes on."""

    @functools.wraps(show)
    def guarded(self: "Views", /, *args: P.args, **kwargs: P.kwargs) -> str:
        try:
            with _one_at_a_time, house_style(), torch.no_grad():
                return show(self, *args, **kwargs)
        except InputError as error:
            return markup.message(f"{str(error)[0].upper()}{str(error)[1:]}.", failing=True)

    return guarded


@dataclass(eq=False)
class Views:
    """The glyphs and models on show."""

    glyphs: GlyphSet
    source: GlyphSource
    models: dict[str, list[TrainedModel]] = field(default_factory=dict)
    device: str = "cpu"

    def __post_init__(self) -> None:
        # Adding a character from outside the set copies the set, too slowly to repeat on a drag.
        self._glyphs_with = functools.lru_cache(4)(lambda c: including(self.glyphs, c, self.source))

    @_view
    def recall(
        self,
        mode: str,
        text: str,
        pad: str,
        stores: Sequence[str],
        memories: float,
        dim: float,
        beta: float,
        similarity: float,
    ) -> str:
        """Each store's recall of one glyph, with its ratio and what it is taken for."""
        if not stores:
            raise InputError("choose at least one store")
        count = _within("memories", memories, 1, len(self.glyphs))
        similarity = _fraction(similarity)
        staging = Staging(_within("the key dimension", dim, 2, 256), similarity, device=self.device)
        glyphs, cue, first = self.glyphs, None, torch.tensor([0])
        if mode == DRAWN:
            own = self._marked(pad, INK).float()
            if not own.any():
                raise InputError("draw something on the pad")
            scene = Scene(glyphs, first[:0], count, staging, own=own)
        else:
            char = _one_character(text)
            glyphs = self._glyphs_with(char)
            staging = Staging(cue="masked", device=self.device) if mode == RUBBED else staging
            scene = Scene(glyphs, glyphs.rows(char), count, staging)
        shown = [markup.card("stored", to_ink(scene.pixels[:1]))]
        if mode == RUBBED:
            cue = torch.where(self._marked(pad, UNKNOWN), glyphs.mean, scene.pixels[:1])
            shown.append(markup.card("cue", to_ink(cue)))
        for name in stores:
            drawn, ratio = scene.recall(make_store(_with_beta(name, beta)), count, first, cue)
            nearest = int(glyphs.nearest(drawn, rival=scene.pixels[0] if mode == DRAWN else None))
            taken = f"taken for {glyphs.chars[nearest] if nearest >= 0 else 'your drawing'}"
            isr = float(ratio)
            shown.append(
                markup.card(name, to_ink(drawn), *verdict(isr).split(": "), taken, failing=isr >= 1)
            )
        return markup.cards(f"Among {count:,} {'memory' if count == 1 else 'memories'}", shown)

    def pad_for(self, mode: str, text: str) -> str:
        """What the pad starts with: nothing to draw on, or the character to rub out."""
        pixels = torch.zeros_like(self.glyphs.mean)
        try:
            if mode == RUBBED:
                glyphs = self._glyphs_with(_one_character(text))
                pixels = glyphs.pixels[glyphs.rows(text)[0]]
        except InputError:
            pass  # the recall beside the pad says what is wrong
        return "".join(INK if pixel > 0.5 else PAPER for pixel in pixels.flatten().tolist())

    def _marked(self, pad: str, mark: str) -> Tensor:
        size = self.glyphs.size
        cells = (pad or "").ljust(size**2, PAPER)[: size**2]
        return torch.tensor([cell == mark for cell in cells]).view(size, size)

    @_view
    def weights(self, store: str, memories: float, beta: float) -> str:
        """Every memory's weight in one recall."""
        count = _within("memories", memories, 1, 4096)
        results = measure_weights(
            [_with_beta(store, beta)], [count], Setup(64, 1, device=self.device)
        )
        isr = float(results.table["isr"].iloc[0])
        said = markup.message(f"Among {count:,} memories, {verdict(isr)}.", failing=isr >= 1)
        return said + markup.chart(weight_bars(results), "each memory's weight")

    @_view
    def capacity(self, stores: Sequence[str], dim: float, similarity: float) -> str:
        """Measured and predicted curves, and the capacities that the predictions give."""
        if not stores:
            raise InputError("choose at least one store")
        setup = Setup(
            _within("the key dimension", dim, 2, 256), 64, _fraction(similarity), device=self.device
        )
        grid = sorted({*doubling(4, 4096), setup.dim})
        table = measure_interference(stores, grid, setup, trials=2).table
        capacities = {
            s: make_store(s).capacity(setup.dim, similarity=setup.similarity) for s in stores
        }
        known = [f"{name} {count:,.0f}" for name, count in capacities.items() if count < 2**60]
        said = markup.message(f"Predicted capacity: {'; '.join(known)}.") if known else ""
        return said + markup.chart(
            isr_chart(table, "Interference"), "interference against memories"
        )

    @_view
    def trained(self, text: str, memories: float) -> str:
        """A word as each trained model draws it."""
        word = "".join(characters_in(text or ""))
        if not 0 < len(word) <= LONGEST_WORD:
            raise InputError(f"type from 1 to {LONGEST_WORD} characters")
        count = max(_within("memories", memories, 1, self.most_for_models()), len(set(word)))
        shown: list[str] = []
        for label, same in self.models.items():
            # Models that hold glyphs in their weights come in a few sizes: take the nearest.
            model = min(same, key=lambda model: abs(model.task.memories[0] - count))
            glyphs, in_weights = model.task.including(word).glyphs, model.task.fixed_memories
            shown = shown or [markup.card("stored", to_ink(glyphs.pixels[glyphs.rows(word)]))]
            drawn = model.draw(word, memories=None if in_weights else count)
            lines = [f"taken for {''.join(glyphs.chars[row] for row in glyphs.nearest(drawn))}"]
            if in_weights:
                lines.append(f"holds {model.task.memories[0]:,} glyphs")
                if lost := model.task.unseen(word):
                    lines.append(f"never stored {''.join(lost)}")
            shown.append(markup.card(label, to_ink(drawn), *lines))
        return markup.cards(f"Among {count:,} memories", shown)

    def most_for_models(self) -> int:
        """The most memories that every trained model can be given."""
        return min(4096, *(len(same[0].task.glyphs) for same in self.models.values()))


def _one_character(text: str) -> str:
    chars = characters_in(text or "")
    if len(chars) != 1:
        raise InputError("type one character")
    return chars[0]


def _within(name: str, value: float | None, low: int, high: int) -> int:
    if value is None or not low <= value <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}")
    return round(value)


def _fraction(similarity: float | None) -> float:
    if similarity is None or not 0 < similarity <= 1:
        raise InputError("the query similarity must be above 0 and at most 1")
    return similarity


def _with_beta(name: str, beta: float) -> str:
    """β goes to the stores that have one."""
    if beta is None or not beta > 0:
        raise InputError("β must be above 0")
    return name_of(make_store(name).with_defaults(beta=beta))
