"""A look inside a trained model: how much each memory weighed in one recall."""

from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from toyformer.data.glyphs.glyph_set import GlyphSet, Pictures
from toyformer.evaluation.recall_sum import split_weighted_sum
from toyformer.model import ContextMemory, Transformer, WeightMemory
from toyformer.tasks import ModelInputs, Task

COLUMNS = ["layer", "head", "position", "char", "weight", "is_target"]
TOP_K = 8
NO_WEIGHTS_REASON = "it is an nn.Module, or its recall is not a weighted sum of the values"
L = TypeVar("L", bound=ContextMemory | WeightMemory)


@dataclass(frozen=True)
class Inspection:
    """The weights behind one recall, with the pictures that are needed to show them."""

    table: pd.DataFrame
    """Each token or hidden unit has a row for each layer and head. The columns are `COLUMNS` and
    `picture`, which is an index into `pictures`."""
    pictures: Pictures
    values: Pictures
    """What each of `pictures` adds at a weight of 1: a glyph minus the mean glyph, or a hidden
    unit's change to the pixels' logits."""
    wanted: Pictures
    drawn: Pictures
    taken_for: str

    def top_weights(self) -> tuple[pd.DataFrame, Pictures]:
        """Return the largest weights in each layer and head, and a picture for each of the rows.

        `share` is a memory's weight, summed over its tokens, divided by the sum of the absolute
        values of the head's weights. A last row stands for all the head's other memories, and has
        their number in `others` and the sum of their absolute shares.
        """
        tables, pictures = [], []
        for (layer, head), tokens in self.table.groupby(["layer", "head"]):
            total = tokens["weight"].abs().sum() or 1.0
            tokens = tokens.assign(
                share=tokens["weight"] / total, size=tokens["weight"].abs() / total
            )
            memories = tokens.groupby(["picture", "char", "is_target"], as_index=False)
            ranked = (
                memories[["share", "size"]]
                .sum()
                .sort_values("size", ascending=False, kind="stable")
            )
            top, rest = ranked[:TOP_K], ranked[TOP_K:]
            rows = top[["char", "is_target", "share"]].assign(others=0).to_dict("records")
            pictures += list(self.pictures[top["picture"].tolist()])
            if len(rest):
                share = rest["size"].sum()
                rows.append({"char": "", "is_target": False, "share": share, "others": len(rest)})
                pictures.append(self._picture_of_rest(ranked))
            target_share = ranked.loc[ranked["is_target"], "share"].sum()
            columns = {"layer": layer, "head": head, "target_share": target_share}
            tables.append(pd.DataFrame([columns | row for row in rows]))
        return pd.concat(tables, ignore_index=True), torch.stack(pictures)

    def _picture_of_rest(self, ranked: pd.DataFrame) -> Pictures:
        """Draw the weighted sum of all but the top memories, faintly if the first outweighs it."""
        shares = torch.tensor(ranked["share"].tolist())
        terms = shares[:, None, None] * self.values[ranked["picture"].tolist()]
        rest = terms[TOP_K:].sum(0)
        return 0.5 + 0.5 * rest / max(float(rest.abs().max()), float(terms[0].abs().max()), 1e-30)

    def sums_by_head(self, mean_glyph: Pictures) -> dict[tuple[Any, ...], NDArray[Any]]:
        """Apply each head's weights to the stored glyphs, and split the sum at the target."""
        return {
            head: split_weighted_sum(
                torch.tensor(tokens["weight"].tolist()),
                self.values[tokens["picture"].tolist()],
                torch.tensor(tokens["is_target"].tolist()),
                mean_glyph,
            )
            for head, tokens in self.table.groupby(["layer", "head"])
        }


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
    pictures, values = (pad(x, (0, 0, 0, 0, 0, 1)) for x in (pictures, pictures - glyphs.mean))
    return _build_inspection(table, pictures, values, chars, logits, glyphs, char)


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
        contributions.append(outputs @ to_pixels.T)
    values = torch.cat(contributions).float().cpu().view(-1, *glyphs.mean.shape)
    table = _weights_table(weights)
    table["picture"] = table.index
    changes = torch.tensor(table["weight"].tolist()).sign()[:, None, None] * values
    chars = [glyphs.chars[row] for row in glyphs.nearest(glyphs.mean + changes).tolist()]
    # Grey means no change, and each picture is scaled to full contrast.
    pictures = 0.5 + 0.5 * changes / changes.abs().amax((1, 2), keepdim=True).clamp(min=1e-30)
    return _build_inspection(table, pictures, values, chars, logits, glyphs, char)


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
    values: Pictures,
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
    return Inspection(table, pictures, values, glyphs.pixels[target], drawn, taken_for)
