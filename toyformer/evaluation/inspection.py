"""A look inside a trained model: how much each memory weighed in one recall."""

from dataclasses import dataclass
from typing import TypeVar

import pandas as pd
import torch
from torch import Tensor, nn

from toyformer.glyphs.glyph_set import GlyphSet, Pictures, Rows
from toyformer.model import ContextMemory, Transformer, WeightMemory
from toyformer.model.learned import LearnedStore
from toyformer.tasks import Inputs

COLUMNS = ["layer", "head", "position", "char", "weight", "is_target"]
Row = tuple[object, ...]
"""Its values of `COLUMNS`, and then the number of its picture."""
HEAVIEST = 8
WHY_NONE = "it is no store, or its recall is not a weighted sum of the values"
L = TypeVar("L", bound=nn.Module)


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
        table = self.table.copy()
        head = ["layer", "head"]
        table["size"] = table["weight"].abs()
        table["share"] = (table["weight"] / table.groupby(head)["size"].transform("sum")).fillna(0)
        table["target_share"] = table["share"] * table["is_target"]
        table["target_share"] = table.groupby(head)["target_share"].transform("sum")
        same = [*head, "picture", "char", "is_target", "target_share"]
        merged = table.groupby(same)[["share", "size"]].sum().reset_index()
        ranked = merged.sort_values([*head, "size"], ascending=[True, True, False])
        return ranked.groupby(head).head(HEAVIEST).drop(columns="size")


def has_weights(layer: torch.nn.Module) -> bool:
    return not isinstance(layer.store, LearnedStore) or layer.store.has_weights()


def layers_by_block(transformer: Transformer, kind: type[L]) -> dict[int, L]:
    """The layers of one class, by their block's number. Any with no weights is passed over."""
    return {
        number: layer
        for number, block in enumerate(transformer.blocks)
        for layer in block.children()
        if isinstance(layer, kind) and has_weights(layer)
    }


def inspect_context(
    transformer: Transformer,
    inputs: Inputs,
    glyphs: GlyphSet,
    stored: Rows,
    asked: int,
    tokens_per_memory: int,
) -> Inspection:
    """The weights with which the query, the last token, reads the `stored` glyphs' tokens."""
    with transformer.watching(ContextMemory) as seen:
        drawn = _draw(transformer, inputs)
    # In a causal model the query reads its own token too, which holds no glyph.
    chars = [*(glyphs.chars[row] for row in stored.tolist()), ""]
    pictures = torch.cat([glyphs.pixels[stored], torch.zeros_like(drawn)[None]])
    writers = None if transformer.causal else len(stored)
    rows: list[Row] = []
    for number, layer in layers_by_block(transformer, ContextMemory).items():
        x = seen[layer]
        by_head = layer.weights(x, writers, first=x.shape[1] - 1)[0, :, 0]
        for head, weights in enumerate(by_head.tolist()):
            for position, weight in enumerate(weights):
                memory = position // tokens_per_memory
                rows.append(
                    (number, head, position, chars[memory], weight, memory == asked, memory)
                )
    return _inspection(rows, pictures, drawn, glyphs, int(stored[asked]))


def inspect_hidden_units(
    transformer: Transformer, inputs: Inputs, glyphs: GlyphSet, target: int
) -> Inspection:
    """Each unit's weight. It is pictured as what it adds to the pixels' log-odds.

    A unit's value goes straight through the output layer, leaving out any later block.
    """
    with transformer.watching(WeightMemory) as seen:
        drawn = _draw(transformer, inputs)
    to_pixels = transformer.to_pixels.weight * transformer.norm.weight * transformer.gain()
    rows: list[Row] = []
    added = []
    for number, layer in layers_by_block(transformer, WeightMemory).items():
        values = layer.values.chunk(layer.heads)
        outputs = to_pixels.chunk(layer.heads, 1)
        for head, weights in enumerate(layer.weights(seen[layer])[0, 0]):
            adds = (weights.sign()[:, None] * values[head]) @ outputs[head].T
            adds = adds.float().cpu().view(-1, *drawn.shape)
            added.append(adds)
            nearest = glyphs.nearest(glyphs.mean + adds).tolist()
            for unit, weight in enumerate(weights.tolist()):
                like = nearest[unit]
                rows.append(
                    (number, head, unit, glyphs.chars[like], weight, like == target, len(rows))
                )
    changes = torch.cat(added)
    # Grey is no change. Each picture is as dark, or as light, as it can be.
    largest = changes.abs().amax((1, 2), keepdim=True).clamp(min=1e-30)
    return _inspection(rows, 0.5 + 0.5 * changes / largest, drawn, glyphs, target)


def _draw(transformer: Transformer, inputs: Inputs) -> Pictures:
    logits: Tensor = transformer(*inputs)
    return logits[0, 0].sigmoid().float().cpu()


def _inspection(
    rows: list[Row], pictures: Pictures, drawn: Pictures, glyphs: GlyphSet, target: int
) -> Inspection:
    table = pd.DataFrame(rows, columns=[*COLUMNS, "picture"])
    taken_for = glyphs.chars[glyphs.nearest(drawn)]
    return Inspection(table, pictures, glyphs.pixels[target], drawn, taken_for)
