"""A look inside a trained model: how much each memory weighed in one recall."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import pandas as pd
import torch
from torch import Tensor

from toyformer.errors import InputError
from toyformer.glyphs.characters import characters_in
from toyformer.glyphs.glyph_set import Pictures
from toyformer.model import ContextMemory, Transformer, WeightMemory

if TYPE_CHECKING:  # a trained model's `inspect` calls this module
    from toyformer.evaluation.trained import TrainedModel

COLUMNS = ["layer", "head", "position", "char", "weight", "is_target"]
HEAVIEST = 8
L = TypeVar("L", ContextMemory, WeightMemory)


@dataclass(frozen=True)
class Inspection:
    """One recall. `table` has a row for each token or hidden unit, in each layer and head."""

    table: pd.DataFrame
    """`COLUMNS`, and `picture`: which of `pictures` stands for the row."""
    pictures: Pictures
    wanted: Pictures
    drawn: Pictures
    taken_for: str

    def heaviest(self) -> pd.DataFrame:
        """The few that weigh most in each layer and head. A memory's tokens are taken together.

        `share` is a weight over the summed sizes of all the head's weights.
        """
        table, head = self.table, ["layer", "head"]
        total = table["weight"].abs().groupby([table[name] for name in head]).transform("sum")
        table = table.assign(share=(table["weight"] / total).fillna(0))
        table = table.assign(size=table["share"].abs(), target=table["share"] * table["is_target"])
        table["target_share"] = table.groupby(head)["target"].transform("sum")
        same = [*head, "picture", "char", "is_target", "target_share"]
        merged = table.groupby(same)[["share", "size"]].sum().reset_index()
        ranked = merged.sort_values([*head, "size"], ascending=[True, True, False])
        return ranked.groupby(head).head(HEAVIEST).drop(columns="size")


def can_inspect(model: "TrainedModel") -> bool:
    """A user's own module has no weights to show."""
    kind = WeightMemory if model.task.fixed_memories else ContextMemory
    blocks = model.transformer.blocks
    return any(isinstance(layer, kind) for block in blocks for layer in block.children())


@torch.no_grad()
def inspect(model: "TrainedModel", text: str, memories: int | None, seed: int) -> Inspection:
    """The recall that `model.draw` makes of one character, in the layers that its task studies."""
    if len(chars := characters_in(text)) != 1:
        raise InputError(f"one recall is of one character, and {text!r} has {len(chars)}")
    if not can_inspect(model):
        raise InputError(f"{model.task.store} is no store, so it has no weights to look at")
    transformer, glyphs = model.transformer, model.task.including(text).glyphs
    inputs = model.prompt(text, memories, seed)
    if not model.task.fixed_memories:  # whole, however many there are: `draw` may take pieces
        rows, asked = model.task.stored(text, memories, seed)
        inputs = model.on_own_device((*inputs[:2], glyphs.pixels[rows][None]))
    with transformer.watching(ContextMemory) as tokens, transformer.watching(WeightMemory) as units:
        drawn = transformer(*inputs)[0, 0].sigmoid().float().cpu()
    target, tables = int(glyphs.rows(text)), []
    if model.task.fixed_memories:
        added: list[Pictures] = []
        for layer, head, weights, adds in _hidden_units(transformer, units):
            rows, first = glyphs.nearest(glyphs.mean + adds), sum(len(part) for part in added)
            names = [glyphs.chars[row] for row in rows]
            tables.append(_rows(layer, head, weights, names, rows == target, first))
            # Grey is no change. Each picture is as dark, or as light, as it can be.
            added.append(0.5 + 0.5 * adds / adds.abs().amax((1, 2), keepdim=True).clamp(min=1e-30))
        pictures = torch.cat(added)
    else:
        pictures = torch.cat([glyphs.pixels[rows], torch.zeros_like(drawn)[None]])
        per_memory = model.task.tokens_for(1)
        for layer, head, weights in _tokens(transformer, tokens, len(rows)):
            # In a causal model the query reads its own token too, which holds no glyph.
            memory = torch.arange(len(weights)) // per_memory
            own = torch.cat([rows, torch.tensor([-1])])[memory]
            names = [glyphs.chars[row] if row >= 0 else "" for row in own.tolist()]
            table = _rows(layer, head, weights, names, memory == asked, 0)
            tables.append(table.assign(picture=memory.numpy()))
    taken_for = glyphs.chars[int(glyphs.nearest(drawn))]
    table = pd.concat(tables, ignore_index=True)
    return Inspection(table, pictures, glyphs.pixels[target], drawn, taken_for)


def _rows(
    layer: int, head: int, weights: Tensor, chars: list[str], is_target: Tensor, first: int
) -> pd.DataFrame:
    columns = (
        layer,
        head,
        range(len(chars)),
        chars,
        weights.cpu().double().numpy(),
        is_target.numpy(),
    )
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    return table.assign(picture=first + table["position"])


def _tokens(
    transformer: Transformer, inputs: dict[ContextMemory, Tensor], count: int
) -> Iterator[tuple[int, int, Tensor]]:
    """Each layer, head, and the weights with which the last token, the query, reads."""
    for layer, (memory, x) in _by_block(transformer, inputs):
        writers = None if transformer.causal else count
        weights = memory.weights(x, writers, first=x.shape[1] - 1)[0, :, 0]
        yield from ((layer, head, own) for head, own in enumerate(weights))


def _hidden_units(
    transformer: Transformer, inputs: dict[WeightMemory, Tensor]
) -> Iterator[tuple[int, int, Tensor, Pictures]]:
    """Each layer, head, its units' weights, and what each unit adds to the pixels' log-odds.

    A unit's value goes straight through the output layer, leaving out any later block.
    """
    to_pixels = transformer.to_pixels.weight * transformer.norm.weight * transformer.gain()
    for layer, (memory, x) in _by_block(transformer, inputs):
        values, outputs = memory.values.chunk(memory.heads), to_pixels.chunk(memory.heads, 1)
        for head, weights in enumerate(memory.weights(x)[0, 0]):
            adds = (weights.sign()[:, None] * values[head]) @ outputs[head].T
            yield layer, head, weights, adds.float().cpu().view(-1, *transformer.mean_glyph.shape)


def _by_block(
    transformer: Transformer, inputs: dict[L, Tensor]
) -> list[tuple[int, tuple[L, Tensor]]]:
    """Each watched layer with its input, numbered by its block. A user's module is passed over."""
    blocks = enumerate(transformer.blocks)
    return [
        (n, (own, x)) for n, block in blocks for own, x in inputs.items() if own in block.children()
    ]
