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
TOP_K = 8
NO_WEIGHTS_REASON = "it is no store, or its recall is not a weighted sum of the values"
L = TypeVar("L", bound=ContextMemory | WeightMemory)


@dataclass(frozen=True)
class Inspection:
    """The weights behind one recall, with the pictures that are needed to show them."""

    table: pd.DataFrame
    """Each token or hidden unit has a row for each layer and head. The columns are `COLUMNS` and
    `picture`, which is an index into `pictures`."""
    pictures: Pictures
    wanted: Pictures
    drawn: Pictures
    taken_for: str

    def top_weights(self) -> pd.DataFrame:
        """Return the largest weights in each layer and head, summed over each memory's tokens.

        `share` is a weight divided by the sum of the absolute values of the head's weights.
        """
        table = self.table.copy()
        head_columns = ["layer", "head"]
        table["size"] = table["weight"].abs()
        table["share"] = (
            table["weight"] / table.groupby(head_columns)["size"].transform("sum")
        ).fillna(0)
        table["target_share"] = table["share"] * table["is_target"]
        table["target_share"] = table.groupby(head_columns)["target_share"].transform("sum")
        memory_columns = [*head_columns, "picture", "char", "is_target", "target_share"]
        merged = table.groupby(memory_columns)[["share", "size"]].sum().reset_index()
        ranked = merged.sort_values([*head_columns, "size"], ascending=[True, True, False])
        return ranked.groupby(head_columns).head(TOP_K).drop(columns="size")


def layers_by_block(transformer: Transformer, layer_class: type[L]) -> dict[int, L]:
    """Return the layers of one class by block index, skipping any whose store has no weights."""
    return {
        index: layer
        for index, block in enumerate(transformer.blocks)
        for layer in block.children()
        if isinstance(layer, layer_class) and (layer.store is None or layer.store.has_weights())
    }


def inspect_context(
    transformer: Transformer, task: Task, prompt: ModelInputs, char: str
) -> Inspection:
    """Return the weights with which the query, the last token, reads the stored glyphs."""
    queries, keys, (stored,) = prompt
    glyphs = task.glyphs
    pictures = glyphs.pixels[stored]
    # The layers must see all the glyphs in one pass, whereas `draw` may stream them in chunks.
    with transformer.capture_inputs(ContextMemory) as layer_inputs:
        logits = Task.logits(task, transformer, (queries, keys, pictures[None]))
    writers = None if transformer.causal else len(stored)
    layers = layers_by_block(transformer, ContextMemory)
    table = _weights_table(
        {
            index: layer.weights(layer_inputs[layer], writers, first=-1)[0, :, 0]
            for index, layer in layers.items()
        }
    )
    table["picture"] = table["position"] // task.tokens_for(1)
    # In a causal model the query reads its own token too, which holds no glyph.
    chars = [*(glyphs.chars[row] for row in stored.tolist()), ""]
    return _build_inspection(table, pad(pictures, (0, 0, 0, 0, 0, 1)), chars, logits, glyphs, char)


def inspect_hidden_units(
    transformer: Transformer, task: Task, prompt: ModelInputs, char: str
) -> Inspection:
    """Return each hidden unit's weight, and picture it as what it adds to the pixels' logits.

    A unit's value goes straight through the output layer, skipping any later block.
    """
    glyphs = task.glyphs
    with transformer.capture_inputs(WeightMemory) as layer_inputs:
        logits = task.logits(transformer, prompt)
    to_pixels = transformer.to_pixels.weight * transformer.norm.weight * transformer.gain()
    weights, contributions = {}, []
    for index, layer in layers_by_block(transformer, WeightMemory).items():
        weights[index] = layer.weights(layer_inputs[layer])[0, 0]
        outputs = torch.block_diag(*layer.values.chunk(layer.heads))  # each head has its own slice
        contributions.append(weights[index].sign().reshape(-1, 1) * outputs @ to_pixels.T)
    changes = torch.cat(contributions).float().cpu().view(-1, *glyphs.mean.shape)
    table = _weights_table(weights)
    table["picture"] = table.index
    chars = [glyphs.chars[row] for row in glyphs.nearest(glyphs.mean + changes).tolist()]
    # Grey means no change, and each picture is scaled to full contrast.
    largest = changes.abs().amax((1, 2), keepdim=True).clamp(min=1e-30)
    return _build_inspection(table, 0.5 + 0.5 * changes / largest, chars, logits, glyphs, char)


def _weights_table(by_layer: dict[int, Tensor]) -> pd.DataFrame:
    rows = [
        {"layer": layer, "head": head, "position": position, "weight": weight}
        for layer, by_head in by_layer.items()
        for head, weights in enumerate(by_head.tolist())
        for position, weight in enumerate(weights)
    ]
    return pd.DataFrame(rows)


def _build_inspection(
    table: pd.DataFrame,
    pictures: Pictures,
    chars: list[str],
    logits: Tensor,
    glyphs: GlyphSet,
    char: str,
) -> Inspection:
    """Build the inspection of a recall of `char`, where `chars` names each of the `pictures`."""
    target, drawn = int(glyphs.rows(char)), logits[0, 0].sigmoid().float().cpu()
    table["char"] = [chars[picture] for picture in table["picture"]]
    table["is_target"] = table["char"] == glyphs.chars[target]
    taken_for = glyphs.chars[glyphs.nearest(drawn)]
    return Inspection(table, pictures, glyphs.pixels[target], drawn, taken_for)
