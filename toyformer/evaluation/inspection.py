"""A look inside a trained model: how much each memory weighed in one recall."""

from dataclasses import dataclass
from typing import TypeVar

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.data.glyphs.glyph_set import GlyphSet, Pictures
from toyformer.model import ContextMemory, Transformer, WeightMemory
from toyformer.tasks import ModelInputs, Task

COLUMNS = ["layer", "head", "position", "char", "weight", "is_target"]
HEAVIEST = 8
WHY_NONE = "it is no store, or its recall is not a weighted sum of the values"
L = TypeVar("L", bound=ContextMemory | WeightMemory)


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


def layers_by_block(transformer: Transformer, kind: type[L]) -> dict[int, L]:
    """The layers of one class, by their block's number. Any with no weights is passed over."""
    return {
        number: layer
        for number, block in enumerate(transformer.blocks)
        for layer in block.children()
        if isinstance(layer, kind) and (layer.store is None or layer.store.has_weights())
    }


def at_context(transformer: Transformer, task: Task, prompt: ModelInputs, char: str) -> Inspection:
    """The weights with which the query, the last token, reads the stored glyphs' tokens."""
    queries, keys, (stored,) = prompt
    glyphs = task.glyphs
    pictures = glyphs.pixels[stored]
    # All the glyphs at once, however many there are: `draw` may take them in pieces.
    with transformer.capture_inputs(ContextMemory) as seen:
        logits = Task.logits(task, transformer, (queries, keys, pictures[None]))
    writers = None if transformer.causal else len(stored)
    layers = layers_by_block(transformer, ContextMemory)
    table = _table(
        {n: it.weights(seen[it], writers, first=-1)[0, :, 0] for n, it in layers.items()}
    )
    table["picture"] = table["position"] // task.tokens_for(1)
    # In a causal model the query reads its own token too, which holds no glyph.
    chars = [*(glyphs.chars[row] for row in stored.tolist()), ""]
    return _inspection(table, pad(pictures, (0, 0, 0, 0, 0, 1)), chars, logits, glyphs, char)


def at_hidden_units(
    transformer: Transformer, task: Task, prompt: ModelInputs, char: str
) -> Inspection:
    """Each unit's weight. It is pictured as what it adds to the pixels' log-odds.

    A unit's value goes straight through the output layer, leaving out any later block.
    """
    glyphs = task.glyphs
    with transformer.capture_inputs(WeightMemory) as seen:
        logits = task.logits(transformer, prompt)
    to_pixels = transformer.to_pixels.weight * transformer.norm.weight * transformer.gain()
    weights, added = {}, []
    for number, layer in layers_by_block(transformer, WeightMemory).items():
        weights[number] = layer.weights(seen[layer])[0, 0]
        outputs = torch.block_diag(*layer.values.chunk(layer.heads))  # each head has its own slice
        added.append(weights[number].sign().reshape(-1, 1) * outputs @ to_pixels.T)
    changes = torch.cat(added).float().cpu().view(-1, *glyphs.mean.shape)
    table = _table(weights)
    table["picture"] = table.index
    chars = [glyphs.chars[row] for row in glyphs.nearest(glyphs.mean + changes).tolist()]
    # Grey is no change. Each picture is as dark, or as light, as it can be.
    largest = changes.abs().amax((1, 2), keepdim=True).clamp(min=1e-30)
    return _inspection(table, 0.5 + 0.5 * changes / largest, chars, logits, glyphs, char)


def _table(by_layer: dict[int, Tensor]) -> pd.DataFrame:
    rows = [
        {"layer": layer, "head": head, "position": position, "weight": weight}
        for layer, by_head in by_layer.items()
        for head, weights in enumerate(by_head.tolist())
        for position, weight in enumerate(weights)
    ]
    return pd.DataFrame(rows)


def _inspection(
    table: pd.DataFrame,
    pictures: Pictures,
    chars: list[str],
    logits: Tensor,
    glyphs: GlyphSet,
    char: str,
) -> Inspection:
    """`chars` names each of the `pictures`, and `char` was asked for."""
    target, drawn = int(glyphs.rows(char)), logits[0, 0].sigmoid().float().cpu()
    table["char"] = [chars[picture] for picture in table["picture"]]
    table["is_target"] = table["char"] == glyphs.chars[target]
    taken_for = glyphs.chars[glyphs.nearest(drawn)]
    return Inspection(table, pictures, glyphs.pixels[target], drawn, taken_for)
